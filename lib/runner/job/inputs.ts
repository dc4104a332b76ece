import { existsSync, realpathSync, statSync } from 'node:fs';
import { link, mkdir, readlink, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { groupBy, mapConcurrently } from '../../base/collections';
import { readJson } from '../../records/lock';
import { Manifest } from '../../records/result';
import { inArchiveOrder } from '../../system/walk';
import { mergeTrees, restoreFolder } from '../archive';
import { JobFailure } from '../context';
import { restoreCacheDirs } from './cache-dirs';
import { type JobContext, makeFolders } from './job';
import { type NeededWheel, readNeededWheel } from './needed-wheels';

const TRANSFERS = 4;

/** Fetches the job's sources, fixtures, wheels and caches, each checked against its hash. */
export async function fetchInputs(job: JobContext): Promise<NeededWheel[]> {
  const { port, task, folders, signal } = job;
  await makeFolders(folders);
  let needed: NeededWheel[] = [];
  const transfers: (() => Promise<unknown>)[] = [
    ...Object.entries(task.sources).map(
      ([name, { archive }]) =>
        () =>
          restoreFolder(port, archive, folders.source(name), signal),
    ),
    async () => {
      needed = await fetchNeededWheels(job);
    },
    () => fetchFixtures(job),
  ];
  await mapConcurrently(transfers, TRANSFERS, (transfer) => transfer());
  requireSubdirectory(job);
  await restoreCacheDirs(job);
  await job.sourceWatch?.watchJob(folders.source, folders.runner);
  return needed;
}

export function fetchNeededWheels(job: JobContext): Promise<NeededWheel[]> {
  const { port, folders, signal } = job;
  return mapConcurrently(distinctWheels(job), TRANSFERS, async (wheel) => {
    await port.fetch(wheel, join(folders.wheels, wheel.filename), signal);
    return readNeededWheel(wheel, folders.wheels);
  });
}

function requireSubdirectory({ task, folders: { checkout, working } }: JobContext): void {
  const isFolder = existsSync(working) && statSync(working).isDirectory();
  // A link may lead out of the source.
  if (isFolder && `${realpathSync(working)}/`.startsWith(`${realpathSync(checkout)}/`)) return;
  const message = `The source ${task.source} has no folder ${task.settings.subdirectory}.`;
  throw new JobFailure('source', `${message} Correct "subdirectory", or the source's "paths".`);
}

function distinctWheels({ task }: JobContext): JobContext['task']['wheels'] {
  const byName = new Map(task.wheels.map((wheel) => [wheel.filename, wheel]));
  for (const wheel of task.wheels) {
    const kept = byName.get(wheel.filename);
    if (kept && kept.sha256 !== wheel.sha256) {
      const clash = `${wheel.job} and ${kept.job} made different wheels named ${wheel.filename}.`;
      throw new JobFailure(
        'install',
        `${clash} List only one of those jobs in "needs", or give this job the matrix key that tells them apart.`,
      );
    }
  }
  return [...byName.values()];
}

/** Each fixture is unpacked once, into `$FIXTURES_DIR`. Its SageMaker channel is made of hard links to those files. */
async function fetchFixtures({ port, task, folders, signal }: JobContext): Promise<void> {
  await mergeTrees(port, task.fixtures, folders.fixtures, signal);
  for (const [name, trees] of groupBy(task.fixtures, (tree) => tree.name)) {
    const channel = join(folders.ml, 'input', 'data', name);
    const manifests = await Promise.all(trees.map(({ manifest }) => readJson(port.read, manifest, Manifest)));
    const entries = manifests.flatMap((manifest) => manifest.entries);
    await mkdir(channel);
    for (const { path, type } of inArchiveOrder(entries)) {
      const [from, to] = [join(folders.fixtures, path), join(channel, path)];
      if (type === 'folder') await mkdir(to);
      else if (type === 'link') await symlink(await readlink(from), to);
      else await link(from, to);
    }
  }
}
