import { type Bytes, Malformed } from './bytes';
import { limitedUnzstd } from './decompress';
import { type Elf, readElf } from './elf';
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
    if (error instanceof Malformed) return { library, problem: error.message };
    throw error;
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
