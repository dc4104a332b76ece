// `maxGpuMinutes`. An attempt starts only if its whole timeout fits, and gives back what it did not use when it ends.

import type { Failure } from './records';
import type { AnyJob, JobState, RunState } from './state';

/** CodeBuild rounds each build up to a minute. */
export function billedMinutes(seconds: number): number {
  return Math.ceil(seconds / 60);
}

/** The most GPU minutes that one attempt at a job can take. */
export function gpuMinutesOf(state: RunState, current: JobState<AnyJob>): number {
  return state.usesGpu(current) ? billedMinutes(current.job.timeoutSeconds) : 0;
}

/** What the attempts that have ended leave of the budget. One that left no account may have used its whole timeout. */
export function gpuMinutesLeft(state: RunState): number {
  const { deployment, replay } = state.plan;
  const limits = [deployment.maxGpuMinutes, state.pipeline.maxGpuMinutes, replay?.probe?.maxGpuMinutes];
  const spentBy = ({ job, progress }: JobState): number =>
    sum(progress.claims, ({ ending }) =>
      !ending || ending.neverStarted ? 0 : billedMinutes(ending.seconds || job.timeoutSeconds),
    );
  const spent = sum(state.jobs, (job) => (state.usesGpu(job) ? spentBy(job) : 0));
  return Math.max(0, Math.min(...limits.filter((limit) => limit !== undefined)) - spent);
}

/** Why an attempt can never start with so few GPU minutes left. */
export function refuseBudget(minutes: number, minutesLeft: number): Failure | undefined {
  if (minutes <= minutesLeft) return undefined;
  const message =
    `It may take ${minutes} GPU minutes, and ${minutesLeft} of maxGpuMinutes are left. ` +
    'Shorten its timeout, or raise maxGpuMinutes.';
  return { code: 'budget', message };
}

export function sum<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((total, item) => total + amount(item), 0);
}
