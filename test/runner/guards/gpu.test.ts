import { machineOf } from '../../../lib/config/machine';
import { GpuPeaks } from '../../../lib/runner/guards/gpu';
import { visibleDevices } from '../../../lib/runner/nvidia-driver';
import { tempFolder } from '../../support/paths';
import { type JobOptions, NVIDIA_SMI, neededWheel, programs, runJob, SAVE_VARIABLES, variablesOf } from '../jobs';
import { expectClean, failure, testJob } from './support';

const onGpu = (nvidiaSmi: string, job: JobOptions = {}) =>
  runJob({
    command: SAVE_VARIABLES,
    task: { gpu: true, machine: machineOf('gpu-large') },
    hostEnv: { PATH: programs({ 'nvidia-smi': nvidiaSmi }) },
    ...job,
  });

test('records the GPU, and shows the job only its own devices', async () => {
  const result = await onGpu(NVIDIA_SMI, { gpuDevices: ['1', '3'] });
  expect(result.gpu).toEqual({
    model: 'Tesla V100-SXM2-16GB',
    count: 2,
    driver: '535.183.01',
    cuda: '12.2',
    capability: '7.0',
  });
  expect(await variablesOf(result)).toMatchObject({ CUDA_VISIBLE_DEVICES: '1,3', SM_NUM_GPUS: '2' });
  expect(result.warnings).toEqual([failure('gpu-wasted', /cpu-medium costs less/)]);
});

test.each([
  ['no device', 'echo No devices were found; exit 6', {}, 'no-gpu', /No GPU is visible.*No devices were found.*--cpu/],
  ['an empty list', 'true', {}, 'no-gpu', /lists no device/],
  ['too few', NVIDIA_SMI, { gpus: 8 }, 'no-gpu', /needs 8 GPUs, and gpu-large has 4/],
  ['a device that is not there', NVIDIA_SMI, { gpuDevices: ['4'] }, 'no-gpu', /needs 5 GPUs/],
  ['a UUID that is not there', NVIDIA_SMI, { gpuDevices: ['GPU-dead'] }, 'no-gpu', /no GPU, because .* is "GPU-dead"/],
  ['hiding them in "env"', NVIDIA_SMI, { env: { CUDA_VISIBLE_DEVICES: '' } }, 'no-gpu', /CUDA_VISIBLE_DEVICES is ""/],
  ['hiding them in "setup"', NVIDIA_SMI, { setup: 'export CUDA_VISIBLE_DEVICES=-1' }, 'no-gpu', /is "-1"/],
  [
    'a broken driver',
    'echo "Failed to initialize NVML: Driver/library version mismatch"; exit 18',
    {},
    'infrastructure',
    /version mismatch/,
  ],
])('%s fails the job before its command', async (_, nvidiaSmi, job, code, message) => {
  const result = await onGpu(nvidiaSmi, job);
  expect(result.failure).toEqual({ code, message: expect.stringMatching(message) });
  expect(result.phases).not.toHaveProperty('command');
});

describe('one operation in the framework', () => {
  const withTorch = (ones: string) => {
    const torch = `__version__ = "1.5.0"
class Tensor(float):
    def __mul__(self, other): return Tensor(float(self) * other)
    def sum(self): return self
    def item(self): return self
def ones(size, device):
    assert device == "cuda"
    ${ones}
`;
    return onGpu(NVIDIA_SMI, { framework: 'torch', env: { PYTHONPATH: tempFolder({ 'torch.py': torch }) } });
  };

  test('passes where it computes', async () => {
    expect((await withTorch('return Tensor(size)')).failure).toBeUndefined();
  });

  test('fails where it has no kernels for the GPU', async () => {
    const result = await withTorch('raise RuntimeError("CUDA error: no kernel image is available")');
    const message = expect.stringMatching(/torch cannot compute on the Tesla V100.*no kernel image/s);
    expect(result.failure).toEqual({ code: 'gpu-unusable', message });
  });
});

