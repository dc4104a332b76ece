import { tempFolder } from '../../support/paths';
import { type JobOptions, NVIDIA_SMI, programs, runJob, SAVE_VARIABLES, variablesOf } from '../jobs';

const onGpu = (nvidiaSmi: string, job: JobOptions = {}) =>
  runJob({
    command: SAVE_VARIABLES,
    task: { gpu: true, compute: 'gpu-large' },
    hostEnv: { PATH: programs({ 'nvidia-smi': nvidiaSmi }) },
    ...job,
  });

test('records the GPU, and shows the job only its own devices', async () => {
  const result = await onGpu(NVIDIA_SMI, { gpuDevices: ['1', '3'] });
  expect(result.gpu).toEqual({ model: 'Tesla V100-SXM2-16GB', count: 2, driver: '535.183.01', cuda: '12.2' });
  expect(await variablesOf(result)).toMatchObject({ CUDA_VISIBLE_DEVICES: '1,3', SM_NUM_GPUS: '2' });
});

test.each([
  ['no device', 'echo No devices were found; exit 6', {}, 'no-gpu', /No GPU is visible.*No devices were found.*--cpu/],
  ['an empty list', 'true', {}, 'no-gpu', /lists no device/],
  ['too few', NVIDIA_SMI, { gpus: 8 }, 'no-gpu', /needs 8 GPUs, and gpu-large has 4/],
  ['a device that is not there', NVIDIA_SMI, { gpuDevices: ['4'] }, 'no-gpu', /needs 5 GPUs/],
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
