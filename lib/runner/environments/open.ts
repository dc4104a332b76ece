import type { JobContext } from '../job/job';
import { ContainerEnvironment } from './container';
import type { Environment } from './environment';
import { HostEnvironment } from './host';

/** The job's container if it has an image, and otherwise a shell on this machine. The caller must close it. */
export function openEnvironment(job: JobContext): Promise<Environment> {
  const { image } = job.task.settings;
  return image ? ContainerEnvironment.open(job, image) : HostEnvironment.open(job);
}
