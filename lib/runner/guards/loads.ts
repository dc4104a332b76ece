import { basename } from 'node:path';
import { groupBy, remembered } from '../../base/collections';
import { sha256 } from '../../base/hash';
import type { WheelUse } from '../../wheels/use';
import { JobFailure } from '../failure';
import type { Caution } from '../job/job';
import { isUnder, moduleName, type NeededWheel } from '../job/needed-wheels';
import { howToTest } from './copies';
import { isOfTests, STAND_IN } from './shadows';
import type { Load, Testimony, Watch } from './witness';

const STAND_IN_HASH = sha256(STAND_IN);
const INTACT = 'intact';
const SURELY_TESTS = /\.(?:tests|conftest)(?:\.|$)|\.test\./;

/** Decides, for each module that a test loaded under a wheel's package name, whether it was really the wheel's file. */
export class Loads {
  /**
   * Modules such as `demo.stat_tests`: the wheel lacks them, and they stayed in the checkout because they are named
   * like tests.
   */
  readonly namedLikeTests: Load[] = [];
  /** Modules such as `demo.tests.data`, which the wheel lacks and which are plainly tests. */
  readonly tests: Load[] = [];
  /** The modules that were loaded, by their paths in each wheel. */
  private readonly own = new Map<NeededWheel, Set<string>>();
  /** The loads that took the place of a wheel's module. */
  private readonly foreign: [Load, NeededWheel][] = [];
  /** The extensions that the command put into a wheel's installed packages. */
  private readonly added: [Load, NeededWheel][] = [];

  constructor(
    private readonly watch: Watch,
    private readonly testimony: Testimony,
  ) {
    const members = watch.wheels.flatMap((wheel) => [...wheel.files].map(([file, hash]) => ({ wheel, file, hash })));
    const modules = groupBy(members, ({ file }) => moduleName(file));
    for (const load of testimony.loads) {
      const { name, path, content } = load;
      // A file in the checkout never counts as the wheel's, even if it is identical: it may read data files beside it
      // that the wheel lacks.
      const source = this.inCheckout(path);
      const expected = modules.get(name) ?? [];
      if (content === STAND_IN_HASH) continue;
      if (source !== undefined && isOfTests(name.split('.'))) {
        if (expected.length === 0) (SURELY_TESTS.test(name) ? this.tests : this.namedLikeTests).push(load);
        continue;
      }
      const same = expected.filter(({ file, hash }) => source === undefined && this.isFile(path, content, file, hash));
      for (const { wheel, file } of same) remembered(this.own, wheel, () => new Set()).add(file);
      const wheel = expected[0]?.wheel ?? watch.wheels.find((each) => isUnder(each, name));
      if (same.length > 0 || !wheel) continue;
      // A name that the wheel has no module for may be a plugin's, an alias, or that of code made as the tests ran.
      const isCompiled = path.endsWith('.so') && !path.includes('/__pycache__/');
      const isLeftOut =
        `.${moduleName(path)}`.endsWith(`.${name}`) || (isCompiled && !isOfTests(source?.split('/') ?? []));
      if (expected.length > 0 || (source !== undefined && isLeftOut)) this.foreign.push([load, wheel]);
      else if (isCompiled && content !== INTACT && this.isInSite(path)) this.added.push([load, wheel]);
    }
  }

  /** The path of a file within the source that holds it, unless it is an installed file or outside every source. */
  inCheckout(path: string): string | undefined {
    const { checkouts, wheels } = this.watch;
    const checkout = checkouts.find((folder) => path.startsWith(folder));
    if (checkout === undefined || path.includes('-packages/')) return undefined;
    const isUnpacked = this.testimony.installations.some(
      (folder) => path.startsWith(`${folder}/`) && wheels.some(({ files }) => files.has(path.slice(folder.length + 1))),
    );
    return isUnpacked ? undefined : path.slice(checkout.length);
  }

  modulesOf(wheel: NeededWheel): string[] {
    return [...(this.own.get(wheel) ?? [])];
  }

  /**
   * Whether a tool that runs no tests, such as a linter, loaded its own copy of a package from this `site-packages`.
   */
  servesTool(site: string): boolean {
    return this.testimony.loads.some(({ path, byTool }) => byTool && path.startsWith(`${site}/`));
  }

