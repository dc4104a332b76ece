// Whether the binaries will load, and find their libraries and symbols, on a machine other than the one that built them.
import { posix } from 'node:path';
import { remembered } from '../../base/collections';
import { error, errorIf, listed, warning } from '../finding-codes';
import { normalizeProject } from '../names';
import type { Library } from '../native/library';
import { isSystemLibrary, libcOf } from '../native/manylinux';
import {
  cudaMajorOf,
  isDriverLibrary,
  isPreloaded,
  isTorchLibrary,
  projectWith,
  providerOf,
  toolkitPart,
  withoutHash,
} from '../native/providers';
import type { Finding } from '../wheel-info';
import { isSample, type Subject, withNeeded } from './subject';
import { isTorchSymbol } from './torch';

/** A library that a wheel needs, and that neither it nor every Linux has. */
export interface External {
  readonly name: string;
  /** `driver`, or the required project that holds it. Absent if users must find it themselves. */
  readonly provider?: string;
}

const SYSTEM_FOLDER = /^(\/usr)?\/lib(32|64)?(\/[\w]+-linux-\w+)?\/?$/;

/** Whether a folder of a search path is one that only the machine of the build is known to have. */
export function isBuildPath(folder: string): boolean {
  return folder.startsWith('/') && !SYSTEM_FOLDER.test(folder);
}

