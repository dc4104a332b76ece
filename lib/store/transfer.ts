import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { addAbortSignal, type Readable } from 'node:stream';
import { CodedError } from '../base/errors';
import type { Digest } from '../base/hash';
import type { LocalFile, StoredFile } from './store';

export type Chunks = AsyncIterable<Uint8Array>;

export const placeOf = (file: LocalFile | StoredFile): string =>
  'path' in file ? file.path : `${file.store.location}/${file.key}`;

export const missingSource = (file: StoredFile): CodedError =>
  new CodedError('missing-object', `${placeOf(file)} does not exist.`);

/** Refuses a file whose size or hash, as far as they are known, is not the one that was promised. */
export function checkDigest(file: LocalFile | StoredFile, found: Partial<Digest>): void {
  const { sha256 = file.sha256, size = file.size } = found;
  if (sha256 === file.sha256 && size === file.size) return;
  const difference =
    sha256 === file.sha256 ? `${size} bytes, not ${file.size}` : `the SHA-256 ${sha256}, not ${file.sha256}`;
  throw new CodedError('hash-mismatch', `${placeOf(file)} has ${difference}. It was changed or damaged.`);
}

/** Streams a file, and throws at its end if the size or the hash was not the expected one. */
export async function* verifiedChunks(file: LocalFile | StoredFile, signal?: AbortSignal): AsyncGenerator<Buffer> {
  signal?.throwIfAborted();
  const stream = 'path' in file ? createReadStream(file.path, { highWaterMark: 1 << 18 }) : await openStored(file);
  const hash = createHash('sha256');
  let size = 0;
  for await (const chunk of signal ? addAbortSignal(signal, stream) : stream) {
    hash.update(chunk);
    size += chunk.length;
    yield chunk;
  }
  checkDigest(file, { sha256: hash.digest('hex'), size });
}

async function openStored(file: StoredFile): Promise<Readable> {
  const stream = await file.store.read(file.key);
  if (!stream) throw missingSource(file);
  return stream;
}