  /** Fails the job if another file was loaded in place of a wheel's. `command` is used to choose the advice. */
  requireOwnBytes(command: string): void {
    for (const [{ name, path, byTool }, wheel] of this.foreign) {
      // If nothing else imported the wheel, then what looked like a tool was the test.
      if (!byTool || !this.own.has(wheel)) throw this.notOwn(`imported ${name}`, path, wheel, command);
    }
    for (const wheel of this.watch.wheels) {
      for (const library of wheel.libraries) {
        const { own, rebuilt, namesakes } = this.loadsOf(wheel, library);
        const other = rebuilt.find((path) => !this.servesTool(path.slice(0, -library.length - 1)));
        if (other !== undefined) throw this.notOwn(`loaded ${library}`, other, wheel, command);
        const built = own ? undefined : namesakes.find((path) => this.inCheckout(path) !== undefined);
        if (built === undefined) continue;
        throw new JobFailure(
          'module-not-from-wheel',
          `The command loaded the library ${built} from the checkout, and never the ${library} of ${wheel.filename}. ` +
            "Keep the checkout's copy off LD_LIBRARY_PATH, or do not build it in a test.",
        );
      }
    }
  }

  /** `unimportable` are the wheel's packages whose import began, and raised an error. */
  useOf(wheel: NeededWheel, unimportable: readonly string[]): WheelUse {
    // The `__init__.py` of a shared namespace is loaded along with either wheel.
    const isShared = (path: string): boolean =>
      this.watch.wheels.some((other) => other !== wheel && other.files.has(path));
    const hasOwnModules = [...wheel.files.keys()].some((path) => moduleName(path) !== undefined && !isShared(path));
    const loaded = wheel.libraries.filter((library) => this.loadsOf(wheel, library).own);
    const used = [...this.modulesOf(wheel).filter((path) => !hasOwnModules || !isShared(path)), ...loaded];
    return {
      imported: used.some((path) => !isUnder({ roots: unimportable }, moduleName(path) ?? '')),
      loaded,
      neverLoaded: wheel.libraries.filter((library) => !loaded.includes(library)),
    };
  }

  /** Finds an extension that the command put among the wheel's installed files. */
  addedExtensions(wheel: NeededWheel): Caution[] {
    const added = this.added.filter(([, owner]) => owner === wheel).map(([load]) => load);
    const copied = added.find(({ path }) => !added.some((load) => load.path === path && load.builtByWheel));
    if (!copied) return [];
    const message =
      `The command imported ${copied.name} from ${copied.path}. The command itself put that file there, and it is ` +
      `not in ${wheel.filename}, so users do not have it. Build it into the wheel.`;
    return [{ code: 'other-copy', message }];
  }

  /**
   * `own` says whether the wheel's library was loaded. `namesakes` are the other loaded files with the same file name,
   * and `rebuilt` are those of them that also have the library's path within its package.
   */
  private loadsOf(wheel: NeededWheel, library: string): { own: boolean; rebuilt: string[]; namesakes: string[] } {
    const all = this.testimony.libraries.filter(([path]) => basename(path) === basename(library));
    const others = all.filter(([path, content]) => !this.isFile(path, content, library, wheel.files.get(library)));
    // The path of a library at the top of a wheel is just its name, which any package may use.
    const isAtItsPath = (path: string): boolean => library.includes('/') && path.endsWith(`/${library}`);
    return {
      own: others.length < all.length,
      rebuilt: others.flatMap(([path, content]) => (content !== INTACT && isAtItsPath(path) ? [path] : [])),
      namesakes: others.map(([path]) => path),
    };
  }

  /** Whether what was loaded from `path` is a wheel's `file`, which has this hash. */
  private isFile(path: string, content: string, file: string, hash: string | null | undefined): boolean {
    return content === INTACT ? this.watch.sites.some((site) => path === `${site}/${file}`) : content === hash;
  }

  private isInSite(path: string): boolean {
    return this.watch.sites.some((site) => path.startsWith(`${site}/`));
  }

  private notOwn(action: string, path: string, { filename }: NeededWheel, command: string): JobFailure {
    if (this.isInSite(path)) {
      const what = `When the command ${action}, the file ${path} was not one of the wheel ${filename}.`;
      return new JobFailure(
        'wheel-changed',
        `${what} The command must not reinstall, edit or add to the package, even temporarily.`,
      );
    }
    const what = `The command ${action} from ${path}, which is not the file that ${filename} installs.`;
    return new JobFailure('module-not-from-wheel', `${what} ${howToTest(path, command)}`);
  }
}
