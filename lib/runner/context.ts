import type { RunPlan } from '../run/records';
import type { Store } from '../store/store';
import type { JobLog } from './log';

/** What every part of one task shares. */
export interface TaskContext {
  readonly work: Store;
  readonly plan: RunPlan;
  /** An empty folder that only this task uses. It is removed afterwards. */
  readonly scratch: string;
  readonly log: JobLog;
  /** Fires on the task's timeout and when the run is stopped. Its reason is a `JobFailure`. */
  readonly signal: AbortSignal;
  /** The runner's own variables. A job sees only a few of them. */
  readonly env: NodeJS.ProcessEnv;
}
