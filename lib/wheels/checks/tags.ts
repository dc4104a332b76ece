// Whether the binaries are what the tags of the file name promise.

import { groupBy } from '../../base/collections';
import { error, errorIf, listed, warning } from '../finding-codes';
import { architectureOf, parseLinuxTag, parsePythonTag } from '../names';
import type { ExtensionModule, Library } from '../native/library';
import { compareDotted, glibcFor, libcOf } from '../native/manylinux';
import { NEWEST_KNOWN_ABI, stableSince } from '../native/stable-abi';
import { admits } from '../version';
import type { Finding } from '../wheel-info';
import { isSample, type Subject } from './subject';

const NO_RENAMING = 'Build it for the tag that it is to have: renaming a wheel does not change what is in it.';

export function checkTags(subject: Subject): Finding[] {
  return [
    ...checkSystem(subject),
    ...checkArchitecture(subject),
    ...checkRequiresPython(subject),
    ...checkPython(subject),
    ...checkPlatform(subject),
    ...checkAbi3(subject),
  ];
}

function* checkSystem({ tags, libraries, modules, isIncomplete }: Subject): Iterable<Finding> {
  const [first] = modules;
  if (!first || libraries.length > 0 || isIncomplete || !tags.platforms.every(architectureOf)) return;
  if (!modules.every(({ path }) => /(-darwin\.so|\.pyd)$/.test(path))) return;
  const system = first.path.endsWith('.pyd') ? 'Windows' : 'macOS';
  const problem = `${first.path} is for ${system}, but the wheel is tagged ${tags.platforms.join('.')}.`;
  yield error('wrong-architecture', `${problem} ${NO_RENAMING}`, first.path);
}

/** False for a wheel that carries builds for several systems and chooses among them, or that has only samples. */
function isForOneSystem({ libraries, paths }: Subject): boolean {
  const architectures = new Set(libraries.filter(({ path }) => !isSample(path)).map((one) => one.architecture));
  return architectures.size === 1 && !paths.some((path) => /\.(dll|dylib|pyd|exe)$|-darwin\.so$/.test(path));
}

function* checkArchitecture(subject: Subject): Iterable<Finding> {
  const { tags, libraries, modules, isIncomplete } = subject;
  const [first] = libraries;
  if (!first) return;
  if (tags.platforms.includes('any')) {
    const message =
      `${first.path} is a Linux binary for ${first.architecture}, but the tag "any" offers the wheel to every system. ` +
      'Make the build give a platform tag, or set one with `wheel tags --platform-tag`.';
    yield errorIf(isForOneSystem(subject), 'native-in-pure', message, first.path);
    return;
  }
  // Android loads ELF files too, under tags that we do not judge.
  if (tags.platforms.some((platform) => platform.startsWith('android'))) return;
  const claimed = tags.platforms.map(architectureOf);
  const fits = ({ architecture }: Library): boolean => claimed.includes(architecture);
  // A wheel may hold builds for several processors and choose among them, or tools for another machine.
  const fitting = new Set(modules.flatMap(({ library, stem }) => (!library || fits(library) ? stem : [])));
  const strays = modules.flatMap(({ library, stem }) => (library && !fitting.has(stem) ? library : []));
  const isLinux = claimed.some(Boolean);
  const isAllForeign = isLinux && !libraries.some(fits);
  const isCertain = !isIncomplete && (isLinux || fitting.size === 0);
  for (const { path, architecture } of strays.length === 0 && isAllForeign ? libraries : strays) {
    const problem = `${path} is for Linux on ${architecture}, but the wheel is tagged ${tags.platforms.join('.')}.`;
    yield errorIf(isCertain && !isSample(path), 'wrong-architecture', `${problem} ${NO_RENAMING}`, path);
  }
}

/** Whether `Requires-Python` admits some release of Python 3 with this minor number. */
function admitsMinor(requiresPython = '', minor: number): boolean {
  const named = requiresPython.match(/(?<=\b3\.\d+\.)\d+/g) ?? [];
  return ['0', '99', ...named].some((patch) => admits(requiresPython, `3.${minor}.${patch}`));
}

/** A Python 3 that is far enough ahead to stand for all later ones. */
const LAST_MINOR = 40;

function* checkRequiresPython({ tags: { pythons, abis }, info: { requiresPython } }: Subject): Iterable<Finding> {
  const isInstallable = (python: string): boolean => {
    const { interpreter, major, minor: oldest = 0 } = parsePythonTag(python) ?? {};
    if (major !== 3) return true;
    const takesLater = interpreter === 'py' || abis.some((abi) => abi.startsWith('abi3'));
    const minors = Array.from({ length: takesLater ? LAST_MINOR - oldest : 1 }, (_, step) => oldest + step);
    return minors.some((minor) => admitsMinor(requiresPython, minor));
  };
  if (pythons.some(isInstallable)) return;
  const problem = `The wheel is tagged ${pythons.join('.')} and has "Requires-Python: ${requiresPython}", so no Python can install it.`;
  yield error('wrong-python', `${problem} Correct requires-python, or build it with a Python that it admits.`);
}

