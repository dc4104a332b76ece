// Where a reader finds the whole log of an attempt.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { objectLink } from '../base/aws-console';
import type { JobResult } from '../run/records';
import { isKey, parseS3Location } from '../store/location';

/** Gives the address of a key of the work store. */
export type StoreLinks = (key: string) => string;

const encoded = (key: string): string => key.split('/').map(encodeURIComponent).join('/');

/** For the report that lies in its run's folder. These links keep working if the whole store is moved. */
export const fromRunFolder: StoreLinks = (key) => `../../${encoded(key)}`;

/** Links that work from anywhere. A bucket is private, so they lead to the AWS console, which asks for a login. */
export function linksInto(location: string, region = ''): StoreLinks {
  const s3 = parseS3Location(location);
  return (key) => (s3 ? objectLink(region, s3.bucket, s3.prefix + key) : pathToFileURL(join(location, key)).href);
}

/** The address of an attempt's log, if it stored one. A job wrote the record, so the key is checked. */
export function logUrl(result: JobResult | undefined, links: StoreLinks | undefined): string | undefined {
  return result?.log && isKey(result.log) ? links?.(result.log) : undefined;
}
