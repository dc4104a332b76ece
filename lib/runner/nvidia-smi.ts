import type { JobResult } from '../run/records';
import type { TaskContext } from './context';
import { type ProgramResult, runProgram } from './processes';

export type Gpu = NonNullable<JobResult['gpu']>;

export interface GpuReading {
  readonly gpu?: Gpu;
  /** What `nvidia-smi` said, if it found no GPU. */
  readonly complaint?: string;
}

/** Asks `nvidia-smi`, wherever `run` runs it. */
export async function readGpu(run: (args: string[]) => Promise<ProgramResult>): Promise<GpuReading> {
  const { code, stdout, stderr } = await run(['--query-gpu=name,driver_version', '--format=csv,noheader']);
  const devices = code === 0 ? [...stdout.matchAll(/^(.+?), *(\d+(?:\.\d+)+)\s*$/gm)] : [];
  const driver = devices[0]?.[2];
  if (driver === undefined) return { complaint: `${stdout}\n${stderr}`.trim() || 'nvidia-smi lists no device' };
  const model = [...new Set(devices.map(([, name]) => name))].join(', ');
  // The query has no field for the CUDA version; only the banner shows it.
  const cuda = /CUDA (?:UMD )?Version *: *(\d[\d.]*)/.exec((await run([])).stdout)?.[1];
  return { gpu: { model, count: devices.length, driver, cuda } };
}

/** The GPUs of the runner's own machine, if it has any. */
export async function hostGpu({ env, signal }: Pick<TaskContext, 'env' | 'signal'>): Promise<Gpu | undefined> {
  return (await readGpu((args) => runProgram('nvidia-smi', args, { env, signal }))).gpu;
}
