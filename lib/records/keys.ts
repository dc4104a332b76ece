import { blobKey } from '../store/blobs';
import type { Store } from '../store/store';

/** All that a runner is told. The rest is in the work store. */
export interface AttemptAddress {
  readonly runId: string;
  /** The job's place in the run: 0 for `prepare`, then by `RunPlan.jobs`. */
  readonly ordinal: number;
  /** From 1. In a run of format 1, the number of the attempt's wave stands here. */
  readonly attempt: number;
}

/** What an attempt's records and its log stream are named after. */
export function attemptName({ attempt, ordinal }: Omit<AttemptAddress, 'runId'>): string {
  return `${attempt}-${ordinal}`;
}

/** Every attempt of every run, for a grant. */
const ANY = '*';

const attemptKey =
  (folder: string, ending: string) =>
  (address: AttemptAddress | typeof ANY): string =>
    address === ANY ? `runs/*/${folder}/*` : `runs/${address.runId}/${folder}/${attemptName(address)}${ending}`;

/** Where each thing lies in the work store. */
export const workKeys = {
  plan: (runId: string) => `runs/${runId}/plan.json`,
  progress: (runId: string) => `runs/${runId}/progress.json`,
  task: attemptKey('tasks', '.json'),
  result: attemptKey('results', '.json'),
  log: attemptKey('logs', '.log'),
  frozen: attemptKey('frozen', '.json'),
  verdict: (runId: string) => `runs/${runId}/verdict.json`,
  summary: (runId: string) => `runs/${runId}/summary.json`,
  report: (runId: string) => `runs/${runId}/report.html`,
  /** On AWS: the run's notice and metrics went out. */
  announced: (runId: string) => `runs/${runId}/announced`,
  /** One small object for each run, under a prefix that is cheap to list. */
  started: (startedAt: string, runId: string) => `${STARTED}${startedAt.replace(/\D/g, '')}-${runId}`,
  /** Whether the store's pipelines are untrusted. */
  trust: 'trust.json',
  trigger: (hash: string) => `triggers/${hash}.json`,
  blob: blobKey,
  /** The archive of a git checkout. */
  checkout: (hash: string) => `checkouts/${hash}.json`,
  cache: (key: string) => `cache/${key}.json`,
  /** What a cell last ran with. */
  cell: (hash: string) => `cache/cells/${hash}.json`,
  /** The last results of each cell of a pipeline. */
  history: (hash: string) => `cache/history/${hash}.json`,
};

/** The prefix of `workKeys.started`. */
export const STARTED = 'started/';

/** What a role may do in the work store, as patterns of keys. */
export interface WorkAccess {
  readonly read: readonly string[];
  readonly write: readonly string[];
  readonly remove?: readonly string[];
}

const RUNS = 'runs/*';
const CACHE = 'cache/*';
const BLOBS = workKeys.blob(ANY);

/** Who reads and writes which keys. The roles of a stack are granted exactly this. */
export const WORK_ACCESS: Readonly<Record<'plan' | 'next' | 'conclude' | 'runner' | 'prepare', WorkAccess>> = {
  plan: {
    // A replay is planned from the summaries of earlier runs, whose locks must still be there.
    read: [workKeys.plan(ANY), workKeys.trigger(ANY), workKeys.summary(ANY), workKeys.trust, BLOBS],
    write: [workKeys.plan(ANY), workKeys.trigger(ANY), workKeys.trust, `${STARTED}*`],
  },
  next: {
    read: [RUNS, BLOBS, CACHE],
    write: [workKeys.progress(ANY), workKeys.task(ANY), workKeys.frozen(ANY), BLOBS, CACHE],
  },
  conclude: {
    read: [RUNS, BLOBS, workKeys.history(ANY)],
    write: [
      workKeys.verdict(ANY),
      workKeys.summary(ANY),
      workKeys.report(ANY),
      workKeys.announced(ANY),
      workKeys.history(ANY),
    ],
    remove: [workKeys.announced(ANY)],
  },
  // A runner runs the user's code. It cannot read the progress record, which holds the tokens of parked lanes.
  runner: {
    read: [workKeys.plan(ANY), workKeys.task(ANY), workKeys.result(ANY), workKeys.log(ANY), BLOBS],
    write: [workKeys.result(ANY), workKeys.log(ANY), BLOBS],
  },
  // `prepare` has this as well. No job may have it, or one could choose the files of later runs' sources.
  prepare: { read: [workKeys.checkout(ANY)], write: [workKeys.checkout(ANY)] },
};

/** The outside world, as Plan, Next and Conclude see it. */
export interface RunContext {
  readonly work: Store;
  /** Opens a channel, or the prefix that a `from` run tests. */
  openStore(location: string): Store;
  now(): Date;
}

/** How many small requests one step sends to a store at a time. */
export const REQUESTS_AT_ONCE = 16;
