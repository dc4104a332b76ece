// Reads runs from the work store.
import { mapConcurrently } from '../base/concurrency';
import { CodedError } from '../base/errors';
import { parsePipeline } from '../config';
import type { Pipeline } from '../config/pipeline';
import { createRecord, readRecord } from '../store/records';
import type { Store } from '../store/store';
import { REQUESTS_AT_ONCE, type RunContext } from './context';
import { type TaskAddress, workKeys } from './keys';
import { JobResult, RunPlan, type Task, Wave } from './records';
import { RunState } from './state';

export async function readPlan(work: Store, runId: string): Promise<RunPlan> {
  const plan = await readRecord(work, workKeys.plan(runId), RunPlan);
  if (!plan) throw new CodedError('no-such-run', `There is no run ${runId} in ${work.location}.`);
  return plan;
}

/** Every wave needs the pipeline, and expanding a large matrix costs about as much as the rest of the wave. */
let lastParsed: { description: string; pipeline: Pipeline } | undefined;

export function emptyState(plan: RunPlan): RunState {
  const { description } = plan.deployment;
  if (lastParsed?.description !== description) {
    lastParsed = { description, pipeline: parsePipeline(description, `the pipeline of run ${plan.id}`) };
  }
  return new RunState(plan, lastParsed.pipeline);
}

/** The run after its first `waves` waves, or after all that there are. */
export async function readState(work: Store, plan: RunPlan, waves = Number.POSITIVE_INFINITY): Promise<RunState> {
  const state = emptyState(plan);
  for (let number = 0; number < waves; number++) {
    const wave = await readRecord(work, workKeys.wave(plan.id, number), Wave);
    if (wave) state.apply(wave);
    else if (Number.isFinite(waves)) throw new CodedError('no-such-run', `Run ${plan.id} has no wave ${number}.`);
    else break;
  }
  return state;
}

/** What the runners of the newest wave have written so far. A result that cannot be read counts as a lost build. */
export function readResults({ work, now }: RunContext, state: RunState): Promise<(JobResult | undefined)[]> {
  return mapConcurrently(state.lastWave, REQUESTS_AT_ONCE, ({ wave, task }) =>
    readRecord(work, workKeys.result({ runId: state.plan.id, wave, ordinal: task.ordinal }), JobResult).catch(
      (error: unknown) => {
        if (error instanceof CodedError && error.code === 'bad-record') return lostResult(now(), error.message);
        throw error;
      },
    ),
  );
}

export async function readTask(work: Store, address: TaskAddress): Promise<{ plan: RunPlan; task: Task }> {
  const { runId, wave, ordinal } = address;
  const [plan, record] = await Promise.all([readPlan(work, runId), readRecord(work, workKeys.wave(runId, wave), Wave)]);
  const task = record?.tasks.find((task) => task.ordinal === ordinal);
  if (!task) throw new CodedError('no-such-run', `Wave ${wave} of run ${runId} has no job number ${ordinal}.`);
  return { plan, task };
}

/** The ids of the newest runs, newest first. */
export async function listRuns({ work }: RunContext, limit: number): Promise<string[]> {
  const keys: string[] = [];
  for await (const { key } of work.list('started/')) keys.push(key);
  return keys
    .sort()
    .reverse()
    .slice(0, limit)
    .map((key) => key.slice(key.indexOf('-') + 1));
}

export function lostResult(now: Date, message: string): JobResult {
  return {
    failure: { code: 'infrastructure', message },
    startedAt: now.toISOString(),
    seconds: 0,
    phases: {},
    outputs: { wheels: [], installed: [] },
  };
}

/** Says why a build left no result, and how long it ran if that is known. If it did leave one, that stands. */
export async function recordLostTask(
  context: RunContext,
  address: TaskAddress,
  message: string,
  seconds?: number,
): Promise<void> {
  const key = workKeys.result(address);
  if (await context.work.head(key)) return;
  const { task } = await readTask(context.work, address);
  const image = task.kind === 'prepare' ? undefined : task.settings.image;
  const told = image ? `${message} The job's image is ${image}.` : message;
  const lost = lostResult(new Date(context.now().getTime() - (seconds ?? 0) * 1000), told);
  await createRecord(context.work, key, JobResult, { ...lost, seconds: seconds ?? 0, neverStarted: seconds === 0 });
}
