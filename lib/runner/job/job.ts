import type { JobResult, JobTask } from '../../engine/records';
import type { TaskContext } from '../context';
import type { JobFolders } from './folders';

/** One wheel, fixture or test job while it runs. */
export interface Job extends TaskContext {
  readonly task: JobTask;
  readonly folders: JobFolders;
}

/** The parts of a result that a task fills in as it goes, so that they outlast a failure. */
export type Findings = Pick<JobResult, 'outputs' | 'tests' | 'gpu' | 'artifacts' | 'cacheDirs'>;
