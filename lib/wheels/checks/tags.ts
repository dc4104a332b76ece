// Whether the binaries are what the tags of the file name promise.
import { groupBy } from '../../base/collections';
import type { Library } from '../native/library';
import { compareDotted, glibcFor, libcOf, promisedGlibc } from '../native/manylinux';
import type { ExtensionModule } from '../native/modules';
import { NEWEST_KNOWN_ABI, stableSince } from '../native/stable-abi';
import { architectureOf, type Tags } from '../tags';
import type { Finding } from '../wheel-info';
import { error, finding, listed, warning } from './finding';
import type { Subject } from './subject';

const NO_RENAMING = 'Build it for the tag that it is to have: renaming a wheel does not change what is in it.';

export function checkTags(subject: Subject): Finding[] {
  return [
    ...checkSystem(subject),
    ...checkArchitecture(subject),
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

function* checkArchitecture({ tags, libraries, modules, isIncomplete }: Subject): Iterable<Finding> {
  const [first] = libraries;
  if (!first) return;
  if (tags.platforms.includes('any')) {
    const message =
      `${first.path} is a Linux binary for ${first.architecture}, but the tag "any" offers the wheel to every system. ` +
      'Make the build give a platform tag, or set one with `wheel tags --platform-tag`.';
    yield warning('native-in-pure', message, first.path);
    return;
  }
  // Android loads ELF files too, under tags that we do not judge.
  if (tags.platforms.some((platform) => platform.startsWith('android'))) return;
  const claimed = tags.platforms.map(architectureOf);
  const fits = ({ architecture }: Library): boolean => claimed.includes(architecture);
  // A wheel may hold builds for several processors and choose among them, or tools for another machine.
  const fitting = new Set(modules.flatMap(({ library, stem }) => (!library || fits(library) ? stem : [])));
  const strays = modules.flatMap(({ library, stem }) => (library && !fitting.has(stem) ? library : []));
  const isCertain = strays.length > 0 && fitting.size === 0 && !isIncomplete;
  const isAllForeign = claimed.some(Boolean) && !libraries.some(fits);
  for (const { path, architecture } of strays.length === 0 && isAllForeign ? libraries : strays) {
    const problem = `${path} is for Linux on ${architecture}, but the wheel is tagged ${tags.platforms.join('.')}.`;
    yield finding(isCertain ? 'error' : 'warning', 'wrong-architecture', `${problem} ${NO_RENAMING}`, path);
  }
}

/** Which of the interpreters that would install the wheel look for a module of this name. */
function importers({ pythons, abis }: Tags, { cpython }: ExtensionModule): 'all' | 'some' | 'none' {
  if (cpython === undefined) return 'all';
  const minor = Number.parseInt(cpython.slice(1), 10);
  const answers = pythons.flatMap((python) =>
    abis.map((abi) => {
      // Windows leaves out the letters of `cp37m`, and debug builds import the modules of release builds too.
      if (abi.startsWith('cp'))
        return abi.replace(/[dmu]/g, '') === `cp${cpython.replace(/[dmu]/g, '')}` ? 'all' : 'none';
      const [, kind, named] = /^(cp|py)3(\d*)$/.exec(python) ?? [];
      if (kind === 'cp' && abi === 'none') return minor === Number(named) ? 'all' : 'none';
      return kind && minor >= Number(named) ? 'some' : 'none';
    }),
  );
  if (answers.every((answer) => answer === 'all')) return 'all';
  return answers.every((answer) => answer === 'none') ? 'none' : 'some';
}

function* checkPython({ tags, modules }: Subject): Iterable<Finding> {
  const isCertain = modules.every((module) => importers(tags, module) === 'none');
  for (const builds of groupBy(modules, ({ stem }) => stem).values()) {
    const [first] = builds;
    const answers = builds.map((module) => importers(tags, module));
    // Several builds of one module are how a wheel serves several Pythons.
    const isServed = answers.includes('all') || answers.filter((answer) => answer === 'some').length > 1;
    const isLoadedByPath = first?.library?.symbols !== undefined && !first.hasInit && answers.includes('some');
    if (!first || isServed || isLoadedByPath) continue;
    const python = first.cpython?.replace(/^\d/, '$&.');
    const tag = `${tags.pythons.join('.')}-${tags.abis.join('.')}`;
    const problem = `Only CPython ${python} can import ${first.path}, but the wheel is tagged ${tag}.`;
    yield finding(isCertain ? 'error' : 'warning', 'wrong-python', `${problem} ${NO_RENAMING}`, first.path);
  }
}

function* checkPlatform({ tags, native, bundled, platformTag }: Subject): Iterable<Finding> {
  const { platforms } = tags;
  if (native.length > 0 && platforms.every((platform) => platform.startsWith('linux_'))) {
    const message =
      `The tag ${platforms.join('.')} lets pip install the wheel on systems that are too old for it, and PyPI refuses it. ` +
      `${platformTag ? `Its symbols allow ${platformTag}. ` : ''}Run auditwheel repair, as "repair: true" does.`;
    yield warning('unportable-tag', message);
  }
  const promised = Math.min(...platforms.flatMap((platform) => promisedGlibc(platform) ?? []));
  const isMusl = platforms.every((platform) => platform.startsWith('musllinux'));
  if (promised === Infinity && !isMusl) return;
  const [own, other] = isMusl ? ['musl', 'glibc'] : ['glibc', 'musl'];
  for (const library of native) {
    const { path, architecture, versions } = library;
    if (libcOf(library) === other) {
      yield warning('newer-than-tag', `${path} needs ${other}, but the tag promises ${own}. ${NO_RENAMING}`, path);
      continue;
    }
    const tooNew = versions.filter((need) => !bundled.has(need.library) && glibcFor(architecture, need) > promised);
    if (tooNew.length === 0) continue;
    const families = groupBy(tooNew.map(({ version }) => version).sort(compareDotted), (name) => name.split('_')[0]);
    const message =
      `${path} needs ${listed([...families.values()].flatMap((names) => names.slice(-1)))}, which the oldest systems ` +
      `of manylinux_2_${promised} lack. Build it in that manylinux image${platformTag ? `, or tag the wheel ${platformTag}` : ''}.`;
    yield warning('newer-than-tag', message, path);
  }
}

function* checkAbi3({ tags, modules, defines }: Subject): Iterable<Finding> {
  const oldest = Math.min(...tags.pythons.flatMap((python) => /^cp3(\d+)$/.exec(python)?.[1] ?? []).map(Number));
  if (!tags.abis.includes('abi3') || oldest > NEWEST_KNOWN_ABI) return;
  for (const { path, library, cpython } of modules) {
    const used = library?.symbols?.imports.filter((symbol) => /^_?Py/.test(symbol) && !defines(symbol)) ?? [];
    const outside = used.filter((symbol) => (stableSince(symbol) ?? Infinity) > oldest);
    if (cpython !== undefined || outside.length === 0) continue;
    const message =
      `${path} uses ${listed(outside)}, which the stable ABI of Python 3.${oldest} lacks. ` +
      `Compile it with Py_LIMITED_API=0x03${oldest.toString(16).padStart(2, '0')}0000, or change the tag.`;
    yield warning('outside-abi3', message, path);
  }
}
