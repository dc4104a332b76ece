// The limits that the state machine and its Lambda handlers must agree on.
import type { Machine } from '../config/machine';
import type { Quota } from './backend';

/** An inline Map state runs at most this many iterations at once, and each lane is one iteration. */
export const MAX_LANES = 40;

/** In most accounts, CodeBuild queues this many builds even when the quota is only 1. */
export const DEFAULT_CONCURRENCY = 5;

/** How often the start of an attempt that its backend refused is tried again. */
export const START_RETRIES = 10;
/** How often a call of one of our functions is tried again. */
export const STEP_RETRIES = 4;

/** The runner enforces a job's timeout itself. This margin lets it start up, and store its log and result. */
export const MARGIN_MINUTES = 15;

/** The error of a run whose input was refused. Trying again would not help. */
export const BAD_INPUT = 'BadInput';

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
export const DEFAULT_QUEUE_SECONDS = 60 * 60;

/** How long a job waits for a machine. */
export function queueSecondsOf({ instance }: Machine): number {
  return instance?.queueSeconds ?? DEFAULT_QUEUE_SECONDS;
}

/** Batch names a job's log stream `<prefix>/default/<id of its ECS task>`. */
export const LOG_STREAM_PREFIX = 'batch';

/** EC2 limits the vCPUs that run at a time in each group of families. A new account has 0 for G and for P. */
const GROUPS = [
  { families: /^(g|vt\d)/, name: 'G and VT', onDemand: 'L-DB2E81BA', spot: 'L-3819A6DF' },
  { families: /^p\d/, name: 'P', onDemand: 'L-417A185B', spot: 'L-7212CCBC' },
  { families: /^[acdhimrtz]\d/, name: 'standard', onDemand: 'L-1216C47A', spot: 'L-34B43A08' },
];

/**
 * The quota that an attempt on this machine counts against. Undefined for an instance family that is not in `GROUPS`.
 */
export function quotaOf({ instance, spot }: Machine): Quota | undefined {
  const group = GROUPS.find(({ families }) => families.test(instance?.type ?? ''));
  if (!instance || !group) return undefined;
  return {
    name: `EC2 ${spot ? 'spot' : 'on-demand'} ${group.name}`,
    service: 'ec2',
    code: spot ? group.spot : group.onDemand,
    unit: 'vCPUs',
    needed: instance.vcpus,
    optional: spot,
  };
}

/** A job that prefers spot machines falls back on one on demand, so it counts against both quotas. */
export function batchQuotas(machine: Machine): Quota[] {
  const machines = machine.spot ? [{ ...machine, spot: false }, machine] : [machine];
  return machines.flatMap((one) => quotaOf(one) ?? []);
}

/** A start that was refused for want of quota. */
export const QUOTA_ERROR = 'CodeBuild.AccountLimitExceededException';
/** A start that was refused or throttled. A build that ran and failed raises none of these. */
export const START_ERRORS = [QUOTA_ERROR, 'CodeBuild.AWSCodeBuildException', 'CodeBuild.CodeBuildException'];
/** CodeBuild's refusal holds this text when the account's quota is 0, in which case waiting does not help. */
export const ZERO_QUOTA = 'more than 0 ';

/** CodeBuild's longest timeout, and its longest wait in the queue. */
export const MAX_BUILD_MINUTES = 2160;
export const MAX_QUEUE_MINUTES = 480;

/** The phases in which a build has no machine. */
export const UNBILLED_PHASES = ['SUBMITTED', 'QUEUED', 'COMPLETED'];

const SMALL = ['us-east-1', 'us-west-2', 'ca-central-1', 'eu-central-1', 'eu-west-1', 'eu-west-2', 'ap-northeast-1'];

/** Where CodeBuild is known to offer each on-demand GPU size. */
export const GPU_REGIONS: ReadonlyMap<string, readonly string[]> = new Map([
  ['gpu-small', SMALL],
  ['gpu-large', [...SMALL, 'us-east-2', 'ap-northeast-2', 'ap-southeast-2', 'cn-north-1', 'cn-northwest-1']],
]);

/** The Service Quotas code of concurrently running builds, for each on-demand size. A new account may have 0 of any. */
const QUOTA_CODES: ReadonlyMap<string, string> = new Map([
  ['cpu-small', 'L-9D07B6EF'],
  ['cpu-medium', 'L-2DC20C30'],
  ['cpu-large', 'L-4DDC4A99'],
  ['cpu-xlarge', 'L-04E5CA62'],
  ['cpu-2xlarge', 'L-0397D009'],
  ['arm-small', 'L-5ED1D25B'],
  ['arm-medium', 'L-DF544FF3'],
  ['arm-large', 'L-596BEAB4'],
  ['arm-xlarge', 'L-8D06F3EA'],
  ['arm-2xlarge', 'L-1E43FDE0'],
  ['gpu-small', 'L-F1FE1B52'],
  ['gpu-large', 'L-D906BEE7'],
]);

/**
 * The quota of an on-demand size. No quota can keep a build on a fleet from starting, since its machines exist already.
 */
export function codeBuildQuotas({ size = '' }: Machine): Quota[] {
  const code = QUOTA_CODES.get(size);
  return code
    ? [{ name: size, service: 'codebuild', code, unit: 'builds', needed: 1, regions: GPU_REGIONS.get(size) }]
    : [];
}
