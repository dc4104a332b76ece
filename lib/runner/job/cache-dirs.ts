// `cacheDirs` travel as one archive, with a folder for each entry, named after the entry's hash.

import { existsSync } from 'node:fs';
import { cp, mkdir, rename } from 'node:fs/promises';
import { dirname, isAbsolute, join, posix } from 'node:path';
import type { Digest } from '../../base/digest';
import { messageOf } from '../../base/errors';
import { sha256 } from '../../base/hash';
import { removeFolder } from '../../system/scratch';
import { restoreFolder, saveFolder } from '../archive';
import { type JobContext, liesWithin } from './job';
import { filesIn, findLeak } from './leaks';
import { REMEMBERED } from './source-watch';

interface CacheDir {
  readonly written: string;
  /** Where it lies in the unpacked archive. */
  readonly staged: string;
  /** Where the job uses it: a path in the container if `mounted`, and otherwise on this machine. */
  readonly used: string;
  readonly mounted: boolean;
}

export function cacheDirsOf({ task, folders }: JobContext): CacheDir[] {
  const inContainer = task.settings.image !== undefined;
  return [...new Set(task.settings.cacheDirs)].map((written) => {
    const path = written.replace(/^(?:~|\$HOME|\$\{HOME\})(?=\/|$)/, () => (inContainer ? '/root' : folders.home));
    const absolute = isAbsolute(path);
    return {
      written,
      staged: join(folders.cache, sha256(written).slice(0, 16)),
      used: absolute ? posix.join(path, '.') : join(folders.working, path, '.'),
      mounted: absolute && inContainer,
    };
  });
}

/** A cache only saves time, so if it has expired or is damaged, the job logs that and goes on without it. */
export async function restoreCacheDirs(job: JobContext): Promise<void> {
  const { port, task, folders, log, signal } = job;
  if (task.cacheDirs && task.settings.cacheDirs.length > 0) {
    try {
      await restoreFolder(port, task.cacheDirs, folders.cache, signal);
      log.line(`Restored ${task.settings.cacheDirs.join(', ')}`);
    } catch (error) {
      // A stopped job must end here, or it would later save empty folders in place of the cache.
      signal.throwIfAborted();
      log.line(`Starting with empty cacheDirs: ${messageOf(error)}`);
      await removeFolder(folders.cache);
    }
  }
  await mkdir(folders.cache, { recursive: true });
  await job.sourceWatch?.recall(folders.cache);
  for (const { staged, used, mounted } of cacheDirsOf(job)) {
    await mkdir(staged, { recursive: true });
    if (!mounted) await transfer(job, staged, used);
  }
}

export async function saveCacheDirs(job: JobContext): Promise<Digest | undefined> {
  const dirs = cacheDirsOf(job);
  if (dirs.length === 0) return undefined;
  try {
    await job.sourceWatch?.remember(job.folders.cache);
    // The deepest first, so that one inside another is taken before its parent moves.
    for (const { staged, used, mounted } of dirs.sort((a, b) => b.used.length - a.used.length)) {
      if (mounted) continue;
      await removeFolder(staged);
      if (existsSync(used)) await transfer(job, used, staged);
    }
    const names = [REMEMBERED];
    for (const { written, staged } of dirs) {
      // A cache with a file masked or missing could give a wrong build, so the whole folder is left out.
      const leak = existsSync(staged) && (await findLeak(job, () => filesIn(staged)));
      if (leak) job.log.line(`Not saving ${written} of cacheDirs, because its file ${leak.name} holds a secret.`);
      else names.push(posix.basename(staged));
    }
    return await saveFolder(job.port, job.folders.cache, job.scratch, names);
  } catch (error) {
    job.log.line(`Could not save cacheDirs: ${messageOf(error)}`);
    return undefined;
  }
}

/** What is already at `to` stays, so that a cache never overwrites a file of the source. */
async function transfer({ folders }: JobContext, from: string, to: string): Promise<void> {
  await mkdir(dirname(to), { recursive: true });
  // A folder outside the job's own belongs to the machine, so it is copied and never moved.
  const mayMove = liesWithin(folders.root, from) && liesWithin(folders.root, to);
  if (mayMove && !existsSync(to)) await rename(from, to);
  else await cp(from, to, { recursive: true, force: false, verbatimSymlinks: true });
}
