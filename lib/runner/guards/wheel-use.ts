import type { EvidenceFault } from '../../config/warning-codes';
import { normalizeProject } from '../../wheels/names';
import { providerOf } from '../../wheels/native/providers';
import { requirementsOf } from '../../wheels/requirements';
import { withWheel } from '../../wheels/wheel-file';
import type { WheelUse } from '../../wheels/wheel-info';
import { JobFailure } from '../context';
import type { Environment } from '../environments/environment';
import { allows, type Caution, type JobContext, type Observed } from '../job/job';
import { moduleName, type NeededWheel } from '../job/needed-wheels';
import { type Python, QuestionError } from '../job/python';
import { isAboutDriver, unfoundLibrary } from '../nvidia-driver';
import { borrowedLibraries, missingModules, productOf, requireNothingBorrowed } from './checkout';
import type { FrameworkGuard } from './framework';
import { findCopies, howToTest, Loads } from './loads';
import { importError, type Sighting, someOf } from './wheels';
import type { Testimony, Watch } from './witness';

export interface Hearing {
  readonly job: JobContext;
  readonly environment: Environment;
  readonly python: Python;
  readonly framework: FrameworkGuard;
  readonly watch: Watch;
  readonly seen: Sighting;
  readonly testimony: Testimony;
  readonly startedAt: Date;
}

/** Records what a test did with each wheel, and fails the test if any other code stood in for a wheel's. */
export async function judgeWheelUse(hearing: Hearing, observed: Observed): Promise<Caution[]> {
  const { job, python, watch, testimony } = hearing;
  const loads = new Loads(watch, testimony);
  const cautions: Caution[] = [];
  const unlessAllowed = (code: EvidenceFault, check: () => Promise<void>): Promise<void> =>
    check().catch((error: unknown) => {
      if (!(error instanceof JobFailure) || !allows(job, code)) throw error;
      cautions.push({ code, message: error.message });
    });
  observed.wheelUse = [];
  for (const wheel of watch.wheels) {
    const use = await findUse(hearing, loads, wheel);
    observed.wheelUse.push({ sha256: wheel.sha256, filename: wheel.filename, ...use });
    cautions.push(
      ...(await failedExtensions(job, wheel, use, testimony)),
      ...missingModules(job, wheel, watch, testimony),
      ...loads.addedExtensions(wheel),
    );
    if (job.task.gpu && use.imported && use.extensionLoaded === false) {
      const message = `This GPU test loaded none of the compiled code of ${wheel.filename}: ${someOf(use.neverLoaded, ', ')}.`;
      cautions.push({ code: 'not-tested-on-gpu', message });
    }
  }
  await unlessAllowed('other-copy', async () => {
    loads.requireOwnBytes(job.task.settings.command ?? '');
    await requireSameCopies(hearing, loads);
  });
  await unlessAllowed('checkout-module', async () => {
    cautions.push(...(await requireNothingBorrowed(python, watch, testimony, loads)));
    cautions.push(...(await borrowedLibraries(python, watch, testimony, loads)));
  });
  for (const wheel of watch.wheels) {
    cautions.push(...(await missingRequirements(job, python, wheel, productOf(wheel, loads), hearing.startedAt)));
  }
  return cautions;
}

async function findUse(
  { job, python, watch, seen, testimony }: Hearing,
  loads: Loads,
  wheel: NeededWheel,
): Promise<WheelUse> {
  const errors = new Map<string, string>();
  // A package that no process kept may have raised an error that a test swallowed. Importing it again tells.
  for (const root of wheel.roots) {
    if (testimony.kept.includes(root) || !testimony.loads.some(({ name }) => name === root)) continue;
    const error = await importError(python, root);
    if (error === undefined) continue;
    job.log.line(`The command tried to import ${root}, which fails:\n${error}`);
    errors.set(root, error);
  }
  const use = loads.useOf(wheel, [...errors.keys()]);
  const { extensions = [], importable } = seen.holdings[watch.wheels.indexOf(wheel)] ?? {};
  const said = [...errors.values(), ...loadErrors(use, testimony).values()];
  return {
    ...use,
    importable,
    ...(extensions.length > 0 && { extensionLoaded: extensions.some((file) => use.loaded.includes(file)) }),
    ...(!job.task.gpu && said.some(isAboutDriver) && { lackedDriver: true }),
  };
}

