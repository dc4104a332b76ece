import { readSync } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { constants, crc32, createInflateRaw, inflateRawSync } from 'node:zlib';
import {
  type Entry,
  fromRandomAccessReaderPromise,
  type LocalFileHeader,
  parseExtraFields,
  RandomAccessReader,
} from 'yauzl';
import { codeOf, messageOf } from '../base/errors';

export const STORED = 0;
export const DEFLATED = 8;
const CUT_SHORT = 'It was cut short while it was being read.';
const MAX_ENTRIES = 100_000;
/** With smaller pieces, handing them between threads takes as long as unpacking them. */
const CHUNK = 1 << 20;

export type ZipEntry = Readonly<
  Pick<
    Entry,
    | 'fileName'
    | 'compressionMethod'
    | 'compressedSize'
    | 'uncompressedSize'
    | 'crc32'
    | 'lastModFileDate'
    | 'lastModFileTime'
    | 'versionMadeBy'
    | 'externalFileAttributes'
  >
>;

export interface StoredEntry extends ZipEntry {
  /** Where the entry's packed bytes start in the archive. */
  readonly start: number;
}

/** A zip archive of any size, read in bounded memory. */
export class ZipReader {
  private constructor(
    private readonly file: FileHandle,
    /** By name, in the archive's order. */
    readonly entries: ReadonlyMap<string, StoredEntry>,
    /** The first file whose own header contradicts the directory, and how. */
    readonly contradiction?: { readonly path: string; readonly problem: string },
  ) {}

  static async open(file: FileHandle): Promise<ZipReader> {
    const entries = new Map<string, StoredEntry>();
    let contradiction: ZipReader['contradiction'];
    try {
      // yauzl refuses absolute paths, `..` and backslashes.
      const options = { autoClose: false, strictFileNames: true };
      const zip = await fromRandomAccessReaderPromise(new HeaderReader(file.fd), (await file.stat()).size, options);
      if (zip.entryCount > MAX_ENTRIES) throw new Flaw(`It has ${zip.entryCount} files; the limit is ${MAX_ENTRIES}.`);
      for await (const entry of zip.eachEntry()) {
        if (entries.has(entry.fileName)) throw new Flaw(`It holds ${entry.fileName} twice.`);
        const header = await zip.readLocalFileHeaderPromise(entry);
        entries.set(entry.fileName, locate(entry, header));
        const problem = contradiction ? undefined : compareHeaders(file.fd, entry, header);
        if (problem) contradiction = { path: entry.fileName, problem };
      }
    } catch (error) {
      throw error instanceof Flaw ? error : new Flaw(`It is not a valid zip archive: ${messageOf(error)}`);
    }
    return new ZipReader(file, entries, contradiction);
  }

  /** The entry as it lies in the archive, still compressed. */
  async *packed({ start, compressedSize }: StoredEntry): AsyncIterable<Buffer> {
    for (let done = 0; done < compressedSize; ) {
      const chunk = Buffer.allocUnsafe(Math.min(CHUNK, compressedSize - done));
      const { bytesRead } = await this.file.read(chunk, 0, chunk.length, start + done);
      if (bytesRead === 0) throw new Flaw(CUT_SHORT);
      done += bytesRead;
      yield chunk.subarray(0, bytesRead);
    }
  }

  async *content(entry: StoredEntry): AsyncIterable<Buffer> {
    let size = 0;
    let checksum = 0;
    try {
      for await (const chunk of this.unpack(entry)) {
        size += chunk.length;
        if (size > entry.uncompressedSize) break;
        if (chunk.length > 0) checksum = crc32(chunk, checksum);
        yield chunk;
      }
    } catch (error) {
      if (codeOf(error) === 'ERR_BUFFER_TOO_LARGE') throw damaged(entry);
      throw new Flaw(`${entry.fileName} cannot be unpacked: ${messageOf(error)}.`);
    }
    if (size !== entry.uncompressedSize || checksum !== entry.crc32) throw damaged(entry);
  }

  private unpack(entry: StoredEntry): AsyncIterable<Buffer> | Buffer[] {
    const { compressionMethod, compressedSize, uncompressedSize } = entry;
    // Most files of a wheel are small, and a stream or a trip to another thread for each would take most of the time.
    if (Math.max(compressedSize, uncompressedSize) < CHUNK) {
      const packed = Buffer.allocUnsafe(compressedSize);
      if (readSync(this.file.fd, packed, 0, compressedSize, entry.start) < compressedSize) throw new Flaw(CUT_SHORT);
      // By default zlib takes 16 KiB for each, however small.
      const options = { chunkSize: constants.Z_MIN_CHUNK + uncompressedSize, maxOutputLength: uncompressedSize + 1 };
      return [compressionMethod === STORED ? packed : inflateRawSync(packed, options)];
    }
    if (compressionMethod === STORED) return this.packed(entry);
    // The high-water mark lets zlib's thread work ahead of ours. Errors reach the reader through the returned stream.
    const options = { chunkSize: CHUNK, readableHighWaterMark: 2 * CHUNK };
    return pipeline(this.packed(entry), createInflateRaw(options), () => {});
  }
}

