import type { Attempt, RunState } from './state';
import type { RunSummary } from './summary';

/** On-demand list prices in us-east-1, November 2026. Compute that is not here is reported as unpriced. */
const DOLLARS_A_MINUTE = new Map([
  ['prepare', 0.005],
  ['cpu-small', 0.005],
  ['cpu-medium', 0.01],
  ['cpu-large', 0.02],
  ['cpu-xlarge', 0.0798],
  ['cpu-2xlarge', 0.2],
  ['gpu-small', 0.05],
]);

/** CodeBuild rounds each build up to a minute. */
export function billedMinutes(seconds: number): number {
  return Math.ceil(seconds / 60);
}

export function usageOf(state: RunState): RunSummary['usage'] {
  const minutes = ({ result }: Attempt): number => billedMinutes(result?.seconds ?? 0);
  const cached = state.jobs.filter(({ status }) => status === 'cached');
  const paid = state.attempts.filter((attempt) => minutes(attempt) > 0);
  const dollars = sum(paid, (attempt) => minutes(attempt) * (DOLLARS_A_MINUTE.get(attempt.task.compute) ?? 0));
  return {
    gpuMinutes: sum(paid.filter(onGpu), minutes),
    savedGpuMinutes: sum(cached, ({ job, result }) => (state.usesGpu(job) ? billedMinutes(result?.seconds ?? 0) : 0)),
    cacheHits: cached.length,
    dollars: Math.round(dollars * 1000) / 1000,
    unpriced: [...new Set(paid.map(({ task }) => task.compute))].filter((compute) => !DOLLARS_A_MINUTE.has(compute)),
  };
}

/** What is left of `maxGpuMinutes`. A build that left no account of itself may have used its whole timeout. */
export function gpuMinutesLeft(state: RunState): number {
  const limits = [state.plan.deployment.maxGpuMinutes, state.pipeline.maxGpuMinutes];
  const spent = sum(state.attempts.filter(onGpu), ({ task, result }) =>
    result?.neverStarted ? 0 : billedMinutes(result?.seconds || task.timeoutSeconds),
  );
  return Math.min(...limits.filter((limit) => limit !== undefined)) - spent;
}

function onGpu({ task }: Attempt): boolean {
  return task.kind !== 'prepare' && task.gpu;
}

function sum<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((total, item) => total + amount(item), 0);
}
