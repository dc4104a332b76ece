// The parts of an ELF file that decide where it loads. Names in capitals are those of the System V ABI.
import { type Bytes, Damaged, Malformed, readPart } from './bytes';

export interface Extent {
  readonly offset: number;
  readonly size: number;
}

/** A shared library or a program. */
export interface Elf {
  /** As a wheel's tag spells it: `x86_64`, `aarch64`. */
  readonly architecture: string;
  readonly soname?: string;
  readonly needed: readonly string[];
  /** The folders of RUNPATH or RPATH. */
  readonly searchPath: readonly string[];
  /** It is made to be run, and not to be loaded into another process. */
  readonly isProgram: boolean;
  /** It asks the loader for a stack on which code can run. */
  readonly needsExecutableStack: boolean;
  /** The versions of symbols that it needs, such as `GLIBC_2.27` of `libm.so.6`. */
  readonly versions: readonly { readonly library: string; readonly version: string }[];
  /** Absent if the file has no section table, since only that table says how many symbols there are. */
  readonly symbols?: Symbols;
  /** Where the first section of that name lies. */
  section(name: string): Extent | undefined;
}

export const ELF_MAGIC = Buffer.from('\x7fELF', 'latin1');

const [ET_EXEC, ET_DYN] = [2, 3];
const [PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_GNU_STACK] = [1, 2, 3, 0x6474e551];
const PF_X = 1;
const [SHT_NOBITS, SHT_DYNSYM, SHT_GNU_VERSYM] = [8, 11, 0x6fffffff];
const DT = {
  needed: 1,
  strtab: 5,
  strsz: 10,
  soname: 14,
  rpath: 15,
  runpath: 29,
  flags: 0x6ffffffb,
  verneed: 0x6ffffffe,
};
const DF_1_PIE = 0x08000000;
const STB_GLOBAL = 1;
/** By `e_machine`: the name for 32 bits, and for 64. */
const ARCHITECTURES: Record<number, readonly [string, string]> = {
  3: ['i686', 'i686'],
  21: ['ppc64', 'ppc64'],
  22: ['s390', 's390x'],
  40: ['armv7l', 'armv7l'],
  62: ['x32', 'x86_64'],
  183: ['aarch64_ilp32', 'aarch64'],
  243: ['riscv32', 'riscv64'],
  258: ['loongarch32', 'loongarch64'],
};

/** Far above what linkers write. They bound the time and memory that a damaged file can take. */
const MAX = { dynamicEntries: 2000, versions: 2000, imports: 30_000, name: 1024, searchPath: 16_384 };

/** Reads numbers in the file's byte order. A `word` has 32 or 64 bits, as the file does. */
class Layout {
  readonly is64: boolean;
  readonly isLittle: boolean;
  readonly wordSize: number;

  constructor(header: Buffer) {
    this.is64 = header[4] === 2;
    this.isLittle = header[5] !== 2;
    this.wordSize = this.is64 ? 8 : 4;
  }

  u16(part: Buffer, at: number): number {
    return this.isLittle ? part.readUInt16LE(at) : part.readUInt16BE(at);
  }

  u32(part: Buffer, at: number): number {
    return this.isLittle ? part.readUInt32LE(at) : part.readUInt32BE(at);
  }

  word(part: Buffer, at: number): number {
    if (!this.is64) return this.u32(part, at);
    const [first, second] = [this.u32(part, at), this.u32(part, at + 4)];
    return this.isLittle ? first + second * 2 ** 32 : first * 2 ** 32 + second;
  }

  asWord(value: number): Buffer {
    const word = Buffer.alloc(this.wordSize);
    word.writeUInt32LE(value);
    return this.isLittle ? word : word.reverse();
  }
}

interface Segment extends Extent {
  readonly type: number;
  readonly flags: number;
  readonly address: number;
}

interface Section extends Extent {
  readonly type: number;
  readonly nameAt: number;
}

/** Undefined for an ELF file that no Linux host loads: an object file, firmware, or code for a GPU. */
export function readElf(bytes: Bytes): Elf | undefined {
  const start = readPart(bytes, 0, 20, 'header');
  const layout = new Layout(start);
  const architecture = ARCHITECTURES[layout.u16(start, 18)]?.[Number(layout.is64)];
  if (!architecture || ![ET_EXEC, ET_DYN].includes(layout.u16(start, 16))) return undefined;

  const { segments, sections, sectionNames } = readTables(bytes, layout);
  const { strings, isPie, ...linking } = readDynamic(bytes, layout, segments);
  // Older linkers do not mark a program that can be loaded at any address. A few libraries can be run too.
  const hasLoader = segments.some(({ type }) => type === PT_INTERP) && linking.soname === undefined;
  const stack = segments.find(({ type }) => type === PT_GNU_STACK);
  return {
    isProgram: layout.u16(start, 16) === ET_EXEC || isPie === true || hasLoader,
    // A file that says nothing gets the default of its processor.
    needsExecutableStack: stack ? (stack.flags & PF_X) !== 0 : ['x86_64', 'i686'].includes(architecture),
    architecture: architecture === 'ppc64' && layout.isLittle ? 'ppc64le' : architecture,
    ...linking,
    symbols: strings && readSymbols(bytes, layout, sections, strings),
    section: (name) =>
      sections.find(({ type, nameAt }) => {
        return type !== SHT_NOBITS && sectionNames.toString('latin1', nameAt, nameAt + name.length + 1) === `${name}\0`;
      }),
  };
}

