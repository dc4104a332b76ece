// What the runner must do on an EC2 machine. It is a container itself there, and the machine's Docker starts the job's
// image beside it, and not inside it.
import { cpSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Task } from '../records/task';
import { runProgram } from '../system/processes';
import { removeFolder } from '../system/scratch';
import { JobFailure } from './context';
import type { JobContext } from './job/job';
import { queryGpus } from './nvidia-driver';

/** Marks the containers that runners start. ECS cleans up only those that it started itself. */
const LABEL = 'gpu-wheels.job';

/**
 * A job with no image gets a container too, of the runner's own image. Beside the runner it would hold the machine's
 * Docker socket and role, and through them could read and forge the jobs of every pipeline that shares the machine.
 */
export function inOwnContainer(task: Task, { GPU_WHEELS_IMAGE: image }: NodeJS.ProcessEnv): Task {
  if (task.kind === 'prepare' || task.machine.backend !== 'batch' || task.settings.image !== undefined) return task;
  return { ...task, settings: { ...task.settings, image } };
}

/** Lambda's images put Node's own OpenSSL on the library path, which breaks `ssl` and `hashlib` in their Python. */
export function dropLambdaLibraries(env: NodeJS.ProcessEnv): void {
  if (env.LD_LIBRARY_PATH?.includes('/var/lang/lib')) env.LD_LIBRARY_PATH = '';
}

/** The flags that give the job's container what Batch gave the runner, and no more. */
export async function siblingFlags(job: JobContext): Promise<string[]> {
  const { task, env } = job;
  // Without a limit, a job that takes all the memory could bring down the ECS agent.
  const limit = process.constrainedMemory();
  const common = ['--label', LABEL, ...(limit > 0 && limit < 2 ** 53 ? ['--memory', `${limit}`] : [])];
  // The image would bring back the library path that the runner has dropped.
  const isOwnImage = task.settings.image === env.GPU_WHEELS_IMAGE && !('LD_LIBRARY_PATH' in task.settings.env);
  if (isOwnImage && env.LD_LIBRARY_PATH === '') common.push('--env', 'LD_LIBRARY_PATH=');
  if (!task.gpu) return [...common, '--env', 'NVIDIA_VISIBLE_DEVICES=void'];

  const given = await givenGpus(job);
  if (given.length === 0) {
    const seen = `NVIDIA_VISIBLE_DEVICES is "${env.NVIDIA_VISIBLE_DEVICES ?? ''}", and nvidia-smi lists none`;
    throw new JobFailure('infrastructure', `Batch gave this ${task.machine.name} job no GPU: ${seen}.`);
  }
  const { gpus, gpuDevices } = task.settings;
  const chosen = gpuDevices?.map((device) => choose(device, given)) ?? given.slice(0, gpus);
  // This is how ECS itself hands over GPUs. NVIDIA's toolkit, as Batch's machine image sets it up, may refuse --gpus.
  return [...common, '--runtime', 'nvidia', '--env', `NVIDIA_VISIBLE_DEVICES=${chosen.join()}`];
}

/**
 * The UUIDs of the job's GPUs. ECS lists them in NVIDIA_VISIBLE_DEVICES, but NVIDIA's toolkit in CDI mode sets that
 * variable to "void" once it has attached them. Then nvidia-smi is asked.
 */
async function givenGpus({ env, signal }: JobContext): Promise<string[]> {
  const named = (env.NVIDIA_VISIBLE_DEVICES ?? '').split(',').filter((device) => device.startsWith('GPU-'));
  if (named.length > 0) return named;
  return (await queryGpus((args) => runProgram('nvidia-smi', args, { env, signal }), ['uuid'])).flat();
}

function choose(device: string, given: readonly string[]): string {
  const found = /^\d+$/.test(device) ? given[Number(device)] : given.find((uuid) => uuid.startsWith(device));
  if (found !== undefined) return found;
  const advice = `Give numbers from 0 to ${given.length - 1}.`;
  throw new JobFailure('no-gpu', `"gpuDevices" names ${device}, which is not a GPU of this job's machine. ${advice}`);
}

/** Docker looks for a mount's source on the machine, which shares only the work folder with the runner. */
export function copyToSharedFolder({ scratch }: JobContext, path: string): string {
  const copy = join(scratch, 'host-files', path);
  cpSync(path, copy, { recursive: true, dereference: true });
  return copy;
}

/**
 * Removes what a runner that was killed has left on this machine: a container that may still hold the GPUs, and its
 * folder. A machine runs one job at a time, so none of it is in use.
 */
export async function sweepMachine(workFolder: string, env: NodeJS.ProcessEnv): Promise<void> {
  const { stdout } = await runProgram('docker', ['ps', '--all', '--quiet', '--filter', `label=${LABEL}`], { env });
  const containers = stdout.split('\n').filter(Boolean);
  if (containers.length > 0) await runProgram('docker', ['rm', '--force', '--volumes', ...containers], { env });
  const folders = (await readdir(workFolder)).filter((name) => name.startsWith('gpu-wheels-'));
  for (const name of folders) await removeFolder(join(workFolder, name));
}

const POLL_MS = 3000;
const REQUEST_MS = 2000;

/**
 * EC2 gives two minutes' notice before it takes a spot machine back, and only through the machine's metadata service.
 * Gives true once that has come, or false once `signal` has ended the watch.
 */
export async function awaitSpotNotice(metadataUrl: string, signal: AbortSignal): Promise<boolean> {
  while (!signal.aborted) {
    // An error is ignored, because the service sometimes throttles requests and the loop asks again.
    if (await hasNotice(metadataUrl).catch(() => false)) return true;
    await sleep(POLL_MS, undefined, { signal }).catch(() => {});
  }
  return false;
}

async function hasNotice(metadataUrl: string): Promise<boolean> {
  const ask = async (method: string, path: string, headers: Record<string, string>): Promise<string | undefined> => {
    const response = await fetch(`${metadataUrl}/latest/${path}`, {
      method,
      headers,
      signal: AbortSignal.timeout(REQUEST_MS),
    });
    const text = await response.text();
    return response.ok ? text : undefined;
  };
  const token = await ask('PUT', 'api/token', { 'x-aws-ec2-metadata-token-ttl-seconds': '60' });
  if (token === undefined) return false;
  return (await ask('GET', 'meta-data/spot/instance-action', { 'x-aws-ec2-metadata-token': token })) !== undefined;
}
