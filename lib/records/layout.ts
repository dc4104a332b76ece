// Where each thing lies in the work store, who may touch it, and for how long it stays.

import { createHmac } from 'node:crypto';
import * as z from 'zod';
import type { Digest } from '../base/digest';
import { codeOf } from '../base/errors';
import { MAX_CACHE_DAYS } from '../config/limits';
import { blobKey } from '../store/blobs';
import { inFormat, updateRecord } from '../store/records';
import type { Store } from '../store/store';

/** The outside world, as Plan, Next and Conclude see it. */
export interface RunContext {
  readonly work: Store;
  /** Opens a channel, or the prefix that a `from` run tests. */
  openStore(location: string): Store;
  now(): Date;
}

/** How many small requests one step sends to a store at a time. */
export const REQUESTS_AT_ONCE = 16;

/** The records under `runs/` have a format number of their own. `earlier/` reads those of earlier releases. */
export function runRecord<Schema extends z.ZodType>(schema: Schema): Schema {
  return inFormat(3, schema);
}

export const texts = z.record(z.string(), z.string());

export type ReadBlob = (blob: Digest) => Promise<Buffer>;

/** The work store expires an object this long after it was written. */
export const WORK_LIFETIME = MAX_CACHE_DAYS * 24 * 60 * 60 * 1000;

/** The size tells a file that a crash cut short. Whoever reads the blob checks its hash. */
export async function holdsBlob(work: Store, { sha256, size }: Digest): Promise<boolean> {
  return (await work.head(blobKey(sha256)))?.size === size;
}

export interface AttemptAddress {
  readonly runId: string;
  /** The job's place in the run: 0 for `prepare`, then by `Graph.jobs`. */
  readonly ordinal: number;
  /** From 1. In a run of format 1, the number of the attempt's wave stands here. */
  readonly attempt: number;
}

/** The attempt number under which a reused result is frozen. */
export const REUSED = 0;

/** What an attempt's frozen result, its log and its log stream are named after. */
export function attemptName({ attempt, ordinal }: Omit<AttemptAddress, 'runId'>): string {
  return `${attempt}-${ordinal}`;
}

/** All that a runner needs to be told. Without the token, nobody who may not list the store can find the attempt. */
export interface AttemptFolder {
  readonly runId: string;
  readonly token: string;
}

export type SealedAddress = AttemptAddress & AttemptFolder;

/** A token has 128 bits, and tells nothing of the run's other tokens. `seal` is the run's random secret. */
export function sealed(address: AttemptAddress, seal: string): SealedAddress {
  return { ...address, token: createHmac('sha256', seal).update(attemptName(address)).digest('hex').slice(0, 32) };
}

export const workKeys = {
  plan: (runId: string) => `runs/${runId}/plan.json`,
  progress: (runId: string) => `runs/${runId}/progress.json`,
  task: ({ runId, token }: AttemptFolder) => `runs/${runId}/attempts/${token}/task.json`,
  /** What a runner stores: its result, and each of its outputs under that file's SHA-256. */
  output: ({ runId, token }: AttemptFolder, name: string) => `runs/${runId}/attempts/${token}/out/${name}`,
  result: (folder: AttemptFolder): string => workKeys.output(folder, 'result.json'),
  log: (address: AttemptAddress) => `runs/${address.runId}/logs/${attemptName(address)}.log`,
  frozen: (address: AttemptAddress) => `runs/${address.runId}/frozen/${attemptName(address)}.json`,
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
  cache: (key: string) => `cache/${key}.json`,
  /** The latest passes whose sources had the same outline, and what each of them opened. */
  opened: (key: string) => `cache/opened/${key}.json`,
  /** What a cell last ran with. */
  cell: (hash: string) => `cache/cells/${hash}.json`,
  /** The compiler caches of a job's cells. */
  compilers: (hash: string) => `cache/compilers/${hash}.json`,
  /** The archives of a repository's latest checkouts. */
  checkouts: (hash: string) => `cache/checkouts/${hash}.json`,
  /** How long the tests of a cell with shards took. */
  timings: (hash: string) => `cache/timings/${hash}.json`,
  /** The last results of each cell of a pipeline. */
  history: (hash: string) => `cache/history/${hash}.json`,
};

/** The prefix of `workKeys.started`. */
export const STARTED = 'started/';

/** What a role may do in the work store, as patterns of keys. */
export interface WorkAccess {
  readonly read: readonly string[];
  readonly write?: readonly string[];
  readonly remove?: readonly string[];
  /** The role may not list the store, so S3 refuses it a key that is merely absent. */
  readonly isBlind?: boolean;
}

const ANY = '*';
const ANY_ATTEMPT = { runId: ANY, token: ANY };
const RUNS = 'runs/*';
const LOGS = 'runs/*/logs/*';
const CACHE = 'cache/*';
const BLOBS = workKeys.blob(ANY);
const OUTPUTS = workKeys.output(ANY_ATTEMPT, ANY);

/** Who reads and writes which keys. The roles of a stack are granted exactly this. */
export const WORK_ACCESS: Readonly<Record<'plan' | 'next' | 'conclude' | 'runner', WorkAccess>> = {
  plan: {
    // A replay is planned from the summaries of earlier runs, whose locks must still be there.
    read: [
      workKeys.plan(ANY),
      workKeys.progress(ANY),
      workKeys.trigger(ANY),
      workKeys.summary(ANY),
      workKeys.trust,
      workKeys.timings(ANY),
      BLOBS,
    ],
    write: [workKeys.plan(ANY), workKeys.trigger(ANY), workKeys.trust, `${STARTED}*`],
  },
  next: {
    read: [RUNS, BLOBS, CACHE],
    write: [workKeys.progress(ANY), workKeys.task(ANY_ATTEMPT), 'runs/*/frozen/*', LOGS, BLOBS, CACHE],
    remove: [OUTPUTS],
  },
  conclude: {
    read: [RUNS, BLOBS, workKeys.history(ANY)],
    write: [
      workKeys.verdict(ANY),
      workKeys.summary(ANY),
      workKeys.report(ANY),
      workKeys.announced(ANY),
      workKeys.history(ANY),
      // In a run that was cut short, it collects what no lane has.
      LOGS,
      BLOBS,
    ],
    remove: [workKeys.announced(ANY)],
  },
  // A runner runs the user's code. Every key that it may touch holds a token or a hash, which it must have been told.
  runner: { read: [workKeys.task(ANY_ATTEMPT), OUTPUTS, BLOBS], write: [OUTPUTS], isBlind: true },
};

/** For a `catch`. What only explains a run may have expired or be damaged, and is no reason to fail the run. */
export function ignoreLost(error: unknown): undefined {
  if (['missing-blob', 'damaged-blob', 'bad-record', 'newer-format'].includes(codeOf(error) ?? '')) return undefined;
  throw error;
}

/** Updates a record that a run can do without. A damaged one is replaced, and one of a newer release is left alone. */
export async function mendRecord<T>(
  work: Store,
  key: string,
  schema: z.ZodType<T>,
  change: (current: T | undefined) => T,
): Promise<void> {
  await updateRecord(work, key, schema, change)
    .catch(async (error: unknown) => {
      if (codeOf(error) !== 'bad-record') throw error;
      await updateRecord(work, key, schema, change, { version: (await work.get(key))?.version });
    })
    .catch(ignoreLost);
}
