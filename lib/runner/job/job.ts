import type { EvidenceCode } from '../../config/warning-codes';
import type { JobResult, JobTask } from '../../run/records';
import type { TaskContext } from '../context';
import type { JobFolders } from './folders';

/** One wheel, fixture or test job while it runs. */
export interface JobContext extends TaskContext {
  readonly task: JobTask;
  readonly folders: JobFolders;
}

/** The parts of a result that a task fills in as it goes, so that they outlast a failure. */
export type Observed = Omit<JobResult, 'failure' | 'startedAt' | 'seconds' | 'phases' | 'log' | 'logTail'>;

/** Records something that does not fail the job, and says it in the log too. */
export function warn({ log }: TaskContext, observed: Observed, code: string, text: string): void {
  const message = log.secrets.redact(text);
  log.line(`Warning (${code}): ${message}`);
  observed.warnings = [...(observed.warnings ?? []), { code, message }];
}

/** Records a fault that the job's `allow` lets pass, so that the release can say so. */
export function accept({ log }: TaskContext, observed: Observed, code: string, text: string): void {
  const message = log.secrets.redact(text);
  log.line(`Allowed (${code}): ${message}`);
  observed.accepted = [...(observed.accepted ?? []), { code, message }];
}

export function allows({ task }: JobContext, code: EvidenceCode): boolean {
  return task.settings.allow?.includes(code) ?? false;
}

/** What a guard has found in a job's evidence. Its code says whether it fails the job or is a warning. */
export interface Caution {
  readonly code: EvidenceCode;
  readonly message: string;
}
