// Runs the shell blocks of the tutorial in their order. moto stands in for AWS, and no GPU is at hand.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SFN } from '@aws-sdk/client-sfn';
import { runContext } from '../../lib/aws/environment';
import { findManifest } from '../../lib/cli/aws/find-stack';
import { renderHtml } from '../../lib/report';
import { driveRun } from '../../lib/run';
import { runTask } from '../../lib/runner';
import { cdkIn, invokePlan, useMissingServices } from '../cli/deployed-stack';
import { programs } from '../runner/jobs';
import { useMoto } from '../support/moto';
import { ROOT, tempFolder } from '../support/paths';
import { CLI, gpuWheels, start } from '../support/programs';
import { until } from '../support/until';
import { FENCE, read } from './pages';

useMoto(join(__dirname, '..', 'cli', 'moto_with_codebuild.py'));
const services = useMissingServices();

const blocks = [...read('docs/tutorial.md').matchAll(FENCE)]
  .filter((match) => match[2] === 'sh')
  .map((match) => match[3]);

/** Each call starts the next block, in the folder where the last one ended. */
function reader() {
  const place = join(tempFolder(), 'place');
  writeFileSync(place, tempFolder());
  const tools = programs({
    'gpu-wheels': `exec "${process.execPath}" "${CLI}" "$@"`,
    'nvidia-smi': 'exit 9',
    // test/package installs the real tarball. Here the app has links to this checkout.
    npm: '[ "$1" = install ]',
    // A stack that moto makes through a change set has no outputs.
    npx: `[ "$2" = deploy ] && set -- "$@" --method direct --require-approval never
      exec "${ROOT}"/node_modules/.bin/"$@" --no-notices`,
  });
  const cdk = { CDK_S3_FORCE_PATH_STYLE: 'true', CDK_HOME: tempFolder() };
  const env = { ...services.env, ...cdk, CLONE: ROOT, PATH: `${tools}:${process.env.PATH}` };
  const unread = [...blocks];
  const folder = () => readFileSync(place, 'utf8').trim();
  const begin = () =>
    start('bash', ['-ec', `trap 'pwd > "${place}"; kill $(jobs -p) 2>/dev/null || :' EXIT\n${unread.shift()}`], {
      cwd: folder(),
      env,
    });
  async function next() {
    const { code, stdout, stderr } = await begin().ended;
    if (code !== 0) throw new Error(`Block ${blocks.length - unread.length} failed.\n${stdout}\n${stderr}`);
    return stdout;
  }
  return { begin, next, folder, unread, env };
}

/** moto records an execution and runs none, so this plays the state machine and its builds. */
async function playExecution(env: NodeJS.ProcessEnv, hasEnded: () => boolean) {
  const { stateMachineArn, planFunction } = await findManifest('SaxpyDemoWheels', 'Pipeline', 'us-east-1');
  const started = async () => (await new SFN().listExecutions({ stateMachineArn })).executions![0]?.name;
  await until(async () => hasEnded() || (await started()) !== undefined);
  const runId = (await started())!;
  await invokePlan(planFunction, { runId, input: {} });
  const context = runContext();
  const perform = (address) => runTask(context.work, address, { env: { ...process.env, ...env } });
  await driveRun(context, runId, { lanes: 1, renderReport: renderHtml, perform });
  return runId;
}

test('the tutorial takes a CUDA project to an installed wheel, here and through a stack', async () => {
  Object.assign(services, { gpuQuota: 2, cpuQuota: undefined });
  const { begin, next, folder, unread, env } = reader();

  await next();
  expect(await next()).toMatch(/wheel +passed.*saxpy_demo-.*manylinux[\s\S]*gpu +test +passed.*2 passed, 3 skipped/);
  expect(await next()).toMatch(/wheel +cached[\s\S]*test +cached/);
  expect(await next()).toMatch(/saxpy\/_native[\s\S]*V100 +7\.0 +no[\s\S]*A10G +8\.6 +yes/);
  expect(await next()).toMatch(/^\d+ GPUs$/m);

  mkdirSync(join(folder(), 'cdk-app'));
  cdkIn(join(folder(), 'cdk-app'));
  await next();
  const waiting = begin();
  const runId = await playExecution(env, () => waiting.child.exitCode !== null);
  expect((await waiting.ended).stdout).toMatch(/wheel +passed[\s\S]*gpu +test +failed/);

  // The test found no GPU, so the run rightly withheld its wheel. Put it where a pass would have.
  const onStack = ['--stack', 'SaxpyDemoWheels', '--json'];
  const json = async (...args: string[]) =>
    JSON.parse((await gpuWheels([...args, ...onStack], { cwd: folder() })).stdout);
  expect((await json('status', runId)).jobs.at(-1)).toMatchObject({ failure: 'no-gpu' });
  const { wheels } = await json('download', runId, '--wheels');
  const { channels } = await findManifest('SaxpyDemoWheels', 'Pipeline', 'us-east-1');
  const [wheel] = readdirSync(join(folder(), wheels));
  await gpuWheels(['publish', join(folder(), wheels, wheel), '--to', channels.nightly.location]);

  expect(await next()).toContain(`Successfully installed saxpy-demo-${wheel.split('-')[1]}`);
  expect(unread).toEqual([]);
}, 1_200_000);
