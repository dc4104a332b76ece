// What to try of a wheel in a clean environment, and which of the failures would reach its users.
import { posix } from 'node:path';
import * as z from 'zod';
import { type Finding, normalizeProject, providerOf } from '../../wheels';
import { error, listed, warning } from '../../wheels/checks/finding';
import { howToProvide } from '../../wheels/checks/linking';
import { isSample } from '../../wheels/checks/subject';
import { NO_DRIVER } from '../guards/driver';
import type { JobContext } from '../job/job';
import { isUnder, moduleName, type NeededWheel } from '../job/needed-wheels';
import type { Python } from '../job/python';
import type { FinishedWheel } from './finish';
import FIRST_USER from './first_user.py';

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

const Trial = z.object({
  kind: z.enum(['import', 'entry point', 'binary']),
  name: z.string(),
  /** For an entry point, its group and its `module:name`. */
  group: z.string().default(''),
  target: z.string().default(''),
  /** A missing driver is not an error. `module` and `library` name what could not be found. */
  error: z
    .object({
      summary: z.string(),
      traceback: z.string().optional(),
      module: z.string().nullish(),
      library: z.string().nullish(),
    })
    .nullish(),
  lacksDriver: z.boolean().default(false),
  /** For each library that was loaded from outside the environment, the file that it came from. */
  borrowed: z.record(z.string(), z.string()).default({}),
  flushesToZero: z.boolean().default(false),
});
type Trial = z.infer<typeof Trial>;
/** `installed` are those of the libraries asked about that lie somewhere in the environment. */
const Answer = z.object({ trials: z.array(Trial), installed: z.array(z.string()) });

const SCRIPTS = /^(?:console|gui)_scripts$/;
const FOR_DEVELOPERS = /^(?:tests?|testing|dev|develop(?:ment)?|docs?|lint|typing)$/;

