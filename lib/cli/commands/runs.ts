import type { Command } from 'commander';
import { duration } from '../../base/units';
import type { RunSummary } from '../../records/summary';
import { elapsedSeconds, tally, utcTime } from '../../report/words';
import { findRun, runArgument } from '../hosts/host';
import { addHostOptions, type HostFlags, openHost } from '../hosts/open';
import { positiveInteger } from '../options';
import { note, print, printJson, table } from '../output';
import { addWaitOptions, showVerdict, type WaitFlags, waitForRun } from '../watch-run';

interface RunsFlags extends HostFlags {
  readonly limit: number;
  readonly json?: boolean;
}

export function registerRuns(program: Command): void {
  const command = program
    .command('runs')
    .description('list the newest runs')
    .option('--limit <n>', 'how many', positiveInteger, 10)
    .option('--json', 'print one JSON document');
  addHostOptions(command).action(async (flags: RunsFlags) => {
    const host = await openHost(flags);
    const runs = await host.runs(flags.limit);
    if (flags.json) printJson({ runs: runs.map(entry) });
    else if (runs.length === 0) note(`There are no runs in ${host.name}.`);
    else print(table([['RUN', 'STATUS', 'STARTED', 'TOOK', 'CHANNEL', 'PUBLISHED', 'JOBS'], ...runs.map(row)]));
  });
}

function entry(run: RunSummary): object {
  const { id, pipeline, status, reason, startedAt, endedAt, channel, published, usage, probe } = run;
  const wheels = published.map(({ filename, sha256 }) => ({ filename, sha256 }));
  return { id, pipeline, status, reason, startedAt, endedAt, channel, published: wheels, usage, probe };
}

function row(run: RunSummary): string[] {
  const seconds = elapsedSeconds(run);
  const took = seconds === undefined ? '' : duration(seconds);
  const status = run.probe ? `${run.status} (probe)` : run.status;
  const added = run.nothingNew ? 0 : run.published.length;
  return [run.id, status, utcTime(run.startedAt), took, run.channel, String(added), tally(run.jobs)];
}

export function registerStatus(program: Command): void {
  const command = program
    .command('status')
    .description('show the verdict of a run, its jobs, and why any failed')
    .addArgument(runArgument());
  addHostOptions(addWaitOptions(command)).action(async (run: string, flags: HostFlags & WaitFlags) => {
    const host = await openHost(flags);
    const summary = await findRun(host, run);
    showVerdict(host, flags.wait ? await waitForRun(host, summary.id) : summary, flags);
  });
}
