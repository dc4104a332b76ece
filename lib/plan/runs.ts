// Reads runs from the work store, in whichever format they were written.

import * as z from 'zod';
import { mapConcurrently } from '../base/collections';
import { CodedError, codeOf, InputError } from '../base/errors';
import { timeOfDigits } from '../base/text';
import { Channel } from '../channel/channel';
import { parseAccepted } from '../config/validate';
import { AnyPlan, readEarlierTask } from '../records/earlier/runs';
import { type AttemptAddress, REQUESTS_AT_ONCE, type RunContext, STARTED, sealed, workKeys } from '../records/layout';
import type { Deployment, RunPlan } from '../records/plan';
import { Task } from '../records/task';
import { parseRecord, readRecord, updateRecord } from '../store/records';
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

// A work store serves trusted pipelines or untrusted ones, never both: through a shared store, a pull request could
// forge the results of the pipeline that publishes. Synthesis sees only one app, so the store keeps the rule too.

const RUNS_CONSULTED = 100;

/** `trust.json`. It is written again on each day with a run, so that it expires no sooner than what runs have left. */
const Trust = z.object({ untrusted: z.boolean(), day: z.string() });

/** Refuses a pipeline whose work store belongs to the other kind. Writes nothing. */
export async function checkTrust(context: RunContext, { untrusted }: Deployment): Promise<void> {
  const recorded = await readRecord(context.work, workKeys.trust, Trust);
  if ((recorded?.untrusted ?? (await trustOfRuns(context))) === !untrusted) throw refusal(context, untrusted);
}

/** Marks the work store as that of this kind of pipeline. Of two kinds that race for a new store, one is refused. */
export async function recordTrust(context: RunContext, { untrusted }: Deployment): Promise<void> {
  const day = context.now().toISOString().slice(0, 10);
  await updateRecord(context.work, workKeys.trust, Trust, (recorded) => {
    if (recorded?.untrusted === !untrusted) throw refusal(context, untrusted);
    return recorded?.day === day ? recorded : { untrusted, day };
  });
}

/** A store with runs and no mark is untrusted only if all of its recent runs are. */
async function trustOfRuns(context: RunContext): Promise<boolean | undefined> {
  const read = (runId: string) =>
    findPlan(context.work, runId).catch((error: unknown) => {
      if (codeOf(error) !== 'bad-record' && codeOf(error) !== 'newer-format') throw error;
      return undefined;
    });
  const plans = await mapConcurrently(await listRuns(context, RUNS_CONSULTED), REQUESTS_AT_ONCE, read);
  const kinds = plans.flatMap((plan) => plan?.request.deployment.untrusted ?? []);
  return kinds.length > 0 ? kinds.every(Boolean) : undefined;
}

function refusal({ work }: RunContext, untrusted: boolean): InputError {
  const [own, other] = untrusted ? ['untrusted', 'a trusted'] : ['trusted', 'an untrusted'];
  return new InputError(
    `This pipeline is ${own}, and its work store ${work.location} belongs to ${other} one. In a shared store, a pull ` +
      'request could forge the results of a release. Give this pipeline a new workBucket of its own.',
  );
}