export function isExecutable({ externalFileAttributes }: ZipEntry): boolean {
  return ((externalFileAttributes >>> 16) & 0o111) !== 0;
}

function damaged({ fileName }: ZipEntry): Flaw {
  return new Flaw(`${fileName} is damaged: its size or CRC is not the one that the archive states.`);
}

/** yauzl makes four tiny reads for each file, and a trip to the thread pool costs many times such a read. */
class HeaderReader extends RandomAccessReader {
  constructor(private readonly fd: number) {
    super();
  }

  override read(
    buffer: Buffer,
    offset: number,
    length: number,
    position: number,
    done: (error: Error | null) => void,
  ): void {
    try {
      const bytesRead = readSync(this.fd, buffer, offset, length, position);
      process.nextTick(done, bytesRead < length ? new Error('it ends too soon') : null);
    } catch (error) {
      process.nextTick(done, new Error(messageOf(error)));
    }
  }
}

/**
 * Reads a stream into one buffer. `stream/consumers` goes through a Digest, which costs more than reading a small file.
 */
export async function joined(stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of stream) chunks.push(chunk);
  return Buffer.concat(chunks);
}

function locate(entry: Entry, header: LocalFileHeader): StoredEntry {
  const { fileName, compressionMethod, compressedSize, uncompressedSize, crc32 } = entry;
  if (fileName.includes('\0')) throw new Flaw(`The name ${JSON.stringify(fileName)} has a NUL character.`);
  if (entry.isEncrypted() || ![STORED, DEFLATED].includes(compressionMethod)) {
    throw new Flaw(`${fileName} is encrypted, or compressed by another method than deflate.`);
  }
  // pip goes by the directory at the end and uv by the header before each file, so the two must agree.
  if (!header.fileName.equals(entry.fileNameRaw)) throw new Flaw(`${fileName} has another name in its own header.`);
  const { lastModFileDate, lastModFileTime, versionMadeBy, externalFileAttributes } = entry;
  return {
    fileName,
    compressionMethod,
    compressedSize,
    uncompressedSize,
    crc32,
    lastModFileDate,
    lastModFileTime,
    versionMadeBy,
    externalFileAttributes,
    start: header.fileDataStart,
  };
}

// A zip archive describes each file twice. pip reads the directory at the end. uv reads the header before each file
// while it downloads, and refuses the wheel where the two differ.

const ZIP64_FIELD = 1;
const OVERFLOW = 0xffffffff;
/** The flag by which a header says that the CRC and the sizes follow the file. */
const HAS_DESCRIPTOR = 1 << 3;
const DESCRIPTOR_MAGIC = 0x08074b50;

/** What is wrong with a file's own header, as a clause. */
function compareHeaders(fd: number, entry: Entry, header: LocalFileHeader): string | undefined {
  const sizes = statedSizes(header);
  if (!sizes) return 'has a stray ZIP64 field';
  if (entry.fileName.endsWith('/')) return undefined;
  if (header.compressionMethod !== entry.compressionMethod) return 'names another compression method';
  const isDeferred = (header.generalPurposeBitFlag & HAS_DESCRIPTOR) !== 0;
  const crc = isDeferred ? descriptorCrc(fd, header.fileDataStart + entry.compressedSize) : header.crc32;
  if (crc !== entry.crc32) return 'gives a wrong CRC';
  const isRight = isDeferred || (sizes[0] === entry.uncompressedSize && sizes[1] === entry.compressedSize);
  return isRight ? undefined : 'gives a wrong size';
}

/** The unpacked and the packed size. Undefined if a ZIP64 field holds anything else. */
function statedSizes({ uncompressedSize, compressedSize, extraField }: LocalFileHeader): number[] | undefined {
  const short = [uncompressedSize, compressedSize];
  const field = zip64Field(extraField);
  if (!field?.length) return short;
  if (field.length !== 16 && field.length !== 8 * short.filter((size) => size === OVERFLOW).length) return undefined;
  const long = [0, field.length - 8].map((at) => Number(field.readBigUInt64LE(at)));
  const sizes = short.map((size, nth) => (size === OVERFLOW ? (long[nth] as number) : size));
  return field.length === 8 || sizes.every((size, nth) => size === long[nth]) ? sizes : undefined;
}

function zip64Field(extraField: Buffer): Buffer | undefined {
  try {
    return parseExtraFields(extraField).find(({ id }) => id === ZIP64_FIELD)?.data;
  } catch {
    // Tools that align files put padding here, which cannot be parsed as fields.
    return undefined;
  }
}

function descriptorCrc(fd: number, position: number): number {
  const start = Buffer.alloc(8);
  readSync(fd, start, 0, start.length, position);
  return start.readUInt32LE(start.readUInt32LE(0) === DESCRIPTOR_MAGIC ? 4 : 0);
}

/** What is wrong with a wheel, as a sentence. `withWheel` adds which wheel it is. */
export class Flaw extends Error {}
