// A blob is a file that is stored under its own SHA-256. Every read checks the bytes against that hash.

import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { addAbortSignal, type Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import type { Digest } from '../base/digest';
import { CodedError, codeOf, messageOf } from '../base/errors';
import type { LocalFile, Store, StoredFile } from './store';

export const blobKey = (sha256: string): string => `blobs/${sha256}`;

export function readBlob(store: Store, blob: Digest): Promise<Buffer> {
  return buffer(streamFile(locateBlob(store, blob)));
}

/** Leaves nothing at `path` if `chunks` throws, as those of `streamFile` do when they have another hash. */
export async function writeWhole(chunks: Chunks, path: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  try {
    await pipeline(chunks, createWriteStream(path));
  } catch (error) {
    await rm(path, { force: true });
    throw error;
  }
}

/** Streams a stored file. Throws `missing-blob` at the start if it is absent, or `damaged-blob` at the end. */
export async function* streamFile(file: StoredFile, signal?: AbortSignal): AsyncGenerator<Buffer> {
  try {
    yield* verifiedChunks(file, signal);
  } catch (error) {
    if (codeOf(error) === 'hash-mismatch') throw new CodedError('damaged-blob', messageOf(error));
    if (codeOf(error) !== 'missing-object') throw error;
    throw new CodedError('missing-blob', `${placeOf(file)} is missing. It may have expired.`);
  }
}

export function locateBlob(store: Store, { sha256, size }: Digest): StoredFile {
  return { sha256, size, store, key: blobKey(sha256) };
}

export type Chunks = AsyncIterable<Uint8Array>;

const placeOf = (file: LocalFile | StoredFile): string =>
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
