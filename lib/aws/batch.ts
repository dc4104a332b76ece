import {
  BatchClient,
  type JobSummary,
  ListJobsCommand,
  type ListJobsRequest,
  paginateListJobs,
  TerminateJobCommand,
} from '@aws-sdk/client-batch';
import { paginateFilterLogEvents } from '@aws-sdk/client-cloudwatch-logs';
import * as z from 'zod';
import { jobLink } from '../base/aws-names';
import { mapConcurrently } from '../base/collections';
import { CodedError, messageOf } from '../base/errors';
import { sha256 } from '../base/hash';
import { tryJson } from '../base/json';
import { count } from '../base/text';
import type { Machine } from '../config/machine';
import type { MachineTime } from '../engine/account';
import type { Loss } from '../engine/attempts';
import { type AttemptAddress, attemptName } from '../records/layout';
import { STARTED_LATE } from '../records/result';
import { awsClientConfig } from '../store/aws';
import {
  type Backend,
  type CaughtError,
  followStream,
  raiseCommand,
  readQuota,
  runnerVariables,
  type Start,
} from './backend';
import { setting, targets } from './environment';
import {
  BLOCKED,
  batchQuotas,
  LOG_STREAM_PREFIX,
  MARGIN_MINUTES,
  MAX_QUEUE_SECONDS,
  queueSecondsOf,
  quotaOf,
  SUBMIT_ERRORS,
} from './limits';
import { targetNameOf } from './settings';

/** How Batch says that there is no such queue. */
const NO_QUEUE = /job.?queue.*(?:not found|does not exist)/is;

/**
 * A job cannot choose the name of its stream, so it begins by printing its own name, and we search for that. To ask
 * Batch instead, a reader would need the right to describe every job of the account.
 */
function jobLog(logGroupName: string, address: AttemptAddress, since: Date): () => AsyncIterable<Buffer> {
  const search = {
    logGroupName,
    logStreamNamePrefix: `${LOG_STREAM_PREFIX}/`,
    filterPattern: `"Batch job ${jobNameOf(address)} starts"`,
    startTime: since.getTime(),
  };
  return followStream(logGroupName, async (client) => {
    for await (const { events = [] } of paginateFilterLogEvents({ client, stopOnSameToken: true }, { ...search })) {
      if (events[0]) return events[0].logStreamName;
    }
    return undefined;
  });
}

/** Terminating a job that still waits in its queue cancels it. */
export async function stopLeftoverJobs(queues: Iterable<string>, runId: string): Promise<MachineTime[]> {
  const client = new BatchClient({ ...awsClientConfig(), maxAttempts: 8 });
  const times = await mapConcurrently(new Set(queues), 2, async (jobQueue) => {
    const own = await jobsNamed(client, jobQueue, `${pipelinePrefix()}${jobPrefixOf(runId)}*`);
    const leftovers = own.filter(({ status }) => status !== 'SUCCEEDED' && status !== 'FAILED');
    await mapConcurrently(leftovers, 4, ({ jobId }) =>
      client.send(new TerminateJobCommand({ jobId, reason: 'Its run has ended.' })),
    );
    return own.map(machineTimeOf);
  });
  return times.flat();
}

async function jobsNamed(client: BatchClient, jobQueue: string, pattern: string): Promise<JobSummary[]> {
  const filters = [{ name: 'JOB_NAME', values: [pattern] }];
  const found: JobSummary[] = [];
  try {
    for await (const { jobSummaryList = [] } of paginateListJobs({ client }, { jobQueue, filters })) {
      found.push(...jobSummaryList);
    }
  } catch (error) {
    // Another stack may have taken the queue away, and the run's other queues must still be cleared.
    if (!NO_QUEUE.test(messageOf(error))) throw error;
  }
  return found;
}

function machineTimeOf({ jobName = '', stoppedAt = Date.now(), startedAt = stoppedAt }: JobSummary): MachineTime {
  const attempt = jobName.split('-').slice(-2).join('-');
  return { attempt, seconds: Math.max(0, stoppedAt - startedAt) / 1000 };
}

const Container = z.object({ ExitCode: z.number().optional(), Reason: z.string().optional() });
const Outcome = z.object({
  StatusReason: z.string().optional(),
  StartedAt: z.number().optional(),
  StoppedAt: z.number().optional(),
  Container: Container.optional(),
});

/**
 * The `Cause` of a failed job's error, which is the job as DescribeJobs gives it. A Batch job gets only one attempt.
 */