export async function tryAsFirstUser(install: CleanInstall): Promise<Finding[]> {
  const { job, python, awaited } = install;
  const { trials, installed } = await python.askScript('first_user.py', FIRST_USER, questionFor(install), Answer);
  const judge = new Judge(install, trials, installed);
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

class Judge {
  /** What only an extra brings, other than an extra for the project's own developers. */
  private readonly optional: readonly string[];

  constructor(
    private readonly install: CleanInstall,
    private readonly trials: readonly Trial[],
    private readonly installed: readonly string[],
  ) {
    const forUsers = install.wheel.inspected.optionalRequirements.filter(
      ({ extra = '' }) => !FOR_DEVELOPERS.test(extra),
    );
    this.optional = forUsers.map(({ project }) => project);
  }

  *findingsOf(trial: Trial): Iterable<Finding> {
    const subject = subjectOf(trial);
    if (trial.flushesToZero) {
      const message =
        `Loading ${trial.name} makes the whole process round tiny numbers to zero, which changes other libraries' ` +
        'results. Leave -ffast-math, -Ofast and -funsafe-math-optimizations out of the link command.';
      yield error('fast-math', message);
    }
    if (this.isExcused(trial)) return;
    const lacks = (library: string): string => howToProvide([library]);
    const [library, file] = Object.entries(trial.borrowed).find(([name]) => !this.isOptionalLibrary(trial, name)) ?? [];
    // The loader stops at the driver, so it does not say what else it would have missed.
    const hidden = trial.lacksDriver ? this.absentLibraries(trial)[0] : undefined;
    if (trial.error) yield failureOf(trial, trial.error);
    else if (library) {
      yield error(
        'missing-library',
        `${subject} takes ${library} from ${file}, which users will not have. ${lacks(library)}`,
      );
    } else if (hidden) {
      yield error(
        'missing-library',
        `${subject} needs the GPU driver, and also ${hidden}, which nothing installs. ${lacks(hidden)}`,
      );
    }
  }

  /** Whether the trial may have failed only for want of a wheel that another job is building. */
  mayLackAwaited({ error: failure }: Trial): boolean {
    return this.install.awaited.length > 0 && Boolean(failure?.module || failure?.library);
  }

  private isExcused(trial: Trial): boolean {
    const { kind, name, group, target, error: failure } = trial;
    const { module, library, summary = '' } = failure ?? {};
    if (this.mayLackAwaited(trial)) return true;
    if (library && this.isOptionalLibrary(trial, library)) return true;
    // A library may be a plugin of one of the wheel's programs, or one of several builds of which one is chosen.
    if (kind === 'binary')
      return this.hasWorkingTwin(name) || (/undefined symbol/.test(summary) && this.isPlugin(name));
    const lacksOwn = typeof module === 'string' && isUnder(this.install.wheel, module);
    // Only a plugin's host knows what it must be given, or how it is loaded.
    if (kind === 'entry point' && !SCRIPTS.test(group)) return !lacksOwn && !summary.startsWith('NoSuchName');
    if (!module || lacksOwn) return false;
    if (kind === 'entry point') return target.includes('[') || this.isOptional(module);
    if (this.isHostOf(name, module)) return true;
    // Each module of a namespace package counts as top-level, and many projects have some that are optional.
    return (
      !this.isMain(name) &&
      (this.isOptional(module) ||
        (this.install.wheel.files.has(`${name.replaceAll('.', '/')}.py`) && name.includes('.')))
    );
  }

  /** Whether a top-level package is the one that the wheel is for. */
  private isMain(name: string): boolean {
    const { job, wheel } = this.install;
    const imports = this.trials.filter(({ kind }) => kind === 'import');
    return name === job.task.settings.module || normalizeProject(name) === wheel.project || imports.length === 1;
  }

  /** A module is seldom named exactly as its project is, as with yaml and PyYAML, or zmq and pyzmq. */
  private isOptional(module: string): boolean {
    const top = normalizeProject(module.split('.')[0] ?? '');
    return this.optional.some((project) => project.includes(PROJECTS.get(top) ?? top));
  }

  /** The wheel's main package must import without any extra. */
  private isOptionalLibrary({ kind, name }: Trial, library: string): boolean {
    return !(kind === 'import' && this.isMain(name)) && providerOf(library, this.optional) !== undefined;
  }

  /** Whether the package is a plugin of `module`, as the group `pytest11` makes one of pytest. */
  private isHostOf(name: string, module: string): boolean {
    const host = module.replace(/^_|\..*/g, '').replace(/^pluggy$/, 'pytest');
    return this.trials.some(
      ({ group, target }) =>
        group.replace(/\d*(\..*)?$/, '') === host.replace(/\d+$/, '') &&
        (target.split(':')[0]?.trim() === name || this.install.wheel.project.includes(host)),
    );
  }

  private isPlugin(path: string): boolean {
    const { native, modules } = this.install.wheel.inspected.audit;
    return native.some(({ isProgram }) => isProgram) && !modules.some((one) => one.hasInit && one.path.endsWith(path));
  }

  /** Whether a library whose name differs only in its numbers, such as one for another CUDA, could be loaded. */
  private hasWorkingTwin(path: string): boolean {
    const family = (name: string): string => name.replace(/\d+/g, '');
    return this.trials.some(
      (twin) =>
        twin.name !== path &&
        family(twin.name) === family(path) &&
        !twin.error &&
        !twin.lacksDriver &&
        Object.keys(twin.borrowed).length === 0,
    );
  }

  private absentLibraries(trial: Trial): string[] {
    const { native, external } = this.install.wheel.inspected.audit;
    const needed = native.find(({ path }) => trial.kind === 'binary' && path.endsWith(trial.name))?.needed ?? [];
    const unprovided = external.flatMap(({ name, provider }) => (provider || !needed.includes(name) ? [] : name));
    return unprovided.filter((name) => !this.installed.includes(name) && !this.isOptionalLibrary(trial, name));
  }
}

const PROJECTS = new Map(
  Object.entries({
    pil: 'pillow',
    cv2: 'opencv',
    sklearn: 'scikit-learn',
    skimage: 'scikit-image',
    bs4: 'beautifulsoup',
  }),
);

function subjectOf({ kind, name, group }: Trial): string {
  const what = {
    import: `"import ${name}"`,
    'entry point': `the ${SCRIPTS.test(group) ? 'script' : 'plugin'} ${name}`,
    binary: `loading ${name}`,
  };
  return `With only the wheel and its declared dependencies installed, ${what[kind]}`;
}

function failureOf(trial: Trial, { summary, library }: NonNullable<Trial['error']>): Finding {
  const problem = `${subjectOf(trial)} fails with: ${summary.replace(/^NoSuchName: /, '').replace(/\.$/, '')}.`;
  if (library) return error('missing-library', `${problem} ${howToProvide([library])}`);
  if (/undefined symbol/.test(summary)) {
    return error('undefined-symbol', `${problem} Add the missing source file or library to its link command.`);
  }
  if (summary.startsWith('NoSuchName')) return error('broken-script', `${problem} Correct the entry point.`);
  const advice =
    'The wheel may lack a file or a declared dependency, or it may allow a version of a dependency that it cannot use.';
  return error(trial.kind === 'entry point' ? 'broken-script' : 'import-error', `${problem} ${advice}`);
}
