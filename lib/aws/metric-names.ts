export const METRIC_NAMESPACE = 'GpuWheels';
/** Its value is the name of the state machine. */
export const METRIC_DIMENSION = 'Pipeline';

export type MetricName = 'Runs' | 'FailedRuns' | 'GpuMinutes' | 'SavedGpuMinutes' | 'CacheHits' | 'EstimatedDollars';
