// A replay gives each job what it had in an earlier run, or a chosen mix of what it had in two.

import { mapConcurrently, memberOf } from '../base/collections';
import type { Digest } from '../base/digest';
import { InputError, suggest } from '../base/errors';
import { resolveImage } from '../config/expressions/settings';
import type { Job, Pipeline } from '../config/pipeline';
import { AnySummary } from '../records/earlier/runs';
import type { Replay } from '../records/input';
import { holdsBlob, REQUESTS_AT_ONCE, workKeys } from '../records/layout';
import type { Change } from '../records/lock';
import type { Choices, PinOrder } from '../records/plan';
import type { Snapshot } from '../records/result';
import type { RunSummary } from '../records/summary';
import { readRecord } from '../store/records';
import type { Store } from '../store/store';

type Replayed = NonNullable<Choices['replay']>;

/** Looks up the runs that a replay of `jobs` names. A git source is fetched again; another keeps its snapshot. */
export async function planReplay(
  work: Store,
  replay: Replay,
  pipeline: Pipeline,
  jobs: readonly Job[],
  parameters: Record<string, string>,
): Promise<{ replay: Replayed; commits: Record<string, string> }> {
  const { mix, probe } = replay;
  const ids = jobs.map(({ id }) => id);
  if (probe && !ids.includes(probe.job)) {
    throw new InputError(`The run has no job "${probe.job}" to probe. ${suggest(probe.job, ids)}`);
  }
  const fixed = mix?.changes.find(({ kind }) => kind === 'driver' || kind === 'setting');
  if (fixed)
    throw new InputError(`A replay can mix commits, packages and images, but not the ${fixed.kind} ${fixed.name}.`);
  const base = await endedRun(work, replay.run);
  const other = mix ? await endedRun(work, mix.run) : base;

  const commits: Record<string, string> = {};
  const snapshots: Record<string, Snapshot> = {};
  for (const [name, { kind }] of pipeline.sources) {
    const isTaken = mix?.changes.some((change) => change.kind === 'commit' && change.name === name);
    const snapshot = memberOf((isTaken ? other : base).sources, name);
    if (snapshot && kind === 'git') commits[name] = snapshot.commit;
    else if (snapshot) snapshots[name] = snapshot;
  }

  const [inBase, inOther] = [base, other].map((run) => new Map(run.jobs.map((job) => [job.id, job])));
  const replayed = jobs.map((job): [string, Replayed['jobs'][string]] => {
    const [run, cells] = takenFor(replay, job.id, 'image').length > 0 ? [other, inOther] : [base, inBase];
    const tag = resolveImage(job, parameters);
    // A job that was skipped has no image on record, but `prepare` had pinned one for it.
    const image = tag && (cells?.get(job.id)?.image ?? run.jobs[0]?.result?.outputs.prepared?.images[tag]);
    const otherLock = mix && inOther?.get(job.id)?.result?.lock;
    return [job.id, { image, lock: inBase?.get(job.id)?.result?.lock, otherLock }];
  });
  await requireBlobs(work, replay, [
    ...Object.values(snapshots).map(({ archive }) => archive),
    ...replayed.flatMap(([, { lock, otherLock }]) => [lock ?? [], otherLock ?? []].flat()),
  ]);
  return { replay: { ...replay, snapshots, jobs: Object.fromEntries(replayed) }, commits };
}

/** What a job of a replay is held to. Nothing, if it had no lock and is to run as usual. */
export function pinOrderOf(replay: Replayed, jobId: string): PinOrder | undefined {
  const { lock, otherLock } = replay.jobs[jobId] ?? {};
  const { tests, rounds } = replay.probe?.job === jobId ? replay.probe : {};
  const packages = takenFor(replay, jobId, 'package').map(({ name, isolated }) => ({ name, isolated }));
  return lock || tests || rounds ? { lock, mix: otherLock && { lock: otherLock, packages }, tests, rounds } : undefined;
}

function takenFor({ mix }: Replay, jobId: string, kind: Change['kind']) {
  return (mix?.changes ?? []).filter((change) => change.kind === kind && (change.jobs?.includes(jobId) ?? true));
}

export async function endedRun(work: Store, runId: string): Promise<RunSummary> {
  const summary = /^[\w-]+$/.test(runId) && (await readRecord(work, workKeys.summary(runId), AnySummary));
  if (summary) return summary;
  throw new InputError(`Run ${runId} cannot be replayed: it has not ended, has expired, or never existed.`);
}

async function requireBlobs(work: Store, { run, mix }: Replay, blobs: readonly Digest[]): Promise<void> {
  const distinct = new Map(blobs.map((blob) => [blob.sha256, blob]));
  const found = await mapConcurrently(distinct.values(), REQUESTS_AT_ONCE, (blob) => holdsBlob(work, blob));
  if (!found.includes(false)) return;
  throw new InputError(
    `Some locks or sources of run ${run}${mix ? ` or ${mix.run}` : ''} have expired. Run without replaying them.`,
  );
}
