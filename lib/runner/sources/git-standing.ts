// Finds out where a commit is in its repository. A server hands out any commit that it has, a fork's included, so a
// fetch that succeeds does not show that the repository's owners took it in.

import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { matchesWildcard } from '../../base/globs';
import type { Standing } from '../../channel/records/code';
import type { Source } from '../../config/pipeline';
import { isFolder } from '../../config/sources';
import type { PrepareTask, Publishers } from '../../records/task';
import { gitEnvironment } from '../../system/git-environment';
import { runProgram } from '../../system/processes';
import { JobFailure, type TaskContext } from '../context';
import { Git, type GitSource, gitAccess, isOnThisMachine } from './git-client';
import { connectionClone, withoutOldFiles } from './git-fetch';

/** A clone keeps its origin's branches under `remotes`, and some CI services keep pull requests there as well. */
const BRANCH = /^refs\/(?:heads\/|remotes\/origin\/(?!(?:pr|pull|merge-requests)\/\d+(?:\/|$)))/;
const TAG = /^refs\/tags\//;
const FOLDERS = ['refs/heads/*', 'refs/tags/*', 'refs/remotes/origin/*'];

/** `source.ref` is the ref that the run asked for, and `ownRef` is the one in the pipeline file. */
interface Taken {
  readonly name: string;
  readonly source: GitSource;
  readonly ownRef?: string;
  readonly commit: string;
}

/** An empty repository whose `origin` is the source, with the refs that this has. */
async function openOrigin({ name, source, commit }: Taken, context: TaskContext) {
  const { run, scratch } = context;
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
  return { git, location, refs, isClone: clone !== undefined };
}

export async function standingOf(
  taken: Taken,
  depth: PrepareTask['standing'],
  context: TaskContext,
): Promise<Standing | undefined> {
  if (depth === 'skip') return undefined;
  const { source, ownRef, commit } = taken;
  const { git, location, refs, isClone } = await openOrigin(taken, context);
  const here = refs.filter(({ hash }) => hash === commit).map(({ ref }) => ref);
  const isOwn = source.ref === ownRef || namesCommit(ownRef, commit, here, isClone);
  const tip = here.some((ref) => TAG.test(ref)) ? 'tag' : here.some((ref) => BRANCH.test(ref)) ? 'branch' : undefined;
  if (tip) return isOwn ? 'own' : tip;
  if (depth !== 'history') return isOwn ? 'own' : undefined;
  if (!(await isInHistory(git, location, commit))) return 'none';
  return isOwn ? 'own' : 'past';
}

/**
 * Whether one of the tags points at the commit, or one of the branches does or once did. What a branch has merged does
 * not count, since nobody may have meant a commit in the middle of a pull request to be released.
 */
export async function isOfPublisher(taken: Taken, { branches, tags }: Publishers, context: TaskContext) {
  const { source, ownRef, commit } = taken;
  if (!branches && source.ref === ownRef) return true;
  const { git, location, refs, isClone } = await openOrigin(taken, context);
  const heads = isClone ? 'refs/remotes/origin/' : 'refs/heads/';
  const among = (folder: string, patterns: readonly string[]) =>
    refs.filter(({ ref }) => patterns.some((pattern) => matchesWildcard(folder + pattern, ref)));
  const own = ownRef?.replace(/^refs\/heads\//, heads) ?? (isClone ? `${heads}HEAD` : 'HEAD');
  const lines = branches ? among(heads, branches).filter(({ ref }) => BRANCH.test(ref)) : among('', [own]);
  if ([...lines, ...among('refs/tags/', tags)].some(({ hash }) => hash === commit)) return true;
  if (lines.length === 0 && isClone && !branches && ownRef === undefined) {
    const why = "CodeBuild's clone does not say which branch is the default, so it is not known what may be published.";
    throw new JobFailure('setup', `${why} Give the option "branch" to PipelineDefinition.fromRepository.`);
  }
  if (lines.length === 0) return false;
  const refspecs = lines.map(({ ref }, at) => `+${ref}:refs/heads/${at}`);
  await fetchRefs(git, location, refspecs);
  return (await git.list(['rev-list', '--first-parent', '--branches'])).includes(commit);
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

async function fetchRefs(git: Git, location: string, refspecs: readonly string[]): Promise<void> {
  const fetch = (options: readonly string[]) =>
    git.attempt(['fetch', '--quiet', '--update-shallow', '--refmap=', ...options, 'origin', ...refspecs]);
  const result = await (isOnThisMachine(location) ? fetch([]) : withoutOldFiles(fetch));
  if (result.code !== 0) throw git.failure(result);
}

async function isInHistory(git: Git, location: string, commit: string): Promise<boolean> {
  const refspecs = FOLDERS.map((folder) => `+${folder}:${folder}`);
  await fetchRefs(git, location, refspecs);
  const refs = (await git.list(['for-each-ref', '--format=%(refname)'])).filter(
    (ref) => BRANCH.test(ref) || TAG.test(ref),
  );
  const history = await git.run(['rev-list', '--stdin'], refs.map((ref) => `${ref}\n`).join(''));
  return history.includes(commit);
}
