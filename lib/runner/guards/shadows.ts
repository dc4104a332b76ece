// Removes from a test's copy of a source whatever Python could import in place of the wheel.
import { existsSync, lstatSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { walk } from '../../system/walk';
import { normalizeProject } from '../../wheels/names';
import { liesWithin } from '../job/job';
import type { NeededWheel } from '../job/needed-wheels';
import type { JobLog } from '../log';

/** The same rule as in gpu_wheels_forward.py. */
const TEST_NAME = /^(?:tests?|conftest|test_\w*|\w*_tests?)(?:\.py)?$/;
const USUAL_PLACES = ['', 'src', 'lib', 'python'];
const MAX_DEPTH = 3;
const CODE_SUFFIX = /(?:\/__init__)?\.(?:py|pyx|c|cc|cpp|cu)$/;
const BUILD_FILES = ['setup.py', 'pyproject.toml'];
const DOTTED_NAME = /(?<=["'])\w+(?:\.\w+)+(?=["'])/g;

export const STAND_IN = `# gpu-wheels replaced this package with the installed wheel, and kept only its tests.
__import__("gpu_wheels_forward").forward(__name__, __file__)
`;

/** A package of which only the tests are left: its name and its folder. */
export type Forwarded = [name: string, folder: string];

/** What was removed from a test's sources. */
export interface Removed {
  readonly forwarded: Forwarded[];
  /** The names of the Python modules that the sources had. */
  readonly modules: Set<string>;
  /** The names of the extension modules that they may have had code for. */
  readonly extensions: Set<string>;
  /** The removed Python files that held tests or doctests, although they were not named like tests. */
  readonly tests: [path: string, hasDoctests: boolean, hasTests: boolean][];
}

export function nothingRemoved(): Removed {
  return { forwarded: [], modules: new Set(), extensions: new Set(), tests: [] };
}

/** Whether a path or a dotted name, given as its parts, is that of a test or of something in a folder of tests. */
export function isOfTests(parts: readonly string[]): boolean {
  return parts.some((part) => TEST_NAME.test(part));
}

/** Records what it removes in `removed`. `project` is the job's `subdirectory` of the source, if it has one. */
export function removeShadows(
  source: string,
  wheels: readonly NeededWheel[],
  log: JobLog,
  removed: Removed,
  project = source,
): void {
  const note = (path: string, what = ''): void =>
    log.line(`Removed ${relative(dirname(source), path)}${what} from this job's copy, since it would shadow the wheel`);
  const tops = [source, project];
  for (const place of new Set(tops.flatMap((top) => importPlaces(top)))) {
    const usual = tops.some((top) => USUAL_PLACES.includes(relative(top, place)));
    for (const wheel of wheels) {
      for (const name of wheel.roots) {
        const copies = [...copiesOf(name, place), ...looseModules(name, place, wheel)];
        for (const path of new Set(copies)) {
          if (!liesWithin(source, path) || !(usual || isSamePackage(place, path, wheel))) continue;
          survey(path, place, removed);
          const keptTests = keepOnlyTests(path);
          if (keptTests) removed.forwarded.push([name, path]);
          note(path, keptTests ? ', all but its tests,' : '');
        }
      }
      for (const path of metadataOf(wheel, place)) {
        rmSync(path, { recursive: true });
        note(path);
      }
    }
  }
  // An extension module's source may lie anywhere, but the build names it.
  for (const path of BUILD_FILES.map((name) => join(project, name)).filter(isFile)) {
    for (const [name] of readFileSync(path, 'utf8').matchAll(DOTTED_NAME)) removed.extensions.add(name);
  }
}

/** Records what a module or a package holds, before it is removed. `place` is the folder that it is imported from. */
function survey(path: string, place: string, { modules, extensions, tests }: Removed): void {
  const all = lstatSync(path).isDirectory() ? walk(path).map((entry) => join(path, entry.path)) : [path];
  for (const file of all.filter((each) => CODE_SUFFIX.test(each) && isFile(each))) {
    const parts = relative(place, file).replace(CODE_SUFFIX, '').split('/');
    if (isOfTests(parts)) continue;
    (file.endsWith('.py') ? modules : extensions).add(parts.join('.'));
    const code = file.endsWith('.py') ? readFileSync(file, 'utf8') : '';
    const [hasDoctests, hasTests] = [/^[ \t]*>>> /m.test(code), /^(?:def test|class Test)/m.test(code)];
    if (hasDoctests || hasTests) tests.push([file, hasDoctests, hasTests]);
  }
}

function isFile(path: string): boolean {
  return existsSync(path) && lstatSync(path).isFile();
}

/** The folders that a command could put on Python's path to import the source, less test folders and packages. */
function importPlaces(folder: string, depth = 0): string[] {
  if (depth === MAX_DEPTH) return [folder];
  const inner = readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isDirectory() && !/^\.|^node_modules$|\.(egg|dist)-info$/.test(entry.name))
    .filter(({ name }) => !TEST_NAME.test(name))
    .filter(({ name }) => (depth === 0 && name === 'src') || !existsSync(join(folder, name, '__init__.py')));
  return [folder, ...inner.flatMap(({ name }) => importPlaces(join(folder, name), depth + 1))];
}

/**
 * The copies of the module `name` in `place`. A folder with no `__init__.py` is not one, since an installed package
 * wins over it.
 */
function copiesOf(name: string, place: string): string[] {
  const stem = join(place, ...name.split('.'));
  const isCopy = (path: string): boolean =>
    path === stem
      ? existsSync(join(path, '__init__.py'))
      : /^\.(?:pyc?|(?:[\w-]+\.)?so)$/.test(path.slice(stem.length));
  return entriesOf(dirname(stem)).filter((path) => path.startsWith(stem) && isCopy(path));
}

/** In a package with no `__init__.py`, Python would merge the source's other modules with the wheel's. */
function looseModules(name: string, place: string, { files }: NeededWheel): string[] {
  const file = `${name.replaceAll('.', '/')}.py`;
  const siblings = name.includes('.') && files.has(file) ? entriesOf(dirname(join(place, file))) : [];
  return siblings.filter((path) => path.endsWith('.py') && !TEST_NAME.test(basename(path)));
}

/** Whether most of the wheel's modules are here too. Outside `USUAL_PLACES`, an example may merely share the name. */
function isSamePackage(place: string, path: string, { files }: NeededWheel): boolean {
  const prefix = relative(place, path);
  const modules = [...files.keys()].filter((file) => file.startsWith(`${prefix}/`) && file.endsWith('.py'));
  return modules.filter((file) => existsSync(join(place, file))).length > modules.length / 2;
}

/** An sdist's own metadata, from which Python would read the version and entry points in place of the wheel's. */
function metadataOf({ project }: NeededWheel, place: string): string[] {
  return entriesOf(place).filter((path) => {
    const name = /^(.+?)(?:-\d.*)?\.(?:egg|dist)-info$/.exec(basename(path))?.[1];
    return name !== undefined && normalizeProject(name) === project;
  });
}

function entriesOf(folder: string): string[] {
  const isFolder = existsSync(folder) && statSync(folder).isDirectory();
  return isFolder ? readdirSync(folder).map((name) => join(folder, name)) : [];
}

/**
 * Removes a module or a package, and tells whether tests inside it were kept. Data files stay with kept tests, which
 * may reach them by relative paths.
 */
function keepOnlyTests(path: string): boolean {
  const entries = lstatSync(path).isDirectory() ? walk(path).filter(({ type }) => type !== 'folder') : [];
  const isTest = (file: string): boolean => isOfTests(file.split('/'));
  const tests = entries.map((entry) => entry.path).filter((file) => isTest(file) && file.endsWith('.py'));
  if (tests.length === 0) {
    rmSync(path, { recursive: true });
    return false;
  }
  for (const { path: file } of entries) {
    if (isTest(file) || !/\.(?:pyc?|so)$/.test(file)) continue;
    rmSync(join(path, file));
    const above = file.replace(/(?<=^|\/)__init__\.py$/, '');
    if (above !== file && tests.some((test) => test.startsWith(above))) writeFileSync(join(path, file), STAND_IN);
  }
  return true;
}
