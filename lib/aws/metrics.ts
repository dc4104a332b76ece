import type { RunSummary } from '../run/summary';
import { METRIC_DIMENSION, METRIC_NAMESPACE, type MetricName } from './metric-names';

/** One log line in the embedded metric format. A run that was refused before it began has no summary. */
export function metricsLine(pipeline: string, summary: RunSummary | undefined, now: Date): string {
  const values: Record<MetricName, number> = {
    Runs: 1,
    FailedRuns: summary?.status === 'passed' ? 0 : 1,
    GpuMinutes: summary?.usage.gpuMinutes ?? 0,
    SavedGpuMinutes: summary?.usage.savedGpuMinutes ?? 0,
    CacheHits: summary?.usage.cacheHits ?? 0,
    EstimatedDollars: summary?.usage.dollars ?? 0,
  };
  const directive = {
    Namespace: METRIC_NAMESPACE,
    Dimensions: [[METRIC_DIMENSION]],
    Metrics: Object.keys(values).map((Name) => ({ Name })),
  };
  const _aws = { Timestamp: now.getTime(), CloudWatchMetrics: [directive] };
  return `${JSON.stringify({ _aws, [METRIC_DIMENSION]: pipeline, ...values })}\n`;
}
