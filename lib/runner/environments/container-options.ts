// Builds the flags of `docker run`. The values of the job's variables are kept out of them, since they may be secret.
import { existsSync } from 'node:fs';
import { totalmem } from 'node:os';
import { dirname, isAbsolute, join, posix, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { copyToSharedFolder, siblingFlags } from '../batch/sibling';
import { homeOf } from '../home';
import type { ContainerEngine } from '../images';
import { cacheDirsOf } from '../job/cache-dirs';
import type { JobContext } from '../job/job';
import type { Variables } from './environment';

export const JOB_ROOT = '/job';
const ML_ROOT = '/opt/ml';
/**
 * Where the container sees the files of this machine that variables point to, such as certificates or a local index.
 */
const HOST_ROOT = '/run/host-files';

const NAMES_FILES = /_(?:CERT|FILE|BUNDLE|CAINFO|FIND_LINKS|INDEX|INDEX_URL|MIRROR|JSON_URL)$/;
const GIB = 2 ** 30;

export function containerPath({ folders }: JobContext, path: string): string {
  const inMl = relative(folders.ml, path);
  return inMl.startsWith('..') ? posix.join(JOB_ROOT, relative(folders.root, path)) : posix.join(ML_ROOT, inMl);
}

/** Rewrites the paths in `variables` to where the container sees them, and lists the files that must be mounted. */
export function relocate(variables: Variables): { variables: Variables; files: string[] } {
  const files = new Set<string>();
  const move = (place: string): string => {
    const isUrl = place.startsWith('file:///');
    const path = (isUrl ? fileURLToPath(place) : place).replace(/(?<=.)\/$/, '');
    if (!isAbsolute(path) || !existsSync(path)) return place;
    // The pages of an index link to files beside it.
    files.add(path.endsWith('/simple') ? dirname(path) : path);
    return isUrl ? `file://${HOST_ROOT}${place.slice('file://'.length)}` : HOST_ROOT + place;
  };
  const moved = [...variables].map(([name, value]): [string, string] => {
    if (!NAMES_FILES.test(name)) return [name, value];
    return [name, existsSync(value) ? move(value) : value.replace(/\S+/g, move)];
  });
  const outermost = [...files].filter((file) => ![...files].some((other) => file.startsWith(`${other}/`)));
  return { variables: new Map(moved), files: outermost };
}

export function mountFlags(job: JobContext, hostFiles: readonly string[]): string[] {
  const { folders, task, env } = job;
  const credentials = join(homeOf(env), '.aws');
  const sourceOf = (file: string): string => (task.machine.backend === 'batch' ? copyToSharedFolder(job, file) : file);
  return [
    `${folders.root}:${JOB_ROOT}`,
    // These are mounted one by one, because mounting all of /opt/ml would hide an image's own /opt/ml/code.
    ...['input', 'model', 'output'].map((name) => `${join(folders.ml, name)}:${ML_ROOT}/${name}`),
    ...cacheDirsOf(job).flatMap(({ staged, used, mounted }) => (mounted ? `${staged}:${used}` : [])),
    ...hostFiles.map((file) => `${sourceOf(file)}:${HOST_ROOT}${file}:ro`),
    ...(task.awsCredentials && existsSync(credentials) ? [`${credentials}:/root/.aws:ro`] : []),
  ].flatMap((volume) => ['--volume', volume]);
}

export async function deviceFlags(job: JobContext, engine: ContainerEngine): Promise<string[]> {
  const { task } = job;
  const { gpus, gpuDevices, shmSize } = task.settings;
  // Docker's default of 64 MB is too little for PyTorch's data loaders. A higher limit takes no memory until it is
  // used.
  const memory = ['--shm-size', shmSize ?? `${Math.max(2, Math.floor(totalmem() / 2 / GIB))}g`];
  if (task.machine.backend === 'batch') return [...memory, ...(await siblingFlags(job))];
  if (!task.gpu) return [...memory, '--env', 'NVIDIA_VISIBLE_DEVICES=void'];
  if (engine.kind === 'docker') {
    // Docker reads this flag as a line of CSV, so a list needs quotes of its own.
    const devices = gpuDevices && (gpuDevices.length > 1 ? `"device=${gpuDevices.join()}"` : `device=${gpuDevices[0]}`);
    return [...memory, '--gpus', devices ?? String(gpus ?? 'all')];
  }
  const devices = gpuDevices ?? (gpus === undefined ? ['all'] : [...Array(gpus).keys()]);
  return [...memory, ...devices.flatMap((device) => ['--device', `nvidia.com/gpu=${device}`])];
}

/** The job's `env` as an --env-file. The image's entrypoint and NVIDIA's hook need it before the job's shell starts. */
export function envFileText({ task }: JobContext): string {
  // The format cannot hold a line break, and Docker refuses a long line. Such values are set later, in the job's shell.
  return Object.entries(task.settings.env)
    .filter(([, value]) => /^.{0,8192}$/.test(value))
    .map(([name, value]) => `${name}=${value}\n`)
    .join('');
}
