import { Readable } from 'node:stream';
import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CopyObjectCommand,
  CreateMultipartUploadCommand,
  GetObjectCommand,
  HeadObjectCommand,
  UploadPartCopyCommand,
} from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { mapConcurrently } from '../base/collections';
import { CodedError, codeOf } from '../base/errors';
import { digestStream } from '../base/hash';
import { type Chunks, checkDigest, missingSource, verifiedChunks } from './blobs';
import { explainFailure, isAbsent, type S3Address, type S3Connection, statusOf } from './s3-connection';
import type { LocalFile, StoredFile } from './store';

/** The most that S3 copies in one request. */
const MAX_COPY = 5 * 2 ** 30;

/** By default S3 copies tags and annotations too, and wants rights for that. Scanners and backups add them unasked. */
const BYTES_ONLY = {
  MetadataDirective: 'REPLACE',
  TaggingDirective: 'REPLACE',
  AnnotationDirective: 'EXCLUDE',
} as const;

export interface CopySource {
  readonly file: StoredFile;
  readonly address: S3Address;
  readonly s3: S3Connection;
}

/**
 * Copies inside S3, and completes the copy only if it has the expected SHA-256. Every request is pinned to one ETag of
 * the source, so the bytes that were checked are the bytes that are copied; a 412 means that the source was rewritten.
 */
export async function copyOnServer(s3: S3Connection, destination: S3Target, source: CopySource): Promise<void> {
  const { file, address } = source;
  const head = await source.s3
    .use((client) => client.send(new HeadObjectCommand({ ...address, ChecksumMode: 'ENABLED' })))
    .catch((error) => Promise.reject(isAbsent(error) ? missingSource(file) : error));
  // The checksum of an object that came in parts is a hash of hashes. Not every server says so, but the ETag shows it.
  const cameInParts = head.ChecksumType === 'COMPOSITE' || head.ETag?.includes('-');
  const sha256 = cameInParts ? undefined : toHex(head.ChecksumSHA256);
  checkDigest(file, { sha256, size: head.ContentLength });

  const target = {
    ...destination,
    ContentType: destination.ContentType ?? head.ContentType,
    CacheControl: destination.CacheControl ?? head.CacheControl,
  };
  const pinned = {
    CopySource: `${address.Bucket}/${address.Key.split('/').map(encodeURIComponent).join('/')}`,
    CopySourceIfMatch: head.ETag,
  };
  if (sha256 !== undefined) {
    const request = { ...target, ...pinned, ...BYTES_ONLY, ChecksumAlgorithm: 'SHA256' } as const;
    await s3.use((client) => client.send(new CopyObjectCommand(request)));
    return;
  }

  // S3 hashes each part that it copies, so a copy made as one part tells us the hash of the whole before we let it
  // appear. Failing that, we read the source.
  const { UploadId } = await s3.use((client) =>
    client.send(new CreateMultipartUploadCommand({ ...target, ChecksumAlgorithm: 'SHA256' })),
  );
  const upload = { Bucket: target.Bucket, Key: target.Key, UploadId };
  try {
    const Parts = await copyParts(s3, { ...upload, ...pinned }, file.size);
    const copied = Parts.length === 1 ? toHex(Parts[0]?.ChecksumSHA256) : undefined;
    checkDigest(file, copied ? { sha256: copied } : await digestStream(await download(source.s3, address, head.ETag)));
    await s3.use((client) =>
      client.send(new CompleteMultipartUploadCommand({ ...upload, MultipartUpload: { Parts } })),
    );
  } catch (error) {
    // The first failure is the one to report; a lifecycle rule removes the parts if this fails too.
    await s3.use((client) => client.send(new AbortMultipartUploadCommand(upload))).catch(() => {});
    throw error;
  }
}

function copyParts(
  s3: S3Connection,
  request: S3Address & { readonly UploadId: string | undefined; readonly CopySource: string },
  size: number,
): Promise<CompletedPart[]> {
  const count = Math.max(1, Math.ceil(size / MAX_COPY));
  return mapConcurrently(Array(count).keys(), 8, async (index) => {
    const PartNumber = index + 1;
    const CopySourceRange =
      count === 1 ? undefined : `bytes=${index * MAX_COPY}-${Math.min(size, PartNumber * MAX_COPY) - 1}`;
    const { CopyPartResult } = await s3.use((client) =>
      client.send(new UploadPartCopyCommand({ ...request, PartNumber, CopySourceRange })),
    );
    return { PartNumber, ETag: CopyPartResult?.ETag, ChecksumSHA256: CopyPartResult?.ChecksumSHA256 };
  });
}

function toHex(checksum: string | undefined): string | undefined {
  return checksum ? Buffer.from(checksum, 'base64').toString('hex') : undefined;
}

const MAX_RESUMES = 5;

/** The SDK retries a request, but not a body that breaks off. */
export const brokeOff = (error: unknown): boolean => codeOf(error) === 'ECONNRESET' && statusOf(error) === undefined;

/** The bytes of an object. If the connection breaks, the rest is asked for, of that same version of the object. */
export async function download(s3: S3Connection, address: S3Address, IfMatch?: string): Promise<Readable> {
  const request = (rest: { IfMatch?: string; Range?: string }) =>
    s3.use((client) => client.send(new GetObjectCommand({ ...address, ...rest })));
  const first = await request({ IfMatch });
  let body = first.Body as Readable;

  async function* chunks(): Chunks {
    let received = 0;
    for (let resumes = 0; ; resumes++) {
      try {
        if (resumes > 0) body = (await request({ IfMatch: first.ETag, Range: `bytes=${received}-` })).Body as Readable;
        for await (const chunk of body) {
          received += chunk.length;
          yield chunk;
        }
        return;
      } catch (error) {
        if (!brokeOff(error) || resumes === MAX_RESUMES) throw explainFailure('read', address, error);
      }
    }
  }
  // A reader that gives up before the first chunk never starts the generator, which would leave the connection open.
  return Readable.from(chunks(), { objectMode: false }).once('close', () => body.destroy());
}

const PART_SIZE = 8 * 2 ** 20;
const MAX_PARTS = 10_000;

/** Where an object goes, and how it is to be served. */
export interface S3Target extends S3Address {
  readonly ContentType?: string;
  readonly CacheControl?: string;
}

/** Stores a file in bounded memory. Its last bytes are sent only after its hash was checked, so no other can appear. */
export async function uploadFile(
  s3: S3Connection,
  target: S3Target,
  file: LocalFile | StoredFile,
  onProgress?: (bytes: number) => void,
): Promise<void> {
  const partSize = Math.max(PART_SIZE, Math.ceil(file.size / MAX_PARTS));
  await s3.use((client) => {
    const Body = Readable.from(verifiedChunks(file), { objectMode: false });
    const upload = new Upload({ client, partSize, params: { ...target, Body, ChecksumAlgorithm: 'SHA256' } });
    upload.on('httpUploadProgress', ({ loaded = 0 }) => onProgress?.(loaded));
    // If the library cannot remove the parts, it throws that in place of what was wrong with the file.
    return upload.done().catch((error) => Promise.reject(Body.errored instanceof CodedError ? Body.errored : error));
  });
}
