import { mkdir, rm } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { InputError } from '../../base/errors';
import { sha256 } from '../../base/hash';
import type { Snapshot } from '../../run/records';
import { walk } from '../archives/walk';
import type { TaskContext } from '../context';
import { JobFailure } from '../failure';
import { type GitSource, gitAccess } from './git-access';
import { Git } from './git-client';
import { connectionClone, copyCommit, fetchCommit, submodulesFrom, WITHOUT_OLD_FILES } from './git-fetch';
import { selectPaths } from './globs';
import { snapshotEntries } from './snapshot';

/** Releases of git, as major * 100 + minor. */
const SETTINGS_IN_VARIABLES = 231;
const FILTERED_SUBMODULES = 236;

/** A checkout with its `.git`, so that version tools work in it. With `paths`, those files alone. */
export async function snapshotGit(name: string, source: GitSource, context: TaskContext): Promise<Snapshot> {
  const folder = join(context.scratch, 'checkout');
  await mkdir(folder);
  const git = new Git(folder, await gitAccess(source, context), context);
  const commit = await checkOut(git, name, source, context);
  const commitTime = Number(await git.run(['log', '-1', '--format=%ct']));
  const submodules = await git.list([
    'submodule',
    '--quiet',
    'foreach',
    '--recursive',
    'printf "%s %s\\n" "$sha1" "$displaypath"',
  ]);
  const repositories = [git, ...submodules.map((line) => git.in(join(folder, line.slice(line.indexOf(' ') + 1))))];

  if (source.paths) {
    const all = walk(folder).filter(({ path }) => !path.split('/').includes('.git'));
    const entries = selectPaths(all, source.paths, ({ path }) => path);
    const kept = new Set(entries.map(({ path }) => path));
    for (const repository of repositories) {
      await pullLargeFiles(repository, (file) => kept.has(relative(folder, join(repository.folder, file))));
    }
    return { ...(await snapshotEntries(folder, entries, context)), commit, commitTime };
  }

  for (const repository of repositories) await pullLargeFiles(repository, () => true);
  const tags = await keepReachableTags(git);
  const { archive } = await snapshotEntries(folder, walk(folder), context);
  return { archive, identity: sha256(JSON.stringify({ commit, tags, submodules })), commit, commitTime };
}

async function checkOut(git: Git, name: string, source: GitSource, context: TaskContext): Promise<string> {
  const { url, ref, connection } = source;
  const release = await gitRelease(git);
  if (ref?.startsWith('-')) throw new InputError(`"${ref}" is not a branch, tag or commit.`);
  context.log.line(`Fetching ${ref ?? 'the default branch'} of ${url}`);
  await git.run(['init', '--quiet']);
  await git.run(['remote', 'add', '--', 'origin', url]);

  const clone = connection && context.plan.deployment.host === 'aws' ? connectionClone(name, git, context) : undefined;
  const commit = (clone && (await copyCommit(git, clone, ref))) ?? (await fetchCommit(git, url, ref));
  await git.run(['checkout', '--quiet', '--detach', commit]);

  const filter = release >= FILTERED_SUBMODULES ? [WITHOUT_OLD_FILES] : [];
  const update = ['submodule', '--quiet', 'update', '--init', '--recursive', '--jobs=4', ...filter];
  await git.with(...(clone ? await submodulesFrom(clone) : [])).run(update);
  return commit;
}

async function gitRelease(git: Git): Promise<number> {
  const [version, major, minor] = /(\d+)\.(\d+)/.exec(await git.run(['version'])) ?? [];
  const release = Number(major) * 100 + Number(minor);
  if (release >= SETTINGS_IN_VARIABLES) return release;
  throw new JobFailure('infrastructure', `A git source needs git 2.31 or later, and this is ${version}.`);
}

/** Replaces LFS pointers with their files, and leaves a checkout that is clean to a git without LFS. */
async function pullLargeFiles(git: Git, isWanted: (file: string) => boolean): Promise<void> {
  const files = await git.list(['ls-files', '-z', '--', ':(attr:filter=lfs)']);
  if (!files.some(isWanted)) return;
  if ((await git.attempt(['lfs', 'version'])).code !== 0) {
    throw new JobFailure('infrastructure', `${files[0]} is stored in Git LFS, and git-lfs is not installed.`);
  }
  const lfs = git.with(
    ['filter.lfs.clean', 'git-lfs clean -- %f'],
    ['filter.lfs.smudge', 'git-lfs smudge -- %f'],
    ['filter.lfs.process', 'git-lfs filter-process'],
  );
  await lfs.run(['lfs', 'pull']);
  await git.run(['update-index', '-z', '--assume-unchanged', '--stdin'], files.map((file) => `${file}\0`).join(''));
  await rm(join(await git.run(['rev-parse', '--absolute-git-dir']), 'lfs'), { recursive: true, force: true });
}

/** Drops every other ref, so that a job sees none that the identity does not cover. */
async function keepReachableTags(git: Git): Promise<string[]> {
  const format = '--format=%(refname) %(objectname)';
  const tags = new Set(await git.list(['for-each-ref', format, '--merged=HEAD', 'refs/tags']));
  const others = (await git.list(['for-each-ref', format])).filter((ref) => !tags.has(ref));
  await git.run(['update-ref', '--no-deref', '--stdin'], others.map((ref) => `delete ${ref.split(' ')[0]}\n`).join(''));
  return [...tags];
}
