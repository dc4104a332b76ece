// Whether a job's command used its GPUs. They are sampled from the runner's machine, since the job's shell is busy.
import { setTimeout as sleep } from 'node:timers/promises';
import type { JobResult } from '../../run/records';
import { JobFailure } from '../failure';
import type { Caution, JobContext, Observed } from '../job/job';
import { type NvidiaSmi, queryGpus } from '../nvidia-smi';
import { runProgram } from '../processes';
import { describeSkips } from './tests';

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
  if (gpuUse?.used || task.pins?.tests) return [];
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
