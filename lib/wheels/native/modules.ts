import { posix } from 'node:path';
import type { Library } from './library';
import { hasSymbol } from './symbols';

/** A file that Python would import as a compiled extension. */
export interface ExtensionModule {
  readonly path: string;
  /** Its path without the suffix, which builds of it for other Pythons share. */
  readonly stem: string;
  /** The one CPython that its name fits, as a tag spells it after `cp`: `311`, `313t`. */
  readonly cpython?: string;
  /** Absent if it is not a Linux binary. */
  readonly library?: Library;
  /** Whether it has the function that Python calls. Some libraries only look like modules, and are loaded by path. */
  readonly hasInit: boolean;
}

const SUFFIX = /\.(?:(?:cpython-|cp)(\d+[a-z]*)(?:-[\w-]+)?\.|abi3t?\.|pypy[\w-]+\.)?(?:so|pyd)$/;

export function findModules(paths: readonly string[], libraries: readonly Library[]): ExtensionModule[] {
  const byPath = new Map(libraries.map((library) => [library.path, library]));
  return paths.flatMap((path) => {
    const match = SUFFIX.exec(path);
    if (!match) return [];
    const [stem, library] = [path.slice(0, match.index), byPath.get(path)];
    const name = posix.basename(stem) === '__init__' ? posix.basename(posix.dirname(stem)) : posix.basename(stem);
    const exports = library?.symbols?.exports ?? new Uint32Array();
    const hasInit = ['PyInit_', 'PyModExport_'].some((prefix) => hasSymbol(exports, prefix + name));
    return hasInit || !/^\.(so|pyd)$/.test(match[0]) ? [{ path, stem, cpython: match[1], library, hasInit }] : [];
  });
}
