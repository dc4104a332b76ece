// The test tools bring dependencies of their own, so a wheel can pass its tests while it lacks a requirement.
import type { Caution, JobContext } from '../job/job';
import { moduleName, type NeededWheel } from '../job/needed-wheels';
import { ProbeError, type Python } from '../job/python';
import { someOf } from './wheels';

/**
 * Finds the projects that a wheel does not require, that the job did not ask for, and without which one of the wheel's
 * `tested` files cannot be imported. `since` is when the job started.
 */
export async function missingRequirements(
  { task, log }: JobContext,
  python: Python,
  wheel: NeededWheel,
  tested: readonly string[],
  since: Date,
): Promise<Caution[]> {
  if (tested.length === 0) return [];
  const { install, setup = '', framework = '' } = task.settings;
  const failWithout = (hidden: readonly string[], modules: readonly string[]): Promise<string[]> =>
    python.ask('fail_without', { hidden, modules });
  const question = {
    project: wheel.project,
    // Importing one of these would run the program.
    files: tested.filter((file) => !file.endsWith('__main__.py')),
    words: [...install, setup],
    framework,
    since: since.getTime() / 1000,
  };
  const faults: string[] = [];
  try {
    for (const { project, broughtBy, files } of await python.ask('undeclared', question)) {
      const modules = files.flatMap((file) => moduleName(file) ?? []);
      const needing = await failWithout([project], modules);
      // A module that also needs what the job asked for is an optional integration, whose users get both projects.
      const optional = needing.length > 0 ? await failWithout(broughtBy, needing) : [];
      const module = needing.find((name) => !optional.includes(name));
      if (module) faults.push(`${module} needs ${project}, which is here only because of ${someOf(broughtBy, ', ')}`);
    }
  } catch (error) {
    if (!(error instanceof ProbeError)) throw error;
    log.line(`Could not tell what the modules of ${wheel.filename} require:\n${error.said}`);
  }
  if (faults.length === 0) return [];
  const message =
    `${wheel.filename} lacks a requirement: ${someOf(faults)}. Users will not have it. Add it to the wheel's ` +
    'requirements. If that module is optional, list the project in an extra or under the job\'s "install".';
  return [{ code: 'missing-requirement', message }];
}
