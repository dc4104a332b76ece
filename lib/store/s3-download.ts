import { Readable } from 'node:stream';
import { GetObjectCommand } from '@aws-sdk/client-s3';
import { codeOf } from '../base/errors';
import { explainFailure, type S3Address, type S3Connection, statusOf } from './s3-connection';
import type { Chunks } from './transfer';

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
