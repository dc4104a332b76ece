import { readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { digestFile, sha256 } from '../../base/hash';
import { firstOf } from '../../base/text';
import type { Blob, Manifest, Snapshot } from '../../run/records';
import { saveEntries } from '../archive';
import { inArchiveOrder, type TreeEntry } from '../archives/walk';
import type { TaskContext } from '../context';
import { findLeftovers, isLeftOut, type Leftovers } from './leftovers';

/** The files of every source have this time, so none looks out of date beside another, unless it is a leftover. */
const SOURCE_TIME = new Date('2000-01-01T00:00:00Z');

/** Stores entries of a folder. Their identity is their names, their contents and which of them are executable. */
export async function snapshotEntries(
  folder: string,
  entries: readonly TreeEntry[],
  context: TaskContext,
  leftovers = findLeftovers(folder, entries),
): Promise<Snapshot> {
  const { archive, manifest } = await archiveSource(folder, entries, context, leftovers);
  const identity = identityOf(manifest.entries);
  const formerIdentity = leftovers.state.length > 0 ? identityOf(await describe(folder, entries, manifest)) : undefined;
  return { archive, identity, formerIdentity, commit: identity.slice(0, 40) };
}

export function archiveSource(
  folder: string,
  entries: readonly TreeEntry[],
  { work, scratch, signal, log }: TaskContext,
  leftovers: Leftovers,
): Promise<{ archive: Blob; manifest: Manifest }> {
  const { state, times } = leftovers;
  if (state.length > 0) log.line(`Leaving out what an earlier build left: ${firstOf(state, 10)}`);
  const kept = entries.filter(({ path }) => !isLeftOut(leftovers, path)).map(withPlainMode);
  return saveEntries(work, folder, kept, scratch, { time: SOURCE_TIME, times, signal });
}

function identityOf(entries: Manifest['entries']): string {
  return sha256(JSON.stringify(entries));
}

/** The manifest that `entries` would have if none were left out. */
async function describe(folder: string, entries: readonly TreeEntry[], known: Manifest): Promise<Manifest['entries']> {
  const hashes = new Map(known.entries.map((entry) => [entry.path, entry.sha256]));
  const hashOf = async ({ path, type }: TreeEntry): Promise<string | undefined> => {
    if (type === 'file') return hashes.get(path) ?? (await digestFile(join(folder, path))).sha256;
    return type === 'link' ? sha256(readlinkSync(join(folder, path))) : undefined;
  };
  const described: Manifest['entries'] = [];
  for (const entry of inArchiveOrder(entries.map(withPlainMode))) {
    described.push({ path: entry.path, type: entry.type, mode: entry.mode, sha256: await hashOf(entry) });
  }
  return described;
}

/** Keeps only whether a file is executable. The rest of its mode depends on the umask of whoever made it. */
function withPlainMode(entry: TreeEntry): TreeEntry {
  if (entry.type === 'link') return entry;
  return { ...entry, mode: entry.type === 'folder' || entry.mode & 0o100 ? 0o755 : 0o644 };
}
