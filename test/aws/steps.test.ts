// The ends and corners of a run that need no build, in process, over a directory.

import { text } from 'node:stream/consumers';
import { runnerVariables } from '../../lib/aws/backend';
import { jobNameOf, stopLeftoverJobs } from '../../lib/aws/batch';
import { concludeStep, renderReport, type StatusChange } from '../../lib/aws/conclude-step';
import { runContext } from '../../lib/aws/environment';
import { nextStep } from '../../lib/aws/next-step';
import { loadSummary } from '../../lib/engine/summarise';
import { plan } from '../../lib/plan/plan';
import { workKeys } from '../../lib/records/layout';
import { RunSummary } from '../../lib/records/summary';
import { runTask } from '../../lib/runner/task';
import { createRecord } from '../../lib/store/records';
import { SIMPLE, simulate } from '../engine/pipelines';
import { sampleRun, twoFailures } from '../report/samples';
import { tempFolder } from '../support/paths';
import { serve } from '../support/servers';

const runId = 'run';
const description = JSON.stringify({
  name: 'demo',
  sources: { 'my-lib': { url: 'https://github.com/example/lib.git', connection: 'github' } },
  fixtures: { models: { source: 'my-lib', command: 'true' } },
});
const deployment = {
  host: 'aws' as const,
  description,
  pathSources: {},
  channels: {},
  secrets: {},
  fleets: {},
  untrusted: true,
  cpuOnly: false,
};

let notices: URLSearchParams[];
let builds: { id: string }[];
let denied: 'sns' | 'codebuild' | undefined;

beforeAll(async () => {
  const { url } = await serve(async (request, response) => {
    const service = request.headers['x-amz-target'] ? 'codebuild' : 'sns';
    const body = await text(request);
    if (service === denied) return response.writeHead(403).end();
    if (service === 'codebuild') return response.end(JSON.stringify({ ids: builds.map(({ id }) => id), builds }));
    notices.push(new URLSearchParams(body));
    return response.end('<PublishResponse><PublishResult/></PublishResponse>');
  });
  Object.assign(process.env, { AWS_ENDPOINT_URL: url, TOPIC_ARN: 'topic' });
  jest.spyOn(process.stdout, 'write').mockReturnValue(true);
});
afterAll(() => jest.restoreAllMocks());

beforeEach(async () => {
  notices = [];
  builds = [];
  denied = undefined;
  Object.assign(process.env, {
    WORK_STORE: tempFolder(),
    TARGETS: '{"codebuild":{"prepare":"the-project"}}',
    NOTIFY_ON_SUCCESS: '',
    PIPELINE_ID: 'Demo',
    PIPELINE_NAME: 'demo',
    TEAM: 'vision',
    IS_ENCRYPTED: '',
  });
  await plan(runContext(), { runId, deployment, input: { refs: { 'my-lib': 'v2' } } });
});

const end = (status: StatusChange['detail']['status'], cause: string | null = null) =>
  concludeStep(
    { detail: { name: runId, executionArn: 'execution', stateMachineArn: 'arn:machine', startDate: 0, status, cause } },
    { getRemainingTimeInMillis: () => 900_000 },
  );

const turn = async (last: object) => (await nextStep({ last: { runId, lane: 0, ...last }, executionArn: '' }))!;

function runOrder({ runId, order }: any) {
  const token = order.variables.find(({ Name }: any) => Name === 'GPU_WHEELS_ATTEMPT_TOKEN').Value;
  return runTask(runContext().work, { runId, token });
}

test("has CodeBuild check a connected source out at the run's ref", async () => {
  expect((await turn({})).order).toMatchObject({
    project: 'the-project',
    timeoutMinutes: 75,
    sourceVersions: [{ SourceIdentifier: 'source_my_lib', SourceVersion: 'v2' }],
  });
});

test('fails a job whose project a deployment took away, and goes on to the end', async () => {
  process.env.TARGETS = '{}';
  expect((await turn({})).action).toBe('done');
  const conclusion = await concludeStep({ runId }, { getRemainingTimeInMillis: () => 900_000 });
  expect(conclusion).toMatchObject({ status: 'failed', reason: expect.stringContaining('updated during the run') });
});

test('a run whose wheels were all in the channel already says that it published 0', async () => {
  const simulation = simulate(SIMPLE);
  process.env.WORK_STORE = simulation.folder;
  const published = async () => {
    const { id } = await simulation.run();
    return (await concludeStep({ runId: id }, { getRemainingTimeInMillis: () => 900_000 }))?.published;
  };
  expect([await published(), await published()]).toEqual([1, 0]);
});

describe('with 15 GPU minutes for a job of 10, whose first build leaves no result', () => {
  const died = (DurationInSeconds: number) => ({
    Error: 'States.TaskFailed',
    Cause: JSON.stringify({ BuildStatus: 'FAULT', Phases: [{ PhaseType: 'BUILD', DurationInSeconds }] }),
  });

  test.each([
    ['was throttled', 'codebuild', 0, { Error: 'CodeBuild.AWSCodeBuildException', Cause: 'Rate exceeded' }],
    ['ran for 4 minutes', 'codebuild', 4, died(240)],
    ['ran for 6 minutes', 'done', 6, died(360)],
    ['may have run to its timeout', 'done', 0, { Error: 'States.Timeout' }],
  ])("if that %s, the lane's next action is %s", async (_, action, gpuMinutes, error) => {
    process.env.TARGETS = '{"codebuild":{"prepare":"a","gpu-small":"b"}}';
    const context = runContext();
    const fixtures = { models: { timeout: '10m', command: 'true' } };
    const budgeted = { ...deployment, description: JSON.stringify({ name: 'demo', fixtures }), maxGpuMinutes: 15 };
    const run = { runId: 'budgeted' };
    await plan(context, { ...run, deployment: budgeted, input: {} });
    const preparing = await turn(run);
    await runOrder(preparing);
    const building = await turn(preparing);

    expect((await turn({ ...building, error })).action).toBe(action);
    expect((await loadSummary(context, run.runId))?.usage).toMatchObject({ gpuMinutes });
  });
});

