import { setTimeout as sleep } from 'node:timers/promises';
import { groupBy } from '../../base/collections';
import type { JobResult } from '../../records/result';
import { describeSkips } from '../../records/tests';
import { lastLines, runProgram } from '../../system/processes';
import { GPUS } from '../../wheels/gpus';
import { gpuRefusal } from '../../wheels/runs-on';
import { JobFailure } from '../context';
import type { Environment } from '../environments/environment';
import type { Caution, JobContext, Observed } from '../job/job';
import type { NeededWheel } from '../job/needed-wheels';
import type { Python } from '../job/python';
import { ALL_DEVICES, type Gpu, type NvidiaSmi, queryGpus, readGpu, visibleDevices } from '../nvidia-driver';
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

// Whether a job's command used its GPUs. They are sampled from the runner's machine, since the job's shell is busy.

export type GpuUse = NonNullable<JobResult['gpuUse']>;

/** A program holds memory for as long as it uses CUDA, so this is the shortest use that is sure to be seen. */
const PAUSE_MS = 100;
/** Once use has been seen, samples only refine the peaks. */
const PAUSE_AFTER_USE_MS = 1000;
/** A driver that has hung must not hold up the end of the job. */
const SAMPLE_LIMIT_MS = 10_000;
/** Less than the smallest CUDA context takes, and more than an idle GPU drifts by. */
const CONTEXT_MIB = 32;

/** The peaks of a series of samples. A value that a GPU does not report is NaN. */
export class GpuPeaks {
  use?: GpuUse;
  /** The least memory that each GPU has had in use so far. */
  private readonly idle = new Map<string, number>();

  add(uuid: string, memory: number, utilisation: number): void {
    if (Number.isNaN(memory) && Number.isNaN(utilisation)) return;
    const idle = Math.min(this.idle.get(uuid) ?? memory, memory);
    this.idle.set(uuid, idle);
    // nvidia-smi reports utilisation late. With no memory in use, it is left over from the runner's own GPU check.
    const isBusy = utilisation > 0 && !(memory < CONTEXT_MIB);
    this.use = {
      used: this.use?.used || isBusy || memory - idle >= CONTEXT_MIB,
      peakMemoryMiB: highest(this.use?.peakMemoryMiB, memory - idle),
      peakUtilisation: highest(this.use?.peakUtilisation, utilisation),
    };
  }
}

function highest(peak: number | undefined, value: number): number | undefined {
  return Number.isNaN(value) ? peak : Math.max(peak ?? 0, value);
}

/** Samples the GPUs named by `uuids` while `action` runs. `record` gets the peaks, however `action` ends. */
export async function sampleDuring<T>(
  { env }: JobContext,
  uuids: readonly string[],
  action: () => Promise<T>,
  record: (use: GpuUse | undefined) => void,
): Promise<T> {
  const peaks = new GpuPeaks();
  const run: NvidiaSmi = (args) =>
    runProgram('nvidia-smi', args, { env, signal: AbortSignal.timeout(SAMPLE_LIMIT_MS) });
  const sample = async (): Promise<void> => {
    const rows = await queryGpus(run, ['uuid', 'memory.used', 'utilization.gpu']).catch(() => []);
    for (const [uuid = '', memory = '', utilisation = ''] of rows) {
      if (uuids.includes(uuid)) peaks.add(uuid, Number.parseFloat(memory), Number.parseFloat(utilisation));
    }
  };
  await sample();
  const done = new AbortController();
  const sampling = (async () => {
    while (!done.signal.aborted) {
      await sleep(peaks.use?.used ? PAUSE_AFTER_USE_MS : PAUSE_MS, undefined, done).catch(() => {});
      await sample();
    }
  })();
  try {
    return await action();
  } finally {
    done.abort();
    await sampling;
    record(peaks.use);
  }
}

/** What is to be said of a job that had a GPU, and was not seen to use it. */
export function judgeGpuUse({ task }: JobContext, { gpuUse, tests }: Observed): Caution[] {
  // A few tests that were picked out of a suite need not use the GPU.
  if (gpuUse?.used || task.pins?.tests || task.args?.length) return [];
  const idle = 'The command was never seen to use the GPU: nvidia-smi showed no memory taken and no work done.';
  const cheaper = 'If the job needs no GPU, compute: cpu-medium costs less.';
  if (task.kind !== 'test') return gpuUse ? [{ code: 'gpu-wasted', message: `${idle} ${cheaper}` }] : [];
  if (gpuUse) {
    const message = `${idle}${describeSkips(tests)} Find out why the code stayed on the CPU. ${cheaper}`;
    return [{ code: 'gpu-unused', message }];
  }
  const unknown = 'nvidia-smi on this machine gives no memory or utilisation of its GPUs';
  if (task.settings.requireGpuUse) throw new JobFailure('gpu-unused', `The job has "requireGpuUse", but ${unknown}.`);
  return [{ code: 'gpu-use-unknown', message: `Nothing shows that the command used the GPU, since ${unknown}.` }];
}
