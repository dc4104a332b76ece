// Finds out where a commit is in its repository. A server hands out any commit that it has, a fork's included, so a
// fetch that succeeds does not show that the repository's owners took it in.

import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import type { Standing } from '../../channel/records/code';
import type { Source } from '../../config/pipeline';
import { isFolder } from '../../config/sources';
import type { PrepareTask } from '../../records/task';
import { gitEnvironment } from '../../system/git-environment';
import { runProgram } from '../../system/processes';
import type { TaskContext } from '../context';
import { type GitSource, gitAccess, isOnThisMachine } from './git-access';
import { Git } from './git-client';
import { connectionClone, withoutOldFiles } from './git-fetch';

/** A clone keeps its origin's branches under `remotes`, and some CI services keep pull requests there as well. */
const BRANCH = /^refs\/(?:heads\/|remotes\/origin\/(?!(?:pr|pull|merge-requests)\/\d+(?:\/|$)))/;
const TAG = /^refs\/tags\//;
const FOLDERS = ['refs/heads/*', 'refs/tags/*', 'refs/remotes/origin/*'];

/** `source.ref` is the ref that the run asked for, and `ownRef` is the one in the pipeline file. */
export async function standingOf(
  { name, source, ownRef, commit }: { name: string; source: GitSource; ownRef?: string; commit: string },
  depth: PrepareTask['standing'],
  context: TaskContext,
): Promise<Standing | undefined> {
  const { run, scratch } = context;
  if (depth === 'skip') return undefined;
  const git = new Git(await mkdtemp(join(scratch, 'refs-')), await gitAccess(source, context), context);
  const clone = source.connection && run.host === 'aws' ? connectionClone(name, git, context) : undefined;
  const location = clone?.folder ?? source.url;
  // This keeps git from taking the settings of a repository that the scratch folder lies in.
  await git.run(['init', '--quiet', '--bare', `--object-format=${commit.length > 40 ? 'sha256' : 'sha1'}`]);
  await git.run(['remote', 'add', '--', 'origin', location]);

  const refs = (await git.list(['ls-remote', 'origin', 'HEAD', ...FOLDERS])).map((line) => {
    const [hash = '', ref = ''] = line.split('\t');
    return { hash, ref: ref.replace(/\^\{\}$/, '') };
  });
  const here = refs.filter(({ hash }) => hash === commit).map(({ ref }) => ref);
  const isOwn = source.ref === ownRef || namesCommit(ownRef, commit, here, clone !== undefined);
  const tip = here.some((ref) => TAG.test(ref)) ? 'tag' : here.some((ref) => BRANCH.test(ref)) ? 'branch' : undefined;
  if (tip) return isOwn ? 'own' : tip;
  if (depth !== 'history') return isOwn ? 'own' : undefined;
  if (!(await isInHistory(git, location, commit))) return 'none';
  return isOwn ? 'own' : 'past';
}

/**
 * For a source that takes whatever is checked out in a folder, the branch that is. A detached HEAD, as CI services
 * leave it, goes by a branch that points at it, or else by its commit. Undefined outside a repository.
 */
export async function checkedOutIn(source: Source, { env, signal }: TaskContext): Promise<string | undefined> {
  const followsHead = source.kind === 'git' && (source.ref ?? 'HEAD') === 'HEAD';
  const folder = source.kind === 'path' ? source.path : followsHead ? source.url.replace(/^file:\/\//, '') : undefined;
  if (folder === undefined || !isFolder(folder)) return undefined;
  const linesOf = async (...args: string[]): Promise<string[]> => {
    const { code, stdout } = await runProgram('git', ['-C', folder, ...args], { env: gitEnvironment(env), signal });
    return code === 0 ? stdout.split('\n') : [];
  };
  const [commit, head] = await linesOf('rev-parse', 'HEAD', '--symbolic-full-name', 'HEAD');
  const refs =
    head === 'HEAD' ? await linesOf('for-each-ref', '--points-at=HEAD', '--format=%(refname)') : [head ?? ''];
  return refs.find((ref) => BRANCH.test(ref) && !ref.endsWith('/HEAD'))?.replace(BRANCH, '') ?? commit;
}

/** Whether `ref` is the commit's hash, or one of the refs that point at it. CodeBuild's clone has its HEAD anywhere. */
function namesCommit(ref: string | undefined, commit: string, here: readonly string[], isClone: boolean): boolean {
  if (ref === undefined || ref === 'HEAD') return here.includes(isClone ? 'refs/remotes/origin/HEAD' : 'HEAD');
  const branch = `${isClone ? 'refs/remotes/origin' : 'refs/heads'}/${ref.replace(/^refs\/heads\//, '')}`;
  const isHash = /^[0-9a-f]{7,}$/i.test(ref) && commit.startsWith(ref.toLowerCase());
  return isHash || [ref, `refs/${ref}`, `refs/tags/${ref}`, branch].some((name) => here.includes(name));
}

async function isInHistory(git: Git, location: string, commit: string): Promise<boolean> {
  const refspecs = FOLDERS.map((folder) => `+${folder}:${folder}`);
  const fetch = (options: readonly string[]) =>
    git.attempt(['fetch', '--quiet', '--update-shallow', '--refmap=', ...options, 'origin', ...refspecs]);
  const result = await (isOnThisMachine(location) ? fetch([]) : withoutOldFiles(fetch));
  if (result.code !== 0) throw git.failure(result);
  const refs = (await git.list(['for-each-ref', '--format=%(refname)'])).filter(
    (ref) => BRANCH.test(ref) || TAG.test(ref),
  );
  const history = await git.run(['rev-list', '--stdin'], refs.map((ref) => `${ref}\n`).join(''));
  return history.includes(commit);
}
