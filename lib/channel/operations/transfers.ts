import { mapConcurrently } from '../../base/collections';
import type { Headers, LocalFile, StoredFile } from '../../store/store';

/** Bytes sent or read so far, of one file. */
export interface TransferProgress {
  readonly name: string;
  readonly bytes: number;
  readonly size: number;
}

export interface PublishOptions {
  /** Asked between files. Each call stores at least one file, so calling again always gets further. */
  readonly shouldPause?: () => boolean;
  readonly onProgress?: (progress: TransferProgress) => void;
}

export interface Transfer {
  readonly from: LocalFile | StoredFile;
  readonly to: StoredFile;
  readonly headers: Headers;
}

const FILES_AT_ONCE = 4;

/** Stores the files that are not there yet. False if it paused before the last. */
export async function transfer(files: readonly Transfer[], options: PublishOptions): Promise<boolean> {
  let begun = false;
  const stored = await mapConcurrently(files, FILES_AT_ONCE, async ({ from, to, headers }) => {
    if ((await to.store.head(to.key))?.size === to.size) return true;
    if (begun && options.shouldPause?.()) return false;
    begun = true;
    // The store checks the bytes against the release's hash, whatever the source says of itself.
    const expected = { sha256: to.sha256, size: to.size };
    const settings = { ...headers, onProgress: progressOf(to, options.onProgress) };
    if ('path' in from) await to.store.upload(to.key, { ...from, ...expected }, settings);
    else await to.store.copy(to.key, { ...from, ...expected }, settings);
    return true;
  });
  return stored.every(Boolean);
}

export function progressOf(
  { key, size }: StoredFile,
  onProgress: PublishOptions['onProgress'],
): (bytes: number) => void {
  return (bytes) => onProgress?.({ name: key.replace(/files\/[0-9a-f]{64}\//, ''), bytes, size });
}
