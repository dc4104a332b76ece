import { statSync } from 'node:fs';
import { join, posix } from 'node:path';
import type { Source } from '../../config/pipeline';
import type { Snapshot } from '../../run/records';
import { unpackZip } from '../archives/unzip';
import { walk } from '../archives/walk';
import type { TaskContext } from '../context';
import { download } from '../download';
import { listPathFiles } from './path-files';
import { snapshotEntries } from './snapshot';

type PathSource = Extract<Source, { kind: 'path' }>;

export function snapshotPath(source: PathSource, context: TaskContext): Promise<Snapshot> {
  return source.path.startsWith('s3://') ? snapshotAsset(source, context) : snapshotFolder(source, context);
}

async function snapshotFolder({ path: folder, paths }: PathSource, context: TaskContext): Promise<Snapshot> {
  const channels = Object.values(context.plan.deployment.channels).map(({ location }) => location);
  const files = listPathFiles(folder, { paths, exclude: [context.work.location, context.scratch, ...channels] });
  const entries = files.map((path) => ({ path, type: 'file' as const, mode: statSync(join(folder, path)).mode }));
  return snapshotEntries(folder, entries, context);
}

/** The construct has applied `paths`, and left out what git ignores. */
async function snapshotAsset({ path: address }: PathSource, context: TaskContext): Promise<Snapshot> {
  const zip = join(context.scratch, 'asset.zip');
  const folder = join(context.scratch, 'files');
  await download({ location: posix.dirname(address), key: posix.basename(address) }, zip, context);
  await unpackZip(zip, folder);
  const files = walk(folder).filter(({ type }) => type !== 'folder');
  return snapshotEntries(folder, files, context);
}
