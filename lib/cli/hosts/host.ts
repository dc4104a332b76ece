import { Argument } from 'commander';
import { InputError, suggest } from '../../base/errors';
import { matchingJobs } from '../../plan/select';
import { type AttemptAddress, type RunContext, workKeys } from '../../records/layout';
import type { JobSummary, RunSummary } from '../../records/summary';
import type { StoreLinks } from '../../report/words';
import type { Store } from '../../store/store';

/** Where runs happen: this machine, or a deployed stack. The commands that operate on runs see only this. */
export interface Host {
  readonly context: RunContext;
  /** For messages: `.gpu-wheels`, `the stack Wheels`. */
  readonly name: string;
  /** The folder of the logs and reports, if they are on this machine. */
  readonly store?: string;
  /** Where the logs and reports are in the AWS console, if they are in a bucket. */
  readonly links?: StoreLinks;
  /** How long to wait before asking again. */
  readonly pollMilliseconds: number;

  /** Newest first. */
  runs(limit: number): Promise<RunSummary[]>;
  /** A run that is no longer going on never shows as running, whatever its records say. */
  summary(runId: string): Promise<RunSummary | undefined>;
  stop(runId: string): Promise<void>;
  /** The log of an attempt that has not stored one. */
  liveLog(address: AttemptAddress): LogReader;
  channelLocation(name: string): string;
}

/** Each call gives what is new since the last. */
export type LogReader = () => AsyncIterable<Buffer>;

export const runArgument = (): Argument => new Argument('[run]', "a run's id").default('latest');

export async function findRun(host: Host, wanted: string): Promise<RunSummary> {
  if (wanted === 'latest') {
    // The probes of a bisection do not count.
    const counts = ({ probe }: RunSummary): boolean => !probe;
    const latest = (await runsBackTo(host, counts)).find(counts);
    if (latest) return latest;
    throw new InputError(
      `There are no runs in ${host.name}. Start one, or choose another --store or --stack.`,
      'no-such-run',
    );
  }
  const summary = /^[\w-]{1,80}$/.test(wanted) ? await host.summary(wanted) : undefined;
  if (summary) return summary;
  const recent = (await host.runs(5)).map(({ id }) => id);
  throw new InputError(`There is no run "${wanted}" in ${host.name}. ${suggest(wanted, recent)}`, 'no-such-run');
}

/** The newest runs, at least as far back as the first that is `wanted`, if any is. */
export async function runsBackTo(host: Host, wanted: (run: RunSummary) => boolean): Promise<RunSummary[]> {
  for (let limit = 1; ; limit *= 8) {
    const runs = await host.runs(limit);
    if (runs.length < limit || runs.some(wanted)) return runs;
  }
}

/** The jobs that any of the globs names, or all of them if there is none. */
export function findJobs({ jobs }: RunSummary, globs: readonly string[] | undefined): JobSummary[] {
  const chosen = new Set(globs?.flatMap((glob) => matchingJobs(jobs, glob)) ?? jobs);
  return jobs.filter((job) => chosen.has(job));
}

export interface AttemptLog {
  readonly key: string;
  /** The job's id, and which attempt this is if it had several. */
  readonly title: string;
  /** The job has other logs too. */
  readonly isOneOfMany: boolean;
  readonly ended: boolean;
  open(): LogReader;
}

/** The log of each attempt at a job or, for a cached job, that of the pass that stands in for it. */
export function attemptLogs(
  host: Host,
  runId: string,
  { id, status, attempts, result, shards }: JobSummary,
): AttemptLog[] {
  if (shards)
    return shards.flatMap((shard) => attemptLogs(host, runId, shard).map((log) => ({ ...log, isOneOfMany: true })));
  const { work } = host.context;
  const cached = status === 'cached' ? result?.log : undefined;
  if (cached) return [{ key: cached, title: id, isOneOfMany: false, ended: true, open: () => storedLog(work, cached) }];
  const retried = attempts.length > 1;
  return attempts.map(({ attempt, ordinal, result }, index) => ({
    key: workKeys.log({ runId, attempt, ordinal }),
    title: retried ? `${id} (attempt ${index + 1})` : id,
    isOneOfMany: retried,
    ended: result !== undefined,
    // A build that was lost stored no log, but may have printed why.
    open: () => (result?.log ? storedLog(work, result.log) : host.liveLog({ runId, attempt, ordinal })),
  }));
}

function storedLog(work: Store, key: string): LogReader {
  let read = false;
  return async function* () {
    if (read) return;
    read = true;
    yield* (await work.read(key)) ?? [];
  };
}
