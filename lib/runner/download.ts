import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { openStore } from '../store/open';
import type { TaskContext } from './context';
import { JobFailure } from './failure';

/** Copies an object of another store than the work store to a file. */
export async function download(
  { location, key }: { readonly location: string; readonly key: string },
  file: string,
  { signal }: TaskContext,
): Promise<void> {
  const stream = await openStore(location).read(key);
  if (!stream) throw new JobFailure('source', `${location}/${key} no longer exists.`);
  await pipeline(stream, createWriteStream(file), { signal });
}
