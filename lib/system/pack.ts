import { createHash } from 'node:crypto';
import { closeSync, createWriteStream, fstatSync, openSync, readlinkSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { constants, crc32, deflateRaw } from 'node:zlib';
import { Header, type HeaderData } from 'tar';
import { CodedError } from '../base/errors';
import { sha256 } from '../base/hash';
import { inArchiveOrder, type TreeEntry } from './walk';

const BLOCK = 512;

/** What an archive holds, with the hash of each file's bytes and of each link's target. */
interface Packed {
  readonly entries: (TreeEntry & { readonly sha256?: string })[];
}

export interface PackOptions {
  /** The modification time of every entry that `times` does not name. */
  readonly time: Date;
  readonly times?: ReadonlyMap<string, Date>;
  readonly signal?: AbortSignal;
  /** Is shown the bytes of each file, in their order. */
  readonly onChunk?: (path: string, chunk: Buffer) => void;
}

/**
 * Writes entries of a folder as a gzipped tar archive. It leaves out the files' owners and times, so that equal folders
 * give equal bytes. Each file is read only once, for both the archive and its hash.
 */
export async function pack(
  folder: string,
  entries: readonly TreeEntry[],
  file: string,
  { time, times, signal, onChunk }: PackOptions,
): Promise<Packed> {
  const manifest: Packed = { entries: [] };
  function* blocks(): Generator<Buffer> {
    for (const { path, type, mode } of inArchiveOrder(entries)) {
      const fields = { path, mode, mtime: times?.get(path) ?? time, uid: 0, gid: 0, size: 0 };
      if (type === 'folder') {
        yield header({ ...fields, path: `${path}/`, type: 'Directory' });
        manifest.entries.push({ path, type, mode });
      } else if (type === 'link') {
        const linkpath = readlinkSync(join(folder, path));
        yield header({ ...fields, type: 'SymbolicLink', linkpath });
        manifest.entries.push({ path, type, mode, sha256: sha256(linkpath) });
      } else {
        const hash = yield* fileBlocks(join(folder, path), fields, (chunk) => onChunk?.(path, chunk));
        manifest.entries.push({ path, type, mode, sha256: hash });
      }
    }
    // Programs that read tar report an archive with no entries as damaged.
    if (entries.length === 0) yield header({ path: './', type: 'Directory', mode: 0o755, mtime: time, size: 0 });
    yield Buffer.alloc(2 * BLOCK);
  }
  await pipeline(gzip(blocks()), createWriteStream(file), { signal });
  return manifest;
}

/** Returns the SHA-256 of the file. */
function* fileBlocks(path: string, fields: HeaderData, show: (chunk: Buffer) => void): Generator<Buffer, string> {
  const descriptor = openSync(path, 'r');
  try {
    const { size } = fstatSync(descriptor);
    const hash = createHash('sha256');
    yield header({ ...fields, type: 'File', size });
    for (let left = size; left > 0; left -= CHUNK) {
      const chunk = Buffer.allocUnsafe(Math.min(left, CHUNK));
      if (readSync(descriptor, chunk) < chunk.length) {
        throw new CodedError('file-changed', `${path} changed while it was being archived.`);
      }
      hash.update(chunk);
      show(chunk);
      yield chunk;
    }
    yield padding(size);
    return hash.digest('hex');
  } finally {
    closeSync(descriptor);
  }
}

function header(fields: HeaderData): Buffer {
  const block = Buffer.alloc(BLOCK);
  const tooSmall = new Header(fields).encode(block);
  if (!tooSmall) return block;
  const names = [
    ...longName('NextFileHasLongPath', fields.path),
    ...longName('NextFileHasLongLinkpath', fields.linkpath),
  ];
  return Buffer.concat([...names, block]);
}

/** Writes a long name in GNU's format, because the tar package misreads a pax name that has a line break in it. */
function longName(type: HeaderData['type'], name: string | undefined): Buffer[] {
  if (name === undefined) return [];
  const text = Buffer.from(`${name}\0`);
  return [header({ type, path: '././@LongLink', size: text.length }), text, padding(text.length)];
}

function padding(size: number): Buffer {
  return Buffer.alloc((BLOCK - (size % BLOCK)) % BLOCK);
}

// One gzip stream made of chunks that are compressed separately, as pigz does. Unlike zlib's own stream, it can store
// model weights as they are: they hardly compress, and a GPU would wait while zlib tried (see bench/runner.bench.ts).

const CHUNK = 1 << 20;
const SAMPLE = 1 << 13;
/** The size of Node's thread pool. */
const AT_ONCE = 4;

/** Deflate, with no name, time or operating system (RFC 1952). */
const HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff]);
const EMPTY_LAST_BLOCK = Buffer.from([3, 0]);

export async function* gzip(pieces: Iterable<Buffer>): AsyncGenerator<Buffer> {
  const underWay: Promise<Buffer>[] = [];
  let checksum = 0;
  let size = 0;
  yield HEADER;
  for (const chunk of inChunks(pieces)) {
    checksum = crc32(chunk, checksum);
    size += chunk.length;
    underWay.push(deflateChunk(chunk));
    if (underWay.length === AT_ONCE) yield* underWay.splice(0, 1);
  }
  yield* underWay;
  const trailer = Buffer.alloc(8);
  trailer.writeUInt32LE(checksum, 0);
  trailer.writeUInt32LE(size % 2 ** 32, 4);
  yield Buffer.concat([EMPTY_LAST_BLOCK, trailer]);
}

async function deflateChunk(chunk: Buffer): Promise<Buffer> {
  const deflate = (bytes: Buffer, level: number): Promise<Buffer> =>
    promisify(deflateRaw)(bytes, { level, finishFlush: constants.Z_SYNC_FLUSH, chunkSize: bytes.length + 1024 });
  const sample = chunk.subarray(chunk.length >> 1).subarray(0, SAMPLE);
  const shrinks = (await deflate(sample, constants.Z_BEST_SPEED)).length < 0.9 * sample.length;
  return deflate(chunk, shrinks ? constants.Z_BEST_SPEED : constants.Z_NO_COMPRESSION);
}

function* inChunks(pieces: Iterable<Buffer>): Generator<Buffer> {
  let held: Buffer[] = [];
  let size = 0;
  for (const piece of pieces) {
    held.push(piece);
    size += piece.length;
    if (size < CHUNK) continue;
    yield Buffer.concat(held);
    held = [];
    size = 0;
  }
  if (size > 0) yield Buffer.concat(held);
}