/** `siblings` says which other wheel at hand holds a library. */
export function findExternal(subject: Subject, siblings: ReadonlyMap<string, string>): External[] {
  const required = subject.requirements.map(({ project }) => project);
  const providers = new Map<string, string | undefined>();
  for (const library of subject.native) {
    for (const name of library.needed) {
      if (isSystemLibrary(name) || subject.bundled.has(name.replace(/^\$.*\//, '')) || providers.get(name)) continue;
      const known = providers.has(name) ? undefined : (siblings.get(name) ?? providerOf(name, required));
      providers.set(name, known ?? (toolkitPart(name) ? undefined : searchedProject(library, required)));
    }
  }
  return [...providers.keys()].sort().map((name) => ({ name, provider: providers.get(name) }));
}

/** A required project into whose folder the library's search path leads, as `$ORIGIN/../pyarrow` does. */
function searchedProject({ path, searchPath }: Library, required: readonly string[]): string | undefined {
  const tops = searchPath.flatMap((folder) => {
    const relative = /^\$\{?ORIGIN\}?(.*)/.exec(folder)?.[1];
    return relative === undefined
      ? []
      : normalizeProject(posix.join(posix.dirname(path), relative).split('/')[0] ?? '');
  });
  return required.find((project) => tops.includes(project.replace(/-cu\d+$/, '')));
}

export function checkLinking(subject: Subject, external: readonly External[]): Finding[] {
  return [
    ...checkUnreadable(subject),
    ...checkMissing(subject, external),
    ...checkBundled(subject),
    ...checkSearchPaths(subject),
    ...checkSymbols(subject),
    ...checkStacks(subject),
    ...checkPrograms(subject),
  ];
}

function* checkUnreadable({ unreadable, native, modules }: Subject): Iterable<Finding> {
  const loaded = withNeeded(
    native,
    modules.flatMap(({ path, library }) => (!isSample(path) && library) || []),
  );
  const needed = new Set([...loaded].flatMap((library) => library.needed.map((name) => posix.basename(name))));
  for (const { path, problem, isDamaged } of unreadable) {
    const name = posix.basename(path);
    // A damaged file does not show whether it has a module's function, so only its name can tell.
    const isModule = modules.some((module) => module.path === path) || /^(?!lib)\w+\.so$/.test(name);
    if (isDamaged && (needed.has(name) || (isModule && !isSample(path)))) {
      const role = needed.has(name) ? 'an extension module needs it' : 'it is an extension module';
      const remedy = 'Build it again, and look at whatever changes it after it is linked, such as strip or patchelf.';
      yield error('unreadable-binary', `${path} is damaged, and ${role}: ${problem}. ${remedy}`, path);
    } else {
      const message = `${path} could not be audited: ${problem}. If it is meant to be loaded, check that it still loads.`;
      yield warning('unreadable-binary', message, path);
    }
  }
}

/** A requirement may bring, through requirements of its own, what the audit cannot find. Only an install shows that. */
function standsAlone({ requirements, optionalRequirements }: Subject): boolean {
  return requirements.length + optionalRequirements.length === 0;
}

function* checkMissing(subject: Subject, external: readonly External[]): Iterable<Finding> {
  const missing = new Set(external.flatMap(({ name, provider }) => (provider ? [] : name)));
  const faulty = subject.native.filter(({ needed }) => needed.some((name) => missing.has(name)));
  const [first, ...others] = faulty;
  if (!first) return;
  const who = others.length > 0 ? `${first.path} and ${others.length} more of its files need` : `${first.path} needs`;
  const problem = `${who} ${listed(missing)}, which the wheel does not hold and none of its requirements is known to bring.`;
  const cuda = external.map(({ name }) => cudaMajorOf(name)).find(Boolean);
  const isCertain = standsAlone(subject) && subject.reachesUsers(faulty);
  yield errorIf(isCertain, 'missing-library', `${problem} ${howToProvide([...missing], cuda)}`, first.path);
}

export function howToProvide(missing: readonly string[], cuda?: number): string {
  const projects = missing.flatMap((name) => projectWith(name, cuda) ?? []);
  const bundle = 'with auditwheel repair, as "repair: true" does';
  if (projects.length === 0) return `Require a project that holds what is missing, or bundle it ${bundle}.`;
  const require = `Add ${listed(projects)} to the wheel's requirements`;
  if (projects.length < missing.length) return `${require}, and bundle the other libraries ${bundle}.`;
  // A copy of torch's libraries would clash with the user's.
  return projects.includes('torch') ? `${require}.` : `${require}, or bundle what is missing ${bundle}.`;
}

function* checkBundled({ native, modules, requirements }: Subject): Iterable<Finding> {
  const requiresTorch = requirements.some(({ project }) => project === 'torch');
  const needed = new Set(native.flatMap((library) => library.needed));
  for (const { path } of native) {
    const file = posix.basename(path);
    const name = withoutHash(file);
    let reason: string | undefined;
    // A toolkit's stubs are there to be linked against, and are never loaded.
    if (isDriverLibrary(name) && !path.includes('/stubs/')) reason = "must match the machine's NVIDIA driver";
    else if (isTorchLibrary(name) && (requiresTorch || name !== file)) reason = "clashes with the user's torch";
    else if (modules.length > 0 && needed.has(file) && /^lib(c\.so\.6|python3)/.test(name)) {
      reason = 'clashes with the one that Python has loaded';
    }
    const remedy = `Leave it out, as \`auditwheel repair --exclude '${name.replace(/\.so.*/, '.so*')}'\` does.`;
    if (reason) yield error('never-bundle', `${path} is a copy of a library that ${reason}. ${remedy}`, path);
  }
}

function* checkSearchPaths({ native }: Subject): Iterable<Finding> {
  for (const { path, searchPath } of native) {
    const folders = searchPath.filter(isBuildPath);
    if (folders.length === 0) continue;
    const message =
      `${path} looks for libraries in ${listed(folders)}, which its users need not have. ` +
      'Link it with a search path that starts with $ORIGIN, or with none.';
    yield warning('build-path', message, path);
  }
}

/**
 * The linker gives a version to each symbol that it finds in glibc, libstdc++ or the CUDA runtime. So where a module
 * needs no other library from outside, a symbol without a version must be Python's or the wheel's own.
 */
function* checkSymbols(subject: Subject): Iterable<Finding> {
  const { modules, native, defines, isIncomplete, requirements } = subject;
  if (isIncomplete || native.some((library) => !library.symbols || libcOf(library) === 'musl')) return;
  const opaque = withUnknownSymbols(subject);
  const hasTorch = requirements.some(({ project }) => project === 'torch');
  for (const { path, library, hasInit } of modules) {
    if (!hasInit || !library || opaque.has(library)) continue;
    const unknown = (library.symbols?.imports ?? []).filter(
      (symbol) => !isPreloaded(symbol) && !defines(symbol) && !(hasTorch && isTorchSymbol(symbol)),
    );
    if (unknown.length === 0) continue;
    const message =
      `${path} uses ${listed(unknown)}, which neither the wheel nor a library that it needs defines, so importing it ` +
      'fails unless other code has loaded that first. Add the missing source file or library to its link command.';
    yield errorIf(standsAlone(subject), 'undefined-symbol', message, path);
  }
}

/** The libraries that need, directly or through others, one from outside whose symbols may have no version. */
function withUnknownSymbols({ native }: Subject): Set<Library> {
  const own = new Set(native.flatMap(({ path, soname = '' }) => [posix.basename(path), soname]));
  const isVersioned = (name: string): boolean =>
    /^(ld-linux|lib(c|m|mvec|dl|rt|pthread|util|stdc\+\+|gcc_s|gomp|cudart)\.so\.)/.test(name);
  const users = new Map<string, Library[]>();
  for (const library of native) for (const name of library.needed) remembered(users, name, () => []).push(library);
  const opaque = new Set([...users].flatMap(([name, all]) => (own.has(name) || isVersioned(name) ? [] : all)));
  // A set's loop also visits what is added during it.
  for (const { path, soname = '' } of opaque) {
    for (const name of [posix.basename(path), soname]) for (const user of users.get(name) ?? []) opaque.add(user);
  }
  return opaque;
}

function* checkStacks({ native, reachesUsers }: Subject): Iterable<Finding> {
  const faulty = native.filter(({ needsExecutableStack, isProgram }) => needsExecutableStack && !isProgram);
  const isCertain = reachesUsers(faulty);
  for (const { path } of faulty) {
    const message =
      `${path} asks for an executable stack, so glibc 2.41 and later refuse to load it. The usual cause is an assembly ` +
      'file that lacks a .note.GNU-stack section. Link it with -Wl,-z,noexecstack.';
    yield errorIf(isCertain, 'executable-stack', message, path);
  }
}

function* checkPrograms({ native, executables }: Subject): Iterable<Finding> {
  for (const { path, isProgram } of native) {
    if (!isProgram || executables.has(path) || isSample(path) || /\.(so(\.\d+)*|debug)$/.test(path)) continue;
    const message = `${path} is a program, but it lacks the executable bit, so users cannot run it. Give it mode 755 before it is packed.`;
    yield error('not-executable', message, path);
  }
}
