import { lstatSync, readdirSync, type Stats } from 'node:fs';
import { join, posix } from 'node:path';
import { CodedError } from '../base/errors';
import { firstOf } from '../base/text';

/** Something in a folder. Its path is relative to the folder. */
export interface TreeEntry {
  readonly path: string;
  readonly type: 'file' | 'folder' | 'link';
  readonly mode: number;
}

/** What Node puts in a name for each byte that is not UTF-8. No file can then be found by that name. */
export const UNREADABLE = '\uFFFD';

/**
 * Lists `paths` and everything under them. It follows no link, and leaves out missing paths, sockets and devices. It
 * also leaves out each name that is not UTF-8, and adds it to `misnamed`.
 */
export function walk(
  folder: string,
  paths: readonly string[] = readdirSync(folder),
  misnamed: string[] = [],
): TreeEntry[] {
  const entries: TreeEntry[] = [];
  const visit = (path: string): void => {
    const stats = lstatSync(join(folder, path), { throwIfNoEntry: false });
    if (!stats && path.includes(UNREADABLE)) misnamed.push(path);
    const type = stats && typeOf(stats);
    if (!type) return;
    if (path !== '.') entries.push({ path, type, mode: type === 'link' ? 0o777 : stats.mode & 0o777 });
    if (type === 'folder') for (const name of readdirSync(join(folder, path))) visit(posix.join(path, name));
  };
  const isRealFolder = (path: string): boolean =>
    path === '.' ||
    (isRealFolder(posix.dirname(path)) &&
      lstatSync(join(folder, path), { throwIfNoEntry: false })?.isDirectory() === true);
  for (const path of paths.map((given) => posix.join('.', given, '.')))
    if (isRealFolder(posix.dirname(path))) visit(path);
  return entries;
}

/** Lists all of a folder, or what `select` keeps of it, and refuses to lose a file for its name. */
export function walkWhole(folder: string, select = (entries: TreeEntry[]) => entries): TreeEntry[] {
  const misnamed: string[] = [];
  const named = walk(folder, undefined, misnamed);
  const entries = select([...named, ...misnamed.map((path): TreeEntry => ({ path, type: 'file', mode: 0 }))]);
  refuseMisnamed(entries.map(({ path }) => path).filter((path) => misnamed.includes(path)));
  return entries;
}

export function refuseMisnamed(paths: readonly string[]): void {
  if (paths.length === 0) return;
  throw new CodedError(
    'bad-file-name',
    `A file whose name is not UTF-8 cannot be stored: ${firstOf(paths, 5)}. Rename it, or leave it out.`,
  );
}

/** Sorts the entries in an order that no file system or locale changes. Drops duplicates, and adds missing parents. */
export function inArchiveOrder(entries: readonly TreeEntry[]): TreeEntry[] {
  const byPath = new Map(entries.map((entry) => [entry.path, entry]));
  // A map's iterator also visits entries added during the loop, so the parents of parents are added too.
  for (const path of byPath.keys()) {
    const parent = posix.dirname(path);
    if (parent !== '.' && !byPath.has(parent)) byPath.set(parent, { path: parent, type: 'folder', mode: 0o755 });
  }
  return [...byPath.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
}

function typeOf(stats: Stats): TreeEntry['type'] | undefined {
  if (stats.isFile()) return 'file';
  if (stats.isDirectory()) return 'folder';
  return stats.isSymbolicLink() ? 'link' : undefined;
}