function readTables(bytes: Bytes, layout: Layout) {
  const w = layout.wordSize;
  const header = readPart(bytes, 0, 40 + 3 * w, 'header');
  const rows = (offsetAt: number, countAt: number, rowSize: number, part: string): Buffer[] => {
    const count = layout.u16(header, countAt);
    const table = readPart(bytes, layout.word(header, offsetAt), count * rowSize, part);
    return Array.from({ length: count }, (_, nth) => table.subarray(nth * rowSize));
  };
  const segments = rows(24 + w, 32 + 3 * w, 8 + 6 * w, 'table of segments').map((row): Segment => {
    const [offset, address, size] = [layout.word(row, w), layout.word(row, 2 * w), layout.word(row, 4 * w)];
    return { type: layout.u32(row, 0), flags: layout.u32(row, layout.is64 ? 4 : 24), offset, address, size };
  });
  const sections = rows(24 + 2 * w, 36 + 3 * w, 16 + 6 * w, 'table of sections').map((row): Section => {
    const [offset, size] = [layout.word(row, 8 + 2 * w), layout.word(row, 8 + 3 * w)];
    return { nameAt: layout.u32(row, 0), type: layout.u32(row, 4), offset, size };
  });
  const names = sections[layout.u16(header, 38 + 3 * w)];
  return {
    segments,
    sections,
    sectionNames: readPart(bytes, names?.offset ?? 0, names?.size ?? 0, 'list of sections'),
  };
}

/** Goes by the segments, as the loader does, since patchelf moves these tables about. */
function readDynamic(bytes: Bytes, layout: Layout, segments: readonly Segment[]) {
  const entries = readDynamicEntries(bytes, layout, segments);
  const value = (tag: number) => entries.find((entry) => entry.tag === tag)?.value;
  const [strtab, verneed] = [value(DT.strtab), value(DT.verneed)];
  if (strtab === undefined) return { needed: [], searchPath: [], versions: [] };

  const strings = readPart(bytes, offsetOf(segments, strtab), value(DT.strsz) ?? 0, 'table of names');
  const [soname, searchPath] = [value(DT.soname), value(DT.runpath) ?? value(DT.rpath)];
  return {
    strings,
    isPie: ((value(DT.flags) ?? 0) & DF_1_PIE) !== 0,
    soname: soname === undefined ? undefined : textAt(strings, soname),
    needed: entries.filter(({ tag }) => tag === DT.needed).map(({ value }) => textAt(strings, value)),
    searchPath: searchPath === undefined ? [] : textAt(strings, searchPath, MAX.searchPath).split(':').filter(Boolean),
    versions: verneed === undefined ? [] : readVersions(bytes, layout, offsetOf(segments, verneed), strings),
  };
}

function offsetOf(segments: readonly Segment[], address: number): number {
  const holder = segments.find((s) => s.type === PT_LOAD && s.address <= address && address < s.address + s.size);
  if (!holder) throw new Damaged('its dynamic section points outside the file');
  return address - holder.address + holder.offset;
}

/** Bytes that take the place of as many others in a file. */
export interface Patch {
  readonly offset: number;
  readonly bytes: Buffer;
}

/**
 * The patches that drop from a binary's search path the folders that `keep` refuses. Nothing in the file moves. A
 * linker may store a symbol's name as the ending of the search path, so the last folder's bytes are never overwritten.
 */
export function narrowSearchPath(bytes: Bytes, keep: (folder: string) => boolean): Patch[] {
  const layout = new Layout(readPart(bytes, 0, 20, 'header'));
  const { segments } = readTables(bytes, layout);
  const entries = readDynamicEntries(bytes, layout, segments);
  const value = (tag: number): number => entries.find((entry) => entry.tag === tag)?.value ?? 0;
  const stringsAt = offsetOf(segments, value(DT.strtab));
  const strings = readPart(bytes, stringsAt, value(DT.strsz), 'table of names');
  const patches: Patch[] = [];
  const rows = entries.flatMap(({ tag, value, row }) => {
    if (tag !== DT.rpath && tag !== DT.runpath) return row;
    const old = textAt(strings, value, MAX.searchPath);
    const folders = old.split(':');
    const kept = Buffer.from(`${folders.filter(keep).join(':')}\0`);
    if (kept.length === 1) return [];
    const start = keep(folders.at(-1) ?? '') ? value + Buffer.byteLength(old) + 1 - kept.length : value;
    patches.push({ offset: stringsAt + start, bytes: kept });
    return Buffer.concat([row.subarray(0, layout.wordSize), layout.asWord(start)]);
  });
  // The zeros that fill the place of a dropped row end the table.
  return [
    ...patches,
    { offset: entries[0]?.offset ?? 0, bytes: Buffer.concat(rows, entries.length * 2 * layout.wordSize) },
  ];
}

