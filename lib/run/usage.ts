import type { RunAccount } from './account';
import { billedMinutes, sum } from './budget';
import type { AnyJob, JobState } from './state';
import type { RunSummary } from './summary';

export function usageOf(account: RunAccount): RunSummary['usage'] {
  const { state } = account;
  const minutes = (job: JobState<AnyJob>): number =>
    sum(job.progress.claims, (claim) => billedMinutes(account.secondsOf(job, claim)));
  const paid = state.all.filter((job) => minutes(job) > 0);
  const cached = state.jobs.filter(({ status }) => status === 'cached');
  const dollars = sum(paid, (job) => minutes(job) * (job.machine.dollarsPerMinute ?? 0));
  const unpriced = paid.flatMap(({ machine }) => (machine.dollarsPerMinute === undefined ? machine.name : []));
  return {
    gpuMinutes: sum(paid, (job) => (state.usesGpu(job) ? minutes(job) : 0)),
    savedGpuMinutes: sum(cached, (job) => (state.usesGpu(job) ? billedMinutes(account.result(job)?.seconds ?? 0) : 0)),
    cacheHits: cached.length,
    dollars: Math.round(dollars * 1000) / 1000,
    unpriced: [...new Set(unpriced)],
  };
}
