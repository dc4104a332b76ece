import { BatchClient, type JobSummary, paginateListJobs, TerminateJobCommand } from '@aws-sdk/client-batch';
import { mapConcurrently } from '../../base/concurrency';
import type { MachineTime } from '../../run/account';
import { awsClientConfig } from '../../store/aws';
import { attemptNameIn, jobPrefixOf } from './job-name';

/** Terminating a job that still waits in its queue cancels it. */
export async function stopLeftoverJobs(queues: Iterable<string>, runId: string): Promise<MachineTime[]> {
  const client = new BatchClient({ ...awsClientConfig(), maxAttempts: 8 });
  const filters = [{ name: 'JOB_NAME', values: [`${jobPrefixOf(runId)}*`] }];
  const times = await mapConcurrently(queues, 2, async (jobQueue) => {
    const own: JobSummary[] = [];
    for await (const { jobSummaryList = [] } of paginateListJobs({ client }, { jobQueue, filters })) {
      own.push(...jobSummaryList);
    }
    const leftovers = own.filter(({ status }) => status !== 'SUCCEEDED' && status !== 'FAILED');
    await mapConcurrently(leftovers, 4, ({ jobId }) =>
      client.send(new TerminateJobCommand({ jobId, reason: 'Its run has ended.' })),
    );
    return own.map(machineTimeOf);
  });
  return times.flat();
}

function machineTimeOf({ jobName = '', stoppedAt = Date.now(), startedAt = stoppedAt }: JobSummary): MachineTime {
  return { attempt: attemptNameIn(jobName), seconds: Math.max(0, stoppedAt - startedAt) / 1000 };
}
