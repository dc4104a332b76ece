// A blob is a file that is stored under its own SHA-256. Every read checks the bytes against that hash.
import { createWriteStream } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { CodedError, codeOf, messageOf } from '../base/errors';
import { type Digest, digestFile } from '../base/hash';
import type { Store, StoredFile } from './store';
import { placeOf, verifiedChunks } from './transfer';

export const blobKey = (sha256: string): string => `blobs/${sha256}`;

export async function putBlob(store: Store, path: string): Promise<Digest> {
  const blob = await digestFile(path);
  await store.upload(blobKey(blob.sha256), { path, ...blob });
  return blob;
}

export function readBlob(store: Store, blob: Digest): Promise<Buffer> {
  return buffer(streamBlob(store, blob));
}

export function streamBlob(store: Store, blob: Digest, signal?: AbortSignal): AsyncGenerator<Buffer> {
  return streamFile(locateBlob(store, blob), signal);
}

export function fetchBlob(store: Store, blob: Digest, path: string, signal?: AbortSignal): Promise<void> {
  return fetchFile(locateBlob(store, blob), path, signal);
}

/** Writes a stored file to `path`, and leaves nothing there unless its bytes have the promised hash. */
export async function fetchFile(file: StoredFile, path: string, signal?: AbortSignal): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  try {
    await pipeline(streamFile(file, signal), createWriteStream(path));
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
