// Runners read only the work store, so all that a run leans on must be there, and stay there until the run ends.
import { mapConcurrently } from '../../base/collections';
import { MAX_CACHE_DAYS } from '../../config/limits';
import { REQUESTS_AT_ONCE, type RunContext, workKeys } from '../../records/keys';
import type { Blob, Outputs } from '../../records/run';
import type { Store, StoredFile } from '../../store/store';

/** The work store expires an object this long after it was written. */
export const WORK_LIFETIME = MAX_CACHE_DAYS * 24 * 60 * 60 * 1000;

/** The size tells a file that a crash cut short. Whoever reads the blob checks its hash. */
export async function holdsBlob(work: Store, { sha256, size }: Blob): Promise<boolean> {
  return (await work.head(workKeys.blob(sha256)))?.size === size;
}

/** Each blob that a job left, once. */
export function blobsOf(outputs: Partial<Outputs>, ...others: (Blob | undefined)[]): Blob[] {
  const { wheels = [], compiled, prepared, fixture, result } = outputs;
  const blobs = [
    ...[...wheels, ...(prepared?.wheels ?? [])].flatMap((wheel) => [wheel, wheel.metadata]),
    ...Object.values(prepared?.sources ?? {}).flatMap(({ archive, log }) => (log ? [archive, log] : [archive])),
    ...(compiled?.wheels ?? []),
    ...[compiled?.result, compiled?.lock, fixture?.archive, fixture?.manifest, result, ...others].filter(
      (blob) => blob !== undefined,
    ),
  ];
  return [...new Map(blobs.map(({ sha256, size }) => [sha256, { sha256, size }])).values()];
}

/** Copies each blob that is missing from its place among `elsewhere`, and rewrites each that is halfway to expiring. */
export async function secureBlobs(
  { work, now }: RunContext,
  blobs: readonly Blob[],
  elsewhere: readonly StoredFile[] = [],
): Promise<void> {
  await mapConcurrently(blobs, REQUESTS_AT_ONCE, async (blob) => {
    const key = workKeys.blob(blob.sha256);
    const object = await work.head(key);
    if (object?.size !== blob.size) {
      const file = elsewhere.find(({ sha256 }) => sha256 === blob.sha256);
      if (file) await work.copy(key, file);
    } else if (now().getTime() - object.modified.getTime() > WORK_LIFETIME / 2) {
      await work.copy(key, { store: work, key, ...blob });
    }
  });
}
