import type { Environment } from '../environments/environment';
import { JobFailure } from '../failure';
import type { JobContext } from '../job/job';
import type { Python } from '../job/python';
import { type Gpu, readGpu } from '../nvidia-smi';
import { lastLines } from '../processes';
import GPU_OPERATION from '../python/gpu_operation.py';

const KNOWN_FRAMEWORKS = ['torch', 'tensorflow', 'jax', 'cupy', 'mxnet'];
const BROKEN_DRIVER = /NVML|communicate with the NVIDIA driver|Unable to determine the device handle|GPU is lost/i;

/** Fails the job unless it sees the GPUs that it asked for. */
export async function requireGpu({ task, log }: JobContext, environment: Environment): Promise<Gpu> {
  const { gpu, complaint = '' } = await readGpu((args) => environment.capture(['nvidia-smi', ...args]));
  if (BROKEN_DRIVER.test(complaint)) {
    throw new JobFailure('infrastructure', `The machine's NVIDIA driver does not work: ${lastLines(complaint)}`);
  }
  if (!gpu) {
    const why = /not found/.test(complaint) ? 'nvidia-smi is not installed' : lastLines(complaint, 1);
    const advice = 'Where there is none, run with --cpu; if the job needs none, give it compute: cpu-medium.';
    throw new JobFailure('no-gpu', `No GPU is visible to this ${task.compute} job (${why}). ${advice}`);
  }
  const { gpus, gpuDevices, image } = task.settings;
  // A container sees only its own devices; on the machine itself, nvidia-smi lists them all.
  const indexes = image ? [] : (gpuDevices ?? []).filter((device) => /^\d+$/.test(device)).map(Number);
  const wanted = Math.max(gpus ?? 1, ...indexes.map((index) => index + 1));
  if (gpu.count < wanted) {
    const advice = 'Ask for fewer, or choose a larger compute.';
    throw new JobFailure('no-gpu', `The job needs ${wanted} GPUs, and ${task.compute} has ${gpu.count}. ${advice}`);
  }
  const count = gpuDevices?.length ?? gpus ?? gpu.count;
  log.line(`GPU: ${count} x ${gpu.model}, driver ${gpu.driver}${gpu.cuda ? `, CUDA ${gpu.cuda}` : ''}`);
  return { ...gpu, count };
}

/** Fails the job if its framework, where we know it, cannot compute on the GPU. */
export async function requireUsableGpu(
  job: JobContext,
  environment: Environment,
  python: Python,
  gpu: Gpu,
): Promise<void> {
  const { framework = '' } = job.task.settings;
  if (!KNOWN_FRAMEWORKS.includes(framework)) return;
  const script = await environment.place('gpu_operation.py', GPU_OPERATION);
  const { code, stderr } = await environment.capture([python.executable, script, framework]);
  if (code === 0) return;
  throw new JobFailure(
    'gpu-unusable',
    `${framework} cannot compute on the ${gpu.model} with driver ${gpu.driver}. ` +
      `Choose an image or a build of ${framework} that supports both.\n${lastLines(stderr)}`,
  );
}
