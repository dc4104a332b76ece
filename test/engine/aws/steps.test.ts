// The ends and corners of a run that need no build, in process, over a directory.
import { text } from 'node:stream/consumers';
import { plan } from '../../../lib/engine';
import { concludeStep } from '../../../lib/engine/aws/conclude-step';
import { engineContext } from '../../../lib/engine/aws/environment';
import type { StatusChange } from '../../../lib/engine/aws/run-end';
import { scheduleStep } from '../../../lib/engine/aws/schedule-step';
import { loadSummary } from '../../../lib/engine/summarise';
import { tempFolder } from '../../support/paths';
import { serve } from '../../support/servers';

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
  gpuFleets: [],
  untrusted: true,
  cpuOnly: false,
};

let notices: URLSearchParams[];
let denied: 'sns' | 'codebuild' | undefined;

beforeAll(async () => {
  const { url } = await serve(async (request, response) => {
    const service = request.headers['x-amz-target'] ? 'codebuild' : 'sns';
    const body = await text(request);
    if (service === denied) return response.writeHead(403).end();
    if (service === 'codebuild') return response.end('{}');
    notices.push(new URLSearchParams(body));
    return response.end('<PublishResponse><PublishResult/></PublishResponse>');
  });
  Object.assign(process.env, { AWS_ENDPOINT_URL: url, TOPIC_ARN: 'topic' });
  jest.spyOn(process.stdout, 'write').mockReturnValue(true);
});
afterAll(() => jest.restoreAllMocks());

beforeEach(async () => {
  notices = [];
  denied = undefined;
  Object.assign(process.env, { WORK_STORE: tempFolder(), PROJECTS: '{"prepare":"the-project"}' });
  await plan(engineContext(), { runId, deployment, input: { refs: { 'my-lib': 'v2' } } });
});

const end = (status: StatusChange['detail']['status'], cause: string | null = null) =>
  concludeStep(
    { detail: { name: runId, executionArn: 'execution', stateMachineArn: 'arn:machine', startDate: 0, status, cause } },
    { getRemainingTimeInMillis: () => 900_000 },
  );

test("has CodeBuild check a connected source out at the run's ref", async () => {
  expect((await scheduleStep({ runId, wave: 0, executionArn: '' }))?.jobs).toEqual([
    {
      ordinal: 0,
      project: 'the-project',
      timeoutMinutes: 75,
      sourceVersions: [{ SourceIdentifier: 'source_my_lib', SourceVersion: 'v2' }],
    },
  ]);
});

test('fails a job whose project a deployment took away, and goes on to the end', async () => {
  process.env.PROJECTS = '{}';
  expect((await scheduleStep({ runId, wave: 0, executionArn: '' }))?.jobs).toEqual([]);
  const conclusion = await concludeStep({ runId }, { getRemainingTimeInMillis: () => 900_000 });
  expect(conclusion).toMatchObject({ status: 'failed', reason: expect.stringContaining('updated during the run') });
});

test('orders no more builds on a compute whose quota turned out to be 0', async () => {
  const wave = { runId, wave: 0, executionArn: '' };
  const refuse = (count: number) =>
    scheduleStep({
      ...wave,
      ordinal: 0,
      error: {
        Error: 'CodeBuild.AccountLimitExceededException',
        Cause: `Cannot have more than ${count} builds in queue`,
      },
    });
  await scheduleStep(wave);
  await refuse(5);
  expect((await scheduleStep(wave))?.jobs).toHaveLength(1);
  await refuse(0);
  expect((await scheduleStep(wave))?.jobs).toEqual([]);
});

test('reports a run that timed out as such', async () => {
  await end('TIMED_OUT');
  expect((await loadSummary(engineContext(), runId))?.status).toBe('timed-out');
  expect(notices.map((notice) => notice.get('Subject'))).toEqual(['demo timed out']);
});

test('reports a step that crashed, with its message', async () => {
  await end('FAILED', JSON.stringify({ errorType: 'store', errorMessage: 'S3 is down.' }));
  expect(notices[0]?.get('Message')).toContain('The run broke off. S3 is down.');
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
