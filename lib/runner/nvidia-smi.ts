import type { JobResult } from '../records/result';
import { type ProgramResult, runProgram } from '../system/processes';
import type { TaskContext } from './context';

export type Gpu = NonNullable<JobResult['gpu']>;

/** Runs `nvidia-smi` with these arguments, on the machine or in a job's container. */
export type NvidiaSmi = (args: string[]) => Promise<ProgramResult>;

/** Stands for a CUDA_VISIBLE_DEVICES that is not set, here and in the witness's notes. */
export const ALL_DEVICES = '*';

export interface GpuReading {
  readonly gpu?: Gpu;
  /** What `nvidia-smi` said, if it found no GPU. */
  readonly complaint?: string;
}

export async function readGpu(run: NvidiaSmi): Promise<GpuReading> {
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

/** One row for each GPU, of the given fields of `--query-gpu`. A driver that lacks one of them gives no rows. */
export async function queryGpus(run: NvidiaSmi, fields: readonly string[]): Promise<string[][]> {
  const { code, stdout } = await run([`--query-gpu=${fields.join()}`, '--format=csv,noheader,nounits']);
  const rows = (code === 0 ? stdout.split('\n') : []).map((line) => line.split(',').map((field) => field.trim()));
  return rows.filter((row) => row.length === fields.length && row[0] !== '');
}

/**
 * The indexes in `uuids` of the GPUs that CUDA shows a program under this CUDA_VISIBLE_DEVICES. Like CUDA, it accepts
 * numbers and the beginnings of UUIDs, and stops at the first entry that names no device.
 */
export function visibleDevices(variable: string, count: number, uuids: readonly string[]): number[] {
  const all = [...Array(count).keys()];
  // nvidia-smi's query does not list the instances of a partitioned GPU.
  if (variable === ALL_DEVICES || variable.startsWith('MIG-')) return all;
  const places = variable.split(',').map((given) => {
    const entry = given.trim();
    return entry.startsWith('GPU-') ? uuids.findIndex((uuid) => uuid.startsWith(entry)) : Number.parseInt(entry, 10);
  });
  const end = places.findIndex((place) => !all.includes(place));
  return end < 0 ? places : places.slice(0, end);
}
