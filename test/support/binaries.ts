// Small ELF files and fat binaries made to order, for any processor. Tests compare them with readelf's reading.
import { createWriteStream } from 'node:fs';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { ZipFile } from 'yazl';

export interface ElfOptions {
  machine?: keyof typeof MACHINES;
  soname?: string;
  needed?: string[];
  runpath?: string;
  /** By library, such as `{ 'libc.so.6': ['GLIBC_2.17'] }`. */
  versions?: Record<string, string[]>;
  imports?: string[];
  exports?: string[];
  sections?: Record<string, Buffer>;
}

/** `e_machine`, the bytes of a word, and whether the low byte comes first. */
const MACHINES = {
  x86_64: [62, 8, true],
  aarch64: [183, 8, true],
  i686: [3, 4, true],
  s390x: [22, 8, false],
  cuda: [190, 8, true],
} as const;

/** A shared library with no code, in one segment whose addresses are its offsets. */
export function makeElf(options: ElfOptions = {}): Buffer {
  const { soname, needed = [], runpath, versions = {}, imports = [], exports = [], sections = {} } = options;
  const [machine, word, isLittle] = MACHINES[options.machine ?? 'x86_64'];
  const int = (width: number) => (value: number) => {
    const bytes = Buffer.alloc(width);
    bytes.writeUIntLE(value, 0, Math.min(width, 6));
    return isLittle ? bytes : bytes.reverse();
  };
  const [u8, u16, u32, w] = [int(1), int(2), int(4), int(word)];
  const join = (...parts: (Buffer | Buffer[])[]) => Buffer.concat(parts.flat());

  let strings = '\0';
  const name = (text: string) => {
    strings += `${text}\0`;
    return strings.length - text.length - 1;
  };
  const symbol = (text: string, section: number) => {
    const traits = [u8(0x12), u8(0), u16(section)];
    return word === 8 ? join(u32(name(text)), traits, w(0), w(0)) : join(u32(name(text)), w(0), w(0), traits);
  };
  const symbols = [...imports.map((text) => symbol(text, 0)), ...exports.map((text) => symbol(text, 1))];
  const needs = Object.entries(versions).map(([library, names], nth, all) => {
    const rows = names.map((text, n) =>
      join(u32(0), u16(0), u16(2), u32(name(text)), u32(n + 1 < names.length ? 16 : 0)),
    );
    const next = nth + 1 < all.length ? 16 + 16 * rows.length : 0;
    return join(u16(1), u16(rows.length), u32(name(library)), u32(16), u32(next), rows);
  });
  const tags = needed.map((library) => [1, name(library)]);
  if (soname) tags.push([14, name(soname)]);
  if (runpath) tags.push([29, name(runpath)]);
  const own = ['.dynstr', '.dynsym', '.gnu.version_r', '.dynamic'];
  const sectionNames = [...own, ...Object.keys(sections)].map(name);

  const [headerSize, segmentSize, sectionSize, symbolSize] = [40 + 3 * word, 8 + 6 * word, 16 + 6 * word, 8 + 2 * word];
  let end = headerSize + 3 * segmentSize;
  const placed: { body: Buffer; offset: number; type: number; info: number; rowSize: number }[] = [];
  const place = (body: Buffer, type: number, info = 0, rowSize = 0) => {
    placed.push({ body, offset: end, type, info, rowSize });
    end += body.length;
    return end - body.length;
  };
  tags.push([5, place(Buffer.from(strings), 3)], [10, strings.length]);
  tags.push([6, place(join(Buffer.alloc(symbolSize), symbols), 11, 1, symbolSize)]);
  const needsAt = place(join(needs), 0x6ffffffe, needs.length);
  if (needs.length > 0) tags.push([0x6ffffffe, needsAt], [0x6fffffff, needs.length]);
  const dynamic = join([...tags, [0, 0]].flat().map(w));
  const dynamicAt = place(dynamic, 6, 0, 2 * word);
  for (const body of Object.values(sections)) place(body, 1);

  const segment = (type: number, offset: number, size: number) => {
    const extent = [offset, offset, offset, size, size].map(w);
    return word === 8 ? join(u32(type), u32(4), extent, w(1)) : join(u32(type), extent, u32(4), w(1));
  };
  return join(
    Buffer.from(`\x7fELF${String.fromCharCode(word / 4, isLittle ? 1 : 2, 1)}`.padEnd(16, '\0')),
    [u16(3), u16(machine), u32(1), w(0), w(headerSize), w(end), u32(0)],
    [headerSize, segmentSize, 3, sectionSize, placed.length + 1, 1].map(u16),
    [segment(1, 0, end), segment(2, dynamicAt, dynamic.length), segment(0x6474e551, 0, 0)],
    placed.map(({ body }) => body),
    Buffer.alloc(sectionSize),
    placed.map(({ body, offset, type, info, rowSize }, nth) =>
      join(
        u32(sectionNames[nth] ?? 0),
        u32(type),
        [2, offset, offset, body.length].map(w),
        u32(1),
        u32(info),
        w(1),
        w(rowSize),
      ),
    ),
  );
}

