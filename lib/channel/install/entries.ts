// What the install lines and the overview page both read from a project's record.
import { mapConcurrently } from '../../base/concurrency';
import type { Store } from '../../store/store';
import { readHeaders } from '../../wheels/headers';
import { isPrerelease } from '../../wheels/version';
import { channelKeys, type IndexedWheel, type ProjectRef, REQUESTS } from '../layout';
import { type Entry, lastRelease } from '../records/project';
import { publicVersion } from '../versions';

/** The first and the last release that hold a wheel. */
export const releasesOf = (entry: Entry): string[] => [...new Set([entry.release, lastRelease(entry).release])];

/** Of entries in version order, those of the highest version and those of the highest that is no pre-release. */
export function currentEntries(entries: readonly Entry[]): Entry[] {
  const newest = [entries.at(-1), entries.findLast(({ version }) => !isPrerelease(version))];
  return entries.filter((entry) => newest.some((other) => other && isBeside(entry, other)));
}

/** Whether two wheels have one version, or were released together and differ only in their local label. */
function isBeside(a: Entry, b: Entry): boolean {
  if (a.version === b.version) return true;
  return (
    publicVersion(a.version) === publicVersion(b.version) && releasesOf(a).some((id) => releasesOf(b).includes(id))
  );
}

/** Whether one of `entries` is this version with a local label. */
export const isLabelledAmong = (version: string, entries: readonly Entry[]): boolean =>
  entries.some((entry) => entry.version.startsWith(`${version}+`));

/** The same for files that have the same requirements. */
export const requiresKey = (file: IndexedWheel): string => file.requiresDigest ?? file.metadata.sha256;

/** The `Requires-Dist` lines of some files of one project, each once. */
export async function readRequires(store: Store, { index }: ProjectRef, files: readonly IndexedWheel[]) {
  const distinct = new Map(files.map((file) => [requiresKey(file), file]));
  const lines = await mapConcurrently(distinct.values(), REQUESTS, async (file) => {
    const metadata = await store.get(channelKeys.sidecar({ ...file, index }));
    return metadata ? readHeaders(metadata.body, 'Requires-Dist') : [];
  });
  return [...new Set(lines.flat())];
}
