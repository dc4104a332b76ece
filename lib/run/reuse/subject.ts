// What the keys of a job are made from.
import type { Job } from '../../config';
import type { JobResult, JobTask, Prepared } from '../records';
import type { Keys } from './records';

export type UnkeyedTask = Omit<JobTask, 'keys'>;

/** What can change a job's result and is not in its task. */
export interface Surroundings {
  readonly job: Pick<Job, 'sortedId'>;
  readonly prepared: Pick<Prepared, 'host' | 'secretVersions'>;
  /** The image as written, before it was pinned. */
  readonly imageTag?: string;
  /** The needed jobs that succeeded. One whose wheels a `from` run took from a release has no keys. */
  readonly needs: readonly Need[];
}

export interface Need {
  readonly job: Pick<Job, 'id' | 'sortedId'>;
  readonly keys?: Keys;
  readonly result?: Pick<JobResult, 'outputs'>;
}

export function bySortedId(needs: readonly Need[]): Record<string, Need> {
  return Object.fromEntries(needs.map((need) => [need.job.sortedId, need]));
}

/** A job that was meant to have a GPU, and runs without one. */
export function lacksGpu({ machine, gpu }: UnkeyedTask): boolean {
  return machine.gpus !== undefined && !gpu;
}

/** The minor version of the machine's Python, for a job that has no image to take one from. */
export function hostPythonOf({ settings }: UnkeyedTask, { prepared }: Surroundings): string | undefined {
  return settings.image ? undefined : prepared.host.python?.match(/\d+\.\d+/)?.[0];
}
