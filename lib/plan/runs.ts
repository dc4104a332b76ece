// Reads runs from the work store, in whichever format they were written.

import { CodedError } from '../base/errors';
import { timeOfDigits } from '../base/units';
import { Channel } from '../channel/channel';
import { parseAccepted } from '../config/validate';
import { AnyPlan, readEarlierTask } from '../records/earlier/runs';
import { type AttemptAddress, type RunContext, STARTED, sealed, workKeys } from '../records/layout';
import type { RunPlan } from '../records/plan';
import { Task } from '../records/task';
import { parseRecord, readRecord } from '../store/records';
import type { Store } from '../store/store';
import { compile } from './compile';

/** Every step reads the plan, and to parse that of a large matrix costs far more than the rest of a step. */
let lastRead: { body: Buffer; plan: RunPlan } | undefined;

export async function findPlan(work: Store, runId: string): Promise<RunPlan | undefined> {
  const key = workKeys.plan(runId);
  const body = (await work.get(key))?.body;
  if (!body) return undefined;
  if (lastRead?.body.equals(body)) return lastRead.plan;
  const stored = parseRecord(`${work.location}/${key}`, body, AnyPlan).record;
  const plan =
    'graph' in stored
      ? stored
      : { ...compile(parseAccepted(stored.deployment.description), stored), seal: '', earlier: stored.format };
  lastRead = { body, plan };
  return plan;
}

export async function readPlan(work: Store, runId: string): Promise<RunPlan> {
  const plan = await findPlan(work, runId);
  if (!plan) throw new CodedError('no-such-run', `There is no run ${runId} in ${work.location}.`);
  return plan;
}

export async function readTask(work: Store, plan: RunPlan, address: AttemptAddress): Promise<Task> {
  const task = plan.earlier
    ? await readEarlierTask(work, plan, address)
    : await readRecord(work, workKeys.task(sealed(address, plan.seal)), Task);
  if (!task) throw noSuchAttempt(address);
  return task;
}

export function noSuchAttempt({ runId, ordinal, attempt }: AttemptAddress): CodedError {
  return new CodedError('no-such-run', `Run ${runId} has no attempt ${attempt} at its job number ${ordinal}.`);
}

/** The channel of a run, if it may read one. */
export function channelOf(context: RunContext, { graph }: Pick<RunPlan, 'graph'>): Channel | undefined {
  const { location } = graph.channel;
  return location === undefined ? undefined : new Channel(context.openStore(location));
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
