// A pipeline with jobs on CodeBuild and on Batch, from the synthesised assembly, with every call checked against its role
// and its API model.
import { readdirSync } from 'node:fs';
import { NVIDIA_SMI } from '../runner/jobs';
import { Account, type Faults } from '../support/aws/account';
import { faultsOf } from '../support/aws/api-models';
import { type BatchJob, GIVEN_GPU, startBatchMachine } from '../support/aws/batch-machine';
import { statesError } from '../support/aws/functions';
import { refusedOf } from '../support/aws/gateway';
import { newPipeline, newStack } from '../support/aws/synth';
import { useMoto } from '../support/moto';
import { tempFolder, writeFiles } from '../support/paths';
import { deriveImage, describeWithPodman, podman, startRegistry } from '../support/podman';
import { until } from '../support/until';
import { makeWheel } from '../support/wheels';
import { addUser, asUser } from './aws-user';

const KERNELS = `
python -c "import core"
echo "Given: $NVIDIA_VISIBLE_DEVICES"
[ ! -e /run/machine-docker.sock ] && ! env | grep -E "^AWS_.*(KEY|CREDENTIALS)"
`;
const BARE = `
[ ! -e /run/machine-docker.sock ] && [ -z "$LD_LIBRARY_PATH" ] && [ -x /usr/bin/nvidia-smi ] && touch "$OUTPUT_DIR/alone"
`;
/** Ends only in an attempt that finds what an earlier one left. */
const COMPILE = `
if [ -e /cache/half ]; then cp /cache/half "$OUTPUT_DIR"; else touch /cache/half; echo Half of $((1 + 1)) done; sleep 600; fi
`;

const moto = useMoto();
let account: Account;
let machine: Awaited<ReturnType<typeof startBatchMachine>>;

const isSpot = ({ request }: BatchJob) => request.JobQueue.includes('spot');
const failed = (job: object) => statesError('States.TaskFailed', JSON.stringify(job));

async function run(only: string, insteadOfJob?: Faults['insteadOfJob']) {
  const execution = await account.execute({ only, noCache: true }, { insteadOfJob });
  const summary = await account.summary(execution);
  return { summary, job: summary.jobs.find(({ id }) => id === only), jobs: [...account.jobs] };
}

test("the check against an API's model finds each kind of fault", () => {
  const Environment = [{ Name: 'A', Value: 1 }];
  const ContainerOverrides = { Environment, ResourceRequirements: [{ Type: 'TPU', Value: '1' }] };
  const request = { JobName: 'a', jobQueue: 'b', JobDefinition: 'c', ContainerOverrides };
  expect(faultsOf('batch:SubmitJob', request, { capitalised: true })).toEqual([
    'batch:SubmitJob lacks JobQueue',
    'batch:SubmitJob has no member jobQueue',
    'batch:SubmitJob.ContainerOverrides.Environment[0].Value must be of the type string',
    'batch:SubmitJob.ContainerOverrides.ResourceRequirements[0].Type cannot be TPU',
  ]);
  expect(faultsOf('codebuild:BatchGetBuilds', { ids: [] })).toEqual(['codebuild:BatchGetBuilds.ids is out of range']);
});

