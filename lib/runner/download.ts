import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { openStore } from '../store/open';
import type { TaskContext } from './context';
import { JobFailure } from './failure';

/** Downloads an object to a file, from a store other than the work store. */
export async function download(
  { location, key }: { readonly location: string; readonly key: string },
  file: string,
  { signal }: TaskContext,
): Promise<void> {
  const stream = await openStore(location).read(key);
  if (!stream) throw new JobFailure('source', `${location}/${key} no longer exists.`);
  await pipeline(stream, createWriteStream(file), { signal });
}
