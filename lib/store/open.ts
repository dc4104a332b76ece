import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { InputError } from '../base/errors';
import { DirectoryStore } from './directory-store';
import { parseS3Location, type Store } from './store';

/** The store at a directory, which need not exist yet, or at `s3://bucket[/prefix]`. */
export function openStore(location: string): Store {
  const s3 = parseS3Location(location);
  if (s3) {
    // The SDK takes longer to load than most local commands take to run.
    const { S3Store }: typeof import('./s3-store') = require('./s3-store');
    return new S3Store(s3);
  }
  if (location.startsWith('file:///')) return new DirectoryStore(resolve(fileURLToPath(location)));
  if (location === '' || /^(s3:|[a-z][a-z0-9+.-]*:\/\/)/i.test(location)) {
    throw new InputError(`"${location}" is not a location. Give a directory or s3://bucket[/prefix].`);
  }
  return new DirectoryStore(resolve(location));
}
