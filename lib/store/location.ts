import { InputError } from '../base/errors';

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
