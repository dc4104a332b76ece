// The shards of a cell are scheduled and cached as jobs of their own, and are judged and shown as one.

import { isDeepStrictEqual } from 'node:util';
import { groupBy, mapConcurrently, sum } from '../base/collections';
import type { Digest } from '../base/digest';
import { Timings, timingsKey } from '../plan/shards';
import type { Failure } from '../records/codes';
import type { RunContext } from '../records/layout';
import { mendRecord, REQUESTS_AT_ONCE } from '../records/layout';
import type { RunPlan } from '../records/plan';
import type { JobProgress } from '../records/progress';
import type { JobResult, Share } from '../records/result';
import type { JobSummary } from '../records/summary';
import type { Task } from '../records/task';
import { addTests, describeSkips, tooFewTests } from '../records/tests';
import { shortfallOf } from '../wheels/wheel-info';
import type { Lookups } from './lookups';
import type { JobState, RunState } from './state';
import { jobTask } from './tasks';

const PARTITIONS_KEPT = 3;

function shardsOf(state: RunState, { job }: JobState): JobState[] {
  return state.jobs.filter((other) => job.shard && other.job.shard?.of === job.shard.of);
}

/**
 * The times by which a shard's tests are divided. New times change every shard's key, so a cell keeps an earlier
 * partition for as long as the cache has a pass of any of its shards under that.
 */
export async function partitionOf(
  state: RunState,
  current: JobState,
  { reuse, readBlob }: Lookups,
): Promise<Digest[] | undefined> {
  const [best, ...earlier] = current.job.shard?.partitions ?? [];
  for (const durations of earlier) {
    const passes = await mapConcurrently(shardsOf(state, current), REQUESTS_AT_ONCE, async (shard) =>
      reuse.hasPass(await jobTask(state, shard, readBlob, { durations })),
    );
    if (passes.includes(true)) return durations;
  }
  return best;
}

/** Keeps the partition that a shard had, and the times that it measured, for the plans of later runs. */
export async function rememberTimes(
  { work }: RunContext,
  { graph, pipeline }: RunPlan,
  task: Task,
  { failure, outputs }: JobResult,
): Promise<void> {
  const cell = graph.jobs[task.ordinal - 1]?.shard?.of;
  if (task.kind === 'prepare' || !task.shard || !cell || !graph.isCurrent) return;
  const { number, count, durations } = task.shard;
  await mendRecord(work, timingsKey(pipeline, cell), Timings, (record) => {
    const measured = (at: number) =>
      (at === number - 1 && !failure && outputs.durations) || (record?.latest[at] ?? null);
    const others = (record?.used ?? []).filter((other) => !isDeepStrictEqual(other, durations));
    return {
      latest: Array.from({ length: count }, (_, at) => measured(at)),
      used: [durations, ...others].slice(0, PARTITIONS_KEPT),
    };
  });
}

/** Once every shard of a cell has passed, fails the last if together they did not do what the cell must. */
export function vetShards(state: RunState, current: JobState): void {
  const shards = shardsOf(state, current);
  if (shards.length === 0 || !shards.every(({ succeeded }) => succeeded)) return;
  const failure = faultAmong(shards.map(({ progress }) => progress.share ?? { calls: [] }));
  if (failure) shards.at(-1)?.fail(failure);
}

function faultAmong(shares: readonly NonNullable<JobProgress['share']>[]): Failure | undefined {
  const [first = { calls: [] }] = shares;
  const calls = groupBy(
    shares.flatMap(({ calls }) => calls),
    ({ hash }) => hash,
  );
  const isWhole = (same: Share['calls']) =>
    same.length === shares.length && sum(same, ({ kept }) => kept) === same[0]?.collected;
  if (calls.size === 0 || ![...calls.values()].every(isWhole)) {
    const counts = shares.map(({ calls }) => sum(calls, ({ collected }) => collected)).join(', ');
    const message =
      `The shards did not all collect the same tests (they found ${counts}), so some may not have run. Give each test an ` +
      'id that is the same on every machine, with no random number, time or address in it, and run with --no-cache.';
    return { code: 'shards', message };
  }
  const tests = addTests(shares.flatMap(({ tests }) => tests ?? []));
  const tooFew =
    first.somePassed && tests.passed === 0 ? `No test passed.${describeSkips(tests)}` : tooFewTests(tests, first);
  if (tooFew) return { code: 'no-tests', message: `In all shards together: ${tooFew}` };
  if (!shares.every(({ isIdle }) => isIdle)) return undefined;
  const message = `No shard was ever seen to use its GPU.${describeSkips(tests)} To accept this, write allow: [gpu-unused].`;
  return { code: 'gpu-unused', message };
}

/** In the order in which one shard's status decides that of its cell. */
const DECIDING = ['running', 'failed', 'waiting', 'skipped', 'passed', 'cached'] as const;

export function asOneCell(id: string, shards: JobSummary[]): JobSummary {
  const [lead] = shards.toSorted(
    (a, b) => DECIDING.indexOf(a.status) - DECIDING.indexOf(b.status) || +b.flaky - +a.flaky,
  ) as [JobSummary];
  const results = shards.flatMap(({ result }) => result ?? []);
  const all = <T>(pick: (result: JobResult) => readonly T[] | undefined): T[] => [
    ...new Map(results.flatMap((result) => pick(result) ?? []).map((item) => [JSON.stringify(item), item])).values(),
  ];
  const uses = groupBy(
    all(({ wheelUse }) => wheelUse),
    ({ sha256 }) => sha256,
  );
  const result = lead.result && {
    ...lead.result,
    tests: addTests(results.flatMap(({ tests }) => tests ?? [])),
    warnings: all(({ warnings }) => warnings),
    accepted: all(({ accepted }) => accepted),
    gpuUse: results.find(({ gpuUse }) => gpuUse?.used)?.gpuUse ?? lead.result.gpuUse,
    // For each wheel, the shard that ran most of its code.
    wheelUse: [...uses.values()].flatMap(
      (same) => same.find((use) => !shortfallOf(use)) ?? same.find(({ imported }) => imported) ?? same.slice(0, 1),
    ),
  };
  return {
    ...lead,
    id,
    flaky: lead.flaky && lead.status === 'passed',
    seconds: sum(shards, ({ seconds }) => seconds),
    result,
    shards,
  };
}
