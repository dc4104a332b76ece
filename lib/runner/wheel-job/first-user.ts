// What to try of a wheel in a clean environment, as its first user would.
import { posix } from 'node:path';
import { isSample } from '../../wheels/checks/subject';
import { listed, warning } from '../../wheels/finding-codes';
import { providerOf } from '../../wheels/native/providers';
import type { Finding } from '../../wheels/wheel-info';
import { NO_DRIVER } from '../guards/driver';
import type { JobContext } from '../job/job';
import { moduleName, type NeededWheel } from '../job/needed-wheels';
import type { Python } from '../job/python';
import FIRST_USER from '../python/first_user.py';
import type { FinishedWheel } from './finish';
import { Answer, TrialJudge } from './trials';

/** A wheel in a new virtual environment, with only what it declares. */
export interface CleanInstall {
  readonly job: JobContext;
  readonly python: Python;
  readonly wheel: FinishedWheel;
  /** The job's own wheels and those that it needs. */
  readonly wheels: readonly NeededWheel[];
  /** The frameworks that come from the job's image. */
  readonly lent: readonly string[];
  /** The requirements that are left out, because another job is still building them. */
  readonly awaited: readonly string[];
}

export async function tryAsFirstUser(install: CleanInstall): Promise<Finding[]> {
  const { job, python, awaited } = install;
  const answer = await python.askScript('first_user.py', FIRST_USER, questionFor(install), Answer);
  const { trials } = answer;
  const judge = new TrialJudge(install, answer);
  const findings = trials.flatMap((trial) => {
    const found = [...judge.findingsOf(trial)];
    if (found.length > 0 && trial.error?.traceback) job.log.line(trial.error.traceback);
    return found;
  });
  if (findings.length === 0 && trials.some(({ lacksDriver }) => lacksDriver)) {
    job.log.line('The wheel needs the GPU driver, which this check does not have. Nothing else is missing.');
  }
  if (trials.some((trial) => judge.mayLackAwaited(trial))) {
    const message = `It needs ${listed(awaited)}, which another job builds. Add that job to "needs", so that all of the wheel is tried.`;
    findings.push(warning('install-not-checked', message));
  }
  return findings;
}

function questionFor(install: CleanInstall): object {
  const { wheel, lent } = install;
  const { native, modules, external } = wheel.inspected.audit;
  const isBinary = (name: string): boolean => wheel.libraries.some((path) => moduleName(path) === name);
  const imported = namesToImport(install);
  const tried = native.filter(({ path }) => !isSample(path) && !/\.debug$|\/stubs\//.test(path));
  const inSite = (path: string): string => path.replace(/^[^/]+\.data\/(?:pure|plat)lib\//, '');
  const providers = external.flatMap(({ provider }) => (provider && provider !== 'driver' ? provider : []));
  return {
    distInfo: wheel.distInfo,
    code: productCode(wheel),
    packages: imported.filter((name) => !isBinary(name)),
    extensions: imported.filter(isBinary),
    frameworks: [...new Set(providers)].map((project) => project.replace(/-cu\d+$/, '').replaceAll('-', '_')),
    binaries: tried
      // What auditwheel copied in is loaded with the binaries that need it.
      .filter(({ path, isProgram }) => !isProgram && wheel.libraries.includes(inSite(path)))
      .map(({ path, needed }) => ({
        path: inSite(path),
        needed,
        isModule: modules.some((module) => module.path === path && module.hasInit),
      })),
    programs: tried
      .filter(({ isProgram }) => isProgram)
      .map(({ path }) => ({
        path: inSite(path)
          .replace(/^[^/]+\.data\/scripts\//, 'bin/')
          .replace(/^[^/]+\.data\/data\//, ''),
        inSite: wheel.files.has(inSite(path)),
      })),
    // What every user's machine or Python has is left out, and so is what the image's framework finds by itself.
    libraries: [...new Set(native.flatMap(({ needed }) => needed))].filter(
      (name) => !name.startsWith('libpython') && !providerOf(name, lent),
    ),
    noDriver: NO_DRIVER.source,
    keepsLibraryPath: lent.length > 0,
  };
}

/** The wheel's Python files, less its tests and examples. */
export function productCode({ files }: NeededWheel): string[] {
  return [...files.keys()].filter((path) => path.endsWith('.py') && !isForTesting(path));
}

export function isForTesting(path: string): boolean {
  return isSample(`/${path}`) || /^(?:conftest|test_\w*|\w*_test|tests?|setup)\.py$/.test(posix.basename(path));
}

/** The wheel's top-level packages, and the job's `module` unless another of its wheels holds that. */
function namesToImport({ job, wheel, wheels }: CleanInstall): string[] {
  const { module } = job.task.settings;
  const holdsModule = ({ files }: NeededWheel): boolean =>
    [...files.keys()].some((path) => `${moduleName(path)}.`.startsWith(`${module}.`));
  const named = module !== undefined && (holdsModule(wheel) || !wheels.some(holdsModule)) ? [module] : [];
  // A plain `.so` is more often a library than a module.
  const isLibrary = (root: string): boolean =>
    wheel.libraries.some((path) => moduleName(path) === root) &&
    !wheel.inspected.audit.modules.some(({ path, hasInit }) => hasInit && moduleName(path) === root);
  const isRunnable = (root: string): boolean =>
    root.endsWith('.__main__') || isForTesting(`${root.replaceAll('.', '/')}.py`);
  return [...new Set([...named, ...wheel.roots.filter((root) => !isLibrary(root) && !isRunnable(root))])];
}
