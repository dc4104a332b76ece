// Reads runs from the work store, in whichever format they were written.
import { mapConcurrently, remembered } from '../base/collections';
import { CodedError } from '../base/errors';
import { timeOfDigits } from '../base/units';
import type { Pipeline } from '../config/pipeline';
import { parsePipeline } from '../config/validate';
import { AnyPlan, readWaves, readWaveTask } from '../records/earlier/waves';
import { type AttemptAddress, REQUESTS_AT_ONCE, type RunContext, STARTED, workKeys } from '../records/keys';
import { Progress } from '../records/progress';
import { Frozen, type RunPlan, type Task } from '../records/run';
import { readRecord } from '../store/records';
import type { Store } from '../store/store';
import { REUSED, RunAccount } from './account';
import { endingOf, noSuchAttempt, notesOf, readRecordedTask, readResult } from './attempts';
import { RunState } from './state';

export function findPlan(work: Store, runId: string): Promise<RunPlan | undefined> {
  return readRecord(work, workKeys.plan(runId), AnyPlan);
}

export async function readPlan(work: Store, runId: string): Promise<RunPlan> {
  const plan = await findPlan(work, runId);
  if (!plan) throw new CodedError('no-such-run', `There is no run ${runId} in ${work.location}.`);
  return plan;
}

export async function readTask(work: Store, address: AttemptAddress): Promise<{ plan: RunPlan; task: Task }> {
  const plan = await readPlan(work, address.runId);
  return { plan, task: await (plan.inWaves ? readWaveTask(work, plan, address) : readRecordedTask(work, address)) };
}

/** Every step needs the pipeline, and expanding a large matrix costs far more than the rest of a step. */
let lastParsed: { description: string; pipeline: Pipeline } | undefined;

export function parseDescription(description: string, name: string): Pipeline {
  if (lastParsed?.description !== description) lastParsed = { description, pipeline: parsePipeline(description, name) };
  return lastParsed.pipeline;
}

export function pipelineOf({ id, deployment }: RunPlan): Pipeline {
  return parseDescription(deployment.description, `the pipeline of run ${id}`);
}

/** Without `progress`, the state in which the run begins. */
export function stateOf(plan: RunPlan, progress?: Progress): RunState {
  return new RunState(plan, pipelineOf(plan), progress);
}

/** `live` adds results that runners have written and no lane has frozen yet. Show those, but never publish by them. */
export async function readAccount(context: RunContext, plan: RunPlan, { live = false } = {}): Promise<RunAccount> {
  const { work } = context;
  const { state, frozen } = plan.inWaves ? await readWaves(work, stateOf(plan)) : await readAttempts(work, plan);
  await mapConcurrently(live ? state.all : [], REQUESTS_AT_ONCE, async (current) => {
    const { running } = current;
    if (!running) return;
    const address = state.addressOf(current, running.attempt);
    const [{ task }, result] = await Promise.all([readTask(work, address), readResult(context, address)]);
    remembered(frozen, current.ordinal, () => new Map()).set(running.attempt, { ...notesOf(task), result });
    if (!result) return;
    running.ending = endingOf({ result });
    state.handOver(current, { result });
  });
  return new RunAccount(state, frozen);
}

/** A frozen record never changes, so a command that watches a run reads each of them once. */
const frozenSeen = new WeakMap<Store, Map<string, Frozen>>();

async function readAttempts(work: Store, plan: RunPlan): ReturnType<typeof readWaves> {
  const state = stateOf(plan, await readRecord(work, workKeys.progress(plan.id), Progress));
  const seen = frozenSeen.get(work) ?? new Map<string, Frozen>();
  frozenSeen.set(work, seen);
  const addresses = state.all.flatMap((current) => {
    const ended = current.attempts.flatMap(({ attempt, ending }) => (ending ? attempt : []));
    return [...(current.progress.reused ? [REUSED] : []), ...ended].map((attempt) => state.addressOf(current, attempt));
  });
  const frozen = new Map<number, Map<number, Partial<Frozen>>>();
  await mapConcurrently(addresses, REQUESTS_AT_ONCE, async (address) => {
    const key = workKeys.frozen(address);
    const record = seen.get(key) ?? (await readRecord(work, key, Frozen));
    if (!record) throw noSuchAttempt(address);
    seen.set(key, record);
    remembered(frozen, address.ordinal, () => new Map()).set(address.attempt, record);
  });
  return { state, frozen };
}

/** The ids of the runs that started last, newest first. They go by sequence number, which no clock can upset. */
export async function listRuns({ work }: RunContext, limit: number): Promise<string[]> {
  return (await startedKeys(work)).slice(0, limit).map((key) => key.slice(key.indexOf('-') + 1));
}

/** The highest sequence number that a run of this store has, or 0. */
export async function lastSequence(work: Store): Promise<number> {
  const [key = ''] = await startedKeys(work);
  return timeOfDigits(key.slice(STARTED.length).split('-')[0] ?? '')?.getTime() ?? 0;
}

/** Enters a run in the list of runs. */
export async function markStarted(work: Store, { id, sequence, startedAt }: RunPlan): Promise<void> {
  await work.create(workKeys.started(new Date(sequence ?? startedAt).toISOString(), id), '');
}

async function startedKeys(work: Store): Promise<string[]> {
  const keys: string[] = [];
  for await (const { key } of work.list(STARTED)) keys.push(key);
  return keys.sort().reverse();
}