describeWithPodman('a wheel from CodeBuild, and jobs on Batch', () => {
  let registry: Awaited<ReturnType<typeof startRegistry>>;

  beforeAll(async () => {
    [registry, machine] = await Promise.all([startRegistry(), startBatchMachine()]);
    const image = `${registry.host}/cuda:13`;
    const script = `cat > /usr/bin/nvidia-smi <<'END'\n#!/bin/sh\n${NVIDIA_SMI}\nEND\nchmod +x /usr/bin/nvidia-smi`;
    const asLambda = ['ENV LD_LIBRARY_PATH=/var/lang/lib'];
    await podman('push', '--quiet', await deriveImage('python', 'localhost/gpu-wheels-batch', script, asLambda), image);
    const source = tempFolder();
    await makeWheel({ name: 'core', version: '1.0', folder: source });
    const stack = newStack();
    const pipeline = newPipeline(
      stack,
      {
        sources: { core: { path: source } },
        wheels: { core: { source: 'core', module: 'core', command: 'cp ./*.whl "$OUTPUT_DIR"', checkInstall: false } },
        fixtures: {
          compile: { compute: 'c7i.xlarge', spot: true, image, cacheDirs: ['/cache'], command: COMPILE },
          bare: { compute: 'c7i.xlarge', python: '3', command: BARE },
          endless: { compute: 'c7i.xlarge', image, command: 'echo Half of $((1 + 1)) done; sleep 600' },
        },
        tests: {
          kernels: {
            needs: ['core'],
            results: 'exit-code',
            compute: 'g6.xlarge',
            spot: true,
            image,
            command: KERNELS,
            allow: ['gpu-unused'],
          },
        },
      },
      { batchRunnerImage: image },
    );
    addUser(stack, pipeline);
    account = await Account.deploy(moto, stack);
    account.machine = machine;
  }, 600_000);

  afterEach(async () => {
    account.quotas = {};
    expect(refusedOf(account.gateway.calls)).toEqual([]);
    expect([await machine.engine('ps', '--all', '--quiet'), ...readdirSync(machine.workFolder)]).toEqual(['', '.keep']);
  });

  afterAll(async () => {
    registry.stop();
    await Promise.all([account.close(), machine.stop()]);
  });

  test("a test runs in its own image with the GPU that Batch gave, and has neither the machine's socket nor its role", async () => {
    const { summary, job, jobs } = await run('kernels');
    expect([summary.status, summary.reason, account.builds.length]).toEqual([
      'passed',
      expect.stringContaining('leaves tests out'),
      2,
    ]);
    expect(jobs.map(isSpot)).toEqual([true]);
    expect(jobs[0]!.request.ContainerOverrides.ResourceRequirements).toContainEqual({ Type: 'GPU', Value: '1' });
    expect(jobs[0]!.log()).toContain(`Given: ${GIVEN_GPU}\n`);
    expect(job.result.outputs.installed).toHaveLength(1);
  });

  test("a job with no image gets a container of the runner's image, without the socket or Lambda's libraries", async () => {
    const { job } = await run('bare');
    expect([job.status, job.failure]).toEqual(['passed', undefined]);
  });

  test('a job whose spot machine is taken back keeps its cacheDirs, and its last attempt runs on demand', async () => {
    const reclaimed = failed({ StatusReason: 'Host EC2 (instance i-0a) terminated.' });
    const { job, jobs } = await run('compile', async (submitted, really) => {
      // The first machine gets two minutes' notice, and the second gets none.
      if (account.jobs.length === 2) throw reclaimed;
      if (account.jobs.length === 3) return really();
      const ended = really().catch(() => {});
      await until(() => submitted.log().includes('Half of 2 done') || submitted.status === 'FAILED');
      machine.hasSpotNotice = true;
      await ended;
      machine.hasSpotNotice = false;
      throw reclaimed;
    });
    expect([job.status, jobs.map(isSpot)]).toEqual(['passed', [true, true, false]]);
    expect(JSON.stringify(job.attempts).match(/AWS took back the job's spot machine/g)).toHaveLength(2);
  });

  test('a container and a folder that a killed runner left on the machine are removed by the next job', async () => {
    await machine.engine('create', '--label', 'gpu-wheels.job', `${registry.host}/cuda:13`);
    writeFiles(machine.workFolder, { 'gpu-wheels-left/checkout/file': '' });
    expect(await machine.engine('ps', '--all', '--quiet')).not.toBe('');
    expect((await run('kernels')).job.status).toBe('passed');
  });

  test.each([
    [
      'capacity',
      {},
      failed({ StatusReason: 'CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY - cancelled' }),
      2,
      /The cause is capacity/,
    ],
    ['other machines', {}, statesError('States.Timeout', ''), 3, /within 60 minutes.*names no cause.*quota L-DB2E81BA/],
    ['a quota of 0', { 'L-3819A6DF': 0, 'L-DB2E81BA': 0 }, undefined, 0, /account's quota.*--quota-code L-DB2E81BA/],
  ])('a job that no machine takes for %s fails, and says why', async (_, quotas, error, submissions, why) => {
    account.quotas = quotas;
    const { job, jobs } = await run('kernels', () => Promise.reject(error));
    expect(job.failure).toMatchObject({ code: 'infrastructure', message: expect.stringMatching(why) });
    // The run's end cancels whatever still waits in a queue.
    expect(jobs.map(({ status }) => status)).toEqual(Array(submissions).fill('FAILED'));
  });

  test('`logs --follow` shows a running job, and `stop` ends its containers', async () => {
    let ended: Promise<unknown> | undefined;
    const running = run('endless', (_, really) => (ended = really()));
    await until(() => account.jobs.length > 0);
    const logs = asUser(account, 'logs', '--job', 'endless', '--follow');
    await until(() => logs.output.stdout.includes('Half of 2 done') || logs.child.exitCode !== null);
    expect(await asUser(account, 'stop').ended).toMatchObject({ code: 0 });
    expect((await running).summary.status).toBe('stopped');
    await expect(ended).rejects.toThrow('"ExitCode":1');
    expect((await logs.ended).stdout).toContain('Half of 2 done');
  });
});
