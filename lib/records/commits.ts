// The recent commits of a git source, which `prepare` stores so that nobody has to ask git again.
import * as z from 'zod';
import { remembered } from '../base/collections';
import type { Digest } from '../base/digest';
import type { ReadBlob } from './layout';
import { readJson } from './lock';

export const Commit = z.object({
  hash: z.string(),
  parents: z.array(z.string()),
  subject: z.string(),
  tags: z.array(z.string()).optional(),
  /** A later commit that takes all of this one back. */
  revertedBy: z.string().optional(),
  /** Of the later commits that edit its files, the one by which a fault of this one is likeliest to have been mended. */
  editedBy: z.string().optional(),
});
export type Commit = z.infer<typeof Commit>;

/** The newest commits of a git source, each before its parents. It is a blob, which `Snapshot.log` names. */
export const CommitLog = z.array(Commit);

export const readCommitLog = (readBlob: ReadBlob, blob: Digest) => readJson(readBlob, blob, CommitLog);

/** How many commits of a git source `prepare` lists, so that a run can say what came without asking git again. */
export const LOGGED_COMMITS = 2000;

/** As `git log from..`, newest first. Undefined if the log does not reach `from`, as after a force-push. */
export function commitsSince(log: readonly Commit[], from: string): Commit[] | undefined {
  if (!log.some(({ hash }) => hash === from)) return undefined;
  const old = new Set([from]);
  for (const { hash, parents } of log) if (old.has(hash)) for (const parent of parents) old.add(parent);
  return log.filter(({ hash }) => !old.has(hash));
}

/** What a commit did. `before` and `after` are the hashes of a file's contents. */
export interface Edit {
  readonly hash: string;
  readonly message: string;
  readonly files: ReadonlyMap<string, { readonly before: string; readonly after: string }>;
}

const SPEAKS_OF_UNDOING = /^.*\b(?:revert|undo|back(?:ed)? ?out|roll(?:ed)? ?back)/i;

/** For each commit, the later ones that may have undone it. `edits` has the newest first. */
export function undoings(edits: readonly Edit[]): Map<string, Pick<Commit, 'revertedBy' | 'editedBy'>> {
  const ages = new Map(edits.map((edit, age) => [edit, age]));
  const oldestFirst = (a: Edit, b: Edit): number => (ages.get(b) ?? 0) - (ages.get(a) ?? 0);
  /** By file, the commits that have been seen to edit it, newest first. */
  const editors = new Map<string, Edit[]>();
  const reverts = new Map<string, Edit>();
  return new Map(
    edits.map((edit) => {
      const files = [...edit.files];
      const later = files.map(([path]) => remembered(editors, path, () => []));
      const restores = (other: Edit, [path, { before }]: (typeof files)[number]) =>
        other.files.get(path)?.after === before;
      const next = later.flatMap((ofFile) => ofFile.at(-1) ?? []).sort(oldestFirst);
      const suspicious = files
        .flatMap(
          (file, at) => later[at]?.findLast((one) => restores(one, file) || SPEAKS_OF_UNDOING.test(one.message)) ?? [],
        )
        .sort(oldestFirst);
      const revert =
        reverts.get(edit.hash) ?? suspicious.slice(0, 1).find((one) => files.every((file) => restores(one, file)));

      for (const ofFile of later) ofFile.push(edit);
      for (const [, hash = ''] of edit.message.matchAll(/^This reverts commit ([0-9a-f]{40,})/gm))
        reverts.set(hash, edit);
      return [edit.hash, { revertedBy: revert?.hash, editedBy: (suspicious.at(-1) ?? next.at(-1))?.hash }];
    }),
  );
}
