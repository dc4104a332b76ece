import type { Command } from 'commander';
import { codeOf } from '../../base/errors';
import type { RunSummary } from '../../run/summary';
import { findJobs, findRun, runArgument } from '../find-run';
import { addHostOptions, type HostFlags, openHost } from '../hosts/open';
import { LogPrinter } from '../log-printer';
import { repeated } from '../options';
import { note } from '../output';
import { watchRun } from '../watch-run';

interface LogsFlags extends HostFlags {
  readonly job?: string[];
  readonly follow?: boolean;
}

export function registerLogs(program: Command): void {
  const command = program
    .command('logs')
    .description("print the logs of a run's failed jobs, or of all if none failed")
    .addArgument(runArgument())
    .option('--job <glob>', 'print the logs of these jobs (repeatable)', repeated)
    .option('-f, --follow', 'keep printing until the run has ended');
  addHostOptions(command).action((run: string, flags: LogsFlags) =>
    printLogs(run, flags).catch((error: unknown) => {
      // The reader, such as `head`, has seen enough.
      if (codeOf(error) !== 'EPIPE') throw error;
    }),
  );
}

async function printLogs(run: string, flags: LogsFlags): Promise<void> {
  const host = await openHost(flags);
  const first = await findRun(host, run);
  const follow = flags.follow && first.status === 'running';
  const choose = (summary: RunSummary): RunSummary['jobs'] => {
    // A run on AWS has no jobs until it has been planned.
    if (summary.jobs.length === 0) return [];
    const failed = summary.jobs.filter(({ status }) => status === 'failed');
    return !flags.job && !follow && failed.length > 0 ? failed : findJobs(summary, flags.job);
  };
  const printer = new LogPrinter(host, !flags.job || choose(first).length !== 1);
  const print = (summary: RunSummary): Promise<void> => printer.print(summary.id, choose(summary));

  const last = follow ? await watchRun(host, first.id, print) : await print(first).then(() => first);
  if (printer.printedAny) return;
  note(`There is no log to show. ${last.reason ?? ''}`.trim());
  for (const { id, status, reason } of choose(last)) note(`${id}: ${status}. ${reason ?? ''}`.trim());
}
