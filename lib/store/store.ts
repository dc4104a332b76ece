import type { Readable } from 'node:stream';
import type { Digest } from '../base/digest';
import { InputError } from '../base/errors';

/**
 * Objects under keys, in S3 or in a directory. Many processes may share one store: every write is atomic, and
 * of several racing calls of `create` or `swap`, exactly one succeeds. An absent object is `undefined`; any other
 * failure, a denial included, throws.
 */
export interface Store {
  /** What `openStore` takes: an absolute path, or `s3://bucket[/prefix]`. */
  readonly location: string;
  /** The two differ in one way: only S3 can hold a key that ends in `/`. */
  readonly kind: 's3' | 'directory';

  /** In S3: the bucket's region, which is known for sure once a request has been answered. */
  region?(): Promise<string>;

  /** With `firstBytes`, a store may leave out the rest of the body. The version is that of the whole. */
  get(key: string, firstBytes?: number): Promise<StoredObject | undefined>;
  head(key: string): Promise<ObjectInfo | undefined>;
  /** The bytes of an object of any size. */
  read(key: string): Promise<Readable | undefined>;
  /** The objects whose keys start with `prefix`, in the order of their keys. */
  list(prefix: string): AsyncIterable<ObjectInfo>;

  /** Writes an object that never changes. False if the key exists, which can also mean that the SDK sent this twice. */
  create(key: string, body: Body, headers?: Headers): Promise<boolean>;
  /** Replaces the `version` that `get` gave, or creates the object if that is undefined. False if that has changed. */
  swap(key: string, version: string | undefined, body: Body, headers?: Headers): Promise<boolean>;
  /** Streams a file to a key that is named after its content, and refuses bytes with another hash. */
  upload(key: string, file: LocalFile, options?: TransferOptions): Promise<void>;
  /**
   * As `upload`, from another store or this one; on the server, where both are S3. Copying an object onto itself
   * renews its `modified` time.
   */
  copy(key: string, source: StoredFile, options?: TransferOptions): Promise<void>;
  /** Deleting an absent object is no error. */
  delete(key: string): Promise<void>;
}

export type Body = string | Uint8Array;

export interface StoredObject {
  readonly body: Buffer;
  readonly version: string;
}

export interface ObjectInfo {
  readonly key: string;
  readonly size: number;
  readonly modified: Date;
}

/** How the object is served over HTTP. A directory has nowhere to keep these. */
export interface Headers {
  readonly contentType?: string;
  readonly cacheControl?: string;
}

export interface LocalFile extends Digest {
  readonly path: string;
}

export interface StoredFile extends Digest {
  readonly store: Store;
  readonly key: string;
}

export interface TransferOptions extends Headers {
  /** Called with the number of bytes sent so far. */
  readonly onProgress?: (bytes: number) => void;
}

export interface S3Location {
  readonly bucket: string;
  /** Empty, or ending in `/`. */
  readonly prefix: string;
}

/** The parts of `s3://bucket[/prefix]`, or undefined for anything that does not start with `s3://`. */
export function parseS3Location(location: string): S3Location | undefined {
  if (!/^s3:\/\//i.test(location)) return undefined;
  const [bucket = '', ...folders] = location.slice('s3://'.length).replace(/\/+$/, '').split('/');
  if (!/^[A-Za-z0-9][\w.-]*$/.test(bucket) || !folders.every(isPlainName)) {
    throw new InputError(`"${location}" is not an S3 location. Write s3://bucket or s3://bucket/prefix.`);
  }
  return { bucket, prefix: folders.map((folder) => `${folder}/`).join('') };
}

/** The folder in which a directory store keeps its own state. */
export const PRIVATE_FOLDER = '.cas';

/** Whether `key` names something inside a store: a relative path with no `..` and no empty part. */
export function isKey(key: string): boolean {
  return key.split('/').every((name) => isPlainName(name) && name.toLowerCase() !== PRIVATE_FOLDER);
}

export function checkKey(key: string): void {
  if (!isKey(key)) throw new InputError(`${JSON.stringify(key)} cannot name an object in a store.`, 'bad-key');
}

function isPlainName(name: string): boolean {
  return !['', '.', '..'].includes(name) && !/[\0\\]/.test(name);
}
