import { workKeys } from '../records/layout';
import type { JobSummary } from '../records/summary';
import type { Store } from '../store/store';
import type { Host, LogReader } from './hosts/host';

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
