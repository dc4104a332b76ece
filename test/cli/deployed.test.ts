// The life of a stack, against moto, which deploys it and records executions but runs none.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { CloudWatchLogs } from '@aws-sdk/client-cloudwatch-logs';
import { SecretsManager } from '@aws-sdk/client-secrets-manager';
import { SFN } from '@aws-sdk/client-sfn';
import { runContext } from '../../lib/aws/environment';
import type { StackManifest } from '../../lib/aws/manifest';
import { findManifest } from '../../lib/cli/aws/find-stack';
import { renderHtml } from '../../lib/report';
import { driveRun, next } from '../../lib/run';
import { runTask } from '../../lib/runner';
import { useMoto } from '../support/moto';
import { tempFolder, writeFiles } from '../support/paths';
import { CLI, gpuWheels, start } from '../support/programs';
import { until } from '../support/until';
import { makeWheel } from '../support/wheels';
import { cdkIn, invokePlan, useMissingServices } from './deployed-stack';

useMoto(join(__dirname, 'moto_with_codebuild.py'));
const services = useMissingServices();
const cwd = tempFolder();
const STACK = ['--stack', 'DemoWheels'];
const cli = (...args: string[]) => gpuWheels([...args, ...STACK], { cwd, env: services.env });
const json = async (...args: string[]) => JSON.parse((await cli(...args, '--json')).stdout);
const inBackground = (...args: string[]) =>
  start(process.execPath, [CLI, ...args, ...STACK], { cwd, env: services.env });

let cdk: ReturnType<typeof cdkIn>;
let manifest: StackManifest;
let wheel: string;

async function doctor(...args: string[]) {
  const { code, stdout } = await gpuWheels(['doctor', '--json', ...args], { cwd, env: services.env });
  return { code, ...Object.fromEntries(JSON.parse(stdout).checks.map(({ name, status }: any) => [name, status])) };
}

const executions = async () =>
  (await new SFN().listExecutions({ stateMachineArn: manifest.stateMachineArn })).executions!;

async function inputOf(runId: string) {
  const { executionArn } = (await executions()).find(({ name }) => name === runId)!;
  return JSON.parse((await new SFN().describeExecution({ executionArn })).input!);
}

/** The state machine's first step. */
const planRun = async (runId: string) => invokePlan(manifest.planFunction, { runId, input: await inputOf(runId) });

beforeAll(async () => {
  wheel = await makeWheel({ name: 'demo', version: '1.0', folder: join(cwd, 'code') });
  writeFiles(cwd, {
    'pipeline.yaml': `name: demo
parameters: { Size: { type: integer, default: 1 } }
sources: { code: { path: code } }
wheels: { demo: { source: code, module: demo, command: 'cp *.whl "$OUTPUT_DIR"' } }
tests:
  gpu:
    results: exit-code
    secrets: { TOKEN: ci/token }
    env: { SIZE: "\${{ Parameters.Size }}" }
    command: python -c "import demo; print('size', $SIZE, 'of', demo.__version__)"
`,
  });
  await gpuWheels(['init', '--cdk'], { cwd });
  cdk = cdkIn(join(cwd, 'cdk-app'));
  await cdk('bootstrap');
  // A stack that moto makes through a change set has no outputs.
  await cdk('deploy', '--app', 'cdk.out', '--method', 'direct', '--require-approval', 'never');
  manifest = await findManifest('DemoWheels', 'Pipeline', 'us-east-1');
  await new SecretsManager().createSecret({ Name: 'ci/token', SecretString: 'hunter2' });
}, 900_000);

afterEach(() => {
  Object.assign(services, { gpuQuota: undefined, cpuQuota: 0, mayInvoke: true });
});

