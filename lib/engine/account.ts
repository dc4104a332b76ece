// A run's state together with the full result of each attempt, which the progress record leaves out.

import { mapConcurrently, sum } from '../base/collections';
import { noSuchAttempt, readTask } from '../plan/runs';
import type { Failure } from '../records/codes';
import { readEarlierResult, readWaves } from '../records/earlier/runs';
import { attemptName, REQUESTS_AT_ONCE, REUSED, type RunContext, workKeys } from '../records/layout';
import type { RunPlan } from '../records/plan';
import { type Claim, endingOf, Progress } from '../records/progress';
import { Frozen, type JobResult } from '../records/result';
import { notesOf } from '../records/task';
import { readRecord } from '../store/records';
import type { Store } from '../store/store';
import { collect } from './attempts';
import { type AnyJob, type JobState, RunState } from './state';

/** For how long an attempt had a machine, as its backend tells. */
export interface MachineTime {
  /** The `attemptName` of the attempt. */
  readonly attempt: string;
  readonly seconds: number;
}

export class RunAccount {
  constructor(
    readonly state: RunState,
    /** By `attemptName`. */
    private readonly frozen: ReadonlyMap<string, Partial<Frozen>>,
    /** An attempt that was cut short has left no result, and only its backend knows for how long it ran. */
    private readonly machineTimes: readonly MachineTime[],
  ) {}

  secondsOf({ ordinal }: JobState<AnyJob>, { attempt, ending }: Claim): number {
    if (ending) return ending.seconds;
    const name = attemptName({ attempt, ordinal });
    return sum(this.machineTimes, (time) => (time.attempt === name ? time.seconds : 0));
  }

  attempt({ ordinal }: JobState<AnyJob>, attempt: number): Partial<Frozen> {
    return this.frozen.get(attemptName({ ordinal, attempt })) ?? {};
  }

  /** The record that counts for a job: the reused one, or its last attempt's. */
  of(current: JobState<AnyJob>): Partial<Frozen> {
    const last = current.progress.reused ? REUSED : current.attempts.at(-1)?.attempt;
    return last === undefined ? {} : this.attempt(current, last);
  }

  result(current: JobState<AnyJob>): JobResult | undefined {
    return this.of(current).result;
  }

  failure(current: JobState<AnyJob>): Failure | undefined {
    const { decision } = current.progress;
    if (current.status !== 'failed') return undefined;
    const failure = decision?.failure ?? this.result(current)?.failure;
    return failure && decision?.reason ? { ...failure, message: `${failure.message} ${decision.reason}` } : failure;
  }
}

/** With `collecting`, the results that no lane has frozen are taken in too. Show those, but never publish by them. */
export async function readAccount(
  context: RunContext,
  plan: RunPlan,
  { collecting = false, machineTimes = [] as readonly MachineTime[] } = {},
): Promise<RunAccount> {
  const { work } = context;
  const [progress, frozen] = await (plan.earlier === 1 ? readWaves : readAttempts)(work, plan);
  const state = new RunState(plan, progress);
  await mapConcurrently(state.all, REQUESTS_AT_ONCE, async (current) => {
    const { running } = current;
    if (!running) return;
    const address = state.addressOf(current, running.attempt);
    const task = await readTask(work, plan, address);
    const collected = collecting && !plan.earlier ? await collect(context, address, task) : undefined;
    // A lane freezes a result and removes its files before it writes the progress, and may have been cut short between.
    const settled = collected && (await readRecord(work, workKeys.frozen(address), Frozen));
    const result = plan.earlier ? await readEarlierResult(work, address) : (settled ?? collected)?.result;
    frozen.set(attemptName(address), { ...notesOf(task), result });
    if (!result) return;
    running.ending = endingOf({ result });
    state.handOver(current, { result });
  });
  return new RunAccount(state, frozen, machineTimes);
}

/** A frozen record never changes, so a command that watches a run reads each of them once. */
const frozenSeen = new WeakMap<Store, Map<string, Frozen>>();

async function readAttempts(work: Store, plan: RunPlan): ReturnType<typeof readWaves> {
  const state = new RunState(plan, await readRecord(work, workKeys.progress(plan.id), Progress));
  const seen = frozenSeen.get(work) ?? new Map<string, Frozen>();
  frozenSeen.set(work, seen);
  const addresses = state.all.flatMap(({ ordinal, attempts, progress }) => {
    const ended = attempts.flatMap(({ attempt, ending }) => (ending ? attempt : []));
    return [...(progress.reused ? [REUSED] : []), ...ended].map((attempt) => ({ runId: plan.id, ordinal, attempt }));
  });
  const frozen = await mapConcurrently(addresses, REQUESTS_AT_ONCE, async (address) => {
    const key = workKeys.frozen(address);
    const record = seen.get(key) ?? (await readRecord(work, key, Frozen));
    if (!record) throw noSuchAttempt(address);
    seen.set(key, record);
    return [attemptName(address), record] as const;
  });
  return [state.progress, new Map(frozen)];
}
