import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { addAbortSignal } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { CodedError } from '../base/errors';
import { digestFile } from '../base/hash';
import { workKeys } from '../run/keys';
import type { Blob } from '../run/records';
import type { Store, StoredFile } from '../store/store';

export async function putBlob(work: Store, path: string): Promise<Blob> {
  const blob = await digestFile(path);
  await work.upload(workKeys.blob(blob.sha256), { path, ...blob });
  return blob;
}

/** Writes a blob to a file, and leaves none unless its bytes have the blob's hash. */
export function fetchBlob(work: Store, blob: Blob, path: string, signal?: AbortSignal): Promise<void> {
  return fetchFile(locate(work, blob), path, signal);
}

export async function fetchFile(file: StoredFile, path: string, signal?: AbortSignal): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  try {
    await pipeline(streamFile(file, signal), createWriteStream(path));
  } catch (error) {
    await rm(path, { force: true });
    throw error;
  }
}

export function readBlob(work: Store, blob: Blob): Promise<Buffer> {
  return buffer(streamBlob(work, blob));
}

/** The bytes of a blob. Throws `missing-blob` before the first, or `damaged-blob` after the last. */
export function streamBlob(work: Store, blob: Blob, signal?: AbortSignal): AsyncGenerator<Buffer> {
  return streamFile(locate(work, blob), signal);
}

export async function* streamFile({ store, key, sha256 }: StoredFile, signal?: AbortSignal): AsyncGenerator<Buffer> {
  signal?.throwIfAborted();
  const stream = await store.read(key);
  if (!stream) throw new CodedError('missing-blob', `${store.location}/${key} is missing. It may have expired.`);
  const hash = createHash('sha256');
  for await (const chunk of signal ? addAbortSignal(signal, stream) : stream) {
    hash.update(chunk);
    yield chunk;
  }
  if (hash.digest('hex') !== sha256) {
    throw new CodedError('damaged-blob', `${store.location}/${key} is damaged: its bytes have another SHA-256.`);
  }
}

function locate(work: Store, blob: Blob): StoredFile {
  return { ...blob, store: work, key: workKeys.blob(blob.sha256) };
}
