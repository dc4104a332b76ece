// What to try of a wheel in a clean environment, as its first user would, and which of the failures there would reach
// its users. A trial is one import or one load.

import { posix } from 'node:path';
import * as z from 'zod';
import { howToProvide } from '../../wheels/checks/linking';
import { isSample } from '../../wheels/checks/subject';
import { isTorchSymbol } from '../../wheels/checks/torch';
import { error, listed, warning } from '../../wheels/finding-codes';
import { normalizeProject } from '../../wheels/names';
import { projectWith, providerOf } from '../../wheels/native/providers';
import type { Finding } from '../../wheels/wheel-info';
import type { JobContext } from '../job/job';
import { isUnder, moduleName, type NeededWheel } from '../job/needed-wheels';
import type { Python } from '../job/python';
import { NO_DRIVER } from '../nvidia-driver';
import FIRST_USER from '../python/first_user.py';
import type { FinishedWheel } from './compiled';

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
  const answer = await python.askScript('first_user.py', FIRST_USER, questionFor(install), Report);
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

const TrialFailure = z.object({
  summary: z.string(),
  traceback: z.string().optional(),
  /** The module, the library or the symbol that could not be found. */
  module: z.string().nullish(),
  library: z.string().nullish(),
  symbol: z.string().nullish(),
  /** The signal that killed Python, such as `SIGILL`. */
  signal: z.string().optional(),
  /** An entry point's module loaded, and has nothing usable under the name. */
  isBadTarget: z.boolean().default(false),
});
type TrialFailure = z.infer<typeof TrialFailure>;

const Trial = z.object({
  kind: z.enum(['import', 'script', 'plugin', 'binary']),
  name: z.string(),
  /** For a script or a plugin, the group of its entry point, and its `module:name`. */
  group: z.string().default(''),
  target: z.string().default(''),
  /** A missing driver is not an error. */
  error: TrialFailure.nullish(),
  lacksDriver: z.boolean().default(false),
  /** For each library that was loaded from outside the environment, the file that it came from. */
  borrowed: z.record(z.string(), z.string()).default({}),
  flushesToZero: z.boolean().default(false),
});
type Trial = z.infer<typeof Trial>;

/** What `first_user.py` reports. `installed` are those of the libraries asked about that lie in the environment. */
const Report = z.object({ trials: z.array(Trial), installed: z.array(z.string()) });

const FOR_DEVELOPERS = /^(?:tests?|testing|dev|develop(?:ment)?|docs?|lint|typing)$/;
/** Well-known modules whose names are no part of their projects' names. */
const PROJECT_OF_MODULE = new Map([
  ['pil', 'pillow'],
  ['cv2', 'opencv'],
  ['sklearn', 'scikit-learn'],
  ['skimage', 'scikit-image'],
  ['bs4', 'beautifulsoup'],
]);

class TrialJudge {
  /** What only an extra brings, other than an extra for the project's own developers. */
  private readonly optional: readonly string[];

  constructor(
    private readonly install: CleanInstall,
    private readonly answer: z.infer<typeof Report>,
  ) {
    const forUsers = install.wheel.inspected.optionalRequirements.filter(
      ({ extra = '' }) => !FOR_DEVELOPERS.test(extra),
    );
    this.optional = forUsers.map(({ project }) => project);
  }

  *findingsOf(trial: Trial): Iterable<Finding> {
    if (trial.flushesToZero) {
      const message =
        `Loading ${trial.name} makes the whole process round tiny numbers to zero, which changes other libraries' ` +
        'results. Leave -ffast-math, -Ofast and -funsafe-math-optimizations out of the link command.';
      yield error('fast-math', message);
    }
    if (this.isExcused(trial)) return;
    const [borrowed, file] =
      Object.entries(trial.borrowed).find(([name]) => !this.isOptionalLibrary(trial, name)) ?? [];
    // The loader stops at the driver, so it does not say what else it would have missed.
    const [hidden] = trial.lacksDriver ? this.absentLibraries(trial) : [];
    const library = trial.error?.library;
    if (trial.error) yield failureOf(trial, trial.error, Boolean(library && this.links(library)));
    else if (borrowed) yield lacking(trial, borrowed, `takes ${borrowed} from ${file}, which users will not have`);
    else if (hidden) yield lacking(trial, hidden, `needs the GPU driver, and also ${hidden}, which nothing installs`);
  }

  /** Whether the trial may have failed only for want of a wheel that another job is building. */
  mayLackAwaited({ error: failure }: Trial): boolean {
    return this.install.awaited.length > 0 && Boolean(failure?.module || failure?.library);
  }

  private isExcused(trial: Trial): boolean {
    const { module, library, symbol, isBadTarget } = trial.error ?? {};
    if (this.mayLackAwaited(trial) || (library && this.isOptionalLibrary(trial, library))) return true;
    if (trial.kind === 'binary') return this.hasAlternative(trial) || (Boolean(symbol) && this.isForProgram(trial));
    if (isBadTarget || (module && isUnder(this.install.wheel, module))) return false;
    // Only a plugin's host knows what it must be given, or how it is loaded.
    if (trial.kind === 'plugin') return true;
    if (!module) return false;
    // An entry point may end in the extras that it needs, in brackets.
    if (trial.kind === 'script') return trial.target.includes('[') || this.isOptionalModule(module);
    if (this.isPluginOf(trial.name, module)) return true;
    return !this.isMain(trial.name) && (this.isOptionalModule(module) || this.isLooseModule(trial.name));
  }

