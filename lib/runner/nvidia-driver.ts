// What NVIDIA's driver says of the machine's GPUs, and what a missing or an old one explains.

import type { JobResult } from '../records/result';
import { type ProgramResult, runProgram } from '../system/processes';
import { driverBranch, driverNeeded, driverText } from '../wheels/native/driver';
import { compareDotted } from '../wheels/native/manylinux';
import { isDriverLibrary } from '../wheels/native/providers';
import type { WheelInfo } from '../wheels/wheel-info';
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

// What a missing or an old NVIDIA driver explains.

const UNFOUND_LIBRARY = /([\w.+-]+): cannot open shared object|Error loading shared library ([\w.+-]+)/;
const GPU = '(?:(?:NVIDIA|CUDA|visible)(?:[- ](?:capable|enabled))? )*(?:GPU|CUDA(?:-capable)? device)s?';
/** How CUDA, the frameworks and a package's own check say that there is no driver or no GPU, once they have loaded. */
export const NO_DRIVER = new RegExp(
  [
    'driver version is insufficient|InsufficientDriver|no NVIDIA driver|CUDA driver (?:library )?(?:cannot be|not) found',
    'CUDA_ERROR_NO_DEVICE|NVML Shared Library Not Found|\\b0 active drivers',
    `\\bno ${GPU}(?: devices?)? (?:(?:is|are|was|were) )?(?:available|found|detected)`,
    `\\bno (?:CUDA-capable device|visible GPU)|\\b(?:requires?|needs?) (?:an?|at least one) ${GPU}`,
    `\\b(?:CUDA|${GPU}) (?:is )?(?:not available|unavailable|required)`,
  ].join('|'),
  'i',
);

/** The library that the system's loader could not find, if that is what an error says. */
export function unfoundLibrary(error: string): string | undefined {
  const [, ofGlibc, ofMusl] = UNFOUND_LIBRARY.exec(error) ?? [];
  return ofGlibc ?? ofMusl;
}

export function isAboutDriver(error: string): boolean {
  return isDriverLibrary(unfoundLibrary(error) ?? '') || NO_DRIVER.test(error);
}

/**
 * A sentence that names both versions, if the machine's driver is too old for one of the wheels. That alone fails no
 * job, since an image may bring NVIDIA's compatibility libraries.
 */
export function oldDriver(gpu: Gpu | undefined, wheels: readonly WheelInfo[]): string | undefined {
  if (!gpu) return undefined;
  for (const { filename, audit } of wheels) {
    const cuda = driverNeeded(audit, gpu.capability ?? '');
    if (cuda === undefined) continue;
    const branch = driverBranch(cuda);
    const isTooOld = gpu.cuda ? compareDotted(gpu.cuda, cuda) < 0 : Number.parseInt(gpu.driver, 10) < (branch ?? 0);
    if (!isTooOld) continue;
    return (
      `The driver is too old: ${filename} needs ${driverText(cuda)} or later, and this machine has ${gpu.driver}` +
      `${gpu.cuda ? ` (CUDA ${gpu.cuda})` : ''}. Test on a machine with a newer driver, or build with an older CUDA.`
    );
  }
  return undefined;
}
