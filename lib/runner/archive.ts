// Folders in the work store. S3 has no empty folders, modes or links, so a folder travels as one archive.

import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Digest } from '../base/digest';
import { codeOf, messageOf } from '../base/errors';
import { findClash, type Manifest, type Tree } from '../records/result';
import { type PackOptions, pack } from '../system/pack';
import { withFolder } from '../system/scratch';
import { unpackTar } from '../system/unpack';
import { type TreeEntry, walk, walkWhole } from '../system/walk';
import { JobFailure } from './context';
import type { Port } from './port';

/**
 * The time of every archived file. It is older than any source, so that make never thinks a restored file is up to
 * date, and still late enough for a zip archive to hold.
 */
const FOLDER_TIME = new Date('1980-01-03T00:00:00Z');

/** Archives a folder, or those of the relative `paths` in it that exist. Equal folders give equal blobs. */
export async function saveFolder(
  port: Port,
  folder: string,
  scratch: string,
  paths?: readonly string[],
): Promise<Digest> {
  return (await saveEntries(port, folder, walk(folder, paths), scratch, { time: FOLDER_TIME })).archive;
}

export async function saveTree(port: Port, folder: string, scratch: string): Promise<Tree> {
  let entries: TreeEntry[];
  try {
    entries = walkWhole(folder);
  } catch (error) {
    throw codeOf(error) === 'bad-file-name' ? new JobFailure('bad-output', messageOf(error)) : error;
  }
  const { archive, manifest } = await saveEntries(port, folder, entries, scratch, { time: FOLDER_TIME });
  return { archive, manifest: await saveJson(port, manifest, scratch) };
}

export function saveJson(port: Port, value: unknown, scratch: string): Promise<Digest> {
  return withFolder(join(scratch, 'json-'), async (own) => {
    await writeFile(join(own, 'json'), JSON.stringify(value));
    return port.store(join(own, 'json'));
  });
}

export function saveEntries(
  port: Port,
  folder: string,
  entries: readonly TreeEntry[],
  scratch: string,
  options: PackOptions,
): Promise<{ archive: Digest; manifest: Manifest }> {
  return withFolder(join(scratch, 'archive-'), async (own) => {
    const file = join(own, 'tar.gz');
    const manifest = await pack(folder, entries, file, options);
    return { archive: await port.store(file), manifest };
  });
}

/** Unpacks an archive over whatever `folder` holds, and checks its hash on the way. Gives its folders. */
export function restoreFolder(port: Port, blob: Digest, folder: string, signal?: AbortSignal): Promise<string[]> {
  return unpackTar(port.stream(blob, signal), folder);
}

/** Unpacks the trees of several jobs into one folder. Nothing is written if two of them disagree on a path. */
export async function mergeTrees(
  port: Port,
  trees: readonly (Tree & { job: string })[],
  folder: string,
  signal?: AbortSignal,
): Promise<void> {
  const clash = await findClash(trees, port.read);
  if (clash) throw new JobFailure('fixture-clash', clash);
  await mkdir(folder, { recursive: true });
  for (const tree of trees) await restoreFolder(port, tree.archive, folder, signal);
}