export interface EntryOptions {
  /** Such as `sm_90a`, or `compute_80` for PTX. */
  target: string;
  /** By default that of a cubin with one kernel. */
  payload?: Buffer;
  packed?: { as: 'lz4' | 'zstd'; size: number };
  ptxVersion?: [number, number];
}

/** The container of one source file. */
export function makeContainer(...entries: (string | EntryOptions)[]): Buffer {
  const body = Buffer.concat(entries.map((entry) => makeEntry(typeof entry === 'string' ? { target: entry } : entry)));
  const header = Buffer.from('50ed55ba010010000000000000000000', 'hex');
  header.writeUInt32LE(body.length, 8);
  return Buffer.concat([header, body]);
}

function makeEntry({ target, payload = Buffer.from('.text.kernel'), packed, ptxVersion = [8, 4] }: EntryOptions) {
  const [, kind = '', sm, suffix = ''] = /^(\w+)_(\d+)(\w?)$/.exec(target) ?? [];
  const entry = Buffer.alloc(64 + 8 * Math.ceil(payload.length / 8));
  entry.writeUInt16LE({ compute: 1, sm: 2, lto: 8 }[kind] ?? 0, 0);
  entry.writeUInt32LE(64, 4);
  entry.writeUInt32LE(entry.length - 64, 8);
  entry.writeUInt32LE(packed ? payload.length : 0, 16);
  entry.writeUInt16LE(ptxVersion[1], 24);
  entry.writeUInt16LE(ptxVersion[0], 26);
  entry.writeUInt32LE(Number(sm), 28);
  const compression = packed ? { lz4: 0x2000, zstd: 0x8000 }[packed.as] : 0;
  entry.writeUInt32LE(0x11 | compression | ({ a: 0x100000, f: 0x200000 }[suffix] ?? 0), 40);
  entry.writeUInt32LE(packed?.size ?? 0, 56);
  payload.copy(entry, 64);
  return entry;
}

/** A library with one source file for each list of targets, such as `'sm_80 compute_80'`. */
export function makeCudaLibrary(files: string[], options: ElfOptions = {}): Buffer {
  const containers = files.map((targets) => makeContainer(...targets.split(' ')));
  return makeElf({ ...options, sections: { '.nv_fatbin': Buffer.concat(containers) } });
}

/** Writes a wheel of `large` 1 whose library repeats one container, never holding it in memory. RECORD is left empty. */
export async function writeLongWheel(path: string, container: Buffer, count: number): Promise<void> {
  const start = makeElf({ sections: { '.nv_fatbin': Buffer.alloc(0) } });
  // The last row of the table of sections is made to point at all that follows it.
  start.writeBigUInt64LE(BigInt(start.length), start.length - 40);
  start.writeBigUInt64LE(BigInt(container.length * count), start.length - 32);
  const zip = new ZipFile();
  zip.addReadStream(Readable.from([start, ...Array(count).fill(container)]), 'large/lib.so', { compressionLevel: 1 });
  const distInfo = { METADATA: 'Name: large\nVersion: 1\n', WHEEL: 'Wheel-Version: 1.0\n', RECORD: '' };
  for (const [name, text] of Object.entries(distInfo)) zip.addBuffer(Buffer.from(text), `large-1.dist-info/${name}`);
  zip.end();
  await pipeline(zip.outputStream, createWriteStream(path));
}

/** 650 bytes that hold `.text.kernel`, as the `zstd` and `lz4` programs compress them. */
export const PACKED_CUBIN = {
  size: 650,
  zstd: Buffer.from(
    '28b52ffd648a01a503001245121780ab0e604ad1080d4713cd65429b0bb242886c999057c909020fa320867e42e012e9b834d4e6e946f3e8dfefcf1a2fd618586929a4d6b925467f2ed4d78b2b985ca8ca100d75a20618a810a01c76c69083546b1010e1040b7cffffef29a081044478a39a5ff01dc9d91b6872e5c14f010a9a7023',
    'hex',
  ),
  lz4: Buffer.from(
    'c02e6e762e696e666f2e6b30000c00647368617265640e00021a0019311a0017311a0019321a0017341a0019331a0017391a001a344e0017361b0019351b002732351b0019361b00183336001a378500086c0019381b001836a10019391b001838d6001a310b012931300d010b0e013f3231000100ff1af00b2e746578742e6b65726e656c006162636465666768696a6b6c6d',
    'hex',
  ),
};