test('doctor names what a new account lacks', async () => {
  expect(await doctor('--region', 'us-east-2')).toEqual({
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
  services.gpuQuota = 2;
  services.cpuQuota = undefined;
  expect(await doctor(...STACK)).toEqual({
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
    config: '[profile ci]\nregion = us-east-1\naws_access_key_id = a\naws_secret_access_key = b\n',
  });
  const env = { AWS_REGION: '', AWS_CONFIG_FILE: join(folder, 'config') };
  const result = await gpuWheels(['runs', ...STACK, '--profile', 'ci', '--json'], { env });
  expect([result.code, JSON.parse(result.stdout)]).toEqual([0, await json('runs')]);
});

test('start refuses bad input before there is an execution', async () => {
  const before = await executions();
  expect(await cli('start', '--param', 'Sise=2')).toMatchObject({ code: 2, stderr: expect.stringContaining('Size') });
  expect(await executions()).toEqual(before);
});

describe('a run whose GPU job finds no GPU', () => {
  let id: string;
  let waited: { code: number | null; stdout: string };

  beforeAll(async () => {
    const earlier = (await executions()).map(({ name }) => name);
    const started = async () => (await executions()).find(({ name }) => !earlier.includes(name))?.name;
    const waiting = inBackground('start', '--param', 'Size=7', '--wait', '--json');
    await until(async () => (await started()) !== undefined || waiting.child.exitCode !== null);
    id = (await started())!;
    await planRun(id);
    const context = runContext();
    // Hides the GPU of a machine that has one.
    const programs = tempFolder();
    writeFileSync(join(programs, 'nvidia-smi'), '#!/bin/sh\nexit 9', { mode: 0o755 });
    const env = { ...process.env, PATH: `${programs}:${process.env.PATH}` };
    await driveRun(context, id, {
      lanes: 2,
      renderReport: renderHtml,
      perform: (address) => runTask(context.work, address, { env }),
    });
    waited = await waiting.ended;
  });

  test('start --wait follows it to its verdict', () => {
    const { code, stdout } = waited;
    expect(code).toBe(1);
    expect(JSON.parse(stdout)).toMatchObject({
      id,
      jobs: [{}, { status: 'passed' }, { id: 'gpu', failure: 'no-gpu' }],
    });
  });

  test('runs, logs and download read it from the work bucket', async () => {
    expect((await json('runs')).runs).toContainEqual(expect.objectContaining({ id, status: 'failed' }));
    expect((await cli('logs', id)).stdout).toMatch(/^==> gpu <==\n.*no-gpu/s);
    const { wheels } = await json('download', id);
    expect(readFileSync(join(cwd, wheels, basename(wheel)))).toEqual(readFileSync(wheel));
  });

  test('rerun --job repeats that job here, with the wheel that was built there', async () => {
    const { code, stderr } = await gpuWheels(['rerun', id, ...STACK, '--job', 'gpu', '--cpu'], {
      cwd,
      env: { TOKEN: 'mine' },
    });
    expect(stderr).toContain('size 7 of 1.0');
    expect(code).toBe(0);
  });
});

test('rerun starts the same input, also for one who may not check it; logs follow its build until stop', async () => {
  const { id } = await json('start', '--param', 'Size=7');
  await planRun(id);
  await cli('stop', id);
  services.mayInvoke = false;
  const { id: runId } = await json('rerun', id);
  expect(await inputOf(runId)).toMatchObject({ parameters: { Size: '7' } });
  expect(await json('status', runId)).toMatchObject({ status: 'running', jobs: [] });

  await planRun(runId);
  await next(runContext(), { runId, lane: 0, turn: 0 }, { wake() {} });
  const follower = inBackground('logs', runId, '--follow');
  const logs = new CloudWatchLogs();
  const stream = { logGroupName: manifest.logGroup, logStreamName: `${runId}/1-0/build` };
  const printed = (message: string) =>
    logs.putLogEvents({ ...stream, logEvents: [{ message, timestamp: Date.now() }] });
  await logs.createLogStream(stream);
  await printed('one\n');
  await until(() => follower.output.stdout.includes('one') || follower.child.exitCode !== null);
  await printed('two');

  expect(await json('stop', runId)).toEqual({ id: runId, status: 'stopped' });
  expect(await follower.ended).toMatchObject({ code: 0, stdout: '==> prepare <==\none\ntwo\n' });
  expect((await executions()).find(({ name }) => name === runId)?.status).toBe('ABORTED');
});

test("download --from reads the stack's channel", async () => {
  await gpuWheels(['publish', wheel, '--to', manifest.channels.stable!.location]);
  const { wheels } = await json('download', '--from', 'stable');
  expect(readFileSync(join(cwd, wheels, basename(wheel)))).toEqual(readFileSync(wheel));
});

test('cdk destroy removes a stack', async () => {
  // A copy under another name, so that the other tests keep theirs.
  const copy = join(cwd, 'cdk-app', 'copy.out');
  cpSync(join(cwd, 'cdk-app', 'cdk.out'), copy, { recursive: true });
  const assembly = JSON.parse(readFileSync(join(copy, 'manifest.json'), 'utf8'));
  assembly.artifacts.DemoWheels.properties.stackName = 'Copy';
  writeFileSync(join(copy, 'manifest.json'), JSON.stringify(assembly));
  const runs = () => gpuWheels(['runs', '--stack', 'Copy']);

  await cdk('deploy', '--app', copy, '--method', 'direct', '--require-approval', 'never');
  expect(await runs()).toEqual({ code: 0, stdout: '', stderr: 'There are no runs in the stack Copy.\n' });
  await cdk('destroy', '--app', copy, '--force');
  expect(await runs()).toMatchObject({ code: 2, stderr: expect.stringContaining('There is no stack') });
}, 900_000);