test.each([
  ['*', [0, 1]],
  ['1, 0', [1, 0]],
  ['0,2,1', [0]],
  ['GPU-b', [1]],
  ['NoDevFiles', []],
])('CUDA_VISIBLE_DEVICES=%s shows the devices %j of two', (variable, places) => {
  expect(visibleDevices(variable, 2, ['GPU-aa', 'GPU-bb'])).toEqual(places);
});

test.each([
  ['a context that comes and goes', '3 0, 420 0, 3 0', { used: true, peakMemoryMiB: 417, peakUtilisation: 0 }],
  ["a display's memory", '800 0, 810 0', { used: false, peakMemoryMiB: 10, peakUtilisation: 0 }],
  ['work in a server that "setup" started', '900 0, 900 70', { used: true, peakMemoryMiB: 0, peakUtilisation: 70 }],
  ['utilisation left over from before', '0 3, 0 0', { used: false, peakMemoryMiB: 0, peakUtilisation: 3 }],
  ['a GPU that shares its memory', '[N/A] 0, [N/A] 9', { used: true, peakUtilisation: 9 }],
  ['a GPU that reports nothing', '[N/A] [N/A]', undefined],
])('the peaks of %s', (_, samples, use) => {
  const peaks = new GpuPeaks();
  for (const [memory, utilisation] of samples.split(', ').map((sample) => sample.split(' ').map(Number))) {
    peaks.add('GPU-a', memory!, utilisation!);
  }
  expect(peaks.use).toEqual(use);
});

