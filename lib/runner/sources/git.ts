import { appendFile, mkdir, rm, writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import type { Digest } from '../../base/digest';
import { InputError, messageOf } from '../../base/errors';
import { selectPaths } from '../../base/globs';
import { digestStream, sha256 } from '../../base/hash';
import { oneLine } from '../../base/text';
import { type Commit, type Edit, LOGGED_COMMITS, undoings } from '../../records/commits';
import { ignoreLost } from '../../records/layout';
import type { Snapshot } from '../../records/result';
import type { PrepareTask } from '../../records/task';
import { walkWhole } from '../../system/walk';
import { JobFailure, type TaskContext } from '../context';
import { Git, type GitSource, gitAccess } from './git-client';
import { connectionClone, copyCommit, fetchCommit } from './git-fetch';
import { checkOutSubmodules, identify, oldestCommits, type Submodule, submodulesFrom } from './git-submodules';
import { archiveSource, compiles, findLeftovers, isLeftOut, type Leftovers, snapshotEntries } from './snapshot';

/** Releases of git, as major * 100 + minor. */
const SETTINGS_IN_VARIABLES = 231;
const FILTERED_SUBMODULES = 236;

/** CodeBuild's way to name one commit of a pull request. */
const PINNED_PULL_REQUEST = /^refs\/pull\/\d+\/head\^\{([0-9a-f]{40})\}$/;
const OTHER_OBJECT_FORMAT = /mismatched algorithms|does not support (this|our) .*(object format|algorithm)/i;

/** Is told the commit that a source's ref has now, and gives the one that the source is to have. */
export type Agreement = (commit: string) => string;

export const checkoutIn = ({ scratch }: TaskContext): string => join(scratch, 'checkout');

/** A checkout with its `.git`, so that version tools work in it. With `paths`, those files alone. */
export async function snapshotGit(
  name: string,
  source: GitSource,
  context: TaskContext,
  warn: (code: string, text: string) => void,
  agree: Agreement,
  checkouts: PrepareTask['checkouts'] = {},
): Promise<Snapshot> {
  const folder = checkoutIn(context);
  await mkdir(folder);
  const git = new Git(folder, await gitAccess(source, context), context);
  const { commit, submodules } = await checkOut(git, name, source, context, agree);
  const commitTime = Number(await git.run(['log', '-1', '--format=%ct']));
  const log = await saveLog(git, context);
  const repositories = [git, ...submodules.map((submodule) => submodule.git)];

  if (source.paths) {
    const entries = walkWhole(folder, (all) => {
      const files = all.filter(({ path }) => !path.split('/').includes('.git'));
      return selectPaths(files, source.paths, ({ path }) => path);
    });
    const kept = new Set(entries.map(({ path }) => path));
    for (const repository of repositories) {
      await pullLargeFiles(repository, (file) => kept.has(relative(folder, join(repository.folder, file))));
    }
    return { ...(await snapshotEntries(folder, entries, context)), commit, commitTime, log };
  }

  for (const repository of repositories) await pullLargeFiles(repository, () => true);
  if ((await oldestCommits(git)).length > 0) warn('shallow-source', shallow(name, source));
  const { identity, formerIdentity } = await identify(git, commit, submodules);
  const checkout = sha256(JSON.stringify([ARCHIVE_FORMAT, identity, source.url]));
  for (const repository of repositories) await packTags(repository);
  const entries = walkWhole(folder);
  const snapshot = { identity, formerIdentity, checkout, commit, commitTime, log, compiles: compiles(entries) };
  const earlier = checkouts[checkout];
  if (earlier) {
    const { listing, ...archive } = earlier;
    if (await areSound(listing ? [archive, listing.files] : [archive], context))
      return { ...snapshot, archive, listing };
  }

  const leftovers = findLeftovers(folder, entries);
  for (const repository of repositories) await overlook(leftovers, repository, folder);
  const { archive, listing } = await archiveSource(folder, entries, context, leftovers);
  return { ...snapshot, archive, listing };
}

/** Puts the tags in one file, even if there are none, so that a job cannot learn of them without opening it. */
async function packTags(git: Git): Promise<void> {
  await git.run(['pack-refs', '--all']);
  await appendFile(join(await git.run(['rev-parse', '--absolute-git-dir']), 'packed-refs'), '');
}

/** Keeps a checkout clean, and so its version, though a leftover that was committed is missing or is made again. */
async function overlook(leftovers: Leftovers, git: Git, root: string): Promise<void> {
  if (leftovers.state.length + leftovers.times.size === 0) return;
  const files = (await git.list(['ls-files', '-z'])).filter((file) => {
    const path = relative(root, join(git.folder, file));
    return leftovers.times.has(path) || isLeftOut(leftovers, path);
  });
  await assumeUnchanged(git, files);
}

async function assumeUnchanged(git: Git, files: readonly string[]): Promise<void> {
  await git.run(['update-index', '-z', '--assume-unchanged', '--stdin'], files.map((file) => `${file}\0`).join(''));
}

/** Stores the recent commits, so that a report can list what changed without git or access to the repository. */
async function saveLog(git: Git, { port, scratch, log }: TaskContext): Promise<Digest> {
  const format = ['--encoding=UTF-8', '--decorate=short', '--decorate-refs=refs/tags', '--format=%H%n%P%n%D%n%s'];
  const records = await git.list(['log', '-z', '--date-order', `--max-count=${LOGGED_COMMITS}`, ...format]);
  const undone = undoings(await recentEdits(git));
  const commits = records.map((record): Commit => {
    const [hash = '', parents = '', refs = '', subject = ''] = record.split('\n');
    const tags = [...refs.matchAll(/tag: (\S+?)(?:, |$)/g)].flatMap(([, tag]) => tag ?? []);
    return {
      hash,
      parents: parents.split(' ').filter(Boolean),
      subject: oneLine(log.secrets.redact(subject), 200),
      tags: tags.length > 0 ? tags : undefined,
      ...undone.get(hash),
    };
  });
  const file = join(scratch, 'log.json');
  await writeFile(file, JSON.stringify(commits));
  return port.store(file);
}

/** Without looking for renames, git needs only the trees for this, and fetches no old file. */
async function recentEdits(git: Git): Promise<Edit[]> {
  const options = ['--date-order', `--max-count=${LOGGED_COMMITS}`, '--raw', '--no-renames', '--no-abbrev'];
  const output = await git.with(['log.showRoot', 'false']).run(['log', ...options, '--format=%x00%H%n%B%x00']);
  return [...output.matchAll(/\0(\w+)\n([^\0]*)\0([^\0]*)/g)].map(([, hash = '', message = '', raw = '']) => {
    const files = [...raw.matchAll(/^:\d+ \d+ (\w+) (\w+) \w+\t(.*)$/gm)];
    return {
      hash,
      message,
      files: new Map(files.map(([, before = '', after = '', path = '']) => [path, { before, after }])),
    };
  });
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
  agree: Agreement,
): Promise<{ commit: string; submodules: Submodule[] }> {
  const { url, connection } = source;
  const ref = source.ref?.replace(PINNED_PULL_REQUEST, '$1');
  const release = await gitRelease(git);
  if (ref?.startsWith('-')) throw new InputError(`"${ref}" is not a branch, tag or commit.`);
  context.log.line(`Fetching ${ref ?? 'the default branch'} of ${url}`);
  const clone = connection && context.run.host === 'aws' ? connectionClone(name, git, context) : undefined;
  const fetch = async (wanted?: string): Promise<string> =>
    (clone && (await copyCommit(git, clone, wanted))) ?? fetchCommit(git, url, wanted);
  const fetchAs = async (objectFormat: string): Promise<string> => {
    await git.run(['init', '--quiet', `--object-format=${objectFormat}`]);
    await git.run(['remote', 'add', '--', 'origin', url]);
    return fetch(ref);
  };
  // A repository must be made for SHA-1 or for SHA-256. Asking the server first would cost every run a request.
  const tip = await fetchAs('sha1').catch(async (error) => {
    if (!OTHER_OBJECT_FORMAT.test(messageOf(error))) throw error;
    await rm(join(git.folder, '.git'), { recursive: true });
    return fetchAs('sha256');
  });
  const commit = agree(tip);
  if (commit !== tip) await fetch(commit);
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
  await assumeUnchanged(git, files);
  await rm(join(await git.run(['rev-parse', '--absolute-git-dir']), 'lfs'), { recursive: true, force: true });
}

/** Raise this when the same checkout would be archived in another way. */
const ARCHIVE_FORMAT = 2;

/** Whether the blobs that an earlier run made are still there, and whole. */
async function areSound(blobs: readonly Digest[], { port, signal }: TaskContext): Promise<boolean> {
  try {
    for (const blob of blobs) await digestStream(port.stream(blob, signal));
    return true;
  } catch (error) {
    return ignoreLost(error) ?? false;
  }
}