const FailedJob = Outcome.extend({ JobId: z.string().optional(), Attempts: z.array(Outcome).default([]) }).transform(
  ({ Attempts, ...job }) => ({ ...Attempts.at(-1), ...job }),
);

/**
 * Refuses a job whose machine has more vCPUs than the account's quota allows, since Batch would let it wait for ever
 * without saying why. If the quota cannot be read, the job is submitted.
 */
async function refuseWithoutQuota(machine: Machine, region: string): Promise<Loss | undefined> {
  const quota = quotaOf(machine);
  const allowed = quota && (await readQuota(quota).catch(() => undefined));
  if (!quota || allowed === undefined || allowed >= quota.needed) return undefined;
  return hopeless(
    machine,
    `The cause is this account's quota: a ${machine.instance?.type} has ${quota.needed} vCPUs, and the ` +
      `${quota.name} quota in ${region} allows ${allowed}. Ask for more: ${raiseCommand(quota, region)}`,
  );
}

async function explainLostJob(error: CaughtError, machine: Machine, region: string): Promise<Loss> {
  const job = FailedJob.safeParse(tryJson(error.Cause ?? '')).data;
  if (error.Error === 'States.Timeout' || job?.Container?.ExitCode === STARTED_LATE) {
    return (await refuseWithoutQuota(machine, region)) ?? waitedInVain(machine, region, await lookAtQueue(machine));
  }
  const lost = `The Batch job on ${machine.name} left no result.`;
  if (!job && NO_QUEUE.test(error.Cause ?? '')) {
    const why = `Batch has no queue ${queueOf(machine)}. Deploy its BatchCompute, or correct the computeName, untrusted and spot of the import. A trusted and an untrusted pipeline never share one.`;
    return hopeless(machine, why);
  }
  if (!job) {
    const message = `${lost} ${error.Error}: ${error.Cause || 'no cause was given.'}`;
    return { message, seconds: SUBMIT_ERRORS.includes(error.Error) ? 0 : undefined };
  }
  const { StatusReason: reason = '', StartedAt, StoppedAt, JobId, Container } = job;
  const obstacle = obstacleIn(reason, machine, region);
  if (obstacle) return (await refuseWithoutQuota(machine, region)) ?? hopeless(machine, obstacle);

  const seconds = StartedAt === undefined ? 0 : StoppedAt && (StoppedAt - StartedAt) / 1000;
  if (machine.spot && reason.startsWith('Host EC2')) {
    return { message: `AWS took back the job's spot machine, a ${machine.instance?.type}. ${reason}`, seconds };
  }
  const status = Container?.ExitCode === undefined ? undefined : `exit status ${Container.ExitCode}`;
  const said = [reason.replace(/\.$/, ''), Container?.Reason, status].filter(Boolean).join('; ');
  const link = JobId ? ` The job: ${jobLink(region, JobId)}` : '';
  return { message: `${lost} Batch says: ${said || 'nothing'}.${link}`, seconds };
}

/** What to tell the user of a job that its queue cancelled. */
function obstacleIn(reason: string, { instance }: Machine, region: string): string | undefined {
  const type = instance?.type;
  const obstacles = {
    [BLOCKED.capacity]:
      `The cause is capacity: EC2 had no ${type} to spare in the job's subnets in ${region}. Run again later, or give ` +
      'a BatchCompute a longer queueTimeout, subnets in more zones or a capacity reservation.',
    [BLOCKED.vcpuCap]: `Its compute environment allows fewer vCPUs than one ${type} has. Raise maxVcpus.`,
    [BLOCKED.tooSmall]: `Batch says that a ${type} has fewer vCPUs, fewer GPUs or less memory than the job asks for. Give the type's true size under "instanceTypes", or in the hardware of its BatchCompute.`,
    'MISCONFIGURATION:EC2_INSTANCE_CONFIGURATION_UNSUPPORTED': `The zones of the job's subnets do not offer ${type}. "gpu-wheels doctor" lists those that do.`,
  };
  return Object.entries(obstacles).find(([blocked]) => reason.includes(blocked))?.[1];
}

/** A loss that another attempt on the same kind of machine would only repeat. */
function hopeless({ name, spot }: Machine, why: string): Loss {
  const message = `No ${spot ? 'spot ' : ''}machine could be started for ${name}. ${why}`;
  return { message, seconds: 0, kind: spot ? 'no-spot' : 'no-quota' };
}

const queueOf = (machine: Machine): string | undefined => targets('batch').get(targetNameOf(machine));

/** What a queue shows of why its jobs wait. */
interface QueueView {
  readonly running: number;
  /** What Batch has said of the jobs that wait, and of those that it cancelled while ours did. */
  readonly reasons: string;
}

