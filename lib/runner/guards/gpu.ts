import { groupBy } from '../../base/collections';
import { GPUS, gpuRefusal } from '../../wheels';
import type { Environment } from '../environments/environment';
import { JobFailure } from '../failure';
import type { JobContext } from '../job/job';
import type { NeededWheel } from '../job/needed-wheels';
import type { Python } from '../job/python';
import { ALL_DEVICES, type Gpu, type NvidiaSmi, queryGpus, readGpu, visibleDevices } from '../nvidia-smi';
import { lastLines } from '../processes';
import GPU_OPERATION from '../python/gpu_operation.py';

const KNOWN_FRAMEWORKS = ['torch', 'tensorflow', 'jax', 'cupy', 'mxnet'];
const BROKEN_DRIVER = /NVML|communicate with the NVIDIA driver|Unable to determine the device handle|GPU is lost/i;

/** The GPUs that `nvidia-smi` lists in a job's environment, whether or not CUDA may use them there. */
export interface Devices {
  /** The GPUs as the job's result records them. Its `count` is the number that the job asked for. */
  readonly gpu: Gpu;
  readonly count: number;
  readonly uuids: readonly string[];
  readonly named: readonly NamedGpu[];
}

function nvidiaSmiOf(environment: Environment): NvidiaSmi {
  return (args) => environment.capture(['nvidia-smi', ...args]);
}

/** Fails the job unless it sees the GPUs that it asked for. */
export async function requireGpu({ task, log }: JobContext, environment: Environment): Promise<Devices> {
  const { gpu, complaint = '' } = await readGpu(nvidiaSmiOf(environment));
  if (BROKEN_DRIVER.test(complaint)) {
    throw new JobFailure('infrastructure', `The machine's NVIDIA driver does not work: ${lastLines(complaint)}`);
  }
  if (!gpu) {
    const why = /not found/.test(complaint) ? 'nvidia-smi is not installed' : lastLines(complaint, 1);
    const advice = 'On a machine with no GPU, run with --cpu. If the job needs no GPU, give it compute: cpu-medium.';
    throw new JobFailure('no-gpu', `No GPU is visible to this ${task.machine.name} job (${why}). ${advice}`);
  }
  const { gpus, gpuDevices, image } = task.settings;
  // A container sees only its own devices; on the machine itself, nvidia-smi lists them all.
  const indexes = image ? [] : (gpuDevices ?? []).filter((device) => /^\d+$/.test(device)).map(Number);
  const wanted = Math.max(gpus ?? 1, ...indexes.map((index) => index + 1));
  if (gpu.count < wanted) {
    const advice = 'Ask for fewer, or choose a larger compute.';
    throw new JobFailure(
      'no-gpu',
      `The job needs ${wanted} GPUs, and ${task.machine.name} has ${gpu.count}. ${advice}`,
    );
  }
  const count = gpuDevices?.length ?? gpus ?? gpu.count;
  log.line(`GPU: ${count} x ${gpu.model}, driver ${gpu.driver}${gpu.cuda ? `, CUDA ${gpu.cuda}` : ''}`);
  const uuids = (await queryGpus(nvidiaSmiOf(environment), ['uuid'])).flat();
  return { gpu: { ...gpu, count }, count: gpu.count, uuids, named: await identifyGpus(environment) };
}

/**
 * Fails the job if CUDA_VISIBLE_DEVICES hides its GPUs, which `nvidia-smi` would list all the same. Returns the indexes
 * of the GPUs that CUDA can see.
 */
export async function requireVisible(
  { task }: JobContext,
  environment: Environment,
  devices: Devices,
): Promise<number[]> {
  const { stdout } = await environment.capture([
    '/bin/sh',
    '-c',
    `printf %s "\${CUDA_VISIBLE_DEVICES-${ALL_DEVICES}}"`,
  ]);
  const visible = visibleDevices(stdout, devices.count, devices.uuids);
  const wanted = task.settings.gpuDevices?.length ?? task.settings.gpus ?? 1;
  if (visible.length >= wanted) return visible;
  const shown = visible.length === 0 ? 'no GPU' : `only ${visible.length} of the ${wanted} GPUs that it asks for`;
  throw new JobFailure(
    'no-gpu',
    `CUDA would show this ${task.machine.name} job ${shown}, because CUDA_VISIBLE_DEVICES is "${stdout}". ` +
      'Correct "gpuDevices", or whatever sets that variable: "env", "setup" or the machine. nvidia-smi -L lists the devices.',
  );
}

/** Fails the job if each process that imported a wheel or ran pytest had a CUDA_VISIBLE_DEVICES that names no GPU. */
export function requireNotHidden({ count, uuids }: Devices, values: ReadonlySet<string>): void {
  if (values.size === 0 || [...values].some((value) => visibleDevices(value, count, uuids).length > 0)) return;
  throw new JobFailure(
    'no-gpu',
    `The command hid the GPU from its tests: they ran with CUDA_VISIBLE_DEVICES="${[...values][0]}". ` +
      'Leave that variable alone; if the job needs no GPU, give it compute: cpu-medium.',
  );
}

export interface NamedGpu {
  readonly name: string;
  /** Empty if it is not known. */
  readonly capability: string;
}

async function identifyGpus(environment: Environment): Promise<NamedGpu[]> {
  const names = (await queryGpus(nvidiaSmiOf(environment), ['name'])).flat();
  const capabilities = (await queryGpus(nvidiaSmiOf(environment), ['compute_cap'])).flat();
  return names.map((name, place) => {
    // Drivers before 510 do not give the capability.
    const known = GPUS.find((gpu) => ` ${name.replaceAll('-', ' ')} `.includes(` ${gpu.name} `));
    return { name, capability: /^\d+\.\d$/.exec(capabilities[place] ?? '')?.[0] ?? known?.capability ?? '' };
  });
}

/** A message for each project that has no wheel whose kernels can run on any of `gpus`. */
export function kernelRefusals(
  gpus: readonly NamedGpu[],
  wheels: readonly NeededWheel[],
  allow?: readonly string[],
): string[] {
  return [...groupBy(wheels, ({ project }) => project).values()].flatMap((candidates) => {
    const refusals = candidates.flatMap((wheel) => gpus.map((gpu) => gpuRefusal(wheel, gpu, allow)));
    return refusals[0] && refusals.every(Boolean) ? refusals[0] : [];
  });
}

/** Fails the job if its framework cannot compute on the GPU. Only `KNOWN_FRAMEWORKS` are checked. */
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
