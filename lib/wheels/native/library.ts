import { posix } from 'node:path';
import { type Bytes, Damaged, limitedUnzstd, Malformed } from './bytes';
import { type Elf, hasSymbol, readElf } from './elf';
import { type CudaCode, readCudaCode } from './fatbin';

/** A shared library or a program in a wheel. */
export interface Library extends Omit<Elf, 'section'> {
  readonly path: string;
  readonly cuda?: CudaCode;
  /** It holds code for AMD's GPUs, which is not judged. */
  readonly hasRocm: boolean;
}

export interface Binary {
  readonly library?: Library;
  /** Why it could not be read whole, as a clause. If `library` is also set, only the CUDA code could not be read. */
  readonly problem?: string;
  /** The problem is damage to the file as a library, and no limit of the audit or unknown form of CUDA code. */
  readonly isDamaged?: boolean;
}

/** Reads a file that starts with ELF's magic number. A damaged file gives a `problem`, and does not throw. */
export function readBinary(path: string, bytes: Bytes, unzstd = limitedUnzstd()): Binary {
  let library: Library | undefined;
  try {
    const elf = readElf(bytes);
    if (!elf) return {};
    const { section, ...linking } = elf;
    library = { path, ...linking, hasRocm: section('.hip_fatbin') !== undefined };
    return { library: { ...library, cuda: readCudaCode(bytes, elf, unzstd) } };
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
    return { library, problem: error.message, isDamaged: !library && error instanceof Damaged };
  }
}

/** Roughly how many bytes of memory it takes to remember a library. */
export function weightOf({ needed, searchPath, versions, symbols, cuda }: Library): number {
  const texts = [
    needed,
    searchPath,
    versions.map((need) => need.library + need.version),
    symbols?.imports,
    cuda?.kernels,
  ];
  const textBytes = texts.flat().reduce((sum, text = '') => sum + 32 + text.length, 0);
  return 1000 + textBytes + (symbols?.exports.buffer.byteLength ?? 0);
}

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
