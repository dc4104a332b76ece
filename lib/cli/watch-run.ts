import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { duration } from '../base/units';
import type { RunSummary } from '../records/summary';
import { findRun, type Host } from './hosts/host';
import { EXIT, note } from './output';
import { showRun } from './show-run';

export interface WaitFlags {
  readonly wait?: boolean;
  readonly json?: boolean;
  readonly markdown?: boolean;
}

export function addWaitOptions(command: Command): Command {
  return command
    .option('--wait', 'wait for the run to end, and exit with its verdict')
    .option('--json', 'print one JSON document')
    .addOption(new Option('--markdown', 'print the summary as Markdown').conflicts('json'));
}

/** Polls a run until it has ended or `signal` has fired, and calls `onPoll` with each summary, the last included. */
export async function watchRun(
  host: Host,
  runId: string,
  onPoll?: (summary: RunSummary) => void | Promise<void>,
  signal?: AbortSignal,
): Promise<RunSummary> {
  for (;;) {
    const summary = await findRun(host, runId);
    await onPoll?.(summary);
    if (summary.status !== 'running' || signal?.aborted) return summary;
    await sleep(host.pollMilliseconds);
  }
}

/** Waits for a run that goes on elsewhere, with a line for each job that starts or ends. */
export function waitForRun(host: Host, runId: string): Promise<RunSummary> {
  const seen = new Map<string, string>();
  return watchRun(host, runId, ({ status, jobs }) => {
    if (status !== 'running') return;
    for (const job of jobs.filter(({ id, status }) => status !== (seen.get(id) ?? 'waiting'))) {
      seen.set(job.id, job.status);
      note(`${job.status.padEnd(8)} ${job.id}${job.seconds > 0 ? ` (${duration(job.seconds)})` : ''}`);
    }
  });
}

/** Shows a run and sets the exit status. One that is still running has not failed. */
export function showVerdict(host: Host, summary: RunSummary, { json, markdown }: WaitFlags): void {
  // A run whose process died has no report to point at.
  const store = summary.endedAt === undefined ? undefined : host.store;
  showRun(summary, { json, markdown, links: host.links, store });
  process.exitCode = summary.status === 'passed' || summary.status === 'running' ? EXIT.passed : EXIT.failed;
}
