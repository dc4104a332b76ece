import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { InputError, messageOf } from '../../base/errors';
import { sha256 } from '../../base/hash';
import { oneLine } from '../../base/text';
import type { Blob, Snapshot } from '../../run/records';
import { LOGGED_COMMITS } from '../../run/triage/commits';
import type { Commit } from '../../run/triage/records';
import { putBlob } from '../../store';
import { walk } from '../archives/walk';
import type { TaskContext } from '../context';
import { JobFailure } from '../failure';
import { type GitSource, gitAccess } from './git-access';
import { Git } from './git-client';
import { connectionClone, copyCommit, fetchCommit } from './git-fetch';
import { checkOutSubmodules, type Submodule, submodulesFrom } from './git-submodules';
import { selectPaths } from './globs';
import { snapshotEntries } from './snapshot';

/** Releases of git, as major * 100 + minor. */
const SETTINGS_IN_VARIABLES = 231;
const FILTERED_SUBMODULES = 236;

/** CodeBuild's way to name one commit of a pull request. */
const PINNED_PULL_REQUEST = /^refs\/pull\/\d+\/head\^\{([0-9a-f]{40})\}$/;
const OTHER_OBJECT_FORMAT = /mismatched algorithms|does not support (this|our) .*(object format|algorithm)/i;

/** A checkout with its `.git`, so that version tools work in it. With `paths`, those files alone. */
export async function snapshotGit(
  name: string,
  source: GitSource,
  context: TaskContext,
  warn: (code: string, text: string) => void,
): Promise<Snapshot> {
  const folder = join(context.scratch, 'checkout');
  await mkdir(folder);
  const git = new Git(folder, await gitAccess(source, context), context);
  const { commit, submodules } = await checkOut(git, name, source, context);
  const commitTime = Number(await git.run(['log', '-1', '--format=%ct']));
  const log = await saveLog(git, context);
  const repositories = [git, ...submodules.map((submodule) => submodule.git)];

  if (source.paths) {
    const all = walk(folder).filter(({ path }) => !path.split('/').includes('.git'));
    const entries = selectPaths(all, source.paths, ({ path }) => path);
    const kept = new Set(entries.map(({ path }) => path));
    for (const repository of repositories) {
      await pullLargeFiles(repository, (file) => kept.has(relative(folder, join(repository.folder, file))));
    }
    return { ...(await snapshotEntries(folder, entries, context)), commit, commitTime, log };
  }

  for (const repository of repositories) await pullLargeFiles(repository, () => true);
  const tags = await keepReachableTags(git);
  if ((await git.run(['rev-parse', '--is-shallow-repository'])) === 'true')
    warn('shallow-source', shallow(name, source));
  const { archive } = await snapshotEntries(folder, walk(folder), context);
  const pins = submodules.map((submodule) => `${submodule.commit} ${relative(folder, submodule.git.folder)}`);
  return { archive, identity: sha256(JSON.stringify({ commit, tags, submodules: pins })), commit, commitTime, log };
}

/** Stores the recent commits, so that a report can list what changed without git or access to the repository. */
async function saveLog(git: Git, { work, scratch, log }: TaskContext): Promise<Blob> {
  const format = ['--encoding=UTF-8', '--decorate=short', '--decorate-refs=refs/tags', '--format=%H%n%P%n%D%n%s'];
  const records = await git.list(['log', '-z', '--date-order', `--max-count=${LOGGED_COMMITS}`, ...format]);
  const commits = records.map((record): Commit => {
    const [hash = '', parents = '', refs = '', subject = ''] = record.split('\n');
    const tags = [...refs.matchAll(/tag: (\S+?)(?:, |$)/g)].flatMap(([, tag]) => tag ?? []);
    return {
      hash,
      parents: parents.split(' ').filter(Boolean),
      subject: oneLine(log.secrets.redact(subject), 200),
      tags: tags.length > 0 ? tags : undefined,
    };
  });
  const file = join(scratch, 'log.json');
  await writeFile(file, JSON.stringify(commits));
  return putBlob(work, file);
}

function shallow(name: string, { url }: GitSource): string {
  return (
    `The source ${name} comes from a shallow clone (${url}), so older commits and their tags may be missing, and a ` +
    'version that is worked out from tags may be wrong. Run "git fetch --unshallow --tags" in that clone, or in ' +
    'GitHub Actions give actions/checkout "fetch-depth: 0".'
  );
}

async function checkOut(
  git: Git,
  name: string,
  source: GitSource,
  context: TaskContext,
): Promise<{ commit: string; submodules: Submodule[] }> {
  const { url, connection } = source;
  const ref = source.ref?.replace(PINNED_PULL_REQUEST, '$1');
  const release = await gitRelease(git);
  if (ref?.startsWith('-')) throw new InputError(`"${ref}" is not a branch, tag or commit.`);
  context.log.line(`Fetching ${ref ?? 'the default branch'} of ${url}`);
  const clone = connection && context.plan.deployment.host === 'aws' ? connectionClone(name, git, context) : undefined;
  const fetchAs = async (objectFormat: string): Promise<string> => {
    await git.run(['init', '--quiet', `--object-format=${objectFormat}`]);
    await git.run(['remote', 'add', '--', 'origin', url]);
    return (clone && (await copyCommit(git, clone, ref))) ?? fetchCommit(git, url, ref);
  };
  // A repository must be made for SHA-1 or for SHA-256. Asking the server first would cost every run a request.
  const commit = await fetchAs('sha1').catch(async (error) => {
    if (!OTHER_OBJECT_FORMAT.test(messageOf(error))) throw error;
    await rm(join(git.folder, '.git'), { recursive: true });
    return fetchAs('sha256');
  });
  await git.run(['checkout', '--quiet', '--detach', commit]);
  const settings = clone ? await submodulesFrom(clone) : [];
  return { commit, submodules: await checkOutSubmodules(git.with(...settings), release >= FILTERED_SUBMODULES) };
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
  const wanted = files.find(isWanted);
  if (wanted === undefined) return;
  if ((await git.attempt(['lfs', 'version'])).code !== 0) {
    throw new JobFailure('infrastructure', `${wanted} is stored in Git LFS, and git-lfs is not installed.`);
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

/** Keeps the tags in the commit's history and deletes all other refs: the cache would not notice a change in those. */
async function keepReachableTags(git: Git): Promise<string[]> {
  const format = '--format=%(refname) %(objectname)';
  const tags = new Set(await git.list(['for-each-ref', format, '--merged=HEAD', 'refs/tags']));
  const others = (await git.list(['for-each-ref', format])).filter((ref) => !tags.has(ref));
  await git.run(['update-ref', '--no-deref', '--stdin'], others.map((ref) => `delete ${ref.split(' ')[0]}\n`).join(''));
  return [...tags];
}
