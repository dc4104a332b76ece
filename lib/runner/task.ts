import { mkdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { CodedError, messageOf } from '../base/errors';
import { digestFile } from '../base/hash';
import { readTask } from '../engine/runs';
import { type AttemptAddress, workKeys } from '../records/keys';
import { type Failure, JobResult, type RunPlan, type Task } from '../records/run';
import { createRecord, readRecord } from '../store/records';
import type { Store } from '../store/store';
import { makeScratch, removeFolder, removeIfKilled } from '../system/scratch';
import type { TaskContext } from './context';
import { currentBuild, failureOf, JobFailure, Phases } from './context';
import type { Interact } from './environments/environment';
import type { Observed } from './job/job';
import { foldersOf } from './job/job';
import { runJob, runShell } from './job/run-job';
import { JobLog } from './log';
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
  /** Gets a copy of the job's JUnit files. It must be on the same disk as `workFolder`. */
  readonly junitFolder?: string;
  /** If set, the job's command does not run, and this function is given a shell in the job's environment. */
  readonly interact?: Interact;
}

/** Reads a task, does it, and stores its log and its result. A task that already has a result is not done again. */
export async function runTask(work: Store, address: AttemptAddress, options: TaskOptions = {}): Promise<JobResult> {
  const key = workKeys.result(address);
  const [earlier, { plan, task }] = await Promise.all([readRecord(work, key, JobResult), readTask(work, address)]);
  if (earlier) return earlier;
  return createRecord(work, key, JobResult, await attempt(work, plan, task, options, workKeys.log(address)));
}

/** Does a task that has no place in a run. Its outputs go to the store; its log goes only to `onOutput`. */
export function performTask(work: Store, plan: RunPlan, task: Task, options: TaskOptions = {}): Promise<JobResult> {
  return attempt(work, plan, task, options);
}

async function attempt(
  work: Store,
  plan: RunPlan,
  task: Task,
  options: TaskOptions,
  logKey?: string,
): Promise<JobResult> {
  const started = new Date();
  const env = options.env ?? process.env;
  const phases = new Phases(options.onPhase);
  const observed: Observed = { outputs: { wheels: [], installed: [] } };
  const ending: Pick<JobResult, 'failure' | 'log' | 'logTail'> = {};
  const leftovers: string[] = [];
  let dismissJanitor: (() => void) | undefined;
  try {
    const keepsCaches = task.kind !== 'prepare' && task.settings.cacheDirs.length > 0;
    const top = await makeScratch(
      options.workFolder ?? tmpdir(),
      keepsCaches ? `${plan.pipeline}/${task.id}` : undefined,
    );
    leftovers.push(top);
    dismissJanitor = removeIfKilled(top);
    // In a directory store the log grows beside its final place, for `gpu-wheels logs` to follow.
    const logFile = logKey && isAbsolute(work.location) ? `${join(work.location, logKey)}.live` : join(top, 'log');
    const scratch = join(top, 'w');
    for (const folder of [scratch, dirname(logFile)]) await mkdir(folder, { recursive: true });
    const log = new JobLog(logFile, options.onOutput);
    leftovers.push(logFile);

    ending.failure = await withinLimits(task, phases, options.signal, log, (signal) =>
      perform({ work, plan, scratch, log, signal, env }, task, phases, observed, options),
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
    if (logKey) await work.upload(logKey, { path: logFile, ...(await digestFile(logFile)) }, LOG_HEADERS);
    ending.log = logKey;
  } catch (error) {
    ending.failure ??= failureOf(error);
  }
  await Promise.allSettled(leftovers.map((path) => rm(path, { recursive: true, force: true })));
  dismissJanitor?.();
  phases.leave();
  const seconds = (Date.now() - started.getTime()) / 1000;
  const build = plan.deployment.host === 'aws' ? currentBuild(env) : undefined;
  return { ...ending, startedAt: started.toISOString(), seconds, phases: phases.seconds, ...observed, build };
}

const LOG_HEADERS = { contentType: 'text/plain; charset=utf-8' };

async function perform(
  context: TaskContext,
  task: Task,
  phases: Phases,
  observed: Observed,
  options: TaskOptions,
): Promise<void> {
  context.signal.throwIfAborted();
  if (task.kind === 'prepare') {
    phases.enter('prepare');
    observed.outputs.prepared = await prepare(task, context, observed);
  } else {
    const job = { ...context, task, folders: foldersOf(context.scratch, task) };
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
