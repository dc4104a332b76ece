import type { Manifest } from './records';

type Member = Manifest['entries'][number];

/** Says why these fixtures cannot be merged into one folder, if they cannot. Equal entries are no clash. */
export function findClash(fixtures: readonly { job: string; manifest: Manifest }[]): string | undefined {
  const owners = new Map<string, { job: string; entry: Member }>();
  for (const { job, manifest } of fixtures) {
    for (const entry of manifest.entries) {
      const owner = owners.get(entry.path);
      if (!owner) owners.set(entry.path, { job, entry });
      else if (owner.entry.type !== entry.type || owner.entry.sha256 !== entry.sha256) {
        return `The fixtures ${owner.job} and ${job} both wrote "${entry.path}", with different contents. Give each its own path.`;
      }
    }
  }
  return undefined;
}