/** Batch gives a reason only to the job at the head of a queue, so one that waited behind it has none of its own. */
async function lookAtQueue(machine: Machine): Promise<QueueView> {
  const client = new BatchClient(awsClientConfig());
  const list = (request: ListJobsRequest): Promise<JobSummary[]> =>
    client.send(new ListJobsCommand({ jobQueue: queueOf(machine), ...request })).then(
      ({ jobSummaryList = [] }) => jobSummaryList,
      () => [],
    );
  const since = Date.now() - 1000 * queueSecondsOf(machine);
  const [running, waiting, recent] = await Promise.all([
    list({ jobStatus: 'RUNNING' }),
    list({ jobStatus: 'RUNNABLE' }),
    list({ filters: [{ name: 'AFTER_CREATED_AT', values: [`${since - 1000 * MAX_QUEUE_SECONDS}`] }] }),
  ]);
  const cancelled = recent.filter(({ startedAt, stoppedAt = 0 }) => startedAt === undefined && stoppedAt >= since);
  return { running: running.length, reasons: [...waiting, ...cancelled].map((job) => job.statusReason).join('\n') };
}

/**
 * Explains a job that got no machine in time. The run's other jobs may have been in the way, and the scheduler checks
 * that for a `crowded` loss.
 */
function waitedInVain(machine: Machine, region: string, { running, reasons }: QueueView): Loss {
  const obstacle = obstacleIn(reasons, machine, region);
  if (obstacle && running === 0) return hopeless(machine, obstacle);
  const quota = `the account's quota ${quotaOf(machine)?.code ?? 'of vCPUs'} in ${region}`;
  const cause =
    running > 0
      ? `Its queue is busy with ${count(running, 'other job')}. To have more machines, raise maxVcpus or ${quota}. To wait longer, raise queueTimeout.`
      : `Its queue runs no job and Batch names no cause. Check that other machines do not fill ${quota}, that the zones of the job's subnets offer ${machine.instance?.type}, and that the subnets reach ECS.`;
  const message = `No ${machine.name} machine took the job within ${Math.round(queueSecondsOf(machine) / 60)} minutes. ${obstacle ?? cause}`;
  return { message, seconds: 0, kind: machine.spot ? 'no-spot' : 'crowded' };
}

/** What the state that submits a job reads from the lane's `order`. */
export interface JobOrder {
  readonly name: string;
  readonly queue: string;
  /** The pipelines that share a queue take turns by this. */
  readonly share: string;
  readonly variables: readonly { Name: string; Value: string }[];
  readonly resources: readonly { Type: 'VCPU' | 'MEMORY' | 'GPU'; Value: string }[];
  /** Batch counts these from the job's start. */
  readonly runSeconds: number;
  /** The state counts these from the submission, so they bound the wait for a machine too. */
  readonly stateSeconds: number;
}

function jobOrder({ address, task }: Start, queue: string): JobOrder {
  const name = jobNameOf(address);
  const queueSeconds = queueSecondsOf(task.machine);
  const runSeconds = task.timeoutSeconds + 60 * MARGIN_MINUTES;
  const variables = {
    ...runnerVariables(address),
    GPU_WHEELS_JOB_NAME: name,
    // A job that started later than this could be cut off by the state's timeout, so its runner declines to begin.
    GPU_WHEELS_START_BY: new Date(Date.now() + queueSeconds * 1000).toISOString(),
  };
  return {
    name: `${pipelinePrefix()}${name}`,
    queue,
    share: setting('PIPELINE_ID'),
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

export const batch: Backend = {
  refusal: refuseWithoutQuota,
  order: jobOrder,
  explainLoss: explainLostJob,
  stopLeftovers: stopLeftoverJobs,
  liveLog: jobLog,
  quotas: batchQuotas,
};

/** Whoever starts a run may choose its id, so two pipelines that share a queue can have runs of the same id. */
function pipelinePrefix(): string {
  return `${sha256(setting('PIPELINE_ID')).slice(0, 12)}-`;
}

/**
 * The prefix that the names of one run's jobs share. It holds a hash of the run's id, because the id itself could match
 * another run: a name allows only letters, digits, "-" and "_", and Batch ignores case when it searches.
 */
function jobPrefixOf(runId: string): string {
  return `run-${sha256(runId).slice(0, 12)}-`;
}

export function jobNameOf(address: AttemptAddress): string {
  return `${jobPrefixOf(address.runId)}${address.runId.replace(/[^\w-]/g, '_').slice(0, 70)}-${attemptName(address)}`;
}
