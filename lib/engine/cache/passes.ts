// The cache in the work store: passes by their key, and what each cell last ran with.
import * as z from 'zod';
import { codeOf } from '../../base/errors';
import { sha256 } from '../../base/hash';
import type { Job } from '../../config/pipeline';
import type { RunContext } from '../../records/keys';
import { workKeys } from '../../records/keys';
import { Blob, JobResult, type JobTask, Origins, type RunPlan } from '../../records/run';
import { readRecord, updateRecord, type Versioned } from '../../store/records';
import { blobsOf, holdsBlob } from './blobs';

const WRITERS_KEPT = 16;

const Written = z.object({
  /** When the record was written. */
  startedAt: z.iso.datetime(),
  /**
   * The attempts that last wrote the record. Each writes once, so a step that is delivered twice undoes nothing newer.
   * Times could not decide that, since clocks differ.
   */
  writers: z.array(z.string()).default([]),
});
type Written = z.infer<typeof Written>;

/** `cache/<key>.json`. It has no `pass` once a later attempt with the same inputs has failed. */
const Outcome = Written.extend({ pass: JobResult.optional() });

/** What a cell last ran with, whatever its inputs were. */
const LastRun = Written.extend({
  passed: z.boolean(),
  inputs: z.record(z.string(), z.string()),
  /** The `cacheDirs` of a run that had the right to keep them. Those in older records may be any branch's. */
  kept: z.object({ dirs: Blob, origins: Origins }).optional(),
});
export type LastRun = z.infer<typeof LastRun>;

export class Passes {
  constructor(
    private readonly context: RunContext,
    private readonly plan: RunPlan,
  ) {}

  /** A pass that has not lapsed, would fit the task's timeout, and whose outputs are all still there. A hit does not extend its life. */
  async find(key: string, { cacheSeconds, timeoutSeconds }: Job): Promise<JobResult | undefined> {
    const { work, now } = this.context;
    const { startedAt = '', pass } = (await this.read(workKeys.cache(key), Outcome)) ?? {};
    // A clock that was far ahead must not make a pass last until it is right.
    if (!pass || Math.abs(now().getTime() - Date.parse(startedAt)) > cacheSeconds * 1000) return undefined;
    // The timeout is in no key, so that raising it for one slow cell does not rerun the others.
    if (pass.seconds > timeoutSeconds) return undefined;
    const found = await Promise.all(blobsOf(pass.outputs, pass.artifacts).map((blob) => holdsBlob(work, blob)));
    return found.includes(false) ? undefined : pass;
  }

  lastRun(job: Job): Promise<LastRun | undefined> {
    return this.read(this.cellKey(job), LastRun);
  }

  /** Keeps a pass, or takes back the earlier one if the attempt failed. */
  async remember(job: Job, task: JobTask, result: JobResult): Promise<void> {
    const { failure } = result;
    const { cache, compile, inputs } = task.keys;
    const { keepCacheDirs, origins = {} } = task.rights ?? {};
    const kept = keepCacheDirs && result.cacheDirs ? { dirs: result.cacheDirs, origins } : undefined;
    // A replay says nothing of what the cell runs with today.
    const noteRun = (contentOf: (last: LastRun | undefined) => Omit<LastRun, keyof Written>) =>
      this.plan.replay ? undefined : this.write(this.cellKey(job), LastRun, task, contentOf);
    if (failure?.code === 'infrastructure' || failure?.code === 'stopped') {
      // It says nothing of the job, but the next run can go on from what it had compiled.
      return kept && noteRun((last) => ({ passed: last?.passed ?? false, inputs: last?.inputs ?? inputs, kept }));
    }
    // A task that was handed its compiled wheels says nothing new of the compiler, and must not extend their life.
    const keys = compile && !task.compiled && (failure || result.outputs.compiled) ? [cache, compile] : [cache];
    await Promise.all([
      noteRun((last) => ({ passed: !failure, inputs, kept: kept ?? last?.kept })),
      ...(job.cache || failure ? keys : []).map((key) =>
        this.write(workKeys.cache(key), Outcome, task, () => (failure ? {} : { pass: result })),
      ),
    ]);
  }

  private cellKey(job: Job): string {
    return workKeys.cell(sha256(JSON.stringify([this.plan.pipeline, job.sortedId])));
  }

  private read<T>(key: string, schema: z.ZodType<T>): Promise<T | undefined> {
    return readRecord(this.context.work, key, schema).catch(ignoreUnreadable);
  }

  private async write<T extends Written>(
    key: string,
    schema: z.ZodType<T>,
    { id, attempt }: JobTask,
    contentOf: (current: T | undefined) => Omit<T, keyof Written>,
  ): Promise<void> {
    const { work, now } = this.context;
    const writer = sha256(JSON.stringify([this.plan.id, this.plan.startedAt, id, attempt])).slice(0, 16);
    const change = (current: T | undefined): T => {
      if (current?.writers.includes(writer)) return current;
      const writers = [...(current?.writers ?? []), writer].slice(-WRITERS_KEPT);
      return { startedAt: now().toISOString(), writers, ...contentOf(current) } as T;
    };
    const update = (seen?: Versioned<T>): Promise<unknown> => updateRecord(work, key, schema, change, seen);
    await update()
      .catch(async (error: unknown) => {
        if (codeOf(error) !== 'bad-record') throw error;
        // Left in place, a damaged record would be a miss for ever.
        await update({ version: (await work.get(key))?.version });
      })
      .catch(ignoreUnreadable);
  }
}

/** A record that is damaged, or that a newer release wrote, is a miss and no reason to stop a run. */
function ignoreUnreadable(error: unknown): undefined {
  if (codeOf(error) === 'bad-record' || codeOf(error) === 'newer-format') return undefined;
  throw error;
}
