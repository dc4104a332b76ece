// Batch's errors and limits, which both the constructs and the Lambda handlers use.
import type { Machine } from '../../config';

/**
 * The errors of a submission that Batch throttled or could not handle. A job that ran and failed raises none of them.
 */
export const SUBMIT_ERRORS = ['Batch.AWSBatchException', 'Batch.ServerException', 'Batch.TooManyRequestsException'];

/** The reasons for which a queue can cancel a job that waits. Batch puts the reason into the job's status. */
export const BLOCKED = {
  capacity: 'CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY',
  vcpuCap: 'MISCONFIGURATION:COMPUTE_ENVIRONMENT_MAX_RESOURCE',
  tooSmall: 'MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT',
} as const;

/** The range of the time after which a queue can cancel a job. */
export const MIN_QUEUE_SECONDS = 10 * 60;
export const MAX_QUEUE_SECONDS = 24 * 60 * 60;

/** How long a job waits for a machine. */
export function queueSecondsOf({ instance }: Machine): number {
  return instance?.queueSeconds ?? 60 * 60;
}

/** Batch names a job's log stream `<prefix>/default/<id of its ECS task>`. */
export const LOG_STREAM_PREFIX = 'batch';
