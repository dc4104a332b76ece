// @aws-sdk/lib-storage is not used: for the same upload it takes twice the CPU time and more memory, and copies inside
// S3 need `inParts` anyway.
import { createHash } from 'node:crypto';
import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  PutObjectCommand,
  UploadPartCommand,
} from '@aws-sdk/client-s3';
import { mapConcurrently } from '../base/concurrency';
import type { S3Address, S3Connection } from './s3-connection';
import type { Body } from './store';
import type { Chunks } from './transfer';

const PART_SIZE = 8 * 2 ** 20;
const PARTS_AT_ONCE = 4;
const MAX_PARTS = 10_000;

/** Where an object goes, and how it is to be served. */
export interface S3Target extends S3Address {
  readonly ContentType?: string;
  readonly CacheControl?: string;
  readonly Metadata?: Record<string, string>;
}

type Progress = ((bytes: number) => void) | undefined;

/** A request body with the checksum that S3 verifies, keeps and can tell us later. */
export const withChecksum = (body: Body) => ({
  Body: typeof body === 'string' ? Buffer.from(body) : body,
  ChecksumAlgorithm: 'SHA256' as const,
  ChecksumSHA256: createHash('sha256').update(body).digest('base64'),
});

/** Stores `size` bytes in bounded memory. If `chunks` throws, even at its very end, nothing appears at the key. */
export async function uploadChunks(
  s3: S3Connection,
  target: S3Target,
  chunks: Chunks,
  size: number,
  onProgress: Progress,
): Promise<void> {
  if (size > PART_SIZE) {
    const partSize = Math.max(PART_SIZE, Math.ceil(size / MAX_PARTS));
    return inParts(s3, target, (upload) => sendParts(s3, upload, partsOf(chunks, partSize), onProgress));
  }
  // Bytes beyond `size` are dropped here, and refused by `chunks` when it ends.
  const body = Buffer.alloc(size);
  let filled = 0;
  for await (const chunk of chunks) filled += Buffer.from(chunk).copy(body, filled);
  await s3.use((client) => client.send(new PutObjectCommand({ ...target, ...withChecksum(body) })));
  onProgress?.(size);
}

export interface MultipartUpload extends S3Address {
  readonly UploadId: string | undefined;
}

/** Runs a multipart upload, which shows nothing at its key unless `addParts` succeeds. */
export async function inParts(
  s3: S3Connection,
  target: S3Target,
  addParts: (upload: MultipartUpload) => Promise<CompletedPart[]>,
): Promise<void> {
  const { UploadId } = await s3.use((client) =>
    client.send(new CreateMultipartUploadCommand({ ...target, ChecksumAlgorithm: 'SHA256' })),
  );
  const upload = { Bucket: target.Bucket, Key: target.Key, UploadId };
  try {
    const Parts = await addParts(upload);
    await s3.use((client) =>
      client.send(new CompleteMultipartUploadCommand({ ...upload, MultipartUpload: { Parts } })),
    );
  } catch (error) {
    // The first failure is the one to report; a lifecycle rule removes the parts if this fails too.
    await s3.use((client) => client.send(new AbortMultipartUploadCommand(upload))).catch(() => {});
    throw error;
  }
}

interface Part {
  readonly number: number;
  readonly bytes: Buffer;
  /** Gives the memory back for a later part. */
  release(): void;
}

async function sendParts(
  s3: S3Connection,
  upload: MultipartUpload,
  parts: AsyncIterable<Part>,
  onProgress: Progress,
): Promise<CompletedPart[]> {
  const completed: CompletedPart[] = [];
  let sent = 0;
  // The senders share one generator: each takes the next part, and one that fails closes it for all.
  const sender = async (): Promise<void> => {
    for await (const { number: PartNumber, bytes, release } of parts) {
      const body = withChecksum(bytes);
      const { ETag } = await s3.use((client) => client.send(new UploadPartCommand({ ...upload, PartNumber, ...body })));
      completed[PartNumber - 1] = { PartNumber, ETag, ChecksumSHA256: body.ChecksumSHA256 };
      release();
      sent += bytes.length;
      onProgress?.(sent);
    }
  };
  await mapConcurrently(Array(PARTS_AT_ONCE), PARTS_AT_ONCE, sender);
  return completed;
}

/** Buffers are reused, since the garbage collector lets hundreds of megabytes of them pile up. */
async function* partsOf(chunks: Chunks, partSize: number): AsyncIterable<Part> {
  const spare: Buffer[] = [];
  let number = 0;
  let buffer: Buffer | undefined;
  let filled = 0;
  const part = (full: Buffer): Part => ({
    number: ++number,
    bytes: full.subarray(0, filled),
    release: () => spare.push(full),
  });
  for await (let chunk of chunks) {
    while (chunk.length > 0) {
      buffer ??= spare.pop() ?? Buffer.allocUnsafe(partSize);
      const taken = chunk.subarray(0, partSize - filled);
      buffer.set(taken, filled);
      filled += taken.length;
      chunk = chunk.subarray(taken.length);
      if (filled < partSize) continue;
      yield part(buffer);
      buffer = undefined;
      filled = 0;
    }
  }
  if (buffer) yield part(buffer);
}