/** Which of the interpreters that would install the wheel look for a module of this name. */
function importers({ tags: { pythons, abis }, info }: Subject, { cpython }: ExtensionModule): 'all' | 'some' | 'none' {
  if (cpython === undefined) return 'all';
  const minor = Number.parseInt(cpython.slice(1), 10);
  const answers = pythons.flatMap((python) =>
    abis.map((abi) => {
      // Windows leaves out the letters of `cp37m`, and debug builds import the modules of release builds too.
      if (abi.startsWith('cp'))
        return abi.replace(/[dmu]/g, '') === `cp${cpython.replace(/[dmu]/g, '')}` ? 'all' : 'none';
      const { interpreter, major, minor: named = 0 } = parsePythonTag(python) ?? {};
      if (major !== 3 || (interpreter !== 'cp' && interpreter !== 'py') || minor < named) return 'none';
      if (interpreter === 'cp' && abi === 'none') return minor === named ? 'all' : 'none';
      return [minor - 1, minor + 1].some((other) => admitsMinor(info.requiresPython, other)) ? 'some' : 'all';
    }),
  );
  if (answers.every((answer) => answer === 'all')) return 'all';
  return answers.every((answer) => answer === 'none') ? 'none' : 'some';
}

/** Whether a file only has the name of a module and uses nothing of Python's, so that code can load it by its path. */
function mayLoadInAnyPython({ library, hasInit }: ExtensionModule): boolean {
  if (hasInit || !library?.symbols) return false;
  const usesPython = library.symbols.imports.some((symbol) => /^_?Py/.test(symbol));
  return !usesPython && !library.needed.some((name) => /^lib(torch_)?python/.test(name));
}

function* checkPython(subject: Subject): Iterable<Finding> {
  const { tags, modules } = subject;
  const isForOtherPython = modules.every((module) => importers(subject, module) === 'none');
  const isAbi3 = tags.abis.some((abi) => abi.startsWith('abi3'));
  for (const builds of groupBy(modules, ({ stem }) => stem).values()) {
    const [first] = builds;
    const answers = builds.map((module) => importers(subject, module));
    // Several builds of one module are how a wheel serves several Pythons.
    const isServed = answers.includes('all') || answers.filter((answer) => answer === 'some').length > 1;
    if (!first || isServed) continue;
    const isPartlyServed = answers.includes('some');
    const mayLoad = mayLoadInAnyPython(first);
    // A wheel with no ABI in its tag holds such a library in order to serve every Python.
    if (mayLoad && isPartlyServed && !isAbi3) continue;
    // One that no Python of the tag looks for may be left over from another build, if the wheel has others that fit.
    const isCertain = !mayLoad || isPartlyServed || isForOtherPython;
    const python = first.cpython?.replace(/^\d/, '$&.');
    const tag = `${tags.pythons.join('.')}-${tags.abis.join('.')}`;
    const problem = `Only CPython ${python} can import ${first.path}, but the wheel is tagged ${tag}.`;
    yield errorIf(isCertain && !isSample(first.path), 'wrong-python', `${problem} ${NO_RENAMING}`, first.path);
  }
}

function* checkPlatform({ tags, native, bundled, platformTag, reachesUsers }: Subject): Iterable<Finding> {
  const { platforms } = tags;
  if (native.length > 0 && platforms.every((platform) => platform.startsWith('linux_'))) {
    const message =
      `The tag ${platforms.join('.')} does not tell pip which systems can load the wheel, and PyPI refuses it. ` +
      `${platformTag ? `Its symbols allow ${platformTag}. ` : ''}auditwheel repair gives it a manylinux tag.`;
    yield warning('unportable-tag', message);
  }
  const promised = Math.min(...platforms.flatMap((platform) => parseLinuxTag(platform)?.glibc ?? []));
  const isMusl = platforms.every((platform) => platform.startsWith('musllinux'));
  if (promised === Infinity && !isMusl) return;
  const [own, other] = isMusl ? ['musl', 'glibc'] : ['glibc', 'musl'];
  const tooNew = ({ architecture, versions }: Library): string[] =>
    versions
      .filter((need) => !bundled.has(need.library) && glibcFor(architecture, need) > promised)
      .map(({ version }) => version);
  const faulty = native.filter((library) => libcOf(library) === other || tooNew(library).length > 0);
  const isCertain = reachesUsers(faulty);
  for (const library of faulty) {
    const families = groupBy(tooNew(library).sort(compareDotted), (name) => name.split('_')[0]);
    const problem =
      libcOf(library) === other
        ? `needs ${other}, but the tag promises ${own}. ${NO_RENAMING}`
        : `needs ${listed([...families.values()].flatMap((names) => names.slice(-1)))}, which the oldest systems ` +
          `of manylinux_2_${promised} lack. Build it in that manylinux image${platformTag ? `, or tag the wheel ${platformTag}` : ''}.`;
    yield errorIf(isCertain, 'newer-than-tag', `${library.path} ${problem}`, library.path);
  }
}

function* checkAbi3({ tags, modules, defines }: Subject): Iterable<Finding> {
  const oldest = Math.min(
    ...tags.pythons.flatMap((python) => (python.startsWith('cp3') ? (parsePythonTag(python)?.minor ?? []) : [])),
  );
  if (!tags.abis.includes('abi3') || oldest > NEWEST_KNOWN_ABI) return;
  for (const { path, library, cpython } of modules) {
    const used = library?.symbols?.imports.filter((symbol) => /^_?Py/.test(symbol) && !defines(symbol)) ?? [];
    const outside = used.filter((symbol) => (stableSince(symbol) ?? Infinity) > oldest);
    if (cpython !== undefined || outside.length === 0) continue;
    const message =
      `${path} uses ${listed(outside)}, which the stable ABI of Python 3.${oldest} lacks. ` +
      `Compile it with Py_LIMITED_API=0x03${oldest.toString(16).padStart(2, '0')}0000, or change the tag.`;
    yield error('outside-abi3', message, path);
  }
}
