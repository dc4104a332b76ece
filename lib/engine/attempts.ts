// How an attempt ends. Its runner ran the user's code, and could write only under that attempt. So the lane collects
// from there what this kind of job may leave, checks each file against its hash, and freezes the result. The run
// believes only what is frozen.

import { mapConcurrently } from '../base/collections';
import type { Digest } from '../base/digest';
import { codeOf, messageOf } from '../base/errors';
import { readTask } from '../plan/runs';
import { REQUESTS_AT_ONCE, type RunContext, type SealedAddress, workKeys } from '../records/layout';
import type { RunPlan } from '../records/plan';
import { blobsOf, Frozen, type JobResult, type Outputs, RunnerResult } from '../records/result';
import { notesOf, type Task } from '../records/task';
import { createRecord, readRecord } from '../store/records';
import type { TransferOptions } from '../store/store';
import { parseFilename } from '../wheels/names';
import { CompilerCaches } from './cache/compilers';
import type { Reuse } from './cache/reuse';
import { rememberTimes } from './shards';

/** Why an attempt left no result, as far as its backend knows. */
export interface Loss {
  readonly message: string;
  /** For how long it had a machine: 0 if it never had one. */
  readonly seconds?: number;
  readonly kind?: Frozen['loss'];
}

export const STOPPED: Loss = { message: 'The run was stopped.', kind: 'stopped' };
const UNEXPLAINED: Loss = { message: 'The build ended without leaving a result.' };

/**
 * Records for good how an attempt ended, and updates the cache. An attempt with no result counts as lost. A result that
 * arrives later is never read, by this run or a later one.
 */
export async function freeze(
  context: RunContext,
  plan: RunPlan,
  address: SealedAddress,
  reuse: Reuse,
  explainLoss: (task: Task) => Loss | Promise<Loss> = () => UNEXPLAINED,
): Promise<Frozen> {
  const { work, now } = context;
  const task = await readTask(work, plan, address);
  const collected = await collect(context, address, task);
  let draft: Frozen;
  if (collected) draft = { result: await reuse.adopt(task, collected.result, collected.stored) };
  else {
    const loss = await explainLoss(task);
    const image = loss.kind === 'stopped' ? undefined : notesOf(task).image;
    const message = image ? `${loss.message} The job's image is ${image}.` : loss.message;
    draft = { result: lostResult(now(), { ...loss, message }), loss: loss.kind };
  }
  const frozen = await createRecord(work, workKeys.frozen(address), Frozen, { ...draft, ...notesOf(task) });
  await Promise.all([
    reuse.remember(task, frozen.result),
    rememberTimes(context, plan, task, frozen.result),
    task.kind !== 'prepare' && new CompilerCaches(context, plan).remember(task, frozen.result),
    // Only now, so that a step which is delivered twice finds either the files or the frozen result.
    mapConcurrently(collected?.stored ?? [], REQUESTS_AT_ONCE, ({ sha256 }) =>
      work.delete(workKeys.output(address, sha256)),
    ),
  ]);
  return frozen;
}

const LOG_HEADERS = { contentType: 'text/plain; charset=utf-8' };
const UNUSABLE = ['bad-record', 'newer-format', 'bad-wheel', 'hash-mismatch', 'missing-object'];

/**
 * Takes in what a runner has left, if it left a result: its files are copied to `blobs/`, and its log to the run's logs.
 * A result that cannot be read, or a file that is not what the result says, counts as a lost build.
 */
export async function collect(
  { work, now }: RunContext,
  address: SealedAddress,
  task: Task,
): Promise<{ result: JobResult; stored: readonly Digest[] } | undefined> {
  try {
    const left = await readRecord(work, workKeys.result(address), RunnerResult);
    if (!left) return undefined;
    const { stored, log, neverStarted, ...told } = left;
    const outputs = ownOutputs(task, told.outputs);
    // Other jobs and the channel make paths of these names.
    for (const { filename } of [...outputs.wheels, ...(outputs.compiled?.wheels ?? [])]) parseFilename(filename);
    // A job that ran cannot add to the run's budget.
    const result = { ...told, outputs, seconds: Math.max(0, told.seconds), log: log && workKeys.log(address) };
    const others = [told.artifacts, told.lock, told.opened, told.cacheDirs, told.compilerUse?.pack];
    const named = blobsOf(outputs, ...others).map(({ sha256 }) => sha256);
    const copy = (key: string, file: Digest, headers?: TransferOptions): Promise<void> =>
      work.copy(key, { ...file, store: work, key: workKeys.output(address, file.sha256) }, headers);
    const blobs = stored.filter(({ sha256 }) => named.includes(sha256));
    await Promise.all([
      log && copy(workKeys.log(address), log, LOG_HEADERS),
      mapConcurrently(blobs, REQUESTS_AT_ONCE, (blob) => copy(workKeys.blob(blob.sha256), blob)),
    ]);
    return { result, stored };
  } catch (error) {
    if (!UNUSABLE.includes(codeOf(error) ?? '')) throw error;
    const message = `What the job left cannot be used. ${messageOf(error)}`;
    return { result: lostResult(now(), { message }), stored: [] };
  }
}

/** Leaves out what this kind of job does not make, so that a test or a fixture cannot slip a wheel into the run. */
function ownOutputs(
  task: Task,
  { wheels, installed, fixture, result, compiled, prepared, durations }: Outputs,
): Outputs {
  if (task.kind === 'prepare') return { wheels: [], installed: [], prepared };
  const given = installed.filter((sha256) => task.wheels.some((wheel) => wheel.sha256 === sha256));
  const common = { wheels: [], installed: given, result };
  return { ...common, ...{ wheel: { wheels, compiled }, fixture: { fixture }, test: { durations } }[task.kind] };
}

function lostResult(now: Date, { message, seconds, kind }: Loss): JobResult {
  return {
    failure: { code: kind === 'stopped' ? 'stopped' : 'infrastructure', message },
    startedAt: new Date(now.getTime() - (seconds ?? 0) * 1000).toISOString(),
    seconds: seconds ?? 0,
    neverStarted: seconds === 0 || undefined,
    phases: {},
    outputs: { wheels: [], installed: [] },
  };
}
