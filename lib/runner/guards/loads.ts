import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { groupBy, remembered } from '../../base/collections';
import { digestFile, sha256 } from '../../base/hash';
import { normalizeProject } from '../../wheels/names';
import type { WheelUse } from '../../wheels/wheel-info';
import { JobFailure } from '../context';
import type { Caution, JobFolders } from '../job/job';
import { isUnder, moduleName, type NeededWheel } from '../job/needed-wheels';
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

// Searches the disk for other installations of a wheel's project. The witness (see witness.ts) misses a process that
// was started without the job's variables, but any copy that such a process imported is still there afterwards.

/** An installation of a wheel's project, other than the job's own. */
export interface Copy {
  readonly wheel: NeededWheel;
  /** Its `site-packages` folder on the runner's machine. */
  readonly site: string;
  readonly differences: readonly string[];
}

const SITE = /^(?:site|dist)-packages$/;
const HOLDS_NO_ENVIRONMENT = /^(?:\.git|node_modules|__pycache__)$/;
const METADATA = /^(.+?)(?:-\d.*)?\.(?:dist-info|egg-info|egg-link|egg)$/;

const WHEELS = '"$WHEELS_DIR"/*.whl';
const TOOLS: readonly (readonly [RegExp, string])[] = [
  [/\btox\b/, `Give tox the wheel, so that it does not build another: tox --installpkg ${WHEELS}`],
  [
    /\bnox\b/,
    'In the noxfile, install the wheel and not ".": session.install(*glob(os.environ["WHEELS_DIR"] + "/*.whl"))',
  ],
  [
    /\buv +(?:run|sync)\b/,
    "Have uv use the job's environment, which holds the wheel: uv run --no-project python -m pytest",
  ],
  [
    /\b(?:poetry|pdm|hatch|pipenv|pixi) +(?:run|install|sync|test)\b/,
    "Run python -m pytest itself, since the job's Python has the wheel",
  ],
];

/** Advice on testing the wheel with a tool such as tox, if one of `clues` (paths or commands) names such a tool. */
export function toolAdvice(...clues: string[]): string | undefined {
  const tool = clues.flatMap((clue) => TOOLS.find(([sign]) => sign.test(clue))?.[1] ?? [])[0];
  return tool && `${tool}.`;
}

export function howToTest(path: string, command: string): string {
  const anyTool = `Keep that copy off Python's path, or install the wheel in its place: pip install ${WHEELS}.`;
  const advice = toolAdvice(/\/\.[tn]ox\//.exec(path)?.[0] ?? '', command) ?? anyTool;
  return `${advice} If the tests are meant to use another copy, write allow: [other-copy].`;
}

/** Looks through the folders that a job can write to. `isOwn` says which `site-packages` holds the job's installation. */
export async function findCopies(
  folders: JobFolders,
  wheels: readonly NeededWheel[],
  isOwn: (site: string) => boolean,
): Promise<Copy[]> {
  const copies: Copy[] = [];
  const notTheCommands = [folders.fixtures, folders.ml, folders.runner];
  for await (const site of sitesIn(folders.root, notTheCommands)) {
    for (const entry of isOwn(site) ? [] : await readdir(site)) {
      const project = normalizeProject(METADATA.exec(entry)?.[1] ?? '');
      const wheel = wheels.find((each) => each.project === project);
      if (wheel) copies.push({ wheel, site, differences: await differences(site, entry, wheel, wheels) });
    }
  }
  return copies;
}

async function* sitesIn(folder: string, except: readonly string[]): AsyncGenerator<string> {
  // Tests leave behind folders that nobody may read.
  for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
    const path = join(folder, entry.name);
    if (!entry.isDirectory() || HOLDS_NO_ENVIRONMENT.test(entry.name) || except.includes(path)) continue;
    if (SITE.test(entry.name)) yield path;
    else yield* sitesIn(path, except);
  }
}

async function differences(
  site: string,
  metadata: string,
  wheel: NeededWheel,
  wheels: readonly NeededWheel[],
): Promise<string[]> {
  const found: string[] = [];
  for (const [path, expected] of wheel.files) {
    if (expected === null || path.startsWith(`${wheel.distInfo}/`)) continue;
    const file = await digestFile(join(site, path)).catch(() => undefined);
    if (!file) found.push(`${path} is missing`);
    else if (!wheels.some(({ files }) => files.get(path) === file.sha256)) found.push(`${path} differs`);
  }
  const record = await readFile(join(site, metadata, 'RECORD'), 'utf8').catch(() => '');
  for (const [path] of record.matchAll(/^[^,"\n]+(?=,)/gm)) {
    const isCode = moduleName(path) !== undefined || basename(path).endsWith('.pth');
    const isExtra = isCode && !path.startsWith('..') && !wheel.files.has(path) && existsSync(join(site, path));
    if (isExtra) found.push(`${path} is not in the wheel`);
  }
  return found;
}
