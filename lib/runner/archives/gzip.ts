// One gzip stream made of chunks that are compressed separately, as pigz does. Unlike zlib's own stream, it can store
// model weights as they are: they hardly compress, and a GPU would wait while zlib tried (see bench/runner.bench.ts).
import { promisify } from 'node:util';
import { constants, crc32, deflateRaw } from 'node:zlib';

export const CHUNK = 1 << 20;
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
