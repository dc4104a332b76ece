import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { secondarySourceId } from '../../base/aws-names';
import { InputError } from '../../base/errors';
import type { ProgramResult } from '../../system/processes';
import { JobFailure, type TaskContext } from '../context';
import type { Git } from './git-client';
import { isOnThisMachine } from './git-client';

/** Git brings the tags along only when it is told where to put what it fetches. */
const WANTED = 'refs/remotes/origin/wanted';
const FETCH = ['fetch', '--quiet', '--no-recurse-submodules', '--no-write-fetch-head', '--update-shallow'];
/**
 * Version tools count commits, so we need every commit, but the files of only one.
 *
 * The filter must never go without the depth, which is git's number for "unlimited". Otherwise, if the other side is a
 * shallow clone, git misses the parent of the oldest commit and starts a fetch for it. That fetch misses it too and
 * starts another, without end. Given a depth, git learns where the history stops before it reads any commit.
 */
const WITHOUT_OLD_FILES = ['--filter=blob:none', '--depth=2147483647'];

const HASH = /^[0-9a-f]{4,64}$/i;
const NO_SUCH_REF = /couldn't find remote ref|not our ref|unadvertised object|no such remote ref|invalid refspec/i;

/** Fetches a ref or a commit from `origin`, with its history and the tags in that, and gives the commit. */
export async function fetchCommit(git: Git, url: string, ref = 'HEAD'): Promise<string> {
  const result = await fetchFromOrigin(git, url, ['origin', `+${ref}:${WANTED}`]);
  if (result.code !== 0 && !NO_SUCH_REF.test(result.stderr)) throw git.failure(result);
  const commit =
    result.code === 0 ? await git.commitOf(WANTED) : HASH.test(ref) && (await searchHistory(git, url, ref));
  if (commit) return commit;
  if (ref === 'HEAD') throw new InputError(`${url} has no default branch. Name a branch, tag or commit in "ref".`);
  throw new InputError(`${url} has no branch, tag or commit "${ref}".`);
}

function fetchFromOrigin(git: Git, url: string, args: readonly string[]): Promise<ProgramResult> {
  const attempt = async (options: readonly string[]): Promise<ProgramResult> => {
    // A failed fetch leaves its filter in git's settings. With a server of plain files, that filter would make git
    // fetch without end, so it is removed.
    if (options.length === 0) {
      for (const key of ['promisor', 'partialCloneFilter'])
        await git.attempt(['config', '--unset', `remote.origin.${key}`]);
    }
    return git.attempt([...FETCH, ...options, ...args]);
  };
  // A repository on this machine ignores the filter, yet the filter would make the checkout try more fetches from it.
  return isOnThisMachine(url) ? attempt([]) : withoutOldFiles(attempt);
}

/** Attempts a fetch or a clone with the options that leave out old files, or without them where the server cannot. */
export async function withoutOldFiles(
  attempt: (options: readonly string[]) => Promise<ProgramResult>,
): Promise<ProgramResult> {
  const result = await attempt(WITHOUT_OLD_FILES);
  return result.code !== 0 && /does not support shallow/i.test(result.stderr) ? attempt([]) : result;
}

/** Looks for a commit in all branches and tags. No server can be asked for a short hash, and some not for a full one. */
async function searchHistory(git: Git, url: string, hash: string): Promise<string | undefined> {
  const result = await fetchFromOrigin(git, url, ['--tags', 'origin', '+refs/heads/*:refs/remotes/origin/*']);
  if (result.code !== 0) throw git.failure(result);
  const matches = (await git.list(['rev-list', '--all'])).filter((commit) => commit.startsWith(hash.toLowerCase()));
  if (matches.length > 1) throw new InputError(`Several commits of ${url} start with ${hash}. Give more digits.`);
  return matches[0];
}

/** The clone that CodeBuild made through a source's connection. CodeBuild keeps the connection's token to itself. */
export function connectionClone(name: string, git: Git, { env }: TaskContext): Git {
  const folder = env[`CODEBUILD_SRC_DIR_${secondarySourceId(name)}`];
  if (folder && existsSync(join(folder, '.git'))) return git.in(folder);
  throw new JobFailure(
    'infrastructure',
    'CodeBuild has not cloned this source through its "connection". Deploy the stack again.',
  );
}

/** As `fetchCommit`, from a clone on this machine. Undefined if the clone lacks the ref. */
export async function copyCommit(git: Git, clone: Git, ref = 'HEAD'): Promise<string | undefined> {
  const branch = `refs/remotes/origin/${ref.replace(/^refs\/heads\//, '')}`;
  for (const name of ref === 'HEAD' ? [ref] : [`refs/tags/${ref}`, branch, ref]) {
    const commit = await clone.commitOf(name);
    if (!commit) continue;
    await git.run([...FETCH, clone.folder, `+${commit}:${WANTED}`]);
    return commit;
  }
  return undefined;
}
