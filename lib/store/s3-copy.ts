import { type CompletedPart, CopyObjectCommand, HeadObjectCommand, UploadPartCopyCommand } from '@aws-sdk/client-s3';
import { mapConcurrently } from '../base/concurrency';
import { digestStream } from '../base/hash';
import { isAbsent, type S3Address, type S3Connection } from './s3-connection';
import { download } from './s3-download';
import { inParts, type MultipartUpload, type S3Target } from './s3-upload';
import type { StoredFile } from './store';
import { checkDigest, missingSource } from './transfer';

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
  await inParts(s3, target, async (upload) => {
    const parts = await copyParts(s3, { ...upload, ...pinned }, file.size);
    const copied = parts.length === 1 ? toHex(parts[0]?.ChecksumSHA256) : undefined;
    checkDigest(file, copied ? { sha256: copied } : await digestStream(await download(source.s3, address, head.ETag)));
    return parts;
  });
}

function copyParts(
  s3: S3Connection,
  request: MultipartUpload & { readonly CopySource: string },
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
