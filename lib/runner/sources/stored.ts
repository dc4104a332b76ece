import { createWriteStream, statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { InputError } from '../../base/errors';
import { selectPaths } from '../../base/globs';
import type { Source } from '../../config/pipeline';
import type { Prepared, Snapshot } from '../../records/result';
import type { Part, PublishedFile } from '../../records/task';
import { openStore } from '../../store/open';
import { listPathFiles } from '../../system/path-files';
import { unpackZip } from '../../system/unpack';
import { walk } from '../../system/walk';
import { inspectWheel } from '../../wheels/audit';
import { restoreFolder } from '../archive';
import { JobFailure, type TaskContext } from '../context';
import { snapshotEntries } from './snapshot';

export async function snapshotPath(
  { path: folder, paths }: Extract<Source, { kind: 'path' }>,
  ignored: readonly string[],
  context: TaskContext,
): Promise<Snapshot> {
  if (folder.startsWith('s3://')) return snapshotAsset(folder, context);
  const files = listPathFiles(folder, { paths, exclude: [context.port.location, context.scratch, ...ignored] });
  const entries = files.map((path) => ({ path, type: 'file' as const, mode: statSync(join(folder, path)).mode }));
  return snapshotEntries(folder, entries, context);
}

/** The construct has applied `paths`, and left out what git ignores. */
async function snapshotAsset(address: string, context: TaskContext): Promise<Snapshot> {
  const zip = join(context.scratch, 'asset.zip');
  const folder = join(context.scratch, 'files');
  await download({ location: posix.dirname(address), key: posix.basename(address) }, zip, context);
  await unpackZip(zip, folder);
  const files = walk(folder).filter(({ type }) => type !== 'folder');
  return snapshotEntries(folder, files, context);
}

/**
 * Some files of a repository's snapshot. They keep its commit, as a git source with `paths` does. Anyone may have written
 * that commit, so no link in it is followed.
 */
export async function snapshotPart(
  whole: Snapshot,
  { folder = '.', paths }: Part,
  context: TaskContext,
): Promise<Snapshot> {
  const checkout = join(context.scratch, 'checkout');
  await restoreFolder(context.port, whole.archive, checkout, context.signal);
  if (folder !== '.' && (walk(checkout, [folder])[0]?.type !== 'folder' || isOfGit(folder))) {
    throw new InputError(`The commit has no folder ${folder}. A source's path is relative to the pipeline file.`);
  }
  const top = join(checkout, folder);
  const files = walk(top).filter(({ path, type }) => type !== 'folder' && !isOfGit(path));
  const kept = selectPaths(files, paths, ({ path }) => path);
  const { commit, commitTime, log, standing } = whole;
  return { ...(await snapshotEntries(top, kept, context)), commit, commitTime, log, standing };
}

const isOfGit = (path: string): boolean => path.split('/').includes('.git');

/** Checks a published wheel as if it had just been built, and copies it and its METADATA to blobs. */
export async function fetchPublished(file: PublishedFile, context: TaskContext): Promise<Prepared['wheels'][number]> {
  const path = join(context.scratch, file.filename);
  await download(file, path, context);
  const { info, metadata } = await inspectWheel(path);
  if (file.sha256 && info.sha256 !== file.sha256) {
    const place = `${file.location}/${file.key}`;
    throw new JobFailure('source', `${place} has the SHA-256 ${info.sha256}, but was published with ${file.sha256}.`);
  }
  await writeFile(`${path}.metadata`, metadata);
  await context.port.store(path);
  await context.port.store(`${path}.metadata`);
  return { ...info, job: file.job, index: file.index };
}

/** Downloads an object to a file, from a store other than the work store. */
async function download(
  { location, key }: { readonly location: string; readonly key: string },
  file: string,
  { signal }: TaskContext,
): Promise<void> {
  const stream = await openStore(location).read(key);
  if (!stream) throw new JobFailure('source', `${location}/${key} no longer exists.`);
  await pipeline(stream, createWriteStream(file), { signal });
}
