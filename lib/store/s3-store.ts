import type { Readable } from 'node:stream';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
} from '@aws-sdk/client-s3';
import { backoff, retry } from '../base/retry';
import { explainFailure, isAbsent, type S3Address, S3Connection, statusOf } from './s3-connection';
import { brokeOff, copyOnServer, download, type S3Target, uploadFile } from './s3-transfer';
import {
  type Body,
  checkKey,
  type Headers,
  type LocalFile,
  type ObjectInfo,
  parseS3Location,
  type S3Location,
  type Store,
  type StoredFile,
  type StoredObject,
  type TransferOptions,
} from './store';

const PRECONDITION_FAILED = 412;
const BAD_RANGE = 416;
/** Another conditional write to the key was under way, and may yet fail. */
const CONFLICT = 409;

export class S3Store implements Store {
  readonly kind = 's3';
  readonly location: string;
  private readonly s3 = new S3Connection();

  constructor(private readonly root: S3Location) {
    this.location = `s3://${root.bucket}/${root.prefix}`.slice(0, -1);
  }

  region(): Promise<string> {
    return this.s3.use((client) => client.config.region());
  }

  get(key: string, firstBytes?: number): Promise<StoredObject | undefined> {
    return this.lookUp(key, (address) => {
      const fetch = (Range?: string) =>
        retrying(brokeOff, async () => {
          const request = new GetObjectCommand({ ...address, Range });
          const { Body, ETag = '' } = await this.s3.use((client) => client.send(request));
          return { body: Buffer.concat(await (Body as Readable).toArray()), version: ETag };
        });
      if (firstBytes === undefined) return fetch();
      // S3 refuses every range of an empty object.
      return fetch(`bytes=0-${firstBytes - 1}`).catch((error) =>
        statusOf(error) === BAD_RANGE ? fetch() : Promise.reject(error),
      );
    });
  }

  head(key: string): Promise<ObjectInfo | undefined> {
    return this.lookUp(key, async (address) => {
      const found = await this.s3.use((client) => client.send(new HeadObjectCommand(address)));
      return { key, size: found.ContentLength ?? 0, modified: found.LastModified ?? new Date(Number.NaN) };
    });
  }

  read(key: string): Promise<Readable | undefined> {
    return this.lookUp(key, (address) => download(this.s3, address));
  }

  async *list(prefix: string): AsyncIterable<ObjectInfo> {
    if (prefix.includes('/')) checkKey(prefix.slice(0, prefix.lastIndexOf('/')));
    const request = { Bucket: this.root.bucket, Prefix: this.root.prefix + prefix };
    let ContinuationToken: string | undefined;
    do {
      const page = await this.s3
        .use((client) => client.send(new ListObjectsV2Command({ ...request, ContinuationToken })))
        .catch((error) => Promise.reject(explainFailure('list', { ...request, Key: request.Prefix }, error)));
      for (const { Key = '', Size = 0, LastModified = new Date(Number.NaN) } of page.Contents ?? []) {
        // The console's "Create folder" leaves an object at the prefix itself.
        if (Key !== this.root.prefix)
          yield { key: Key.slice(this.root.prefix.length), size: Size, modified: LastModified };
      }
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  create(key: string, body: Body, headers?: Headers): Promise<boolean> {
    return this.at('write', key, (address) => {
      const request = { ...served(address, headers), ...withChecksum(body), IfNoneMatch: '*' };
      const put = () => this.s3.use((client) => client.send(new PutObjectCommand(request)));
      return wins(retrying(hasStatus(CONFLICT), put), hasStatus(PRECONDITION_FAILED));
    });
  }

  swap(key: string, version: string | undefined, body: Body, headers?: Headers): Promise<boolean> {
    if (version === undefined) return this.create(key, body, headers);
    return this.at('write', key, (address) => {
      const request = { ...served(address, headers), ...withChecksum(body), IfMatch: version };
      const put = this.s3.use((client) => client.send(new PutObjectCommand(request)));
      return wins(put, (error) => hasStatus(PRECONDITION_FAILED, CONFLICT)(error) || isAbsent(error));
    });
  }

  upload(key: string, file: LocalFile, options?: TransferOptions): Promise<void> {
    return this.receive(key, file, options);
  }

  async copy(key: string, file: StoredFile, options?: TransferOptions): Promise<void> {
    const root = parseS3Location(file.store.location);
    if (!root) return this.receive(key, file, options);
    const s3 = file.store instanceof S3Store ? file.store.s3 : new S3Connection();
    const source = { file, address: addressIn(root, file.key), s3 };
    await this.at(`copy ${file.store.location}/${file.key} to`, key, (address) =>
      retrying(hasStatus(PRECONDITION_FAILED, CONFLICT), () => copyOnServer(this.s3, served(address, options), source)),
    );
    options?.onProgress?.(file.size);
  }

  async delete(key: string): Promise<void> {
    await this.at('delete', key, (address) => this.s3.use((client) => client.send(new DeleteObjectCommand(address))));
  }

  private receive(key: string, file: LocalFile | StoredFile, options?: TransferOptions): Promise<void> {
    return this.at('write', key, (address) => uploadFile(this.s3, served(address, options), file, options?.onProgress));
  }

  private lookUp<T>(key: string, work: (address: S3Address) => Promise<T>): Promise<T | undefined> {
    return this.at('read', key, (address) =>
      work(address).catch((error) => (isAbsent(error) ? undefined : Promise.reject(error))),
    );
  }

  private async at<T>(verb: string, key: string, work: (address: S3Address) => Promise<T>): Promise<T> {
    const address = addressIn(this.root, key);
    try {
      return await work(address);
    } catch (error) {
      throw explainFailure(verb, address, error);
    }
  }
}

function addressIn({ bucket, prefix }: S3Location, key: string): S3Address {
  checkKey(key.replace(/\/$/, ''));
  return { Bucket: bucket, Key: prefix + key };
}

/** A request body with the checksum that S3 verifies, keeps and can tell us later. */
function withChecksum(body: Body) {
  return { Body: typeof body === 'string' ? Buffer.from(body) : body, ChecksumAlgorithm: 'SHA256' } as const;
}

function served(address: S3Address, headers: Headers | undefined): S3Target {
  return {
    ...address,
    ContentType: headers?.contentType,
    CacheControl: headers?.cacheControl,
  };
}

type ErrorTest = (error: unknown) => boolean;

function hasStatus(...statuses: number[]): ErrorTest {
  return (error) => statuses.includes(statusOf(error) ?? 0);
}

function wins(write: Promise<unknown>, lost: ErrorTest): Promise<boolean> {
  return write.then(
    () => true,
    (error) => (lost(error) ? false : Promise.reject(error)),
  );
}

function retrying<T>(ifError: ErrorTest, work: () => Promise<T>): Promise<T> {
  return retry(work, { pauses: backoff(6, 50), ifError });
}
