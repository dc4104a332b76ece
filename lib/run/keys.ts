/** Where each thing lies in the work store. The roles of the stack are granted by these same patterns. */
export const workKeys = {
  plan: (runId: string) => `runs/${runId}/plan.json`,
  wave: (runId: string, wave: number | '*') => `runs/${runId}/waves/${wave}.json`,
  result: ({ runId, wave, ordinal }: TaskAddress) => `runs/${runId}/results/${wave}-${ordinal}.json`,
  log: ({ runId, wave, ordinal }: TaskAddress) => `runs/${runId}/logs/${wave}-${ordinal}.log`,
  verdict: (runId: string) => `runs/${runId}/verdict.json`,
  summary: (runId: string) => `runs/${runId}/summary.json`,
  report: (runId: string) => `runs/${runId}/report.html`,
  /** On AWS: the run's notice and metrics went out. */
  announced: (runId: string) => `runs/${runId}/announced`,
  /** One small object for each run, under a prefix that is cheap to list. */
  started: (startedAt: string, runId: string) => `started/${startedAt.replace(/\D/g, '')}-${runId}`,
  trigger: (hash: string) => `triggers/${hash}.json`,
  blob: (sha256: string) => `blobs/${sha256}`,
  cache: (key: string) => `cache/${key}.json`,
  /** What a cell last ran with. */
  cell: (hash: string) => `cache/cells/${hash}.json`,
};

/** All that a runner is told. The rest is in the work store. */
export interface TaskAddress {
  readonly runId: string;
  readonly wave: number;
  readonly ordinal: number;
}