describe('a GPU job that is stopped before it leaves a result', () => {
  const phase = (phaseType: string, startTime: number, endTime?: number) => ({ phaseType, startTime, endTime });
  const waited = [phase('SUBMITTED', 1000, 1001), phase('QUEUED', 1001, 1600)];

  test.each([
    ['ran for 70 s after a long wait', [...waited, phase('BUILD', 1600, 1670), phase('COMPLETED', 1670)], 70, 2],
    ['never left the queue', [...waited, phase('COMPLETED', 1670)], 0, 0],
  ])('and %s counts that time in the summary and the metric', async (_, phases, seconds, gpuMinutes) => {
    process.env.TARGETS = '{"codebuild":{"prepare":"a","gpu-small":"b"}}';
    process.env.WORK_STORE = tempFolder();
    const context = runContext();
    const onGpu = JSON.stringify({ name: 'demo', fixtures: { models: { command: 'true' } } });
    await plan(context, { runId, deployment: { ...deployment, description: onGpu }, input: {} });
    const preparing = await turn({});
    await runOrder(preparing);
    await turn(preparing);
    process.env.TARGETS = '{"codebuild":{"gpu-small":"b"}}';
    const variables = Object.entries(runnerVariables({ runId, attempt: 1, ordinal: 1, token: '' }));
    const environment = { environmentVariables: variables.map(([name, value]) => ({ name, value })) };
    const build = { id: 'b:1', buildStatus: 'STOPPED', startTime: 1000, endTime: 1670, phases, environment };
    builds = [build];

    await end('ABORTED');
    expect(await loadSummary(context, runId)).toMatchObject({ usage: { gpuMinutes }, jobs: [{}, { seconds }] });
    expect(process.stdout.write).toHaveBeenLastCalledWith(expect.stringContaining(`"GpuMinutes":${gpuMinutes},`));
  });

  test('on Batch counts from when its job started, if it did', async () => {
    const nameOf = (ordinal: number) => jobNameOf({ runId: 'my-run-7', attempt: 2, ordinal });
    const jobSummaryList = [
      { jobName: nameOf(1), status: 'FAILED', startedAt: 5000, stoppedAt: 75_000 },
      { jobName: nameOf(12), status: 'FAILED', stoppedAt: 75_000 },
    ];
    const { url } = await serve((_, response) => response.end(JSON.stringify({ jobSummaryList })));
    process.env.AWS_ENDPOINT_URL_BATCH = url;
    expect(await stopLeftoverJobs(['queue'], 'my-run-7')).toEqual([
      { attempt: '2-1', seconds: 70 },
      { attempt: '2-12', seconds: 0 },
    ]);
  });
});

test('tells of a pass only when asked to, and then says how to install', async () => {
  const { work } = runContext();
  const summary = await createRecord(work, workKeys.summary(runId), RunSummary, { ...sampleRun([]), id: runId });
  await end('SUCCEEDED');
  expect(notices).toEqual([]);

  await work.delete(workKeys.announced(runId));
  process.env.NOTIFY_ON_SUCCESS = 'true';
  await end('SUCCEEDED');
  expect(notices.map((notice) => notice.get('Message'))).toEqual([expect.stringContaining(summary.install![0]!)]);
});

test("the report links to a job's log in the console of the work bucket", () => {
  process.env.WORK_STORE = 's3://work';
  expect(renderReport(twoFailures())).toMatch(/href="https:\/\/[\w-]+\.console[^"]*\/object\/work\?[^"]*1-4\.log"/);
});

test('reports a run that timed out as such', async () => {
  await end('TIMED_OUT');
  expect((await loadSummary(runContext(), runId))?.status).toBe('timed-out');
  expect(notices.map((notice) => notice.get('Subject'))).toEqual(['demo timed out']);
});

test('reports a step that crashed, with its message', async () => {
  await end('FAILED', JSON.stringify({ errorType: 'store', errorMessage: 'S3 is down.' }));
  expect(notices[0]?.get('Message')).toContain('The run broke off. S3 is down.');
});

test('asks for the cause that the event of an encrypted state machine leaves out', async () => {
  const { url } = await serve((_, response) => response.end('{"cause":"S3 is down."}'));
  Object.assign(process.env, { AWS_ENDPOINT_URL_SFN: url, IS_ENCRYPTED: 'true' });
  await end('FAILED');
  expect(notices[0]?.get('Message')).toContain('S3 is down.');
});

test('records each metric for the pipeline, for its state machine and for its team', async () => {
  await end('ABORTED');
  const line = JSON.parse(String(jest.mocked(process.stdout.write).mock.lastCall![0]));
  expect(line).toMatchObject({ Pipeline: 'demo', StateMachine: 'machine', Team: 'vision', FailedRuns: 1 });
  expect(line._aws.CloudWatchMetrics[0].Dimensions).toEqual([['Pipeline'], ['StateMachine'], ['Team']]);
});

test.each(['sns', 'codebuild'] as const)(
  'when %s fails, the event comes again and one notice goes out',
  async (service) => {
    denied = service;
    await expect(end('ABORTED')).rejects.toThrow();
    denied = undefined;
    await end('ABORTED');
    await end('ABORTED');
    expect(notices).toHaveLength(1);
  },
);
