// The identity of a checkout. Channels hold build keys that are made from it, so a new fact must be absent from the hash
// wherever it does not apply.
import { relative } from 'node:path';
import { sha256 } from '../../base/hash';
import type { Snapshot } from '../../run/records';
import type { Git } from './git-client';
import type { Submodule } from './git-submodules';

/** Hashes all that a version tool can learn in the checkout, and deletes the refs that the hash does not hold. */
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
