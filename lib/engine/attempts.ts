// An attempt has three records: its task, the result that its runner writes, and a "frozen" copy of that result. The
// lane makes the copy once, when the attempt ends, and the run believes only the copy.
import { CodedError, codeOf, messageOf } from '../base/errors';
import type { Job } from '../config/pipeline';
import type { RunContext } from '../records/keys';
import { type AttemptAddress, workKeys } from '../records/keys';
import type { Ending } from '../records/progress';
import { Frozen, JobResult, Task } from '../records/run';
import { createRecord, readRecord } from '../store/records';
import type { Store } from '../store/store';
import type { Reuse } from './cache/reuse';

/** Why an attempt left no result, as far as its backend knows. */
export interface Loss {
  readonly message: string;
  /** For how long it had a machine: 0 if it never had one. */
  readonly seconds?: number;
  readonly kind?: Frozen['loss'];
}

/** The exit status of a runner that did nothing, because its machine came after the run had stopped waiting for one. */
export const STARTED_LATE = 75;

export const STOPPED: Loss = { message: 'The run was stopped.', kind: 'stopped' };
const UNEXPLAINED: Loss = { message: 'The build ended without leaving a result.' };

export async function readRecordedTask(work: Store, address: AttemptAddress): Promise<Task> {
  const task = await readRecord(work, workKeys.task(address), Task);
  if (!task) throw noSuchAttempt(address);
  return task;
}

export function noSuchAttempt({ runId, ordinal, attempt }: AttemptAddress): CodedError {
  return new CodedError('no-such-run', `Run ${runId} has no attempt ${attempt} at its job number ${ordinal}.`);
}

/** What the runner has written, if anything. A result that cannot be read counts as a lost build. */
export function readResult({ work, now }: RunContext, address: AttemptAddress): Promise<JobResult | undefined> {
  return readRecord(work, workKeys.result(address), JobResult).catch((error: unknown) => {
    if (codeOf(error) !== 'bad-record') throw error;
    return lostResult(now(), { message: messageOf(error) });
  });
}

/**
 * Records for good how an attempt ended, and updates the cache. An attempt with no result counts as lost. A result that
 * arrives later is never read, by this run or a later one. `job` is absent for `prepare`, which is never cached.
 */
export async function freeze(
  context: RunContext,
  address: AttemptAddress,
  job: Job | undefined,
  reuse: Reuse,
  explainLoss: (task: Task) => Loss | Promise<Loss> = () => UNEXPLAINED,
): Promise<Frozen> {
  const { work, now } = context;
  const [task, result] = await Promise.all([readRecordedTask(work, address), readResult(context, address)]);
  const cacheable = job && task.kind !== 'prepare' ? { job, task } : undefined;
  let draft: Frozen;
  if (result && cacheable) {
    draft = { result: await reuse.adopt(cacheable.job, cacheable.task, result) };
  } else if (result) {
    await reuse.keep(result);
    draft = { result };
  } else {
    const loss = await explainLoss(task);
    const image = loss.kind === 'stopped' ? undefined : cacheable?.task.settings.image;
    const message = image ? `${loss.message} The job's image is ${image}.` : loss.message;
    draft = { result: lostResult(now(), { ...loss, message }), loss: loss.kind };
  }
  const frozen = await createRecord(work, workKeys.frozen(address), Frozen, { ...draft, ...notesOf(task) });
  if (cacheable) await reuse.remember(cacheable.job, cacheable.task, frozen.result);
  return frozen;
}

/** What the summary and the release need of an attempt's task. */
export function notesOf(task: Task): Pick<Frozen, 'image' | 'keys'> {
  return task.kind === 'prepare' ? {} : { image: task.settings.image, keys: task.keys };
}

export function endingOf({ result, loss }: Frozen): Ending {
  const { failure, seconds, neverStarted } = result;
  const is = (kind: Frozen['loss']): true | undefined => loss === kind || undefined;
  return { failure: failure?.code, seconds, neverStarted, final: is('no-quota'), noSpot: is('no-spot') };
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
