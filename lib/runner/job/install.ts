import { normalizeProject } from '../../wheels';
import type { Environment } from '../environments/environment';
import { JobFailure } from '../failure';
import type { Pinning } from '../lock/pinning';
import type { JobContext } from './job';
import { chooseWheels, type NeededWheel } from './needed-wheels';
import { forProbe, type Python } from './python';

/** A job imports a fraction of what it installs, so compiling on import is cheaper than compiling it all. */
const INSTALL = ['install', '--no-compile'];

export async function installRequirements({ task }: JobContext, python: Python, pinning?: Pinning): Promise<void> {
  const install = task.settings.install.map((requirement) => pinning?.pinned(requirement) ?? requirement);
  if ((await python.runPip([...INSTALL, ...install])) !== 0) {
    throw new JobFailure('install', `pip could not install ${install.join(', ')}. The log has its reason.`);
  }
}

/** Installs, by path, the needed wheels that fit the interpreter, and gives those. */
export async function installWheels(
  { task, log }: JobContext,
  environment: Environment,
  python: Python,
  needed: readonly NeededWheel[],
): Promise<NeededWheel[]> {
  const { tags, projects } = await python.ask('survey');
  const wheels = chooseWheels(needed, { tags, version: python.version });
  const pathOf = (wheel: NeededWheel): string => environment.inside(wheel.path);
  const pip = async (...args: string[]): Promise<boolean> => (await python.runPip([...INSTALL, ...args])) === 0;

  // pip would keep an installed copy of the same version. --force-reinstall replaces it, and --no-deps keeps pip from
  // reinstalling the framework too.
  const present = new Set(projects.map(normalizeProject));
  const replacing = wheels.filter(({ project }) => present.has(project)).map(pathOf);
  if (task.settings.image) await python.unpin(wheels.map(({ project }) => project));
  const replaced =
    replacing.length === 0 ||
    (await pip('--no-deps', '--force-reinstall', ...replacing)) ||
    // pip cannot uninstall what apt or distutils installed.
    (await pip('--no-deps', '--ignore-installed', ...replacing));

  const extras = task.settings.extras.length > 0 ? `[${task.settings.extras.join()}]` : '';
  if (!replaced || !(await pip(...wheels.map((wheel) => pathOf(wheel) + extras)))) {
    const names = wheels.map(({ filename }) => filename).join(', ');
    throw new JobFailure('install', `pip could not install ${names} and what it requires. The log has its reason.`);
  }
  for (const path of await python.ask('tidy', { wheels: forProbe(wheels) })) {
    log.line(`Removed ${path}, which an earlier copy of the package left behind`);
  }
  return wheels;
}
