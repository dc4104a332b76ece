// A test may import helpers from its checkout. A wheel may not, since its users have no checkout.
import { basename } from 'node:path';
import { sha256 } from '../../base/hash';
import { JobFailure } from '../context';
import type { Caution, JobContext } from '../job/job';
import { isUnder, moduleName, type NeededWheel } from '../job/needed-wheels';
import { forPython, type Python } from '../job/python';
import type { Loads } from './loads';
import { isOfTests } from './shadows';
import { absentNamesake, someOf } from './wheels';
import type { LoadedModule, Testimony, Watch } from './witness';

const EMPTY = sha256('');
/** A build leaves out the extensions for other systems and other makers' GPUs, and one for CPUs leaves out CUDA's. */
const OF_ANOTHER_SYSTEM = /[._](?:win(?:32|dows|api)?|darwin|mac(?:os)?|osx|\w*bsd|rocm|hip|xpu|metal|mps)(?![a-z])/i;
const OF_CUDA = /cuda|gpu/i;
/** The names of code that serves a project's developers, and not its users. */
const FOR_DEVELOPERS = /test|bench|example|(?:^|_)(?:docs?|dev|scripts?)(?:_|$)/;
const IMPORTABLE = /^\p{ID_Continue}+(?:\.\p{ID_Continue}+)*$/u;

/**
 * Fails the job if the tests loaded a module from the checkout, and the wheel's own code imports that module. Gives a
 * caution if nothing shows that the wheel imports it, but it looks like part of the project.
 */
export async function requireNothingBorrowed(
  python: Python,
  watch: Watch,
  { fromCheckout }: Testimony,
  loads: Loads,
): Promise<Caution[]> {
  const { wheels, checkouts } = watch;
  const isTest = ({ path }: LoadedModule): boolean => isOfTests(loads.inCheckout(path)?.split('/') ?? []);
  const own = fromCheckout.filter(({ path }) => loads.inCheckout(path) !== undefined);
  const modules = own.filter((module) => !isTest(module));
  for (const wheel of wheels) requireNotRenamed(wheel, modules, loads);
  await requireNoTestsImported(python, watch, [...own.filter(isTest), ...loads.tests], loads);
  const candidates = [...modules.filter(({ name }) => IMPORTABLE.test(name)), ...loads.namedLikeTests];
  if (candidates.length === 0) return [];
  const all = candidates.map(({ name }) => name);
  const available = new Set(await python.ask('available', { wheels: forPython(wheels), names: all, checkouts }));
  const borrowed = candidates.filter(({ name }) => !available.has(name));
  const names = borrowed.map(({ name }) => name);
  const cautions: Caution[] = [];
  for (const wheel of borrowed.length > 0 ? wheels : []) {
    const files = productOf(wheel, loads);
    const akin = borrowed.filter((module) => isAkin(module, wheel));
    const kindred = akin.map(({ name }) => name);
    const importers = await python.ask('importers', { wheel: forPython([wheel])[0], files, names, kindred });
    for (const module of borrowed) {
      const importer = Object.hasOwn(importers, module.name) ? importers[module.name] : undefined;
      if (importer === undefined && module.name !== absentNamesake(wheel)) continue;
      const message = `${describe(module, wheel, importer)} Add it to the build's packages.`;
      throw new JobFailure('module-not-from-wheel', message);
    }
    const advice = "If users need it, add it to the build's packages.";
    if (akin[0]) cautions.push({ code: 'checkout-module', message: `${describe(akin[0], wheel)} ${advice}` });
  }
  return cautions;
}

/** Fails the job if the tests took a wheel's module from the checkout under another name, as `src.core` for `demo.core`. */
function requireNotRenamed(wheel: NeededWheel, modules: readonly LoadedModule[], loads: Loads): void {
  const loaded = new Set(loads.modulesOf(wheel));
  const unused = [...wheel.files].filter(([file]) => !loaded.has(file) && isUnder(wheel, moduleName(file) ?? ''));
  const byHash = new Map(unused.map(([file, hash]) => [hash, file]));
  for (const { name, path, content } of modules) {
    const file = byHash.get(content);
    // Unrelated files can be identical if they are empty or hold only a licence, as `__init__.py` often does.
    if (!file || basename(file) !== basename(path) || content === EMPTY || file.endsWith('__init__.py')) continue;
    throw new JobFailure(
      'module-not-from-wheel',
      `The tests imported ${name} from ${path}, and never the same module of ${wheel.filename}, so they tested the ` +
        `checkout and not the wheel. Import it as users do: ${moduleName(file)}.`,
    );
  }
}

/**
 * Fails the job if a wheel's module cannot be imported without the checkout's tests. An import inside a function is
 * left alone, since many packages have a function that runs their tests.
 */
