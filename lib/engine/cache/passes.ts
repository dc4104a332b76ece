// The cache in the work store: passes by their key, and what each cell last ran with.

import * as z from 'zod';
import { Digest } from '../../base/digest';
import { sha256 } from '../../base/hash';
import { holdsBlob, ignoreLost, mendRecord, type RunContext, workKeys } from '../../records/layout';
import type { JobNode, RunPlan } from '../../records/plan';
import { blobsOf, JobResult } from '../../records/result';
import { type JobTask, Origins } from '../../records/task';
import { readRecord } from '../../store/records';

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
  kept: z.object({ dirs: Digest, origins: Origins }).optional(),
});
export type LastRun = z.infer<typeof LastRun>;

export class Passes {
  constructor(
    private readonly context: RunContext,
    private readonly plan: RunPlan,
  ) {}

  /** A pass that has not lapsed, would fit the task's timeout, and whose outputs are all still there. A hit does not extend its life. */
  async find(key: string, { cache, timeoutSeconds }: JobNode): Promise<JobResult | undefined> {
    const { work, now } = this.context;
    const { startedAt = '', pass } = (await this.read(workKeys.cache(key), Outcome)) ?? {};
    // A clock that was far ahead must not make a pass last until it is right.
    if (!pass || Math.abs(now().getTime() - Date.parse(startedAt)) > cache.seconds * 1000) return undefined;
    // The timeout is in no key, so that raising it for one slow cell does not rerun the others.
    if (pass.seconds > timeoutSeconds) return undefined;
    const found = await Promise.all(blobsOf(pass.outputs, pass.artifacts).map((blob) => holdsBlob(work, blob)));
    return found.includes(false) ? undefined : pass;
  }

  lastRun(job: JobNode): Promise<LastRun | undefined> {
    return this.read(this.cellKey(job), LastRun);
  }

  /**
   * Keeps a pass, or takes back the earlier one if the attempt failed. Compiling and finishing a wheel are two results,
   * so what was compiled is kept however the attempt ended.
   */
  async remember(job: JobNode, task: JobTask, result: JobResult): Promise<void> {
    const { failure, outputs } = result;
    const { cache, compile, inputs } = task.keys;
    const { keepCacheDirs, origins = {} } = task.rights ?? {};
    const kept = keepCacheDirs && result.cacheDirs ? { dirs: result.cacheDirs, origins } : undefined;
    // An attempt that was lost says nothing of the job, but the next can go on from what it had compiled.
    const isLost = failure?.code === 'infrastructure' || failure?.code === 'stopped';
    const record = (key: string, pass: JobResult | undefined) =>
      (pass ? job.cache.writes : !isLost) && this.write(workKeys.cache(key), Outcome, task, () => ({ pass }));
    const { startedAt, seconds } = result;
    const { compiled } = outputs;
    await Promise.all([
      this.plan.graph.isCurrent &&
        !task.args &&
        (kept || !isLost) &&
        this.write(this.cellKey(job), LastRun, task, (last) => ({
          ...(isLost
            ? { passed: last?.passed ?? false, inputs: last?.inputs ?? inputs }
            : { passed: !failure, inputs }),
          kept: kept ?? last?.kept,
        })),
      record(cache, failure ? undefined : result),
      // A task that was handed its compiled wheels says nothing new of the compiler, and must not extend their life.
      compile &&
        !task.compiled &&
        (failure || compiled) &&
        record(
          compile,
          compiled && {
            startedAt,
            seconds: Math.min(seconds, job.timeoutSeconds),
            phases: {},
            lock: compiled.lock,
            outputs: { wheels: [], installed: [], compiled },
          },
        ),
    ]);
  }

  private cellKey(job: JobNode): string {
    return workKeys.cell(sha256(JSON.stringify([this.plan.pipeline, job.sortedId])));
  }

  private read<T>(key: string, schema: z.ZodType<T>): Promise<T | undefined> {
    return readRecord(this.context.work, key, schema).catch(ignoreLost);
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
    await mendRecord(work, key, schema, change);
  }
}
