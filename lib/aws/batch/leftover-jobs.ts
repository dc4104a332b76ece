import { BatchClient, type JobSummary, paginateListJobs, TerminateJobCommand } from '@aws-sdk/client-batch';
import { mapConcurrently } from '../../base/concurrency';
import { awsClientConfig } from '../../store/aws';
import { jobPrefixOf } from './job-name';

/** Terminating a job that still waits in its queue cancels it. */
export async function stopLeftoverJobs(queues: Iterable<string>, runId: string): Promise<void> {
  const client = new BatchClient({ ...awsClientConfig(), maxAttempts: 8 });
  const filters = [{ name: 'JOB_NAME', values: [`${jobPrefixOf(runId)}*`] }];
  await mapConcurrently(queues, 2, async (jobQueue) => {
    const leftovers: JobSummary[] = [];
    for await (const { jobSummaryList = [] } of paginateListJobs({ client }, { jobQueue, filters })) {
      leftovers.push(...jobSummaryList.filter(({ status }) => status !== 'SUCCEEDED' && status !== 'FAILED'));
    }
    await mapConcurrently(leftovers, 4, ({ jobId }) =>
      client.send(new TerminateJobCommand({ jobId, reason: 'Its run has ended.' })),
    );
  });
}
