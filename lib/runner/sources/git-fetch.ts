import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { secondarySourceId } from '../../aws/settings';
import { InputError } from '../../base/errors';
import type { TaskContext } from '../context';
import { JobFailure } from '../failure';
import type { Git } from './git-client';
import type { GitSetting } from './git-environment';

/** Git brings the tags along only when it is told where to put what it fetches. */
const WANTED = 'refs/remotes/origin/wanted';
const FETCH = ['fetch', '--quiet', '--no-recurse-submodules', '--no-write-fetch-head', '--update-shallow'];
/** Version tools count commits, so we need them all, but not the files of any but one. */
export const WITHOUT_OLD_FILES = '--filter=blob:none';

const HASH = /^[0-9a-f]{4,64}$/i;
const NO_SUCH_REF = /couldn't find remote ref|not our ref|unadvertised object|no such remote ref|invalid refspec/i;

/** Fetches a ref or a commit from `origin`, with its history and the tags in that, and gives the commit. */
export async function fetchCommit(git: Git, url: string, ref = 'HEAD'): Promise<string> {
  const result = await git.attempt([...FETCH, WITHOUT_OLD_FILES, 'origin', `+${ref}:${WANTED}`]);
  if (result.code !== 0 && !NO_SUCH_REF.test(result.stderr)) throw git.failure(result);
  const commit =
    result.code === 0 ? await git.commitOf(WANTED) : HASH.test(ref) && (await searchHistory(git, url, ref));
  if (commit) return commit;
  if (ref === 'HEAD') throw new InputError(`${url} has no default branch. Name a branch, tag or commit in "ref".`);
  throw new InputError(`${url} has no branch, tag or commit "${ref}".`);
}

/** No server can be asked for a short hash, and some not for a full one. */
async function searchHistory(git: Git, url: string, hash: string): Promise<string | undefined> {
  await git.run([...FETCH, WITHOUT_OLD_FILES, '--tags', 'origin', '+refs/heads/*:refs/remotes/origin/*']);
  const matches = (await git.list(['rev-list', '--all'])).filter((commit) => commit.startsWith(hash.toLowerCase()));
  if (matches.length > 1) throw new InputError(`Several commits of ${url} start with ${hash}. Give more digits.`);
  return matches[0];
}

/** What CodeBuild has cloned through a source's connection, whose token nothing else can get. */
export function connectionClone(name: string, git: Git, { env }: TaskContext): Git {
  const folder = env[`CODEBUILD_SRC_DIR_${secondarySourceId(name)}`];
  if (folder && existsSync(join(folder, '.git'))) return git.in(folder);
  throw new JobFailure('infrastructure', 'CodeBuild has not cloned it through its connection. Deploy the stack again.');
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

/** The settings that make git take submodules from those that a clone has. */
export async function submodulesFrom(clone: Git): Promise<GitSetting[]> {
  const each = 'printf "%s\\t%s\\n" "$PWD" "$(git config remote.origin.url)"';
  const submodules = await clone.list(['submodule', '--quiet', 'foreach', '--recursive', each]);
  return submodules.flatMap((line): GitSetting[] => {
    const [folder, url] = line.split('\t');
    return url
      ? [
          [`url.${folder}.insteadOf`, url],
          ['protocol.file.allow', 'always'],
        ]
      : [];
  });
}
