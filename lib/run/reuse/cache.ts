import * as z from 'zod';
import { mapConcurrently } from '../../base/concurrency';
import { codeOf } from '../../base/errors';
import { sha256 } from '../../base/hash';
import type { Job } from '../../config/pipeline';
import { readRecord, updateRecord, type Versioned } from '../../store/records';
import type { Store } from '../../store/store';
import { REQUESTS_AT_ONCE, type RunContext } from '../context';
import { workKeys } from '../keys';
import { Blob, JobResult, type JobTask } from '../records';

const DAY = 24 * 60 * 60 * 1000;
/** Unpinned dependencies move, so a pass is believed for a week. A hit does not extend that. */
const CACHE_LIFETIME = 7 * DAY;
/** The work store expires objects after 30 days; a blob half that old is renewed before a run leans on it. */
export const WORK_LIFETIME = 30 * DAY;

/** `cache/<key>.json`. It has no `pass` once a later run with the same inputs has failed. */
const Entry = z.object({ startedAt: z.iso.datetime(), pass: JobResult.optional() });

/** What a cell last ran with, whatever its inputs were. */
const LastRun = z.object({
  startedAt: z.iso.datetime(),
  passed: z.boolean(),
  inputs: z.record(z.string(), z.string()),
  cacheDirs: Blob.optional(),
});
export type LastRun = z.infer<typeof LastRun>;

export class Cache {
  constructor(
    private readonly context: RunContext,
    private readonly pipeline: string,
  ) {}

  /** A pass that has not lapsed and whose outputs are all still there. */
  async pass(key: string): Promise<JobResult | undefined> {
    const { work, now } = this.context;
    const entry = await this.read(workKeys.cache(key), Entry);
    if (!entry?.pass || now().getTime() - Date.parse(entry.startedAt) > CACHE_LIFETIME) return undefined;
    const found = await Promise.all(blobsOf(entry.pass).map((blob) => holdsBlob(work, blob)));
    return found.includes(false) ? undefined : entry.pass;
  }

  lastRun(job: Job): Promise<LastRun | undefined> {
    return this.read(this.cellKey(job), LastRun);
  }

  /** `startedAt` is the run's. It orders rival writers, so a step that is delivered twice undoes nothing newer. */
  async remember(job: Job, task: JobTask, result: JobResult, startedAt: string): Promise<void> {
    const { failure } = result;
    if (failure?.code === 'infrastructure' || failure?.code === 'stopped') return;
    await this.write(this.cellKey(job), LastRun, startedAt, (last) => ({
      startedAt,
      passed: !failure,
      inputs: task.keys.inputs,
      cacheDirs: result.cacheDirs ?? last?.cacheDirs,
    }));
    if (!job.cache && !failure) return;
    await this.write(workKeys.cache(task.keys.cache), Entry, startedAt, (entry) =>
      failure ? entry && { startedAt } : { startedAt, pass: result },
    );
  }

  /** Rewrites the blobs that could otherwise expire while the run still needs them. */
  async renew(results: readonly JobResult[]): Promise<void> {
    const { work, now } = this.context;
    const blobs = new Map(results.flatMap(blobsOf).map((blob) => [workKeys.blob(blob.sha256), blob]));
    await mapConcurrently(blobs, REQUESTS_AT_ONCE, async ([key, blob]) => {
      const object = await work.head(key);
      if (object && now().getTime() - object.modified.getTime() > WORK_LIFETIME / 2) {
        await work.copy(key, { store: work, key, ...blob });
      }
    });
  }

  private cellKey(job: Job): string {
    return workKeys.cell(sha256(JSON.stringify([this.pipeline, job.sortedId])));
  }

  private read<T>(key: string, schema: z.ZodType<T>): Promise<T | undefined> {
    return readRecord(this.context.work, key, schema).catch(ignoreUnreadable);
  }

  private async write<T extends { startedAt: string }>(
    key: string,
    schema: z.ZodType<T>,
    startedAt: string,
    change: (current: T | undefined) => T | undefined,
  ): Promise<void> {
    const { work } = this.context;
    const update = (seen?: Versioned<T>): Promise<unknown> =>
      updateRecord(work, key, schema, (now) => (now && now.startedAt > startedAt ? now : change(now)), seen);
    await update()
      .catch(async (error: unknown) => {
        if (codeOf(error) !== 'bad-record') throw error;
        // Left in place, a damaged entry would be a miss for ever.
        await update({ version: (await work.get(key))?.version });
      })
      .catch(ignoreUnreadable);
  }
}

/** The size tells a file that a crash cut short. Whoever reads the blob checks its hash. */
export async function holdsBlob(work: Store, { sha256, size }: Blob): Promise<boolean> {
  return (await work.head(workKeys.blob(sha256)))?.size === size;
}

/** An entry that is damaged, or that a newer release wrote, is a miss and no reason to stop a run. */
function ignoreUnreadable(error: unknown): undefined {
  if (codeOf(error) === 'bad-record' || codeOf(error) === 'newer-format') return undefined;
  throw error;
}

function blobsOf({ outputs, artifacts }: JobResult): Blob[] {
  const wheels = [...outputs.wheels, ...(outputs.prepared?.wheels ?? [])];
  return [
    ...wheels.flatMap(({ sha256, size, metadata }) => [{ sha256, size }, metadata]),
    ...Object.values(outputs.prepared?.sources ?? {}).map(({ archive }) => archive),
    outputs.fixture?.archive,
    outputs.fixture?.manifest,
    outputs.result,
    artifacts,
  ].filter((blob) => blob !== undefined);
}
