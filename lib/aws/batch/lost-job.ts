// Why a Batch job left no result: it never had a machine, or it lost the one that it had.
import * as z from 'zod';
import { jobLink } from '../../base/aws-console';
import type { Machine } from '../../config';
import { type Loss, STARTED_LATE } from '../../run';
import type { CaughtError } from '../backend';
import { raiseCommand, readQuota } from '../quotas';
import { BLOCKED, queueSecondsOf, SUBMIT_ERRORS } from './limits';
import { quotaOf } from './quotas';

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
const Job = Outcome.extend({ JobId: z.string().optional(), Attempts: z.array(Outcome).default([]) }).transform(
  ({ Attempts, ...job }) => ({ ...Attempts.at(-1), ...job }),
);
type Job = z.infer<typeof Job>;

/**
 * Refuses a job whose machine has more vCPUs than the account's quota allows, since Batch would let it wait for ever
 * without saying why. If the quota cannot be read, the job is submitted.
 */
export async function refuseWithoutQuota(machine: Machine, region: string): Promise<Loss | undefined> {
  const quota = quotaOf(machine);
  const allowed = quota && (await readQuota(quota).catch(() => undefined));
  if (!quota || allowed === undefined || allowed >= quota.needed) return undefined;
  return hopeless(
    machine,
    `The cause is this account's quota: a ${machine.instance?.type} has ${quota.needed} vCPUs, and the ` +
      `${quota.name} quota in ${region} allows ${allowed}. Ask for more: ${raiseCommand(quota, region)}`,
  );
}

export async function explainLostJob(error: CaughtError, machine: Machine, region: string): Promise<Loss> {
  const job = jobIn(error.Cause ?? '');
  if (error.Error === 'States.Timeout' || job?.Container?.ExitCode === STARTED_LATE) {
    return (await refuseWithoutQuota(machine, region)) ?? waitedInVain(machine, region);
  }
  const lost = `The Batch job on ${machine.name} left no result.`;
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
    [BLOCKED.tooSmall]: `Batch says that a ${type} has fewer vCPUs, fewer GPUs or less memory than the job asks for. Give the type's true size under "instanceTypes".`,
  };
  return Object.entries(obstacles).find(([blocked]) => reason.includes(blocked))?.[1];
}

/** A loss that another attempt on the same kind of machine would only repeat. */
function hopeless({ name, spot }: Machine, why: string): Loss {
  const message = `No ${spot ? 'spot ' : ''}machine could be started for ${name}. ${why}`;
  return { message, seconds: 0, kind: spot ? 'no-spot' : 'no-quota' };
}

/**
 * Explains a job that got no machine in time, where Batch gave no reason. The run's other jobs may have been in the
 * way, and the scheduler checks that for a `crowded` loss.
 */
function waitedInVain(machine: Machine, region: string): Loss {
  const quota = quotaOf(machine);
  const message =
    `No ${machine.name} machine took the job within ${Math.round(queueSecondsOf(machine) / 60)} minutes. Batch did not ` +
    `blame EC2's capacity, so the likely cause is quota: other machines fill maxVcpus or the account's quota ` +
    `${quota ? `${quota.code} ` : ''}in ${region}. If none is running, check that the zones of the job's subnets offer ` +
    `${machine.instance?.type}, and that the subnets reach the internet.`;
  return { message, seconds: 0, kind: machine.spot ? 'no-spot' : 'crowded' };
}

function jobIn(cause: string): Job | undefined {
  try {
    return Job.parse(JSON.parse(cause));
  } catch {
    return undefined;
  }
}
