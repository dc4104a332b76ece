// A machine of a fleet or of Batch keeps Docker's images from one job to the next, and three framework images fill it.
import { statfs } from 'node:fs/promises';
import type { TaskContext } from '../context';
import { currentBuild } from '../current-build';
import { type ContainerEngine, complaint, runEngine } from './engine';

/** A framework image unpacks to about 25 GB, and its download and the job need room beside that. */
const ENOUGH_FREE_BYTES = 40e9;

/** Only in a build of a deployed pipeline are the engine's images ours. Anywhere else they are the user's. */
export function mayRemoveImages({ plan, env }: TaskContext): boolean {
  return plan.deployment.host === 'aws' && currentBuild(env) !== undefined;
}

export async function hasRoomForImage({ scratch }: TaskContext): Promise<boolean> {
  const { bavail, bsize } = await statfs(scratch);
  return bavail * bsize >= ENOUGH_FREE_BYTES;
}

/** Removes every image that no running container uses, and the stopped containers that would hold on to some. */
export async function removeOldImages(engine: ContainerEngine, context: TaskContext): Promise<void> {
  context.log.line('The disk is short of space. Removing the images that earlier builds left on this machine.');
  const result = await runEngine(engine, ['system', 'prune', '--all', '--force'], context);
  if (result.code !== 0) context.log.line(`Could not remove them: ${complaint(result)}`);
}