function readDynamicEntries(bytes: Bytes, layout: Layout, segments: readonly Segment[]) {
  const { offset = 0, size = 0 } = segments.find(({ type, size }) => type === PT_DYNAMIC && size > 0) ?? {};
  const rowSize = 2 * layout.wordSize;
  const table = readPart(bytes, offset, Math.min(size, MAX.dynamicEntries * rowSize), 'dynamic section');
  const entries: { tag: number; value: number; offset: number; row: Buffer }[] = [];
  for (let at = 0; at + rowSize <= table.length && layout.word(table, at) !== 0; at += rowSize) {
    const row = table.subarray(at, at + rowSize);
    entries.push({ tag: layout.word(row, 0), value: layout.word(row, layout.wordSize), offset: offset + at, row });
  }
  return entries;
}

/** A linked list of libraries, each with a linked list of versions. */
function readVersions(bytes: Bytes, layout: Layout, start: number, strings: Buffer): Elf['versions'] {
  let budget = MAX.versions;
  function* linked(first: number): Iterable<[row: Buffer, at: number]> {
    for (let at = first, step = -1; step !== 0; at += step) {
      if (budget-- === 0) throw new Malformed(`it needs more than ${MAX.versions} versions of symbols`);
      const row = readPart(bytes, at, 16, 'list of versions');
      yield [row, at];
      step = layout.u32(row, 12);
    }
  }
  return [...linked(start)].flatMap(([need, at]) => {
    const library = textAt(strings, layout.u32(need, 4));
    const rows = layout.u16(need, 2) === 0 ? [] : [...linked(at + layout.u32(need, 8))];
    return rows.map(([row]) => ({ library, version: textAt(strings, layout.u32(row, 8)) }));
  });
}

function readSymbols(bytes: Bytes, layout: Layout, sections: readonly Section[], strings: Buffer): Symbols | undefined {
  const read = (type: number, part: string): Buffer | undefined => {
    const section = sections.find((section) => section.type === type);
    return section && readPart(bytes, section.offset, section.size, part);
  };
  const table = read(SHT_DYNSYM, 'table of symbols');
  if (!table) return undefined;
  const versions = read(SHT_GNU_VERSYM, 'table of symbol versions') ?? Buffer.alloc(0);
  const [rowSize, infoAt, sectionAt] = layout.is64 ? [24, 4, 6] : [16, 12, 14];
  const count = Math.floor(table.length / rowSize);
  const [imports, exports] = [[] as string[], new Uint32Array(count)];
  let exported = 0;
  for (let nth = 1; nth < count; nth++) {
    const [at, nameAt] = [nth * rowSize, layout.u32(table, nth * rowSize)];
    if (layout.u16(table, at + sectionAt) !== 0) {
      exports[exported++] = hashSymbol(strings, nameAt);
      continue;
    }
    const hasVersion = 2 * nth + 2 <= versions.length && layout.u16(versions, 2 * nth) > 1;
    if (hasVersion || table.readUInt8(at + infoAt) >> 4 !== STB_GLOBAL) continue;
    if (imports.push(textAt(strings, nameAt)) > MAX.imports) {
      throw new Malformed(`it imports more than ${MAX.imports} symbols`);
    }
  }
  return { imports, exports: exports.subarray(0, exported).sort() };
}

function textAt(strings: Buffer, at: number, limit = MAX.name): string {
  if (at >= strings.length) throw new Damaged('a name lies outside its table of names');
  const rest = strings.subarray(at, at + limit);
  const end = rest.indexOf(0);
  return rest.toString('utf8', 0, end < 0 ? rest.length : end);
}

interface Symbols {
  /** The symbols that the binary needs. Those with a version are left out, since the linker found them in a library. */
  readonly imports: readonly string[];
  /** Sorted hashes, since a wheel can export millions of long names. A collision can only hide a warning. */
  readonly exports: Uint32Array;
}

const HASHED_BYTES = 256;

/** FNV-1a, of the name that starts at `at`. */
function hashSymbol(names: Uint8Array, at: number): number {
  let hash = 0x811c9dc5;
  const end = Math.min(names.length, at + HASHED_BYTES);
  for (let index = at; index < end && names[index] !== 0; index++) {
    hash = Math.imul(hash ^ (names[index] as number), 0x01000193);
  }
  return hash >>> 0;
}

export function hasSymbol(exports: Uint32Array, name: string): boolean {
  const hash = hashSymbol(Buffer.from(name), 0);
  let [low, high] = [0, exports.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((exports[middle] as number) < hash) low = middle + 1;
    else high = middle;
  }
  return exports[low] === hash;
}

export function mergeExports(parts: readonly Uint32Array[]): Uint32Array {
  const all = new Uint32Array(parts.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const part of parts) {
    all.set(part, at);
    at += part.length;
  }
  return all.sort();
}
