import type { Command } from 'commander';
import { codeOf } from '../../base/errors';
import { duration } from '../../base/text';
import type { JobSummary, RunSummary } from '../../records/summary';
import { elapsedSeconds, tally, utcTime } from '../../report/words';
import { type AttemptLog, attemptLogs, findJobs, findRun, type Host, type LogReader, runArgument } from '../hosts/host';
import { addHostOptions, type HostFlags, openHost } from '../hosts/open';
import { positiveInteger, repeated } from '../options';
import { colors, note, print, printJson, table } from '../output';
import { addWaitOptions, showVerdict, type WaitFlags, waitForRun, watchRun } from '../show-run';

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
    // Until the description has been read from its repository, the job that is asked for is not known.
    const isEarly = summary.status === 'running' && summary.jobs.length === 1;
    if (isEarly && flags.job) return flags.job.includes('prepare') ? summary.jobs : [];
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

/** CloudWatch Logs lags behind a build, so a log is read on after its job has ended, until it is quiet for this long. */
const QUIET_POLLS = 5;

/** Prints logs as `tail` does: with a heading whenever the output turns to another. */
export class LogPrinter {
  private readonly reading = new Map<string, { read: LogReader; quiet: number }>();
  private current?: string;
  private midLine = false;

  constructor(
    private readonly host: Host,
    private readonly headings: boolean,
  ) {}

  get printedAny(): boolean {
    return this.current !== undefined;
  }

  /** Prints what is new in the logs of these jobs. */
  async print(runId: string, jobs: readonly JobSummary[]): Promise<void> {
    for (const log of jobs.flatMap((job) => attemptLogs(this.host, runId, job))) {
      const state = this.reading.get(log.key) ?? { read: log.open(), quiet: 0 };
      this.reading.set(log.key, state);
      if (state.quiet >= QUIET_POLLS) continue;
      if (log.ended) state.quiet++;
      for await (const chunk of state.read()) {
        state.quiet = 0;
        await this.write(log, chunk);
      }
    }
  }

  private async write({ key, title, isOneOfMany }: AttemptLog, chunk: Buffer): Promise<void> {
    if (key !== this.current && (this.headings || isOneOfMany)) {
      const gap = `${this.midLine ? '\n' : ''}${this.printedAny ? '\n' : ''}`;
      process.stdout.write(`${gap}${colors.bold(`==> ${title} <==`)}\n`);
    }
    this.current = key;
    this.midLine = chunk.at(-1) !== 0x0a;
    await new Promise<void>((resolve, reject) =>
      process.stdout.write(chunk, (error) => (error ? reject(error) : resolve())),
    );
  }
}
