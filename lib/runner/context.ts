import { buildLink, jobLink } from '../base/aws-names';
import { CodedError, codeOf, messageOf } from '../base/errors';
import type { Failure } from '../records/codes';
import type { JobResult } from '../records/result';
import type { RunFacts } from '../records/task';
import type { JobLog } from './log';
import type { Port } from './port';

/** What every part of one task shares. */
export interface TaskContext {
  readonly port: Port;
  readonly run: RunFacts;
  /** An empty folder that only this task uses. It is removed afterwards. */
  readonly scratch: string;
  readonly log: JobLog;
  /** Fires on the task's timeout and when the run is stopped. Its reason is a `JobFailure`. */
  readonly signal: AbortSignal;
  /** The runner's own variables. A job sees only a few of them. */
  readonly env: NodeJS.ProcessEnv;
}

/** Ends a task with a reason that the summary shows. */
export class JobFailure extends CodedError {
  constructor(
    override readonly code: Failure['code'],
    message: string,
    options?: ErrorOptions,
  ) {
    super(code, message, options);
  }
}

export const FULL_DISK =
  'The disk is full. Free some space, or use a larger disk: another TMPDIR or --store, or on AWS another compute.';

/** Whatever we did not foresee is not the job's fault, so it counts as infrastructure. */
export function failureOf(error: unknown): Failure {
  if (error instanceof JobFailure) return { code: error.code, message: error.message };
  const message = isFullDisk(error) ? `${FULL_DISK} (${messageOf(error)})` : messageOf(error);
  return { code: 'infrastructure', message };
}

/** The store wraps the system's error in one of its own. */
function isFullDisk(error: unknown): boolean {
  const cause: unknown = Object(error).cause;
  return ['ENOSPC', 'EDQUOT'].includes(codeOf(error) ?? '') || (cause !== undefined && isFullDisk(cause));
}

/** Times the phases of a task. One that is entered again adds to its time. */
export class Phases {
  readonly seconds: Record<string, number> = {};
  current = 'start';
  private since?: number;

  constructor(private readonly onPhase?: (phase: string) => void) {}

  enter(phase: string): void {
    this.leave();
    this.current = phase;
    this.since = performance.now();
    this.onPhase?.(phase);
  }

  leave(): void {
    if (this.since === undefined) return;
    const milliseconds = (this.seconds[this.current] ?? 0) * 1000 + performance.now() - this.since;
    this.seconds[this.current] = Math.round(milliseconds) / 1000;
    this.since = undefined;
  }
}

/** The CodeBuild build or the Batch job that the runner is in, if it is in one. */
export function currentBuild(env: NodeJS.ProcessEnv): JobResult['build'] {
  const { CODEBUILD_BUILD_ID: build, AWS_BATCH_JOB_ID: job } = env;
  const region = env.AWS_DEFAULT_REGION ?? env.AWS_REGION ?? '';
  if (build) return { id: build, url: buildLink(region, build) };
  return job ? { id: job, url: jobLink(region, job) } : undefined;
}
