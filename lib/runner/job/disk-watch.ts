import { statfsSync } from 'node:fs';
import { FULL_DISK, JobFailure } from '../failure';
import type { JobContext } from './job';

const FULL_BYTES = 1 << 20;
const LOOK_EVERY_MS = 200;
/** About what a fast disk can take between two looks. */
const NEARLY_FULL_BYTES = 256 << 20;

/**
 * Watches the free space, to tell whether a failed step really ran out of it. A single check afterwards would not do,
 * because pip deletes its files as it fails.
 */
export class DiskWatch {
  private lowest = Number.POSITIVE_INFINITY;
  private readonly timer = setInterval(() => this.look(), LOOK_EVERY_MS).unref();

  constructor(private readonly job: JobContext) {}

  stop(): void {
    clearInterval(this.timer);
  }

  /** Turns the job's failure into an infrastructure failure if the disk was full. */
  blame(error: unknown): unknown {
    if (!(error instanceof JobFailure) || ['timeout', 'stopped'].includes(error.code)) return error;
    const { scratch, log } = this.job;
    const full = this.look() < FULL_BYTES || (this.lowest < NEARLY_FULL_BYTES && /No space left/.test(log.tail()));
    return full ? new JobFailure('infrastructure', `${FULL_DISK} (In ${scratch}: ${error.message})`) : error;
  }

  /** Gives the free bytes, or 0 if the disk has no inodes left. */
  private look(): number {
    try {
      const { bavail, bsize, files, ffree } = statfsSync(this.job.scratch);
      const free = files > 0 && ffree === 0 ? 0 : bavail * bsize;
      this.lowest = Math.min(this.lowest, free);
      return free;
    } catch {
      // The job removed its own folder.
      return Number.POSITIVE_INFINITY;
    }
  }
}
