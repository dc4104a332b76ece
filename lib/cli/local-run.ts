import { availableParallelism } from 'node:os';
import { clearScreenDown, moveCursor } from 'node:readline';
import { CodedError, InputError } from '../base/errors';
import { duration } from '../base/text';
import { conclude, concludeAbandoned } from '../engine/conclude';
import { driveRun } from '../engine/drive';
import { newRunId, plan } from '../plan/plan';
import type { RunInput } from '../records/input';
import type { RunContext } from '../records/layout';
import type { Deployment } from '../records/plan';
import type { JobResult } from '../records/result';
import type { RunSummary } from '../records/summary';
import type { Task } from '../records/task';
import { renderHtml } from '../report/page';
import { failureOf } from '../runner/context';
import { echoTo } from '../runner/log';
import { runTask } from '../runner/task';
import { HISTORY } from '../triage/history';
import { liveLogFile } from './hosts/local-host';
import { type LocalOptions, localContext } from './local-store';
import { colors, note, untilInterrupted } from './output';
import { adoptRun, leaveRun, livingProcess } from './run-process';
import { expireOldWork, forgetVersions, storeLimit, trimStore } from './store-size';

const CHRONICLER = { ...HISTORY, renderReport: renderHtml };

/** Checks the input and creates a run, which belongs to this process until another carries it out. */
export async function planLocally(deployment: Deployment, input: RunInput, store: string): Promise<string> {
  const context = await localContext(store);
  // A mistake in the limit must not come out only when the run has ended.
  storeLimit();
  await expireOldWork(context);
  await concludeAbandoned(context, {
    ...CHRONICLER,
    cause: 'Its process died.',
    isUnderWay: async (runId) => (await livingProcess(store, runId)) !== undefined,
  }).catch((error: unknown) =>
    note(`The release of an earlier run could not be finished. ${failureOf(error).message}`),
  );
  const runId = newRunId(context.now());
  try {
    // The process is recorded before the plan, since a plan with no process is taken for a run that died.
    await adoptRun(store, runId);
    // No trigger starts a local run, so the id is dropped when the input comes from a triggered run.
    await plan(context, { runId, deployment, input: { ...input, triggerId: undefined } });
  } catch (error) {
    await leaveRun(store, runId);
    throw error instanceof InputError ? error : storeFailure(`Cannot start a run in ${store}`, error);
  }
  // A bisection announces its probes itself.
  if (!input.replay?.probe) note(`Run ${runId}${deployment.cpuOnly ? ' (--cpu: GPU jobs run without a GPU)' : ''}`);
  return runId;
}

export async function carryOut(runId: string, options: LocalOptions): Promise<RunSummary> {
  const progress = new RunProgress({ streams: options.testArgs !== undefined });
  const summary = await untilInterrupted((signal) => carryOutUntil(signal, runId, options, progress));
  await localContext(options.store)
    .then((context) => trimStore(context))
    .catch((error: unknown) => note(`Old outputs could not be removed. ${failureOf(error).message}`));
  return summary;
}

export async function carryOutUntil(
  signal: AbortSignal,
  runId: string,
  { store, jobs = Math.max(2, availableParallelism()) }: LocalOptions,
  progress: RunProgress,
): Promise<RunSummary> {
  await adoptRun(store, runId);
  try {
    const summary = await finishRun(await localContext(store), runId, jobs, signal, progress);
    await forgetVersions(store, runId);
    return summary;
  } finally {
    await leaveRun(store, runId);
  }
}

async function finishRun(
  context: RunContext,
  runId: string,
  jobs: number,
  signal: AbortSignal,
  progress: RunProgress,
): Promise<RunSummary> {
  try {
    return await driveRun(context, runId, {
      lanes: jobs,
      ...CHRONICLER,
      signal,
      perform: (address, task) =>
        progress.follow(task, (onPhase) =>
          runTask(context.work, address, {
            signal,
            onPhase,
            onOutput: progress.outputOf(task),
            logFile: liveLogFile(context.work, address),
          }),
        ),
    });
  } catch (error) {
    // If the store itself is what broke, this fails too, and the first error is the one to show.
    const summary = await conclude(context, runId, {
      ...CHRONICLER,
      ended: 'failed',
      cause: failureOf(error).message,
    }).catch(() => undefined);
    if (summary) return summary;
    throw storeFailure(`Run ${runId} broke off`, error);
  }
}

function storeFailure(what: string, cause: unknown): CodedError {
  const code = cause instanceof CodedError ? cause.code : 'store';
  return new CodedError(code, `${what}. ${failureOf(cause).message}`, { cause });
}

interface Running {
  readonly since: number;
  phase: string;
}

const REDRAW_MS = 250;

/** Progress on stderr: a line as each job starts and ends, or on a terminal a live block of the running jobs. */
export class RunProgress {
  private readonly running = new Map<string, Running>();
  private drawnLines = 0;
  private speaker?: string;

  /** `quiet` leaves out the lines that would stay: those on each job's start and end. `streams` is for `run -- ARGS`. */
  constructor(private readonly options: { readonly quiet?: boolean; readonly streams?: boolean } = {}) {}

  private get live(): boolean {
    return process.stderr.isTTY && process.env.TERM !== 'dumb' && !this.options.streams;
  }

  /** Shows the output of a test that was handed arguments. Where several run side by side, a heading says whose it is. */
  outputOf(task: Task): ((chunk: Buffer) => void) | undefined {
    if (!this.options.streams || task.kind === 'prepare' || !task.args) return undefined;
    const echo = echoTo(process.stderr);
    return (chunk) => {
      if (this.speaker !== task.id) note(colors.bold(`${this.speaker ? '\n' : ''}==> ${task.id} <==`));
      this.speaker = task.id;
      echo(chunk);
    };
  }

  async follow(task: Task, perform: (onPhase: (phase: string) => void) => Promise<JobResult>): Promise<JobResult> {
    const name = task.attempt > 1 ? `${task.id} (attempt ${task.attempt})` : task.id;
    const job: Running = { since: Date.now(), phase: 'starting' };
    this.running.set(name, job);
    if (!this.live) this.redraw(`started  ${name}`);
    const timer = setInterval(() => this.redraw(), REDRAW_MS);
    let ending = `${colors.red('failed')}   ${name}`;
    try {
      const result = await perform((phase) => {
        job.phase = phase;
      });
      ending = `${result.failure ? ending : `${colors.green('passed')}   ${name}`}  ${duration(result.seconds)}`;
      return result;
    } finally {
      clearInterval(timer);
      this.running.delete(name);
      this.redraw(ending);
    }
  }

  /** Redraws the list of running jobs. `line` is printed above it, and is not erased by the next redraw. */
  private redraw(line?: string): void {
    const { stderr } = process;
    if (this.drawnLines > 0) {
      moveCursor(stderr, 0, -this.drawnLines);
      clearScreenDown(stderr);
    }
    if (line && !this.options.quiet) note(line);
    if (!this.live) return;
    // A block that wraps or scrolls could not be erased.
    const shown = [...this.running].slice(0, Math.max(1, (stderr.rows || 24) - 2));
    for (const [name, { since, phase }] of shown) {
      const text = `running  ${name}  ${phase}  ${duration((Date.now() - since) / 1000)}`;
      note(colors.cyan(text.slice(0, (stderr.columns || 80) - 1)));
    }
    this.drawnLines = shown.length;
  }
}
