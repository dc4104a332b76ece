import type { Readable } from 'node:stream';
import { GetObjectCommand } from '@aws-sdk/client-s3';
import { remembered } from '../base/collections';
import { messageOf } from '../base/errors';
import { S3Connection, statusOf } from './s3-connection';

// Connections are kept between events, so that a warm handler reuses them. The objects that were read are not.
const connections = new Map<string, S3Connection>();

/** A whole object of any bucket, or undefined if there is none. Its bytes are read once `admit` accepts their number. */
export async function readS3Object(
  bucket: string,
  key: string,
  admit: (size: number) => Promise<void>,
): Promise<Buffer | undefined> {
  const object = await getObject(bucket, key);
  if (!object) return undefined;
  const body = object.Body as Readable;
  // The body may wait for its turn. If the connection breaks meanwhile, reading it throws.
  body.on('error', () => {});
  try {
    if (object.ContentLength === undefined) return await collectUnsized(body, admit);
    await admit(object.ContentLength);
    return await collect(body, object.ContentLength);
  } finally {
    body.destroy();
  }
}

async function getObject(Bucket: string, Key: string) {
  // Rebuilding the SDK's middleware for each request costs a tenth of the time of fifty results.
  const connection = remembered(connections, Bucket, () => new S3Connection({ cacheMiddleware: true }));
  try {
    return await connection.use((client) => client.send(new GetObjectCommand({ Bucket, Key })));
  } catch (error) {
    if (statusOf(error) === 404) return undefined;
    // The error keeps its name, which is what a state machine retries on.
    const hint =
      statusOf(error) === 403 ? ' (without s3:ListBucket, S3 also denies access to a key that does not exist)' : '';
    throw Object.assign(Object(error), { message: `Cannot read s3://${Bucket}/${Key}: ${messageOf(error)}${hint}` });
  }
}

/** Fills one buffer, since keeping the chunks to join them would double the memory. */
async function collect(body: Readable, size: number): Promise<Buffer> {
  const bytes = Buffer.alloc(size);
  let filled = 0;
  for await (const chunk of body) filled += chunk.copy(bytes, filled);
  return bytes.subarray(0, filled);
}

/** For a server that gives no length. */
async function collectUnsized(body: Readable, admit: (size: number) => Promise<void>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of body) {
    size += chunk.length;
    await admit(size);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
