import { S3Client, type S3ClientConfig } from '@aws-sdk/client-s3';
import { CodedError, InputError, messageOf } from '../base/errors';
import { s3ClientConfig } from './aws';

export interface S3Address {
  readonly Bucket: string;
  readonly Key: string;
}

/** What the SDK's errors may carry. */
interface SdkError {
  readonly name?: string;
  readonly $metadata?: { readonly httpStatusCode?: number };
  readonly $response?: { readonly headers?: Readonly<Record<string, string>> };
}

const sdkError = (error: unknown): SdkError => Object(error);

export const statusOf = (error: unknown): number | undefined => sdkError(error).$metadata?.httpStatusCode;

/** S3 also answers 404 when the bucket itself is missing, and that must not look like an empty store. */
export const isAbsent = (error: unknown): boolean => statusOf(error) === 404 && sdkError(error).name !== 'NoSuchBucket';

/**
 * A client for one bucket. It learns the bucket's region from the first answer, whatever region the user has set. The
 * SDK's `followRegionRedirects` forgets the region, and so sends every request twice, each part of an upload included.
 */
export class S3Connection {
  private client: Promise<S3Client>;

  constructor(private readonly extras: S3ClientConfig = {}) {
    this.client = connect(extras);
  }

  async use<T>(request: (client: S3Client) => Promise<T>): Promise<T> {
    const client = await this.client;
    try {
      return await request(client);
    } catch (error) {
      const region = sdkError(error).$response?.headers?.['x-amz-bucket-region'];
      if (region === undefined || region === (await client.config.region())) throw error;
      this.client = connect({ ...this.extras, region });
      return request(await this.client);
    }
  }
}

async function connect(extras: S3ClientConfig): Promise<S3Client> {
  const client = new S3Client({ ...s3ClientConfig(), ...extras });
  const hasRegion = await client.config.region().then(Boolean, () => false);
  if (!hasRegion) return connect({ ...extras, region: 'us-east-1' });
  signByChecksum(client);
  return client;
}

/** The signature covers the body's SHA-256 too, and the SDK would work it out a second time. */
function signByChecksum(client: S3Client): void {
  client.middlewareStack.add(
    (next) => (args) => {
      const { headers } = args.request as { headers: Record<string, string> };
      const checksum = 'Body' in args.input && headers['x-amz-checksum-sha256'];
      if (checksum) headers['x-amz-content-sha256'] = Buffer.from(checksum, 'base64').toString('hex');
      return next(args);
    },
    { step: 'build', priority: 'low' },
  );
}

/** An SDK error as a message that says what failed and what to look at. */
export function explainFailure(verb: string, { Bucket, Key }: S3Address, cause: unknown): CodedError {
  if (cause instanceof CodedError) return cause;
  const what = `Cannot ${verb} s3://${Bucket}/${Key}`;
  const { name } = sdkError(cause);
  // The answer to a HEAD request has no body, so the SDK has only a status to go by.
  const reason = /^Unknown(Error)?$/.test(messageOf(cause)) ? `HTTP ${statusOf(cause)}` : messageOf(cause);
  if (name === 'NoSuchBucket') return new InputError(`${what}: there is no bucket "${Bucket}".`, 'no-such-bucket');
  if (name === 'CredentialsProviderError') {
    const advice = 'Sign in to AWS, or choose a profile with AWS_PROFILE.';
    return new CodedError('access-denied', `${what}: no AWS credentials (${reason}). ${advice}`, { cause });
  }
  if (statusOf(cause) === 403) {
    const advice = 'Check your credentials and rights; without s3:ListBucket, S3 answers so for a missing key too.';
    return new CodedError('access-denied', `${what}: access denied (${reason}). ${advice}`, { cause });
  }
  return new CodedError('store', `${what}: ${reason}`, { cause });
}
