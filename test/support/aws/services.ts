// Answers the calls that moto cannot, from the state of an `Account`.
import type { Account } from './account';
import { statesError } from './functions';

/** Undefined leaves the call to moto. */
export function answer(account: Account, action: string, input: any) {
  const { builds, jobs, executions, execution } = account;
  const jobWith = (id: string) => jobs.find(({ jobId }) => jobId === id)!;
  switch (action) {
    case 'codebuild:ListBuildsForProject':
      return { ids: builds.map(({ id }) => id).filter((id) => id.startsWith(`${input.projectName}:`)) };
    case 'codebuild:BatchGetBuilds':
      return {
        builds: builds.filter(({ id }) => input.ids.includes(id)).map(({ request, folder, log, ...rest }) => rest),
      };
    case 'codebuild:StopBuild':
      builds.find(({ id }) => id === input.id)!.buildStatus = 'STOPPED';
      return {};
    case 'batch:ListJobs': {
      const [filter] = input.filters ?? [];
      const prefix = filter?.name === 'JOB_NAME' ? filter.values[0].replace(/\*$/, '') : '';
      const queued = jobs.filter(({ request }) => request.JobQueue === input.jobQueue);
      const listed = queued.filter(({ jobName, status }) =>
        filter ? jobName.startsWith(prefix) : status === input.jobStatus,
      );
      return { jobSummaryList: listed };
    }
    case 'batch:TerminateJob': {
      const job = jobWith(input.jobId);
      if (job.status === 'RUNNING') return account.machine!.signal(job, 'TERM').then(() => ({}));
      job.status = 'FAILED';
      return {};
    }
    case 'logs:FilterLogEvents': {
      const found = jobs.filter((job) => job.log().includes(JSON.parse(input.filterPattern)));
      return { events: found.map(({ jobId }) => ({ logStreamName: jobId })) };
    }
    case 'logs:GetLogEvents': {
      const lines = jobWith(input.logStreamName).log().match(/.*\n/g)!;
      const events = lines.slice(Number(input.nextToken ?? 0)).map((message) => ({ message }));
      return { events, nextForwardToken: `${lines.length}` };
    }
    case 'servicequotas:GetServiceQuota':
      return { Quota: { Value: account.quotas[input.QuotaCode] ?? 1000 } };
    case 'cloudformation:DescribeStacks': {
      const output = `<OutputKey>PipelineManifest</OutputKey><OutputValue>${account.stack.output('Manifest')}</OutputValue>`;
      const stacks = `<Stacks><member><Outputs><member>${output}</member></Outputs></member></Stacks>`;
      return `<DescribeStacksResponse><DescribeStacksResult>${stacks}</DescribeStacksResult></DescribeStacksResponse>`;
    }
    case 'lambda:InvokeFunction':
      return account.functions
        .get(input.FunctionName)!
        .invoke(input.Payload)
        .catch((error) => error);
    case 'states:StartExecution':
      account.started.push(account.execute(JSON.parse(input.input), { name: input.name }));
      return executions[0];
    case 'states:StopExecution':
      execution.abort();
      return {};
    case 'states:ListExecutions':
      return { executions };
    case 'states:DescribeExecution':
      return (
        executions.find(({ executionArn }) => executionArn === input.executionArn) ??
        statesError('ExecutionDoesNotExist', '')
      );
    case 'states:GetExecutionHistory':
      return { events: [{ id: execution.events }] };
    case 'states:SendTaskSuccess':
      if (account.faults.losesWakeUps || execution.wake(input.taskToken, input.output)) return {};
      return statesError('TaskTimedOut', 'The task has been closed');
    case 'sns:Publish':
      account.notices.push(input);
      return '<PublishResponse><PublishResult><MessageId>1</MessageId></PublishResult></PublishResponse>';
    default:
      return undefined;
  }
}
