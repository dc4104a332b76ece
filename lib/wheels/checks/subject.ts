import { posix } from 'node:path';
import { groupBy } from '../../base/collections';
import type { Contents } from '../contents';
import type { Library } from '../native/library';
import { manylinuxTag } from '../native/manylinux';
import { type ExtensionModule, findModules } from '../native/modules';
import { hasSymbol, mergeExports } from '../native/symbols';
import { architectureOf } from '../tags';

/** A wheel's contents, with what several checks derive from them. */
export interface Subject extends Contents {
  /** The libraries for the wheel's own processor. */
  readonly native: readonly Library[];
  readonly modules: readonly ExtensionModule[];
  /** The names by which one of its libraries may ask for another file of the wheel. */
  readonly bundled: ReadonlySet<string>;
  readonly platformTag?: string;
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
  let exports: Uint32Array | undefined;
  return {
    ...contents,
    native,
    modules: findModules(paths, libraries),
    bundled: new Set(libraryNames(contents)),
    platformTag: manylinuxTag(native),
    defines: (symbol) => {
      exports ??= mergeExports(native.flatMap(({ symbols }) => symbols?.exports ?? []));
      return hasSymbol(exports, symbol);
    },
  };
}

export function libraryNames({ paths, libraries }: Contents): string[] {
  const files = [...paths.filter((path) => path.includes('.so')), ...libraries.map(({ path }) => path)];
  return [...files.map((path) => posix.basename(path)), ...libraries.flatMap(({ soname }) => soname ?? [])];
}
