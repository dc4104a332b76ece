import type { Commit } from './records';

/** How many commits of a git source `prepare` lists, so that a run can say what came without asking git again. */
export const LOGGED_COMMITS = 2000;

/** As `git log from..`, newest first. Undefined if the log does not reach `from`, as after a force-push. */
export function commitsSince(log: readonly Commit[], from: string): Commit[] | undefined {
  if (!log.some(({ hash }) => hash === from)) return undefined;
  const old = new Set([from]);
  for (const { hash, parents } of log) if (old.has(hash)) for (const parent of parents) old.add(parent);
  return log.filter(({ hash }) => !old.has(hash));
}
