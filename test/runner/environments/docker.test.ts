// What docker is asked to do, and what becomes of its failures. The stub on PATH records its arguments and fails to run.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../support/paths';
import { type JobOptions, programs, runJob } from '../jobs';

const IMAGE = `registry.invalid/pytorch@sha256:${'a'.repeat(64)}`;
const DRIVER = 'docker: Error response from daemon: could not select device driver "" with capabilities: [[gpu]].';

async function withDocker(
  job: JobOptions,
  { info = 'echo {}', pull = 'true', run = `echo '${DRIVER}' >&2; exit 125` } = {},
) {
  const calls = tempFolder({ run: '', rm: '' });
  const docker = `printf '%s\\n' "$@" > ${calls}/$1
    case $1 in info) ${info} ;; image) exit 1 ;; pull) ${pull} ;; run) ${run} ;; esac`;
  const hostEnv = { PATH: programs({ docker }), GPU_WHEELS_ENGINE: 'docker', ...job.hostEnv };
  const result = await runJob({ image: IMAGE, command: 'true', ...job, hostEnv });
  const argsOf = (call: string) => readFileSync(join(calls, call), 'utf8').trim().split('\n');
  const args = argsOf('run');
  return { ...result, args, argsOf, flag: (name: string) => args.filter((_, at) => args[at - 1] === name) };
}

test('a complaint about the driver is a failure of infrastructure, and the container is removed', async () => {
  const { failure, flag, argsOf } = await withDocker({ task: { kind: 'test', gpu: true } });
  expect(failure).toEqual({ code: 'infrastructure', message: expect.stringContaining(`${IMAGE}: ${DRIVER}`) });
  expect(failure?.message).toContain('--cpu');
  expect(argsOf('rm')).toEqual(['rm', '--force', '--volumes', ...flag('--name')]);
});

test.each([
  ['a daemon that is down', { info: 'echo Cannot connect to the Docker daemon >&2; exit 1' }, 'Cannot connect'],
  ['a registry that refuses', { pull: 'echo toomanyrequests >&2; exit 1' }, 'from registry.invalid: toomanyrequests'],
])('so is %s', async (_, stub, message) => {
  expect((await withDocker({}, stub)).failure).toEqual({
    code: 'infrastructure',
    message: expect.stringContaining(message),
  });
});

test.each([
  [{}, 'all', ['nvidia.com/gpu=all']],
  [{ gpus: 2 }, '2', ['nvidia.com/gpu=0', 'nvidia.com/gpu=1']],
  [{ gpuDevices: ['0'] }, 'device=0', ['nvidia.com/gpu=0']],
  [{ gpuDevices: ['1', 'GPU-ab'] }, '"device=1,GPU-ab"', ['nvidia.com/gpu=1', 'nvidia.com/gpu=GPU-ab']],
])('the GPUs %j', async (settings, forDocker, forPodman) => {
  const job = { ...settings, task: { gpu: true } };
  expect((await withDocker(job)).flag('--gpus')).toEqual([forDocker]);
  expect((await withDocker(job, { info: `echo '{"buildahVersion":1}'` })).flag('--device')).toEqual(forPodman);
});

test('a job without a GPU is given none, and shared memory all the same', async () => {
  const { flag } = await withDocker({ gpus: 2 });
  expect(flag('--gpus')).toEqual([]);
  expect(Number.parseInt(flag('--shm-size')[0]!, 10)).toBeGreaterThanOrEqual(2);
});

test("only a job that asks for AWS access is given the role's variable, and no value is an argument", async () => {
  const hostEnv = { AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: '/v2/credentials/made-up', TOKEN: 'secret-value' };
  const job = { hostEnv, env: { PLAIN: 'plain-value' } };
  const asking = await withDocker({ ...job, task: { awsCredentials: true, secrets: { TOKEN: 'token' } } });
  expect(asking.flag('--env')).toContain('AWS_CONTAINER_CREDENTIALS_RELATIVE_URI');
  expect(asking.args.join(' ')).not.toMatch(/made-up|secret-value|plain-value|--privileged|--network|docker\.sock/);
  expect((await withDocker(job)).args.join(' ')).not.toContain('AWS_CONTAINER');
});
