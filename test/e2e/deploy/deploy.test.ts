// The life of two stacks on an emulator of AWS, through the CDK's CLI and ours, with IAM enforced.
// DemoWheels is the app of `init --cdk`, upgraded from the released version. Team is new, is used through its grants,
// and reads its pipeline file from a repository.

import { appendFileSync, cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { json as jsonOf } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { CloudFormation } from '@aws-sdk/client-cloudformation';
import { CloudWatchLogs } from '@aws-sdk/client-cloudwatch-logs';
import { CodeBuild } from '@aws-sdk/client-codebuild';
import { Lambda } from '@aws-sdk/client-lambda';
import { S3 } from '@aws-sdk/client-s3';
import { SecretsManager } from '@aws-sdk/client-secrets-manager';
import { SFN } from '@aws-sdk/client-sfn';
import { SNS } from '@aws-sdk/client-sns';
import { STS } from '@aws-sdk/client-sts';
import { sha256 } from '../../../lib/base/hash';
import { result, stored } from '../../sagemaker/support';
import { cdkIn, GPU_QUOTA, useEmulator } from '../../support/emulator';
import { makeRepository } from '../../support/git';
import { install } from '../../support/installers';
import { pythonTool, ROOT, tempFolder, writeFiles } from '../../support/paths';
import { CLI, gpuWheels, start } from '../../support/programs';
import { serve, serveGit } from '../../support/servers';
import { until } from '../../support/until';
import { makeWheel } from '../../support/wheels';

const TEAM_PIPELINE = `name: team
parameters:
  Outcome: { type: string, default: '' }
  Seconds: { type: integer, default: 0 }
  Meddle: { type: string, default: '' }
sources:
  code: { url: . }
wheels:
  core: { source: code, module: core, command: 'cp *.whl "$OUTPUT_DIR"' }
tests:
  unit:
    compute: cpu-small
    awsCredentials: true
    env:
      OUTCOME: '\${{ Parameters.Outcome }}'
      PAUSE: '\${{ Parameters.Seconds }}'
      MEDDLE: '\${{ Parameters.Meddle }}'
    command: |
      python -c "import core"
      if [ -n "$MEDDLE" ]; then ${pythonTool('python3')} ${join(__dirname, 'meddle.py')} $MEDDLE; fi
      echo "Pausing for $PAUSE s"; sleep "$PAUSE"
      echo "<testsuite><testcase name='answers'>$OUTCOME</testcase></testsuite>" > "$JUNIT_DIR/unit.xml"
`;

// The builds see no GPU, even on a machine that has one, and no package index.
const noGpu = tempFolder();
writeFileSync(join(noGpu, 'nvidia-smi'), '#!/bin/sh\nexit 9', { mode: 0o755 });
const emulator = useEmulator({
  PATH: `${noGpu}:${process.env.PATH}`,
  HOME: tempFolder(),
  PIP_NO_INDEX: '1',
});
const aws = <Client>(Service: new (config: object) => Client) => new Service(emulator.config());

const cwd = tempFolder();
const repository = makeRepository({ 'pipeline.yaml': TEAM_PIPELINE });
const notices: { Subject: string; Message: string }[] = [];
let cdk: ReturnType<typeof cdkIn>;
let outputs: Record<string, Record<string, string>>;
let releasedResources: Awaited<ReturnType<typeof resourcesOf>>;
let withNoRuns: Awaited<ReturnType<typeof gpuWheels>>;
let wheels: { demo: string; core: string };
let demo: ReturnType<typeof userOf>;
let team: ReturnType<typeof userOf>;

const commands: ReturnType<typeof start>[] = [];
// `serve` never ends by itself, and a test that fails may leave a command waiting for a run.
afterAll(() => {
  for (const { child } of commands) child.kill('SIGKILL');
});

function startCli(args: string[], env?: NodeJS.ProcessEnv) {
  commands.push(start(process.execPath, [CLI, ...args], { cwd, env }));
  return commands.at(-1)!;
}

/** Gives commands to a stack, with the keys in `env`. */
function userOf(stack: string, env?: NodeJS.ProcessEnv) {
  const begin = (...args: string[]) => startCli([...args, '--stack', stack], env);
  const cli = (...args: string[]) => begin(...args).ended;
  async function json(...args: string[]) {
    const { code, stdout, stderr } = await cli(...args, '--json');
    if (code === 2) throw new Error(`${args.join(' ')} failed.\n${stdout}\n${stderr}`);
    return { ...JSON.parse(stdout), code };
  }
  return { env, begin, cli, json };
}

async function inRole(RoleArn: string) {
  const { Credentials } = await aws(STS).assumeRole({ RoleArn, RoleSessionName: 'test' });
  return userOf('Team', {
    AWS_ACCESS_KEY_ID: Credentials!.AccessKeyId,
    AWS_SECRET_ACCESS_KEY: Credentials!.SecretAccessKey,
    AWS_SESSION_TOKEN: Credentials!.SessionToken,
  });
}

/** The CDK ends the key of an output with a hash. */
const output = (stack: string, key: string) => Object.entries(outputs[stack]).find(([id]) => id.includes(key))![1];
const statuses = ({ jobs }: any) => Object.fromEntries(jobs.map(({ id, status }: any) => [id, status]));
const noticesOf = (runId: string) => notices.filter(({ Message }) => Message.includes(runId));
const executionArnOf = (runId: string) =>
  `${output('Team', 'StateMachineArn').replace(':stateMachine:', ':execution:')}:${runId}`;
const executionOf = (runId: string) => aws(SFN).describeExecution({ executionArn: executionArnOf(runId) });

function put(uri: string, Body: Buffer) {
  const [, Bucket, Key] = /^s3:\/\/([^/]+)\/(.*)/.exec(uri)!;
  return aws(S3).putObject({ Bucket, Key, Body });
}

async function objectsIn(location: string) {
  const { Contents = [] } = await aws(S3).listObjectsV2({ Bucket: location.slice('s3://'.length) });
  return Object.fromEntries(Contents.map(({ Key, ETag }) => [Key, ETag]));
}

/** The physical ids of a stack's resources of these types, by their logical ids. */
async function resourcesOf(StackName: string, types = /^AWS::(S3::Bucket|Logs::LogGroup)$/) {
  const { StackResources } = await aws(CloudFormation).describeStackResources({ StackName });
  const wanted = StackResources!.filter(({ ResourceType }) => types.test(ResourceType!));
  return Object.fromEntries(wanted.map((resource) => [resource.LogicalResourceId!, resource.PhysicalResourceId!]));
}

const named = (resources: Record<string, string>, part: string) =>
  Object.entries(resources).find(([id]) => id.includes(part))![1];

/** The statuses of a run's builds, oldest first. */
async function buildsOf(runId: string) {
  const { ids } = await aws(CodeBuild).listBuilds({});
  const { builds } = await aws(CodeBuild).batchGetBuilds({ ids });
  const own = builds!.filter(({ logs }) => logs!.streamName!.startsWith(`${runId}/`));
  // A stream is named after the attempt and then the job.
  const placeOf = ({ logs }: (typeof own)[0]) => logs!.streamName!.split('/')[1].split('-').reverse().join();
  return own.sort((a, b) => placeOf(a).localeCompare(placeOf(b))).map((build) => build.buildStatus);
}

async function invoke(FunctionName: string, event: object) {
  const { Payload } = await aws(Lambda).invoke({ FunctionName, Payload: JSON.stringify(event) });
  return JSON.parse(Payload!.transformToString() || 'null');
}

/** What pip installs from a channel, through `gpu-wheels serve`. */
async function pipInstall(location: string, requirement: string) {
  const server = startCli(['serve', location, '--port', '0']);
  const root = () => /http:\/\/127\.0\.0\.1:\d+\//.exec(server.output.stderr)?.[0];
  await until(() => root() || server.child.exitCode !== null);
  return (await install('pip', ['--index-url', `${root()}simple/`, requirement])).installed;
}

let callsSeen = 0;

/** The calls that IAM has denied since this was last asked. */
function takeDenials() {
  const calls = emulator.calls().slice(callsSeen);
  callsSeen += calls.length;
  return calls.filter(({ allowed }) => !allowed);
}

/** Creates the stack as the released version did, and fills its buckets with samples of what users have stored. */
async function deployReleased() {
  const Bucket = 'cdk-hnb659fds-assets-000000000000-us-east-1';
  // Its functions never run, so their code is left out. Under its own name, it could be mistaken for today's.
  const template = `${gunzipSync(readFileSync(join(__dirname, 'released-template.json.gz')))}`;
  await put(`s3://${Bucket}/released.json`, Buffer.from(template.replace(/[0-9a-f]{64}\./g, 'released-$&')));
  const StackName = 'DemoWheels';
  const TemplateURL = `${process.env.AWS_ENDPOINT_URL}/${Bucket}/released.json`;
  await aws(CloudFormation).createStack({ StackName, TemplateURL, Capabilities: ['CAPABILITY_IAM'] });
  const status = async () => (await aws(CloudFormation).describeStacks({ StackName })).Stacks![0].StackStatus!;
  await until(async () => !(await status()).endsWith('IN_PROGRESS'));
  expect(await status()).toBe('CREATE_COMPLETE');

  const resources = await resourcesOf(StackName);
  for (const [bucket, sample] of Object.entries({ nightlyBucket: 'channel', PipelineWork: 'records' })) {
    const folder = join(ROOT, 'test', sample, 'format-1');
    for (const entry of readdirSync(folder, { recursive: true, withFileTypes: true })) {
      const path = join(entry.parentPath, entry.name);
      if (!entry.isFile() || relative(folder, path).startsWith('.cas')) continue;
      await put(`s3://${named(resources, bucket)}/${relative(folder, path)}`, readFileSync(path));
    }
  }
  return resources;
}

async function subscribe(TopicArn: string) {
  const { url } = await serve(async (request, response) => {
    const message: any = await jsonOf(request);
    response.end();
    notices.push(message);
  });
  await aws(SNS).subscribe({ TopicArn, Protocol: 'http', Endpoint: url });
  await until(() => notices.length > 0);
  await aws(SNS).confirmSubscription({ TopicArn, Token: (notices.pop() as any).Token });
}

beforeAll(async () => {
  wheels = {
    demo: await makeWheel({ name: 'demo', version: '2.0', folder: join(cwd, 'code') }),
    core: await makeWheel({ name: 'core', version: '1.0', folder: repository.folder }),
  };
  repository.commit();
  const url = `${(await serveGit(dirname(repository.folder))).url}/${basename(repository.folder)}`;
  repository.git('remote', 'add', 'origin', url);
  cpSync(join(__dirname, 'pipeline.yaml'), join(cwd, 'pipeline.yaml'));
  await gpuWheels(['init', '--cdk'], { cwd });
  const app = join(cwd, 'cdk-app');
  cpSync(join(__dirname, 'team-stack.js'), join(app, 'team-stack.js'));
  appendFileSync(join(app, 'app.js'), `require('./team-stack')(stack.node.root, '${url}');\n`);

  cdk = cdkIn(app);
  await cdk('bootstrap');
  releasedResources = await deployReleased();
  const flags = ['--require-approval', 'never', '--concurrency', '2', '--outputs-file', 'outputs.json'];
  await cdk('deploy', '--all', '--app', 'cdk.out', ...flags);
  outputs = JSON.parse(readFileSync(join(app, 'outputs.json'), 'utf8'));

  await aws(SecretsManager).createSecret({ Name: 'ci/token', SecretString: 'hunter2' });
  await subscribe(output('Team', 'TopicArn'));
  demo = userOf('DemoWheels');
  team = await inRole(output('Team', 'UserArn'));
  withNoRuns = await team.cli('runs');
}, 900_000);

afterEach(() => expect(takeDenials()).toEqual([]));

describe('a new stack', () => {
  let first: any;

  beforeAll(async () => {
    first = await team.json('start', '--param', 'Seconds=1', '--wait');
  });

  test('passes a run, and pip installs its wheel', async () => {
    expect(withNoRuns).toEqual({ code: 0, stdout: '', stderr: 'There are no runs in the stack Team.\n' });
    expect([first.code, statuses(first)]).toEqual([0, { prepare: 'passed', core: 'passed', unit: 'passed' }]);
    expect(await pipInstall(output('Team', 'ChannelNightly'), 'core')).toEqual(['core-1.0']);
    await until(async () => (await executionOf(first.id)).status !== 'RUNNING');
    expect((await executionOf(first.id)).status).toBe('SUCCEEDED');
  });

  test('writes each kind of record in the role that is meant to', () => {
    const writersOf = (key: RegExp) => {
      const writes = emulator.calls().filter(({ action, resource }) => action === 's3:PutObject' && key.test(resource));
      return [...new Set(writes.map(({ role }) => /Plan|Next|Conclude|Prepare|Job/.exec(role)?.[0]))].sort();
    };
    expect([/\/trust\.json/, /\/blobs\//, /\/out\//, /\/progress\.json/, /nightly/].map(writersOf)).toEqual([
      ['Plan'],
      ['Next'],
      ['Job', 'Prepare'],
      ['Next'],
      ['Conclude'],
    ]);
  });

  test('denies a test job all but its own attempt, and publishes the wheel that the wheel job built', async () => {
    const bucket = output('Team', 'WorkStore').slice('s3://'.length);
    const meddle = `Meddle=${process.env.AWS_ENDPOINT_URL} ${bucket} ${first.id}`;
    const run = await team.json('start', '--param', meddle, '--channel', 'nightly', '--wait');
    const { stdout } = await team.cli('logs', run.id, '--job', 'unit');
    const outcomes = [...stdout.matchAll(/^meddling: (.*)$/gm)].map(([, line]) => line);
    expect(outcomes).toEqual([
      'read the wheel that it was given: allowed',
      'list the bucket: denied',
      'read the plan: denied',
      'read the progress: denied',
      'read another task: denied',
      'write another result: denied',
      'write a task: denied',
      'overwrite a blob: denied',
      'write to the cache: denied',
    ]);
    expect(takeDenials().map(({ role }) => /Job/.test(role))).toEqual(Array(8).fill(true));
    expect([run.status, run.published.map(({ sha256 }: any) => sha256)]).toEqual([
      'passed',
      [sha256(readFileSync(wheels.core))],
    ]);
    const { wheels: folder } = await team.json('download', run.id, '--wheels', '--out', 'meddled');
    expect(readFileSync(join(cwd, folder, basename(wheels.core)))).toEqual(readFileSync(wheels.core));
  });

  test('denies the channel to one who may only start, read and stop runs', async () => {
    const { code } = await gpuWheels(['publish', wheels.core, '--to', output('Team', 'ChannelStable')], team);
    expect(code).not.toBe(0);
    expect(takeDenials()).toContainEqual(expect.objectContaining({ resource: expect.stringContaining('stable') }));
    expect(await objectsIn(output('Team', 'ChannelStable'))).toEqual({});
  });

  test('builds a failing test once, publishes nothing, and tells of it once though the event comes twice', async () => {
    const outcome = "Outcome=<failure message='wrong answer'/>";
    const run = await team.json('start', '--param', outcome, '--channel', 'stable', '--wait');
    expect([run.code, statuses(run)]).toEqual([1, { prepare: 'passed', core: 'cached', unit: 'failed' }]);
    expect(run.jobs.at(-1).failure).toBe('tests-failed');
    await until(() => noticesOf(run.id).length > 0);
    const execution = await executionOf(run.id);
    expect(execution).toMatchObject({ status: 'FAILED', error: 'RunFailed', cause: expect.stringContaining('unit') });
    expect(await buildsOf(run.id)).toEqual(['SUCCEEDED', 'SUCCEEDED', 'FAILED']);
    expect(await objectsIn(output('Team', 'ChannelStable'))).toEqual({});

    const conclude = named(await resourcesOf('Team', /Lambda::Function/), 'Conclude');
    expect(await invoke(conclude, { detail: { ...execution, startDate: execution.startDate!.getTime() } })).toBeNull();
    expect(emulator.calls().filter(({ action }) => action === 'sns:Publish')).toHaveLength(1);
    expect(notices).toMatchObject([{ Subject: 'team failed: unit', Message: expect.stringContaining('wrong answer') }]);
    expect(notices[0].Message).toContain(execution.executionArn);

    const logGroupName = named(await resourcesOf('Team'), 'StepsLogs');
    const metrics = async () =>
      (await aws(CloudWatchLogs).filterLogEvents({ logGroupName }))
        .events!.flatMap(({ message }) => message!.match(/\{.*"FailedRuns":1.*\}/g) ?? [])
        .map((line) => JSON.parse(line));
    await until(async () => (await metrics()).length > 0);
    expect(await metrics()).toMatchObject([{ Runs: 1, FailedRuns: 1, CacheHits: 1 }]);
  });

  test('lets `rerun` start the same input, also for one who may not have it checked', async () => {
    const run = await (await inRole(output('Team', 'UncheckedUserArn'))).json('rerun', first.id, '--wait');
    expect(takeDenials()).toMatchObject([{ action: 'lambda:InvokeFunction' }]);
    expect(JSON.parse((await executionOf(run.id)).input!)).toMatchObject({ parameters: { Seconds: '1' } });
    expect(statuses(run)).toEqual({ prepare: 'passed', core: 'cached', unit: 'cached' });
  });

  test('stops the builds of a stopped run and of no other, and `logs --follow` ends with it', async () => {
    async function startAndPause() {
      const { id } = await team.json('start', '--param', 'Seconds=900');
      const logs = team.begin('logs', id, '--follow');
      await until(() => logs.output.stdout.includes('Pausing for 900 s') || logs.child.exitCode !== null);
      return [id as string, logs] as const;
    }
    const [[one, logsOfOne], [other, logsOfOther]] = await Promise.all([startAndPause(), startAndPause()]);

    expect(await team.json('stop', one)).toEqual({ code: 0, id: one, status: 'stopped' });
    expect(await logsOfOne.ended).toMatchObject({ code: 0, stdout: expect.stringMatching(/==> unit <==\n.*Pausing/s) });
    await until(() => noticesOf(one).length > 0);
    expect(noticesOf(one)).toMatchObject([{ Subject: expect.stringContaining('stopped') }]);
    expect([(await executionOf(one)).status, await buildsOf(one)]).toEqual([
      'ABORTED',
      ['SUCCEEDED', 'SUCCEEDED', 'STOPPED'],
    ]);
    expect(await buildsOf(other)).toEqual(['SUCCEEDED', 'SUCCEEDED', 'IN_PROGRESS']);
    expect((await team.json('runs')).runs).toContainEqual(expect.objectContaining({ id: other, status: 'running' }));
    expect((await team.json('status', one)).reason).toContain('The run was stopped.');

    await team.json('stop', other);
    await logsOfOther.ended;
    await until(() => noticesOf(other).length > 0);
  });
});

describe('a commit to the pipeline file, with no deployment', () => {
  const edited = (keys: string) => TEAM_PIPELINE.replace('compute: cpu-small', keys);
  const inCheckout = (...args: string[]) =>
    gpuWheels([...args, '--stack', 'Team'], { cwd: repository.folder, env: team.env });

  let good: string;
  beforeAll(() => {
    good = repository.git('rev-parse', 'HEAD').trim();
  });
  afterAll(() => void repository.git('reset', '--hard', good));

  test('runs its new matrix, and `start` says that an edit which is not committed is left out', async () => {
    repository.commit({ 'pipeline.yaml': edited('compute: cpu-small\n    matrix: { n: [1, 2] }') });
    writeFiles(repository.folder, { 'pipeline.yaml': TEAM_PIPELINE });
    const { stdout, stderr } = await inCheckout('start', '--wait', '--json');
    const cells = { 'unit[n=1]': 'passed', 'unit[n=2]': 'passed' };
    expect(statuses(JSON.parse(stdout))).toMatchObject({ prepare: 'passed', ...cells });
    expect(stderr).toContain('The stack runs another description than your pipeline.yaml');
  });

  test('is refused for an unlisted machine and secret, first by `validate --stack`', async () => {
    expect(await inCheckout('validate')).toMatchObject({ code: 0, stdout: expect.stringContaining('the stack Team') });
    repository.commit({ 'pipeline.yaml': edited('compute: gpu-large\n    secrets: { TOKEN: ci/token }') });
    const lines = expect.stringMatching(/pipeline.yaml:12: .*limit "computes".*\npipeline.yaml:13: .*limit "secrets"/);
    expect(await inCheckout('validate')).toMatchObject({ code: 2, stderr: lines });

    const { code, stdout, stderr } = await inCheckout('start', '--wait', '--json');
    const run = JSON.parse(stdout);
    expect([code, run.reason, statuses(run)]).toEqual([1, lines, { prepare: 'passed' }]);
    expect(stderr).not.toContain('another description');
    await until(() => noticesOf(run.id).length > 0);
    // The build that reports a commit's check prints this cause.
    expect([(await executionOf(run.id)).cause, await buildsOf(run.id)]).toEqual([lines, ['SUCCEEDED']]);
  });

  test("cannot publish another team's project, though the file names only its own", async () => {
    const before = await objectsIn(output('Team', 'ChannelNightly'));
    await makeWheel({ name: 'theirs', version: '9.0', folder: repository.folder });
    repository.commit({ 'pipeline.yaml': TEAM_PIPELINE });
    const run = await team.json('start', '--wait');
    expect([statuses(run), run.reason]).toEqual([
      { prepare: 'passed', core: 'failed', unit: 'skipped' },
      expect.stringMatching(/theirs-9.0.*limit "projects"/),
    ]);
    await until(() => noticesOf(run.id).length > 0);
    expect(await objectsIn(output('Team', 'ChannelNightly'))).toEqual(before);
  });
});

describe('the SageMaker handlers', () => {
  test('the resolver reads results from its own bucket, and from no other', async () => {
    const resolve = async (bucket: string) => {
      for (const [uri, body] of Object.entries(stored(`${bucket}/fit`, '{"loss": 0.25}'))) await put(uri, body);
      return invoke(output('Team', 'ResolverName'), { args: [result(`${bucket}/fit`, 'loss')] });
    };
    expect(await resolve(output('Team', 'ResultsUri'))).toEqual({ args: [0.25], kwargs: {} });
    expect(takeDenials()).toEqual([]);
    expect(await resolve(output('Team', 'WorkStore'))).toMatchObject({
      errorMessage: expect.stringMatching(/fit\/metadata\.json.*ListBucket/),
    });
    expect(takeDenials()).toContainEqual(expect.objectContaining({ action: 's3:GetObject' }));
  });

  test('the validator tells a good pipeline file from a bad one', async () => {
    const validate = (text: string) => invoke(output('Team', 'ValidatorName'), { kind: 'pipeline', text });
    const good = TEAM_PIPELINE;
    expect(await validate(good)).toMatchObject({ valid: true });
    const bad = await validate(good.replace('compute:', 'compote:'));
    expect([bad.valid, JSON.stringify(bad.diagnostics)]).toEqual([false, expect.stringContaining('compote')]);
  });
});

describe('a stack that was upgraded from the released version', () => {
  let run: any;

  beforeAll(async () => {
    run = await demo.json('start', '--param', 'Size=7', '--wait');
  });

  test('tells `start` and `validate` beside an edited file that it runs another description', async () => {
    const edited = tempFolder({ 'pipeline.yaml': `${readFileSync(join(cwd, 'pipeline.yaml'))}maxGpuMinutes: 99\n` });
    const warns = async (cwd: string, ...args: string[]) =>
      (await gpuWheels([...args, '--stack', 'DemoWheels'], { cwd })).stderr.includes('runs another description');
    const start = ['start', '--only', 'absent'];
    expect([await warns(edited, ...start), await warns(edited, 'validate'), await warns(cwd, ...start)]).toEqual([
      true,
      true,
      false,
    ]);
  });

  test('keeps its buckets and log groups', async () => {
    const { Stacks } = await aws(CloudFormation).describeStacks({ StackName: 'DemoWheels' });
    expect([Stacks![0].StackStatus, Object.keys(releasedResources).length]).toEqual(['UPDATE_COMPLETE', 5]);
    expect(await resourcesOf('DemoWheels')).toMatchObject(releasedResources);
  });

  test('passes a run, after which pip installs both the new wheel and an earlier one', async () => {
    expect(run).toMatchObject({ code: 0, status: 'passed' });
    const nightly = output('DemoWheels', 'ChannelNightly');
    expect(await pipInstall(nightly, 'demo')).toEqual(['demo-2.0']);
    expect(await pipInstall(nightly, 'demo==1.1')).toEqual(['demo-1.1']);
  });

  test("migrates its channel with no more than Conclude's rights", async () => {
    const nightly = output('DemoWheels', 'ChannelNightly');
    const { outdated } = JSON.parse((await gpuWheels(['verify', nightly, '--json'])).stdout);
    expect([outdated, takeDenials()]).toEqual([undefined, []]);
    expect(Object.keys(await objectsIn(nightly))).toContain('_json/cu124/simple/demo/index.html');
  });

  test('gives its runs to `runs`, `status`, `logs` and `download`', async () => {
    expect((await demo.json('runs')).runs).toMatchObject([{ id: run.id, status: 'passed' }]);
    expect(await demo.json('status', '20261225-140830-1b1776')).toMatchObject({ status: 'passed' });
    expect(run.jobs).toContainEqual(expect.objectContaining({ id: 'gpu', failure: 'no-gpu' }));
    expect((await demo.cli('logs', run.id)).stdout).toMatch(/^==> gpu <==\n.*no-gpu/s);
    for (const origin of [[run.id], ['--from', 'nightly', '--out', 'released']]) {
      const { wheels: folder } = await demo.json('download', ...origin);
      expect(readFileSync(join(cwd, folder, basename(wheels.demo)))).toEqual(readFileSync(wheels.demo));
    }
  });

  test('lets `rerun --job` repeat a job here, with the wheel that was built there', async () => {
    const { code, stderr } = await userOf('DemoWheels', { TOKEN: 'mine' }).cli('rerun', run.id, '--job', 'unit');
    expect([code, stderr]).toEqual([0, expect.stringContaining('size 7 of 2.0')]);
  });
});

describe('finding the account and the stack', () => {
  const STACK = ['--stack', 'DemoWheels'];

  async function doctor(quotas: Record<string, number>, ...args: string[]) {
    emulator.quotas = quotas;
    const { code, stdout } = await gpuWheels(['doctor', '--json', ...args], { cwd });
    return { code, ...Object.fromEntries(JSON.parse(stdout).checks.map(({ name, status }: any) => [name, status])) };
  }

  test('doctor names what a new account lacks', async () => {
    expect(await doctor({ 'L-9D07B6EF': 0, 'L-2DC20C30': 0 }, '--region', 'us-east-2')).toEqual({
      code: 1,
      credentials: 'ok',
      bootstrap: 'failed',
      'gpu-small in us-east-2': 'warning',
      'cpu-small quota': 'failed',
      'cpu-medium quota': 'failed',
      'gpu-small quota': 'failed',
      'secret ci/token': 'failed',
    });
  });

  test('doctor is content with the deployed app that init wrote', async () => {
    expect(await doctor({ [GPU_QUOTA]: 2 }, ...STACK)).toEqual({
      code: 0,
      credentials: 'ok',
      'stack DemoWheels': 'ok',
      bootstrap: 'ok',
      'gpu-small in us-east-1': 'ok',
      'cpu-small quota': 'ok',
      'cpu-medium quota': 'ok',
      'gpu-small quota': 'ok',
      'secret ci/token': 'ok',
    });
  });

  test.each<[string[], NodeJS.ProcessEnv, string]>([
    [[], { AWS_ACCESS_KEY_ID: '' }, 'There are no AWS credentials. Sign in'],
    [['--profile', 'absent'], {}, 'There are no AWS credentials for the profile "absent"'],
    [[], { AWS_REGION: '' }, 'No AWS region is set'],
    [[], { AWS_REGION: '', AWS_DEFAULT_REGION: 'eu-west-1' }, 'There is no stack "DemoWheels" in eu-west-1'],
    [['--pipeline', 'Other'], {}, 'with --pipeline: Pipeline.'],
    [['--stack', 'CDKToolkit'], {}, 'has no WheelPipeline'],
  ])('runs %j with %j says what is missing', async (args, env, message) => {
    expect(await gpuWheels(['runs', ...STACK, ...args], { env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  });

  test('--profile takes its keys and its region from the AWS files', async () => {
    const folder = tempFolder({
      config: '[profile ci]\nregion = us-east-1\naws_access_key_id = test\naws_secret_access_key = test\n',
    });
    const env = { AWS_REGION: '', AWS_SECRET_ACCESS_KEY: 'wrong', AWS_CONFIG_FILE: join(folder, 'config') };
    expect(await userOf('DemoWheels', env).json('runs', '--profile', 'ci')).toEqual(await demo.json('runs'));
  });
});

// This comes last, since it takes away what the others use.
test('cdk destroy stops a run, removes the stacks, and keeps what their channels hold', async () => {
  const { id } = await team.json('start', '--param', 'Seconds=900');
  await until(async () => (await buildsOf(id).catch(() => []))[2] === 'IN_PROGRESS');
  const { ids = [] } = await aws(CodeBuild).listBuilds({});
  const nightly = output('DemoWheels', 'ChannelNightly');
  const before = await objectsIn(nightly);
  await cdk('destroy', '--all', '--app', 'cdk.out', '--force');
  const { builds } = await aws(CodeBuild).batchGetBuilds({ ids });
  expect(builds!.filter(({ buildStatus }) => buildStatus === 'IN_PROGRESS')).toEqual([]);
  const stop = { action: 'states:StopExecution', role: expect.stringContaining('Conclude'), allowed: true };
  expect(emulator.calls()).toContainEqual(expect.objectContaining(stop));
  // While the policies are being deleted, Conclude may hear of that stop, and the stopped job may send its log.
  const denials = takeDenials().filter(({ role }) => !role.includes('Conclude'));
  const ofLateUpload = { role: expect.stringContaining('JobRole'), action: 's3:PutObject' };
  for (const denial of denials)
    expect(denial).toMatchObject({ ...ofLateUpload, resource: expect.stringMatching(`/runs/${id}/attempts/.*/out/`) });
  expect(await demo.cli('runs')).toMatchObject({ code: 2, stderr: expect.stringContaining('There is no stack') });
  expect((await aws(SFN).listStateMachines({})).stateMachines).toEqual([]);
  expect((await aws(Lambda).listFunctions({})).Functions).toEqual([]);
  expect(await objectsIn(nightly)).toEqual(before);
}, 900_000);
