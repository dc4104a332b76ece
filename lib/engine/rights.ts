// What a run may leave behind for others: a release, and the `cacheDirs` that later builds start from. Everything that
// writes either one, or reads those folders, asks here.

import { type Code, packAncestors } from '../channel/records/code';
import type { Source } from '../config/pipeline';
import { readCommitLog } from '../records/commits';
import type { ReadBlob } from '../records/layout';
import type { Graph } from '../records/plan';
import type { Snapshot } from '../records/result';
import type { Origins, Rights } from '../records/task';
import type { RunState } from './state';

/** Undefined for a run that publishes if it passes. */
export function whyUnpublished({ graph, prepared }: RunState): string | undefined {
  if (graph.unpublished) return `Nothing was published, because ${graph.unpublished}.`;
  const [name, stray] = Object.entries(prepared?.sources ?? {}).find(([, { standing }]) => standing === 'none') ?? [];
  return (
    stray &&
    `Nothing was published, because the commit ${stray.commit.slice(0, 12)} of ${name} is on no branch or tag of its ` +
      'repository. To publish it, merge it or push it to a branch.'
  );
}

/** The whole run counts, and not one job's sources, since a job also runs the code of the wheels that it needs. */
export function rightsOf(run: RunState): Rights {
  const { graph, prepared } = run;
  const sources = Object.entries(prepared?.sources ?? {});
  const origins = originsOf(prepared?.sources ?? {}, graph);
  const isAtOwnRefs = sources.every(([name, { standing }]) => origins[name]?.line !== undefined || standing === 'tag');
  return {
    publish: whyUnpublished(run) === undefined,
    keepCacheDirs: isAtOwnRefs && graph.leavesFolders,
    origins: graph.cacheDirs === 'any' ? undefined : origins,
  };
}

export function originsOf(sources: Readonly<Record<string, Snapshot>>, graph: Graph): Origins {
  return Object.fromEntries(
    Object.entries(sources).map(([name, snapshot]) => {
      const { commit, log } = snapshot;
      return [name, { commit, log, line: lineOf(snapshot, graph.sources[name]) }];
    }),
  );
}

function lineOf({ standing, checkedOut }: Snapshot, source: Source | undefined): string | undefined {
  if (source?.kind !== 'git') return checkedOut ?? 'HEAD';
  return standing === 'own' ? (checkedOut ?? source.ref ?? 'HEAD') : undefined;
}

/**
 * Whether a run may use the `cacheDirs` or the pass of a run with other origins. Those may hold any file of that run's
 * code, so each of its sources must have been on the same branch as ours, or at a commit of our history.
 */
export async function mayStartFrom(kept: Origins, ours: Origins | undefined, readBlob: ReadBlob): Promise<boolean> {
  for (const [name, theirs] of Object.entries(kept)) {
    const our = ours?.[name];
    if (!our || our.commit === theirs.commit || (our.line !== undefined && our.line === theirs.line)) continue;
    const history = our.log ? await readCommitLog(readBlob, our.log) : [];
    if (!history.some(({ hash }) => hash === theirs.commit)) return false;
  }
  return true;
}

/** The code that a run has, in the form in which a channel compares it with that of its releases. */
export async function codeOfRun({ plan, prepared }: RunState, readBlob: ReadBlob): Promise<Code> {
  const sources = Object.entries(prepared?.sources ?? {}).map(async ([name, { commit, standing = 'own', log }]) => {
    const commits = log && (await readCommitLog(readBlob, log));
    return [name, { commit, standing, ancestors: commits && packAncestors(commits.map(({ hash }) => hash)) }] as const;
  });
  return {
    sequence: plan.sequence ?? Date.parse(plan.startedAt),
    sources: Object.fromEntries(await Promise.all(sources)),
  };
}
