import { posix } from 'node:path';
import { groupBy, withNeeds } from '../../base/collections';
import type { Contents } from '../contents';
import { architectureOf } from '../names';
import { hasSymbol, mergeExports } from '../native/elf';
import { type ExtensionModule, findModules, type Library } from '../native/library';
import { manylinuxTag } from '../native/manylinux';

/** A wheel's contents, with what several checks derive from them. */
export interface Subject extends Contents {
  /** The libraries for the wheel's own processor. */
  readonly native: readonly Library[];
  readonly modules: readonly ExtensionModule[];
  /** The names by which one of its libraries may ask for another file of the wheel. */
  readonly bundled: ReadonlySet<string>;
  readonly platformTag?: string;
  /**
   * Whether a fault that these binaries share is sure to reach users. It is if Python loads one of them as a module, or
   * with a module. A wheel with no module may choose among its binaries, so there the fault must be in all of them.
   */
  reachesUsers(faulty: readonly Library[]): boolean;
  /** Whether any of its libraries exports a symbol. */
  defines(symbol: string): boolean;
}

export function subjectOf(contents: Contents): Subject {
  const { libraries, paths, tags } = contents;
  const byArchitecture = groupBy(libraries, ({ architecture }) => architecture);
  const claimed = tags.platforms.map((platform) => byArchitecture.get(architectureOf(platform) ?? '')).find(Boolean);
  // A wheel for macOS or Windows never loads the Linux libraries in it, so they are not checked.
  const isForLinux = tags.platforms.some((platform) => platform === 'any' || architectureOf(platform));
  const [commonest = []] = [...byArchitecture.values()].sort((a, b) => b.length - a.length);
  const native = claimed ?? (isForLinux ? commonest : []);
  const modules = findModules(paths, libraries);
  const imported = withNeeded(
    native,
    modules.flatMap(({ library, hasInit }) => (hasInit && library) || []),
  );
  let exports: Uint32Array | undefined;
  return {
    ...contents,
    native,
    modules,
    bundled: new Set(libraryNames(contents)),
    platformTag: manylinuxTag(native),
    reachesUsers: (faulty) =>
      imported.size > 0
        ? faulty.some((library) => imported.has(library))
        : faulty.length === native.length && !faulty.every(({ path }) => isSample(path)),
    defines: (symbol) => {
      exports ??= mergeExports(native.flatMap(({ symbols }) => symbols?.exports ?? []));
      return hasSymbol(exports, symbol);
    },
  };
}

/** `first`, with the libraries among `all` that they need, directly or through others. */
export function withNeeded(all: readonly Library[], first: readonly Library[]): Set<Library> {
  const byName = groupBy(all, ({ path }) => posix.basename(path));
  return withNeeds(first, ({ needed }) => needed.flatMap((name) => byName.get(name) ?? []));
}

/** Whether a file lies among tests or examples, where a binary is only something to be read. */
export function isSample(path: string): boolean {
  return /\/(tests?|testing|test_?data|fixtures|examples?|samples?)\//.test(path);
}

export function libraryNames({ paths, libraries }: Contents): string[] {
  const files = [...paths.filter((path) => path.includes('.so')), ...libraries.map(({ path }) => path)];
  return [...files.map((path) => posix.basename(path)), ...libraries.flatMap(({ soname }) => soname ?? [])];
}
