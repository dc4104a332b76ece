import { mkdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import type { Digest } from '../base/digest';
import { CodedError, messageOf } from '../base/errors';
import type { Failure } from '../records/codes';
import type { AttemptFolder } from '../records/layout';
import type { JobResult } from '../records/result';
import type { JobTask, Task } from '../records/task';
import type { Store } from '../store/store';
import { makeScratch, removeFolder, removeIfKilled } from '../system/scratch';
import { inOwnContainer } from './batch';
import { currentBuild, failureOf, JobFailure, Phases, type TaskContext } from './context';
import type { Interact } from './environments/environment';
import { foldersOf, type Observed } from './job/job';
import { runJob, runShell } from './job/run-job';
import { JobLog } from './log';
import { networkVariables, withFixedEnv } from './network';
import { Port } from './port';
import { prepare } from './prepare';

export interface TaskOptions {
  /** Stops the task, which still cleans up and gives a result. Its reason may be the `JobFailure` to report. */
  readonly signal?: AbortSignal;
  /** The runner's variables; by default the process's. */
  readonly env?: NodeJS.ProcessEnv;
  readonly onPhase?: (phase: string) => void;
  /** Gets the log as it grows, with secrets masked. */
  readonly onOutput?: (chunk: Buffer) => void;
  /** Where the task makes its scratch folder; by default the system's temporary folder. */
  readonly workFolder?: string;
  /** Where the log grows while the task runs, for others to follow. It is removed afterwards. */
  readonly logFile?: string;
  /** Gets a copy of the job's JUnit files. It must be on the same disk as `workFolder`. */
  readonly junitFolder?: string;
  /** If set, the job's command does not run, and this function is given a shell in the job's environment. */
  readonly interact?: Interact;
}

/** Reads the task of an attempt, does it, and stores its outputs, its log and its result. */
export async function runTask(work: Store, folder: AttemptFolder, options: TaskOptions = {}): Promise<JobResult> {
  const port = new Port(work, folder);
  let log: Digest | undefined;
  const result = await attempt(
    port,
    inOwnContainer(await port.readTask(), options.env ?? process.env),
    options,
    async (file) => {
      log = await port.store(file);
    },
  );
  await port.finish(result, log);
  return result;
}

/** Does a task that has no place in a run. Its outputs become blobs, and its log goes only to `onOutput`. */
export function performTask(work: Store, task: Task, options: TaskOptions = {}): Promise<JobResult> {
  return attempt(new Port(work), task, options);
}

async function attempt(
  port: Port,
  task: Task,
  options: TaskOptions,
  keepLog?: (file: string) => Promise<void>,
): Promise<JobResult> {
  const { run } = task;
  const started = new Date();
  const env = options.env ?? process.env;
  const phases = new Phases(options.onPhase);
  const observed: Observed = { outputs: { wheels: [], installed: [] } };
  const ending: Pick<JobResult, 'failure' | 'logTail'> = {};
  const leftovers: string[] = [];
  let dismissJanitor: (() => void) | undefined;
  try {
    const steady = task.kind !== 'prepare' && steadyNameOf(task);
    const top = await makeScratch(options.workFolder ?? tmpdir(), steady ? `${run.pipeline}/${steady}` : undefined);
    leftovers.push(top);
    dismissJanitor = removeIfKilled(top);
    const logFile = options.logFile ?? join(top, 'log');
    const scratch = join(top, 'w');
    for (const folder of [scratch, dirname(logFile)]) await mkdir(folder, { recursive: true });
    const log = new JobLog(logFile, options.onOutput);
    leftovers.push(logFile);

    ending.failure = await withinLimits(task, phases, options.signal, log, (signal) =>
      perform({ port, run, scratch, log, signal, env }, task, phases, observed, options),
    );
    if (ending.failure) {
      ending.logTail = log.tail();
      log.line(`Failed (${ending.failure.code}): ${ending.failure.message}`);
    }
    // The scratch folder is removed before the log is uploaded, to make room if the disk is full.
    phases.enter('cleanup');
    await removeFolder(scratch).catch((error) => log.line(`Could not remove ${scratch}: ${messageOf(error)}`));
    log.close();
    const cause = log.writeError;
    if (cause) throw new CodedError('log', `Cannot write ${logFile}: ${messageOf(cause)}`, { cause });
    await keepLog?.(logFile);
  } catch (error) {
    ending.failure ??= failureOf(error);
  }
  await Promise.allSettled(leftovers.map((path) => rm(path, { recursive: true, force: true })));
  dismissJanitor?.();
  phases.leave();
  const seconds = (Date.now() - started.getTime()) / 1000;
  const build = run.host === 'aws' ? currentBuild(env) : undefined;
  return { ...ending, startedAt: started.toISOString(), seconds, phases: phases.seconds, ...observed, build };
}

/** What a job keeps between runs may name its files by their paths, so such a job gets the same folder each time. */
function steadyNameOf({ id, compilerCache, settings, args }: JobTask): string | undefined {
  return compilerCache?.folder ?? (settings.cacheDirs.length > 0 || args ? id : undefined);
}

async function perform(
  given: TaskContext,
  task: Task,
  phases: Phases,
  observed: Observed,
  options: TaskOptions,
): Promise<void> {
  given.signal.throwIfAborted();
  const context = { ...given, env: await networkVariables(given) };
  if (task.kind === 'prepare') {
    phases.enter('prepare');
    observed.outputs.prepared = await prepare(task, context, observed);
  } else {
    const job = { ...context, task: withFixedEnv(task), folders: foldersOf(context.scratch, task) };
    const { interact, junitFolder } = options;
    await (interact ? runShell(job, phases, observed, interact) : runJob(job, phases, observed, junitFolder));
  }
}

/** Runs `work` with a signal that fires on the task's timeout or on a stop, and gives its failure, if any. */
async function withinLimits(
  task: Task,
  phases: Phases,
  stop: AbortSignal | undefined,
  log: JobLog,
  work: (signal: AbortSignal) => Promise<void>,
): Promise<Failure | undefined> {
  const limits = new AbortController();
  const onStop = (): void =>
    limits.abort(stop?.reason instanceof JobFailure ? stop.reason : new JobFailure('stopped', 'The run was stopped.'));
  const timer = setTimeout(() => {
    const limit = task.timeoutSeconds % 60 === 0 ? `${task.timeoutSeconds / 60}m` : `${task.timeoutSeconds}s`;
    const message = `The job timed out after ${limit}, in its ${phases.current} phase. Raise "timeout" if it needs more.`;
    limits.abort(new JobFailure('timeout', message));
  }, task.timeoutSeconds * 1000);
  if (stop?.aborted) onStop();
  stop?.addEventListener('abort', onStop);
  try {
    await work(limits.signal);
    return undefined;
  } catch (error) {
    // Libraries wrap an abort in errors of their own.
    const cause = limits.signal.aborted && !(error instanceof JobFailure) ? limits.signal.reason : error;
    const { code, message } = failureOf(cause);
    return { code, message: log.secrets.redact(message) };
  } finally {
    clearTimeout(timer);
    stop?.removeEventListener('abort', onStop);
  }
}
