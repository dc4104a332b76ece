// What the functions and `doctor` ask of Batch and EC2, against a server that answers as those do.
import { text } from 'node:stream/consumers';
import { batch } from '../../lib/aws/batch';
import { checkAws } from '../../lib/cli/doctor/aws-checks';
import { machineOf } from '../../lib/config/machine';
import { checkSpec } from '../../lib/config/validate';
import { faultsOf } from '../support/aws/api-models';
import { serve } from '../support/servers';

const machine = machineOf('g6.xlarge');
const CAPACITY = 'CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY';
const OFFERED = { 'g6.xlarge': ['us-east-1c', 'us-east-1a'], 'g7.2xlarge': ['us-east-1b'] };
let queue: any[];

beforeAll(async () => {
  const { url } = await serve(async (request, response) => {
    const body = await text(request);
    if (request.url === '/v1/listjobs' || request.url === '/v1/terminatejob') {
      const { jobId, jobQueue, jobStatus, filters: [filter] = [] } = JSON.parse(body);
      if (jobId) queue.find((job) => job.jobId === jobId).status = 'FAILED';
      else expect(faultsOf('batch:ListJobs', JSON.parse(body))).toEqual([]);
      if (jobQueue === 'gone') return response.writeHead(400).end('{"message":"JobQueue gone does not exist"}');
      const prefix = filter?.name === 'JOB_NAME' ? filter.values[0].slice(0, -1) : '';
      const listed = ({ status, jobName = '' }) => (filter ? jobName.startsWith(prefix) : status === jobStatus);
      return response.end(JSON.stringify({ jobSummaryList: queue.filter(listed) }));
    }
    const asked = new URLSearchParams(body);
    if (asked.get('Action') === 'GetCallerIdentity') {
      return response.end('<GetCallerIdentityResponse><GetCallerIdentityResult/></GetCallerIdentityResponse>');
    }
    const isSigned = request.headers.authorization?.includes('/us-east-1/ec2/aws4_request');
    if (!isSigned || asked.get('LocationType') !== 'availability-zone') return response.writeHead(403).end('{}');
    const zones: string[] = OFFERED[asked.get('Filter.1.Value.1')!] ?? [];
    return response.end(zones.map((zone) => `<item><location>${zone}</location></item>`).join(''));
  });
  Object.assign(process.env, { AWS_ENDPOINT_URL: url, TARGETS: '{"batch":{"g6.xlarge":"shared"}}' });
});

test("a run stops none of another pipeline's jobs, even those of a run with its id, and minds no missing queue", async () => {
  const runId = 'n'.repeat(80);
  const start: any = { address: { runId, attempt: 12, ordinal: 1000 }, task: { machine, timeoutSeconds: 60 } };
  queue = ['Theirs', 'Ours'].map((jobId) => {
    process.env.PIPELINE_ID = jobId;
    const { name, share }: any = batch.order(start, 'shared');
    expect([name, share]).toEqual([expect.stringMatching(/^[\w-]{1,128}$/), jobId]);
    return { jobId, jobName: name, status: 'RUNNING' };
  });
  expect(await batch.stopLeftovers(['gone', 'shared'], runId, new Date())).toEqual([
    { attempt: '12-1000', seconds: 0 },
  ]);
  expect(queue.map(({ status }) => status)).toEqual(['RUNNING', 'FAILED']);
});

const cancelled = (minutesAgo: number) => ({
  status: 'FAILED',
  statusReason: `Canceled by JobStateTimeLimit action due to reason: ${CAPACITY}`,
  stoppedAt: Date.now() - minutesAgo * 60_000,
});
const blocked = (statusReason: string) => ({ status: 'RUNNABLE', statusReason });
const RUNNING = { status: 'RUNNING' };

test.each([
  ['behind one that lacks capacity', [blocked(CAPACITY)], 'no-quota', 'The cause is capacity'],
  ['behind one that was cancelled for that', [cancelled(20)], 'no-quota', 'The cause is capacity'],
  ['while a few machines could be had', [blocked(CAPACITY), RUNNING], 'crowded', 'The cause is capacity'],
  [
    'in the wrong zones',
    [blocked('MISCONFIGURATION:EC2_INSTANCE_CONFIGURATION_UNSUPPORTED')],
    'no-quota',
    'do not offer',
  ],
  ['behind running jobs', [RUNNING, RUNNING, cancelled(300)], 'crowded', 'busy with 2 other jobs'],
  ['alone', [], 'crowded', 'Batch names no cause'],
])('a job that waited in vain %s is told the true cause', async (_, jobs, kind, cause) => {
  queue = jobs;
  const loss = await batch.explainLoss({ Error: 'States.Timeout' }, machine, 'us-east-1');
  expect(loss).toMatchObject({ kind, message: expect.stringContaining(cause) });
});

test('a job whose queue does not exist is not tried again, and hears of trust', async () => {
  const error = { Error: 'Batch.ClientException', Cause: 'JobQueue arn:aws:batch:::job-queue/shared not found.' };
  expect(await batch.explainLoss(error, machine, 'us-east-1')).toMatchObject({
    kind: 'no-quota',
    message: expect.stringMatching(/no queue shared.*untrusted/),
  });
});

test('doctor names the zones that offer each instance type, and a driver that is too old', async () => {
  const job = {
    matrix: { on: ['g6.xlarge', 'g7.2xlarge', 'p6-b200.48xlarge'] },
    compute: '${{ matrix.on }}',
    command: ':',
  };
  const checks = await checkAws({}, checkSpec({ name: 'demo', fixtures: { job } }).pipeline);
  expect(checks.filter(({ name }) => name.endsWith('large in us-east-1'))).toMatchObject([
    { status: 'ok', detail: 'offered in us-east-1a, us-east-1c' },
    { status: 'warning', detail: expect.stringContaining("needs NVIDIA's driver 595") },
    { status: 'failed', detail: expect.stringContaining('No zone of us-east-1 offers it') },
  ]);
});
