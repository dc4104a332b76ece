import { join } from 'node:path';
import { installFrom } from '../../scripts/smoke-aws/install';
import { writePipeline } from '../../scripts/smoke-aws/pipeline';
import { smoke } from '../../scripts/smoke-aws/smoke';
import { FAILED, sampleJob, sampleRun } from '../report/samples';
import { ROOT, tempFolder } from '../support/paths';
import { gpuWheels, mustRun, run } from '../support/programs';
import { makeWheel } from '../support/wheels';

/** The steps that the smoke test takes when some of them fail. */
async function rehearse({
  failing = [] as string[],
  answer = true,
  interruptAfter = '',
  compute = 'gpu-small',
  encrypted = false,
  run = undefined as any,
}) {
  const steps: string[] = [];
  const said: string[] = [];
  const step = async (name = '') => {
    steps.push(name);
    if (failing.includes(name)) throw new Error(`${name} broke`);
  };
  const status = await smoke(
    { stack: 'Smoke', reportFolder: 'out', encrypted, ...writePipeline(tempFolder(), compute) },
    {
      say: (text) => said.push(text),
      async confirm() {
        steps.push(said.some((text) => /costs about \$\d/.test(text)) ? 'ask' : 'ask without a price');
        return answer;
      },
      cdk: step,
      gpuWheels: step,
      install: () => step('install'),
      summary: async () => run,
      interrupted: () => steps.includes(interruptAfter),
    },
  );
  return { outcome: `${steps.join(' ')}: ${status}`, said: said.join('\n') };
}

test.each([
  [{}, 'doctor ask deploy start install download destroy: 0'],
  [{ answer: false }, 'doctor ask: 2'],
  [{ failing: ['doctor'] }, 'doctor: 1'],
  [{ failing: ['deploy'] }, 'doctor ask deploy destroy: 1'],
  [{ failing: ['start', 'stop', 'download'] }, 'doctor ask deploy start stop download destroy: 1'],
  [{ failing: ['install'] }, 'doctor ask deploy start install download destroy: 1'],
  [{ interruptAfter: 'deploy' }, 'doctor ask deploy stop download destroy: 1'],
])('%j: %s', async (script, outcome) => {
  expect((await rehearse(script)).outcome).toBe(outcome);
});

test('fails, and says what is left, if the stack cannot be destroyed', async () => {
  expect(await rehearse({ failing: ['destroy'] })).toEqual({
    outcome: expect.stringMatching(/: 1$/),
    said: expect.stringContaining('delete-stack --stack-name Smoke'),
  });
});

test('without credentials the real script stops before it asks', async () => {
  const env = { AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '' };
  const { code, stdout } = await run(
    process.execPath,
    ['--import', 'tsx', '--require', './scripts/text-modules.cjs', 'scripts/smoke-aws/index.ts', '--yes'],
    {
      cwd: ROOT,
      env,
    },
  );
  expect(code).toBe(1);
  expect(stdout).toMatch(/There are no AWS credentials.*Nothing was deployed/s);
});

test('says what the machine costs, its driver, and which assumptions held', async () => {
  const gpu = { model: 'NVIDIA L4', count: 1, driver: '550.90.07', capability: '8.9' };
  const tests = { ...FAILED.tests!, skipped: 1 };
  const job = sampleJob('gpu', {}, [0, 1], {}, { gpu, tests, gpuUse: { used: true } });
  const failures = [{ name: 'test_machine.test_glibc', message: '2.38' }];
  const bare = sampleJob('bare', {}, [0, 1], { optional: true }, { tests: { ...tests, failures } });
  const { said } = await rehearse({ compute: 'g6.xlarge', encrypted: true, run: sampleRun([job, bare]) });
  expect(said).toMatch(/about \$0\.25.*about \$0\.65.*1 × NVIDIA L4, with driver 550\.90\.07/s);
  expect(said.match(/(?<=DID NOT HOLD +)\w.*/g)).toEqual([
    expect.stringMatching(/driver/),
    expect.stringMatching(/role/),
    expect.stringMatching(/glibc/),
  ]);
  expect(said.match(/^ {2}held/gm)).toHaveLength(17);
  const early = (await rehearse({ failing: ['start'] })).said;
  expect(early.match(/(?<=^ {2}(?:held|DID NOT HOLD) +)\w+/gm)).toEqual(['CloudFormation', 'The']);
  expect(() => writePipeline(tempFolder(), 'gpu-small', true)).toThrow('--spot needs an EC2 instance type');
  await expect(rehearse({ compute: 'c7i.xlarge' })).rejects.toThrow('--compute takes');
});

test.each([
  ['gpu-small', /"LINUX_GPU_CONTAINER"/, /AWS::Batch/],
  ['g6.xlarge', /"InstanceTypes":\["g6.xlarge",/, /LINUX_GPU_CONTAINER/],
])('its stack for %s has that machine alone, and leaves nothing behind', async (compute, wanted, unwanted) => {
  const CDK_OUTDIR = tempFolder();
  const { file } = writePipeline(tempFolder(), compute);
  const env = {
    CDK_OUTDIR,
    CDK_CONTEXT_JSON: JSON.stringify({ stack: 'Smoke', file, minutes: 45, encrypted: 'true' }),
  };
  await mustRun(process.execPath, ['scripts/smoke-aws/app.js'], { cwd: ROOT, env });
  const resources: any[] = Object.values(require(join(CDK_OUTDIR, 'Smoke.template.json')).Resources);
  expect([wanted, unwanted].map((pattern) => pattern.test(JSON.stringify(resources)))).toEqual([true, false]);
  expect(resources.filter(({ DeletionPolicy = 'Delete' }) => DeletionPolicy !== 'Delete')).toEqual([]);
});

test('installs from a channel with pip, and notices a wheel that does not import', async () => {
  const channel = tempFolder();
  await gpuWheels(['publish', await makeWheel({ name: 'demo', version: '1.0.dev1' }), '--to', channel]);
  const venv = join(tempFolder(), 'venv');
  await expect(installFrom(channel, 'demo', 'absent', venv)).rejects.toThrow('"python -I -c" ended with 1.');
  expect(await mustRun(join(venv, 'bin', 'python'), ['-c', 'import demo; print(demo.__version__)'])).toBe('1.0.dev1\n');
});
