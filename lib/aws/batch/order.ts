import { CodedError } from '../../base/errors';
import type { Machine } from '../../config';
import { runnerVariables, type Start } from '../backend';
import { jobNameOf } from './job-name';
import { queueSecondsOf } from './limits';

/** The runner enforces the job's timeout itself. This margin lets it start up, and store its log and result. */
const MARGIN_SECONDS = 15 * 60;

/** What the state that submits a job reads from the lane's `order`. */
export interface JobOrder {
  readonly name: string;
  readonly queue: string;
  readonly variables: readonly { Name: string; Value: string }[];
  readonly resources: readonly { Type: 'VCPU' | 'MEMORY' | 'GPU'; Value: string }[];
  /** Batch counts these from the job's start. */
  readonly runSeconds: number;
  /** The state counts these from the submission, so they bound the wait for a machine too. */
  readonly stateSeconds: number;
}

export function jobOrder({ address, task }: Start, queue: string): JobOrder {
  const name = jobNameOf(address);
  const queueSeconds = queueSecondsOf(task.machine);
  const runSeconds = task.timeoutSeconds + MARGIN_SECONDS;
  const variables = {
    ...runnerVariables(address),
    GPU_WHEELS_JOB_NAME: name,
    // A job that started later than this could be cut off by the state's timeout, so its runner declines to begin.
    GPU_WHEELS_START_BY: new Date(Date.now() + queueSeconds * 1000).toISOString(),
  };
  return {
    name,
    queue,
    variables: Object.entries(variables).map(([Name, Value]) => ({ Name, Value })),
    resources: wholeMachine(task.machine),
    runSeconds,
    stateSeconds: queueSeconds + runSeconds,
  };
}

/** A job asks for all of its machine, so that Batch puts no other beside it. */
function wholeMachine({ name, instance, gpus }: Machine): JobOrder['resources'] {
  if (!instance) throw new CodedError('bad-record', `The machine ${name} has no instance type.`);
  // The system keeps some of the memory, and a job that asks for more than is left would never start.
  const memoryMib = Math.floor(instance.memoryGib * 1024 * 0.9) - 256;
  return [
    { Type: 'VCPU', Value: `${instance.vcpus}` },
    { Type: 'MEMORY', Value: `${memoryMib}` },
    ...(gpus?.count ? [{ Type: 'GPU', Value: `${gpus.count}` } as const] : []),
  ];
}