/** Every environment that holds a wheel's project must hold that very wheel, and the job's framework if it has one. */
async function requireSameCopies({ job, environment, python, framework, watch }: Hearing, loads: Loads): Promise<void> {
  const isOwn = (site: string): boolean => watch.sites.includes(environment.inside(site));
  for (const copy of await findCopies(job.folders, watch.wheels, isOwn)) {
    const { wheel, differences } = copy;
    const site = environment.inside(copy.site);
    if (loads.servesTool(site)) continue;
    if (differences.length > 0) {
      throw new JobFailure(
        'module-not-from-wheel',
        `The command installed another copy of ${wheel.project} in ${site}, and it is not ${wheel.filename}: ` +
          `${someOf(differences)}. ${howToTest(site, job.task.settings.command ?? '')}`,
      );
    }
    const found = watch.framework && (await python.ask('framework', { name: watch.framework, site }));
    if (found) framework.checkCopy(site, found);
  }
}

// A package often swallows the error of a compiled file that fails to load, and its tests then pass without that file.

const UNFOUND_MODULE = /^No module named '(\w+)/;

/** The error of each of a wheel's compiled files that some process tried to load, and that none did. */
function loadErrors({ neverLoaded }: WheelUse, { unloadable }: Testimony): Map<string, string> {
  return new Map(
    neverLoaded.flatMap((library) => {
      const [path, error] = [...unloadable].find(([each]) => each.endsWith(`/${library}`)) ?? [];
      return error === undefined ? [] : [[library, error.replace(`${path}: `, '')]];
    }),
  );
}

/** Finds the compiled files that failed to load, but for those that lack an extra, or the driver where there is no GPU. */
async function failedExtensions(
  { task }: JobContext,
  wheel: NeededWheel,
  use: WheelUse,
  testimony: Testimony,
): Promise<Caution[]> {
  const errors = [...loadErrors(use, testimony)];
  if (errors.length === 0) return [];
  const requirements = await withWheel(wheel.path, async ({ metadata }) => requirementsOf(metadata));
  const required = new Set(requirements.filter(({ isOptional }) => !isOptional).map(({ project }) => project));
  const optional = requirements.map(({ project }) => project).filter((project) => !required.has(project));
  const isForgiven = (error: string): boolean => {
    if (isAboutDriver(error)) return !task.gpu;
    const library = unfoundLibrary(error);
    if (library === undefined) return optional.includes(normalizeProject(UNFOUND_MODULE.exec(error)?.[1] ?? ''));
    return optional.includes(providerOf(library, optional) ?? '');
  };
  const failed = errors.filter(([, error]) => !isForgiven(error)).map(([library, error]) => `${library} (${error})`);
  if (failed.length === 0) return [];
  return [
    { code: 'extension-not-loaded', message: `Compiled code of ${wheel.filename} failed to load: ${someOf(failed)}.` },
  ];
}

// The test tools bring dependencies of their own, so a wheel can pass its tests while it lacks a requirement.

/**
 * Finds the projects that a wheel does not require, that the job did not ask for, and without which one of the wheel's
 * `tested` files cannot be imported. `since` is when the job started.
 */
async function missingRequirements(
  { task, log }: JobContext,
  python: Python,
  wheel: NeededWheel,
  tested: readonly string[],
  since: Date,
): Promise<Caution[]> {
  // A few picked tests say little of what a wheel requires, and the whole run will judge that.
  if (tested.length === 0 || task.args?.length) return [];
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
    if (!(error instanceof QuestionError)) throw error;
    log.line(`Could not tell what the modules of ${wheel.filename} require:\n${error.said}`);
  }
  if (faults.length === 0) return [];
  const message =
    `${wheel.filename} lacks a requirement: ${someOf(faults)}. Users will not have it. Add it to the wheel's ` +
    'requirements. If that module is optional, list the project in an extra or under the job\'s "install".';
  return [{ code: 'missing-requirement', message }];
}
