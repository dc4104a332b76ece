import type { JobSummary } from '../run/summary';
import type { Host, LogReader } from './hosts/host';
import { type AttemptLog, attemptLogs } from './job-logs';
import { colors } from './output';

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

  private async write({ key, title, retried }: AttemptLog, chunk: Buffer): Promise<void> {
    if (key !== this.current && (this.headings || retried)) {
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
