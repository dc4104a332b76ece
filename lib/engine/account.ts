// A run's state together with the full result of each attempt, which the progress record leaves out.

import { attemptName } from '../records/keys';
import type { Claim } from '../records/progress';
import type { Failure, Frozen, JobResult } from '../records/run';
import { sum } from './lanes';
import type { AnyJob, JobState, RunState } from './state';

/** What is known of each job's attempts: by ordinal, then by attempt. Attempt 0 is a result that was reused. */
export type FrozenResults = ReadonlyMap<number, ReadonlyMap<number, Partial<Frozen>>>;

/** For how long an attempt had a machine, as its backend tells. */
export interface MachineTime {
  /** The `attemptName` of the attempt. */
  readonly attempt: string;
  readonly seconds: number;
}

export class RunAccount {
  constructor(
    readonly state: RunState,
    private readonly frozen: FrozenResults,
    private readonly machineTimes: readonly MachineTime[] = [],
  ) {}

  /** An attempt that was cut short has left no result, and only its backend knows for how long it ran. */
  withMachineTimes(machineTimes: readonly MachineTime[] = []): RunAccount {
    return new RunAccount(this.state, this.frozen, machineTimes);
  }

  secondsOf({ ordinal }: JobState<AnyJob>, { attempt, ending }: Claim): number {
    if (ending) return ending.seconds;
    const name = attemptName({ attempt, ordinal });
    return sum(this.machineTimes, (time) => (time.attempt === name ? time.seconds : 0));
  }

  attempt({ ordinal }: JobState<AnyJob>, attempt: number): Partial<Frozen> {
    return this.frozen.get(ordinal)?.get(attempt) ?? {};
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

/** The attempt number under which a reused result is frozen. */
export const REUSED = 0;