  /** Whether a top-level package is the one that the wheel is for. */
  private isMain(name: string): boolean {
    const { job, wheel } = this.install;
    const imports = this.answer.trials.filter(({ kind }) => kind === 'import');
    return name === job.task.settings.module || normalizeProject(name) === wheel.project || imports.length === 1;
  }

  /** Each single file in a namespace package counts as top-level, and many projects have some that are optional. */
  private isLooseModule(name: string): boolean {
    return name.includes('.') && this.install.wheel.files.has(`${name.replaceAll('.', '/')}.py`);
  }

  /** A module is seldom named exactly as its project is, as with yaml and PyYAML, or zmq and pyzmq. */
  private isOptionalModule(module: string): boolean {
    const top = normalizeProject(module.split('.')[0] ?? '');
    return this.optional.some((project) => project.includes(PROJECT_OF_MODULE.get(top) ?? top));
  }

  /** The wheel's main package must import without any extra. */
  private isOptionalLibrary({ kind, name }: Trial, library: string): boolean {
    return !(kind === 'import' && this.isMain(name)) && providerOf(library, this.optional) !== undefined;
  }

  /** Whether the package `name` is a plugin of `module`, as the group `pytest11` makes one of pytest. */
  private isPluginOf(name: string, module: string): boolean {
    const host = module.replace(/^_|\..*/g, '').replace(/^pluggy$/, 'pytest');
    return this.answer.trials.some(
      ({ group, target }) =>
        group.replace(/\d*(\..*)?$/, '') === host.replace(/\d+$/, '') &&
        (target.split(':')[0]?.trim() === name || this.install.wheel.project.includes(host)),
    );
  }

  /** Whether a library may be meant for one of the wheel's programs, which would define the symbols that it lacks. */
  private isForProgram({ name }: Trial): boolean {
    const { native, modules } = this.install.wheel.inspected.audit;
    return native.some(({ isProgram }) => isProgram) && !modules.some((one) => one.hasInit && one.path.endsWith(name));
  }

  /**
   * Whether a binary is one of several builds, for other versions of a library, of torch or of Python, and another of
   * them loads. A name that differs only in its numbers is not enough, as conv2d and conv3d show.
   */
  private hasAlternative(trial: Trial): boolean {
    const symbol = trial.error?.symbol ?? '';
    const isForOtherHost = isTorchSymbol(symbol) || /^(?:_?Py|(?:aoti_)?torch_)/.test(symbol);
    const needsOtherVersion = (other: Trial): boolean =>
      this.neededBy(other).some((theirs) => this.neededBy(trial).some((ours) => differInNumbers(ours, theirs)));
    return this.answer.trials.some(
      (other) =>
        differInNumbers(other.name, trial.name) && isFlawless(other) && (isForOtherHost || needsOtherVersion(other)),
    );
  }

  private links(library: string): boolean {
    return this.install.wheel.inspected.audit.native.some(({ needed }) => needed.includes(library));
  }

  private neededBy({ kind, name }: Trial): readonly string[] {
    const { native } = this.install.wheel.inspected.audit;
    return native.find(({ path }) => kind === 'binary' && path.endsWith(name))?.needed ?? [];
  }

  private absentLibraries(trial: Trial): string[] {
    const needed = this.neededBy(trial);
    return this.install.wheel.inspected.audit.external
      .flatMap(({ name, provider }) => (!provider && needed.includes(name) ? name : []))
      .filter((name) => !this.answer.installed.includes(name) && !this.isOptionalLibrary(trial, name));
  }
}

function differInNumbers(one: string, other: string): boolean {
  return one !== other && one.replace(/\d+/g, '') === other.replace(/\d+/g, '');
}

function isFlawless({ error: failure, lacksDriver, borrowed }: Trial): boolean {
  return !failure && !lacksDriver && Object.keys(borrowed).length === 0;
}

/** A sentence that says what was tried, and the `outcome`. */
function describe({ kind, name }: Trial, outcome: string): string {
  const what = {
    import: `"import ${name}"`,
    script: `the script ${name}`,
    plugin: `the plugin ${name}`,
    binary: `loading ${name}`,
  };
  return `With only the wheel and its declared dependencies installed, ${what[kind]} ${outcome}.`;
}

function lacking(trial: Trial, library: string, outcome: string): Finding {
  return error('missing-library', `${describe(trial, outcome)} ${howToProvide([library])}`);
}

/** `isLinked` says whether a binary of the wheel itself needs the missing library, if one is missing. */
function failureOf(trial: Trial, failure: TrialFailure, isLinked: boolean): Finding {
  const { summary, library, symbol, signal, isBadTarget } = failure;
  const outcome = `fails with: ${summary.replace(/\.$/, '')}`;
  if (library && isLinked) return lacking(trial, library, outcome);
  const problem = describe(trial, outcome);
  if (library) {
    const advice =
      `No binary of the wheel links ${library}, so a dependency needs it or Python code loads it. Require ` +
      `${projectWith(library, undefined) ?? 'a project that holds it'}, or a build of that dependency that does without it.`;
    return error('missing-library', `${problem} ${advice}`);
  }
  if (symbol)
    return error('undefined-symbol', `${problem} Add the missing source file or library to its link command.`);
  if (isBadTarget) return error('broken-script', `${problem} Correct the entry point.`);
  const advice =
    signal === 'SIGILL'
      ? 'Compiled code used an instruction that this processor lacks. Look in the build for a flag such as -mavx512f.'
      : 'The wheel may lack a file or a declared dependency, or it may allow a version of a dependency that it cannot use.';
  return error(['script', 'plugin'].includes(trial.kind) ? 'broken-script' : 'import-error', `${problem} ${advice}`);
}