async function requireNoTestsImported(
  python: Python,
  { wheels, checkouts }: Watch,
  tests: readonly LoadedModule[],
  loads: Loads,
): Promise<void> {
  const names = tests.map(({ name }) => name);
  for (const wheel of tests.length > 0 ? wheels : []) {
    const files = productOf(wheel, loads);
    const importers = await python.ask('certain_importers', { wheel: forPython([wheel])[0], files, names });
    const imported = tests.filter(({ name }) => Object.hasOwn(importers, name));
    if (imported.length === 0) continue;
    const question = { wheels: forPython(wheels), names: Object.keys(importers), checkouts };
    const available = await python.ask('available', question);
    const module = imported.findLast(({ name }) => !available.includes(name));
    if (!module) continue;
    const message = `${describe(module, wheel, importers[module.name])} Move the code that the wheel needs out of the tests and into the package.`;
    throw new JobFailure('module-not-from-wheel', message);
  }
}

/** Finds a shared library that was loaded from the checkout, if a wheel's code names it and no wheel holds it. */
export async function borrowedLibraries(
  python: Python,
  { wheels }: Watch,
  { checkoutLibraries, fromCheckout }: Testimony,
  loads: Loads,
): Promise<Caution[]> {
  const known = new Set([
    ...wheels.flatMap(({ files }) => [...files.keys()].map((file) => basename(file))),
    ...fromCheckout.map(({ path }) => basename(path)),
  ]);
  const libraries = checkoutLibraries.filter(
    (path) => !known.has(basename(path)) && !isOfTests(loads.inCheckout(path)?.split('/') ?? []),
  );
  // Code often adds the suffix of the platform to a name such as "libops".
  const nameOf = (path: string): string => /^lib[^.]{2,}/.exec(basename(path))?.[0] ?? basename(path);
  const cautions: Caution[] = [];
  for (const wheel of libraries.length > 0 ? wheels : []) {
    const files = productOf(wheel, loads).filter((file) => file.endsWith('.py'));
    const found = await python.ask('mentions', { wheel: forPython([wheel])[0], files, texts: libraries.map(nameOf) });
    const library = libraries.find((path) => Object.hasOwn(found, nameOf(path)));
    if (library === undefined) continue;
    const message =
      `The library ${basename(library)} is not in the wheel ${wheel.filename}, and the tests loaded it from ${library}. ` +
      `The wheel's ${found[nameOf(library)]} names it, so users may need it too. If they do, build it into the wheel.`;
    cautions.push({ code: 'checkout-module', message });
  }
  return cautions;
}

/** Finds modules in a wheel's package that the command failed to import, although the source has them. */
export function missingModules(
  { task }: JobContext,
  wheel: NeededWheel,
  { removed }: Watch,
  { absent, loads }: Testimony,
): Caution[] {
  const found = new Set([...loads.map(({ name }) => name), ...[...wheel.files.keys()].map(moduleName)]);
  const isForThisMachine = (name: string): boolean => {
    const within = name.slice(name.indexOf('.'));
    return !OF_ANOTHER_SYSTEM.test(within) && (task.gpu || !OF_CUDA.test(within));
  };
  const isExpected = (name: string): boolean =>
    removed.modules.has(name) || (removed.extensions.has(name) && isForThisMachine(name));
  const names = absent.filter((name) => isUnder(wheel, name) && isExpected(name) && !found.has(name));
  if (names.length === 0) return [];
  const message =
    `The command tried to import ${someOf(names, ', ')}, which the source has and ${wheel.filename} lacks. ` +
    "Look for a package that the build's settings leave out, or for an optional extension that failed to compile.";
  return [{ code: 'missing-module', message }];
}

/** The wheel's files that were loaded, less its own tests. */
export function productOf(wheel: NeededWheel, loads: Loads): string[] {
  return loads.modulesOf(wheel).filter((file) => !isOfTests(file.split('/')));
}

function describe({ name, path }: LoadedModule, { filename }: NeededWheel, importer?: string): string {
  const why = importer === undefined ? '' : ` The wheel's ${importer} imports it, and users have no checkout.`;
  return `The module ${name} is not in the wheel ${filename}, and the tests took it from ${path}.${why}`;
}

/** Whether a module is named after one of the wheel's packages, shares their namespace, or lies in a `src` folder. */
function isAkin({ name, path }: LoadedModule, { roots }: NeededWheel): boolean {
  const [top = ''] = name.split('.');
  if (FOR_DEVELOPERS.test(top) || isOfTests(name.split('.'))) return false;
  const isNamedAfter = (root: string): boolean => `${top.replace(/^_/, '')}_`.startsWith(`${root.split('.')[0]}_`);
  return roots.some(isNamedAfter) || (moduleName(path) ?? '').endsWith(`.src.${name}`);
}