describe('a test on a GPU', () => {
  function gpuTest(job: JobOptions) {
    const load = `${tempFolder()}/load`;
    const hostEnv = { PATH: programs({ 'nvidia-smi': `LOAD=${load}\n${NVIDIA_SMI}` }) };
    const files = { 'test_a.py': 'def test_a(): pass\n', ...job.files };
    return testJob([], { ...job, files, hostEnv, env: { LOAD: load }, task: { gpu: true, ...job.task } });
  }
  /** The stand-in for `nvidia-smi` shows the load on the second GPU once, and removes it. */
  const USE = 'echo 2048, 87 > $LOAD.new; mv $LOAD.new $LOAD; while [ -e $LOAD ]; do sleep 0.05; done';

  test('records its peaks, and may hide the GPU from some of its tests', async () => {
    const command = `${USE}; CUDA_VISIBLE_DEVICES= python -m pytest`;
    const result = await gpuTest({ command, requireGpuUse: true, gpuDevices: ['GPU-1'] });
    expectClean(result);
    expect(result.gpuUse).toEqual({ used: true, peakMemoryMiB: 2048, peakUtilisation: 87 });
  });

  const SKIPS = {
    'test_b.py':
      'import pytest\n@pytest.mark.parametrize("n", range(200))\ndef test(n): pytest.skip("no UCX" if n else "slow")',
  };
  const REASONS = '200 of 201 tests were skipped.*no UCX \\(199\\); slow \\(1\\)';
  const wheelFor = async (driverCuda: string) => ({
    ...(await neededWheel({ name: 'demo', version: '1' })),
    audit: { driverCuda },
  });

  test('fails if its GPU stays idle, with the commonest reasons for its skips', async () => {
    const result = await gpuTest({ files: SKIPS, task: { wheels: [await wheelFor('12.0')] } });
    expect(result.failure).toEqual(failure('gpu-unused', new RegExp(`^The command was never seen.*${REASONS}`)));
  });

  test.each([
    ['an idle GPU', { files: SKIPS }, 'gpu-unused'],
    ['a failed command', { command: 'false' }, 'command'],
  ])('names a driver that is too old for the wheel as the cause of %s', async (_, job, code) => {
    const result = await gpuTest({ ...job, task: { wheels: [await wheelFor('13.0')] } });
    const message = /^The driver is too old: demo-1-\S+ needs 580 \(CUDA 13.0\).* has 535.183.01 \(CUDA 12.2\)/;
    expect(result.failure).toEqual(failure(code, message));
  });

  test('is only warned if most of its tests skip on a GPU that it used', async () => {
    const task = { wheels: [await wheelFor('13.0')] };
    const result = await gpuTest({ files: SKIPS, command: `${USE}; python -m pytest`, task });
    expect(result.failure).toBeUndefined();
    expect(result.warnings).toEqual([failure('mostly-skipped', new RegExp(`^The driver is too old.*${REASONS}`))]);
  });

  test.each([{ allow: ['gpu-unused'] }, { requireGpuUse: false }])('may leave its GPU idle under %j', async (job) => {
    const result = await gpuTest(job);
    expectClean(result);
    expect(result.accepted).toEqual([failure('gpu-unused', /never seen to use the GPU/)]);
  });

  test('is warned where nvidia-smi cannot tell, and fails there only under requireGpuUse', async () => {
    const silent = NVIDIA_SMI.replaceAll(', 0, 0', ', [N/A], [N/A]').replace('echo 0, 0', 'echo [N/A], [N/A]');
    const job = { command: 'true', results: 'exit-code', task: { kind: 'test', gpu: true } } as const;
    const result = await onGpu(silent, job);
    expect([result.failure, result.warnings]).toEqual([undefined, [failure('gpu-use-unknown', /gives no memory/)]]);
    expect((await onGpu(silent, { ...job, requireGpuUse: true })).failure?.code).toBe('gpu-unused');
  });

  test.each([
    ['an idle GPU, although another GPU works', { gpus: 1, command: `${USE}; python -m pytest` }, 'gpu-unused'],
    [
      'maxSkipped',
      { maxSkipped: '0', files: { 'test_b.py': 'import pytest; pytest.importorskip("cupy")' } },
      'no-tests',
    ],
    ['a command that hides the GPU', { command: 'CUDA_VISIBLE_DEVICES= python -m pytest' }, 'no-gpu'],
  ])('fails under %s', async (_, job, code) => {
    expect((await gpuTest(job)).failure?.code).toBe(code);
  });

  test("is warned if it loads none of a wheel's compiled code", async () => {
    const files = { 'demo/__init__.py': '', 'demo/_cuda.abi3.so': '' };
    const wheels = [await neededWheel({ name: 'demo', version: '1', files })];
    const result = await gpuTest({
      task: { wheels },
      command: `${USE}; python -c 'import demo'`,
      results: 'exit-code',
    });
    expect(result.warnings).toEqual([failure('not-tested-on-gpu', /none of the compiled code.*demo\/_cuda.abi3.so/)]);
  });

  test('is held to no limit where --cpu has taken its GPU', async () => {
    const task = { gpu: false, machine: machineOf('gpu-small') };
    expectClean(await gpuTest({ task, minPassed: 2, requireGpuUse: true }));
  });

  test('fails first thing if the GPU can run none of the kernels, unless it allows that', async () => {
    const wheels = [{ ...(await neededWheel({ name: 'demo', version: '1' })), audit: { kernels: [['sm_90']] } }];
    const refused = await gpuTest({ task: { wheels } });
    expect(refused.failure).toEqual(
      failure('unsupported-gpu', /Tesla V100.*capability is 7.0: they are built for 9.0/),
    );
    expect(refused.phases).not.toHaveProperty('install');
    const allowed = await gpuTest({ task: { wheels }, allow: ['unsupported-gpu', 'gpu-unused'] });
    expectClean(allowed);
    expect(allowed.accepted?.map(({ code }) => code)).toEqual(['unsupported-gpu', 'gpu-unused']);
  });

  test.each([
    ['sm_90', ['unsupported-gpu', 'gpu-unused']],
    ['sm_70', ['gpu-unused']],
  ])("records what the allow of a wheel's job accepted, for kernels of %s", async (target, codes) => {
    const audit = { kernels: [[target]], allowed: ['unsupported-gpu'] };
    const wheels = [{ ...(await neededWheel({ name: 'demo', version: '1' })), audit }];
    const { accepted } = await gpuTest({ task: { wheels }, allow: ['gpu-unused'] });
    expect(accepted?.map(({ code }) => code)).toEqual(codes);
  });
});
