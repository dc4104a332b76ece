import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { crc32, createDeflateRaw } from 'node:zlib';
import { DEFLATED, STORED, type ZipEntry } from './zip-reader';

/** An entry with its bytes as they are to lie in the archive. */
export interface PackedEntry extends ZipEntry {
  readonly packed: AsyncIterable<Buffer> | Iterable<Buffer>;
}

/** In a field of 32 bits, this says that the value is in a ZIP64 record. */
const OVERFLOW = 0xffffffff;
const UTF8_NAMES = 1 << 11;
const HEADERS_PER_BUFFER = 100;
const VERSION = 20;
const VERSION_ZIP64 = 45;

/** `entry` with other content. It is not compressed, so the bytes do not depend on the version of zlib. */
export function withContent(entry: ZipEntry, content: Buffer): PackedEntry {
  const sizes = { compressedSize: content.length, uncompressedSize: content.length };
  return { ...entry, ...sizes, compressionMethod: STORED, crc32: crc32(content), packed: [content] };
}

/** `entry` with other content of the same size, which is compressed into `file`. Also gives the content's hash. */
export async function withLongContent(
  entry: ZipEntry,
  content: Iterable<Buffer>,
  file: string,
): Promise<{ entry: PackedEntry; sha256: string }> {
  const [hash, output] = [createHash('sha256'), createWriteStream(file)];
  let checksum = 0;
  function* measured(): Iterable<Buffer> {
    for (const chunk of content) {
      hash.update(chunk);
      checksum = crc32(chunk, checksum);
      yield chunk;
    }
  }
  async function* packed(): AsyncIterable<Buffer> {
    yield* createReadStream(file);
  }
  await pipeline(measured(), createDeflateRaw(), output);
  const packing = { compressionMethod: DEFLATED, compressedSize: output.bytesWritten, crc32: checksum };
  return { entry: { ...entry, ...packing, packed: packed() }, sha256: hash.digest('hex') };
}

/**
 * The bytes of a zip archive (PKWARE's APPNOTE, section 4.3). The zip libraries compress what they are given; this
 * takes entries that are packed already, so gigabytes are copied as they are and the result is always the same.
 */
export async function* zipArchive(entries: Iterable<PackedEntry>): AsyncIterable<Buffer> {
  const directory: Buffer[] = [];
  let [count, offset] = [0, 0];
  for (const entry of entries) {
    const header = localHeader(entry);
    yield header;
    yield* entry.packed;
    directory.push(directoryHeader(entry, offset));
    // A small Buffer keeps alive the whole pool that it was cut from.
    if (++count % HEADERS_PER_BUFFER === 0) directory.push(Buffer.concat(directory.splice(-HEADERS_PER_BUFFER)));
    offset += header.length + entry.compressedSize;
  }
  yield* directory;
  const size = directory.reduce((sum, { length }) => sum + length, 0);
  yield ending(count, size, offset);
}

function localHeader(entry: ZipEntry): Buffer {
  const { fields, name, extra } = sharedFields(entry, []);
  return Buffer.concat([u32(0x04034b50), ...fields, name, extra]);
}

function directoryHeader(entry: ZipEntry, offset: number): Buffer {
  const { fields, name, extra, wide } = sharedFields(entry, [offset]);
  const [commentLength, disk, internalAttributes] = [u16(0), u16(0), u16(0)];
  return Buffer.concat([
    u32(0x02014b50),
    u16(entry.versionMadeBy),
    ...fields,
    commentLength,
    disk,
    internalAttributes,
    u32(entry.externalFileAttributes),
    u32(wide ? OVERFLOW : offset),
    name,
    extra,
  ]);
}

function sharedFields(entry: ZipEntry, offset: number[]) {
  const numbers = [entry.uncompressedSize, entry.compressedSize, ...offset];
  const wide = numbers.some((number) => number >= OVERFLOW);
  const name = Buffer.from(entry.fileName);
  const extra = Buffer.concat(wide ? [u16(0x0001), u16(8 * numbers.length), ...numbers.map(u64)] : []);
  const fields = [
    u16(wide ? VERSION_ZIP64 : VERSION),
    u16(UTF8_NAMES),
    u16(entry.compressionMethod),
    u16(entry.lastModFileTime),
    u16(entry.lastModFileDate),
    u32(entry.crc32),
    u32(wide ? OVERFLOW : entry.compressedSize),
    u32(wide ? OVERFLOW : entry.uncompressedSize),
    u16(name.length),
    u16(extra.length),
  ];
  return { fields, name, extra, wide };
}

function ending(count: number, size: number, offset: number): Buffer {
  const shortCount = u16(Math.min(count, 0xffff));
  const end = [
    u32(0x06054b50),
    u16(0),
    u16(0),
    shortCount,
    shortCount,
    u32(size),
    u32(Math.min(offset, OVERFLOW)),
    u16(0),
  ];
  if (count < 0xffff && offset < OVERFLOW) return Buffer.concat(end);
  const versions = [u16(VERSION_ZIP64), u16(VERSION_ZIP64)];
  const wideEnd = [u32(0x06064b50), u64(44), ...versions, u32(0), u32(0), ...[count, count, size, offset].map(u64)];
  const locator = [u32(0x07064b50), u32(0), u64(offset + size), u32(1)];
  return Buffer.concat([...wideEnd, ...locator, ...end]);
}

function littleEndian(width: number): (value: number) => Buffer {
  return (value) => {
    const bytes = Buffer.allocUnsafe(width).fill(0);
    bytes.writeUIntLE(value, 0, Math.min(width, 6));
    return bytes;
  };
}

const u16 = littleEndian(2);
const u32 = littleEndian(4);
const u64 = littleEndian(8);
