import { sha256 } from '../../base/hash';
import type { Snapshot } from '../../run/records';
import { saveEntries } from '../archive';
import type { TreeEntry } from '../archives/walk';
import type { TaskContext } from '../context';

/** Every file of every source has this time, so none looks out of date beside another. */
const SOURCE_TIME = new Date('2000-01-01T00:00:00Z');

/** Stores entries of a folder. Their identity is their names, their contents and which of them are executable. */
export async function snapshotEntries(
  folder: string,
  entries: readonly TreeEntry[],
  { work, scratch, signal }: TaskContext,
): Promise<Snapshot> {
  const options = { time: SOURCE_TIME, signal };
  const { archive, manifest } = await saveEntries(work, folder, entries.map(withPlainMode), scratch, options);
  const identity = sha256(JSON.stringify(manifest.entries));
  return { archive, identity, commit: identity.slice(0, 40) };
}

/** Keeps only whether a file is executable. The rest of its mode depends on the umask of whoever made it. */
function withPlainMode(entry: TreeEntry): TreeEntry {
  if (entry.type === 'link') return entry;
  return { ...entry, mode: entry.type === 'folder' || entry.mode & 0o100 ? 0o755 : 0o644 };
}
