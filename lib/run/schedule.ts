import { mapConcurrently } from '../base/concurrency';
import { createRecord, readRecord } from '../store/records';
import { REQUESTS_AT_ONCE, type RunContext } from './context';
import { workKeys } from './keys';
import { channelOf, lookupsOf } from './lookups';
import { nextWave } from './next-wave';
import { type Decision, Wave } from './records';
import { Cache, holdsBlob } from './reuse/cache';
import { lostResult, readPlan, readResults, readState } from './runs';
import type { RunState } from './state';

export interface ScheduleOptions {
  /** How many more tasks whoever drives the run can start. */
  room?(tasksStarted: number): Promise<number>;
  /** Keep the passes so far and start nothing more. */
  readonly stopping?: boolean;
}

const LOST = 'The build ended without leaving a result.';
const STOPPED = { code: 'stopped', message: 'The run was stopped.' } as const;

/** Creates a wave, which freezes the results of the one before. Asked again, it gives the same wave. */
export async function schedule(
  context: RunContext,
  { runId, wave: number }: { runId: string; wave: number },
  options: ScheduleOptions = {},
): Promise<Wave> {
  const { work } = context;
  const key = workKeys.wave(runId, number);
  const state = await readState(work, await readPlan(work, runId), number);
  const cache = new Cache(context, state.plan.pipeline);
  const wave =
    (await readRecord(work, key, Wave)) ??
    (await createRecord(work, key, Wave, await draftWave(context, state, cache, options)));

  // Only frozen results are remembered: a late one, which this run counted as lost, must not pass the next run.
  await mapConcurrently(state.lastWave.entries(), REQUESTS_AT_ONCE, async ([index, { task }]) => {
    const result = wave.results[index];
    if (!result || task.kind === 'prepare') return;
    await cache.remember(state.get(task.id).job, task, result, state.plan.startedAt);
  });
  return wave;
}

async function draftWave(context: RunContext, state: RunState, cache: Cache, options: ScheduleOptions): Promise<Wave> {
  const lost = lostResult(context.now(), LOST);
  const missing = options.stopping ? { ...lost, failure: STOPPED } : lost;
  const results = (await readResults(context, state)).map((result) => result ?? missing);
  if (options.stopping) return { results, decisions: [], tasks: [] };
  state.settle(results);
  const room = await options.room?.(state.attempts.length);
  const { decisions, tasks } = await nextWave(state, lookupsOf(context, state.plan), room);

  // Runners read the work store alone, so all that the wave leans on must be there before the wave is.
  await fetchPublished(context, state, decisions);
  await cache.renew([...results, ...decisions.flatMap(({ result }) => result ?? [])]);
  return { results, decisions, tasks };
}

async function fetchPublished(context: RunContext, state: RunState, decisions: Decision[]): Promise<void> {
  const wheels = decisions
    .filter(({ origin }) => origin === 'channel')
    .flatMap(({ ordinal, result }) =>
      (result?.outputs.wheels ?? []).map((wheel) => ({ ...wheel, index: state.jobs[ordinal - 1]?.job.index })),
    );
  const channel = wheels.length > 0 ? channelOf(context, state.plan) : undefined;
  const files = wheels.flatMap((wheel) => Object.values(channel?.locate(wheel) ?? {}));
  await mapConcurrently(files, REQUESTS_AT_ONCE, async (file) => {
    if (!(await holdsBlob(context.work, file))) await context.work.copy(workKeys.blob(file.sha256), file);
  });
}
