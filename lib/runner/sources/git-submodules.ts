// A checkout's submodules, and the identity that it has with them.
// Git's own `--recursive` and `foreach` stop at a link to a commit that .gitmodules does not list, which `git add`
// makes of a nested repository. `git clone` leaves an empty folder there, and so do we.

import { existsSync } from 'node:fs';
import { join, relative } from 'node:path';
import { sha256 } from '../../base/hash';
import type { Snapshot } from '../../records/result';
import type { GitSetting } from '../../system/git-environment';
import type { Git } from './git-client';
import { withoutOldFiles } from './git-fetch';

export interface Submodule {
  readonly git: Git;
  readonly commit: string;
}

const SUBMODULE_MODE = '160000';

/** Checks out the submodules at their pinned commits, to any depth. `canFilter` says that git takes `--filter` here. */
export function checkOutSubmodules(git: Git, canFilter: boolean): Promise<Submodule[]> {
  return findSubmodules(git, async (parent, paths) => {
    const update = ['submodule', '--quiet', 'update', '--init', '--no-single-branch', '--jobs=4'];
    const pathspecs = paths.map((path) => `:(literal)${path}`);
    const attempt = (options: readonly string[]) => parent.attempt([...update, ...options, '--', ...pathspecs]);
    const result = await (canFilter ? withoutOldFiles(attempt) : attempt([]));
    if (result.code !== 0) throw parent.failure(result);
  });
}

/** The settings that make git take submodules from those that a clone has. */
export async function submodulesFrom(clone: Git): Promise<GitSetting[]> {
  const settings: GitSetting[] = [];
  for (const { git } of await findSubmodules(clone)) {
    const url = (await git.attempt(['config', 'remote.origin.url'])).stdout.trim();
    if (url) settings.push([`url.${git.folder}.insteadOf`, url], ['protocol.file.allow', 'always']);
  }
  return settings;
}

/** The submodules that are checked out, each followed by its own. `checkOut` is called before each level is read. */
async function findSubmodules(
  git: Git,
  checkOut?: (parent: Git, paths: string[]) => Promise<void>,
): Promise<Submodule[]> {
  const listed = await listedSubmodules(git);
  if (listed.size > 0) await checkOut?.(git, [...listed.keys()]);
  const found: Submodule[] = [];
  for (const [path, commit] of listed) {
    const inner = git.in(join(git.folder, path));
    if (existsSync(join(inner.folder, '.git')))
      found.push({ git: inner, commit }, ...(await findSubmodules(inner, checkOut)));
  }
  return found;
}

/** The path and the commit of each submodule that is both in the tree and in .gitmodules. */
async function listedSubmodules(git: Git): Promise<Map<string, string>> {
  if (!existsSync(join(git.folder, '.gitmodules'))) return new Map();
  const settings = await git.list(['config', '-z', '--file', '.gitmodules', '--list']);
  const paths = new Set(settings.flatMap((setting) => /^submodule\..*\.path\n(.*)$/.exec(setting)?.[1] ?? []));
  const entries = await git.list(['ls-files', '-z', '--stage']);
  return new Map(
    entries.flatMap((entry) => {
      const [, mode, commit = '', path = ''] = /^(\d+) (\w+) \d\t(.*)$/s.exec(entry) ?? [];
      return mode === SUBMODULE_MODE && paths.has(path) ? [[path, commit] as const] : [];
    }),
  );
}

/**
 * Hashes all that a version tool can learn in the checkout, and deletes the refs that the hash does not hold. Channels
 * hold build keys that are made from it, so a new fact must be absent from the hash wherever it does not apply.
 */
export async function identify(
  git: Git,
  commit: string,
  submodules: readonly Submodule[],
): Promise<Pick<Snapshot, 'identity' | 'formerIdentity'>> {
  const pathOf = ({ folder }: Git): string => relative(git.folder, folder);
  const pins = submodules.map((submodule) => `${submodule.commit} ${pathOf(submodule.git)}`);
  const outline = { commit, tags: await keepReachableTags(git), submodules: pins };
  const details: string[] = [];
  for (const repository of [git, ...submodules.map((submodule) => submodule.git)]) {
    const tags = repository === git ? [] : await keepReachableTags(repository);
    for (const fact of [...tags, ...(await oldestCommits(repository))]) details.push(`${fact} ${pathOf(repository)}`);
  }
  const plain = sha256(JSON.stringify(outline));
  if (details.length === 0) return { identity: plain };
  return { identity: sha256(JSON.stringify({ ...outline, details })), formerIdentity: plain };
}

/** The commits at which the history of a shallow clone is cut off. A whole history has none. */
export async function oldestCommits(git: Git): Promise<string[]> {
  const isShallow = (await git.run(['rev-parse', '--is-shallow-repository'])) === 'true';
  return isShallow ? git.list(['rev-list', '--max-parents=0', 'HEAD']) : [];
}

/** Keeps the tags in the commit's history and deletes all other refs: the cache would not notice a change in those. */
async function keepReachableTags(git: Git): Promise<string[]> {
  const format = '--format=%(refname) %(objectname)';
  const tags = new Set(await git.list(['for-each-ref', format, '--merged=HEAD', 'refs/tags']));
  const others = (await git.list(['for-each-ref', format])).filter((ref) => !tags.has(ref));
  await git.run(['update-ref', '--no-deref', '--stdin'], others.map((ref) => `delete ${ref.split(' ')[0]}\n`).join(''));
  return [...tags];
}
