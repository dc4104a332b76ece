// The cache in the work store: passes by their key, the passes that share an outline, and what each cell last ran with.

import * as z from 'zod';
import { memberOf, remembered } from '../../base/collections';
import { Digest, Sha256 } from '../../base/digest';
import { sha256 } from '../../base/hash';
import { firstOf } from '../../base/text';
import { holdsBlob, ignoreLost, mendRecord, type RunContext, workKeys } from '../../records/layout';
import type { JobNode, RunPlan } from '../../records/plan';
import { blobsOf, JobResult, type Keys, Snapshot } from '../../records/result';
import { type JobTask, Origins } from '../../records/task';
import { readBlob } from '../../store/blobs';
import { readRecord } from '../../store/records';
import { mayStartFrom, originsOf } from '../rights';
import { changedInputs } from './keys';
import { OpenedFiles } from './opened';

const WRITERS_KEPT = 16;
const ALIKE_KEPT = 32;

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
type Outcome = z.infer<typeof Outcome>;

/** `cache/opened/<outline key>.json`, newest first. `contents` is a hash of what the pass found in what it `opened`. */
const Alike = z.object({
  latest: z.array(z.object({ key: Sha256, opened: Digest, contents: Sha256, origins: Origins })),
});

/** The key of a pass, and that of the passes whose sources had the same outline. */
export interface Address {
  readonly key?: string;
  readonly outline?: string;
}

export function addressOf(keys: Keys['unpinned'], which: 'cache' | 'compile'): Address {
  return { key: keys?.[which], outline: keys?.outline?.[which] };
}

export interface Hit {
  readonly pass: JobResult;
  /** It had other sources, which differ only in what it never opened. */
  readonly isAlike?: boolean;
}

/** What a cell last ran with, whatever its inputs were. */
const LastRun = Written.extend({
  passed: z.boolean(),
  inputs: z.record(z.string(), z.string()),
  sources: z.record(z.string(), Snapshot.pick({ commit: true, listing: true })).optional(),
  opened: Digest.optional(),
  /** The `cacheDirs` of a run that had the right to keep them. Those in older records may be any branch's. */
  kept: z.object({ dirs: Digest, origins: Origins }).optional(),
});
export type LastRun = z.infer<typeof LastRun>;

export class Passes {
  private readonly readBlob = (blob: Digest): Promise<Buffer> => readBlob(this.context.work, blob);
  readonly files = new OpenedFiles(this.readBlob);

  constructor(
    private readonly context: RunContext,
    private readonly plan: RunPlan,
  ) {}

  /** A pass with the task's very inputs, or else one that opened nothing in which its sources differ from the task's. */
  async find({ key, outline }: Address, job: JobNode, task: JobTask): Promise<Hit | undefined> {
    const own = key === undefined ? undefined : await this.read(workKeys.cache(key), Outcome);
    // A failure with these very inputs outweighs a pass with any others.
    if (own && !own.pass) return undefined;
    const pass = await this.believed(own, job);
    if (pass) return { pass };
    for await (const { key, opened } of this.alike(outline, task)) {
      const pass = await this.believed(await this.read(workKeys.cache(key), Outcome), job);
      // A later attempt may have replaced that pass, and opened other files.
      if (pass?.opened?.sha256 === opened.sha256) return { pass, isAlike: true };
    }
    return undefined;
  }

  /**
   * What a job says that it opened is only as honest as its code. So the pass of another branch, such as a pull
   * request's, stands for no sources but its own.
   */
  private async *alike(outline: string | undefined, task: JobTask) {
    const record = outline === undefined ? undefined : await this.read(workKeys.opened(outline), Alike);
    const ours = originsOf(task.sources, this.plan.graph);
    const hashes = new Map<string, Promise<string>>();
    for (const entry of record?.latest ?? []) {
      const { opened, contents, origins } = entry;
      if (contents !== (await remembered(hashes, opened.sha256, () => this.files.contents(task, opened)))) continue;
      if (await mayStartFrom(origins, ours, this.readBlob).catch(ignoreLost)) yield entry;
    }
  }

  /** A pass that has not lapsed, would fit the task's timeout, and whose outputs are all still there. A hit does not extend its life. */
  private async believed(
    outcome: Outcome | undefined,
    { cache, timeoutSeconds }: JobNode,
  ): Promise<JobResult | undefined> {
    const { work, now } = this.context;
    const { startedAt = '', pass } = outcome ?? {};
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
    const { compile, inputs } = task.keys;
    const { keepCacheDirs, origins = {} } = task.rights ?? {};
    const kept = keepCacheDirs && result.cacheDirs ? { dirs: result.cacheDirs, origins } : undefined;
    // An attempt that was lost says nothing of the job, but the next can go on from what it had compiled.
    const isLost = failure?.code === 'infrastructure' || failure?.code === 'stopped';
    const record = (which: 'cache' | 'compile', pass: JobResult | undefined) =>
      (pass ? job.cache.writes : !isLost) && this.record(addressOf(task.keys, which), task, pass);
    const { startedAt, seconds } = result;
    const { compiled } = outputs;
    await Promise.all([
      this.plan.graph.isCurrent &&
        !task.args &&
        (kept || !isLost) &&
        this.write(this.cellKey(job), LastRun, task, (last) => ({
          ...(isLost
            ? {
                passed: last?.passed ?? false,
                inputs: last?.inputs ?? inputs,
                sources: last?.sources,
                opened: last?.opened,
              }
            : { passed: !failure, inputs, sources: LastRun.shape.sources.parse(task.sources), opened: result.opened }),
          kept: kept ?? last?.kept,
        })),
      record('cache', failure ? undefined : result),
      // A task that was handed its compiled wheels says nothing new of the compiler, and must not extend their life.
      compile &&
        !task.compiled &&
        (failure || compiled) &&
        record(
          'compile',
          compiled && {
            startedAt,
            seconds: Math.min(seconds, job.timeoutSeconds),
            phases: {},
            lock: compiled.lock,
            opened: compiled.opened,
            outputs: { wheels: [], installed: [], compiled },
          },
        ),
    ]);
  }

  /** Without a `pass`, it also takes back each one that could have stood in for the task. */
  private async record({ key, outline }: Address, task: JobTask, pass: JobResult | undefined): Promise<void> {
    if (key === undefined) return;
    await this.write(workKeys.cache(key), Outcome, task, () => ({ pass }));
    if (!pass) {
      for await (const other of this.alike(outline, task)) {
        await this.write(workKeys.cache(other.key), Outcome, task, () => ({}));
      }
    } else if (outline !== undefined && pass.opened) {
      const { opened } = pass;
      const contents = await this.files.contents(task, opened);
      const entry = { key, opened, contents, origins: originsOf(task.sources, this.plan.graph) };
      await mendRecord(this.context.work, workKeys.opened(outline), Alike, (record) => ({
        latest: [entry, ...(record?.latest ?? []).filter((other) => other.key !== key)].slice(0, ALIKE_KEPT),
      }));
    }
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

// Why a job has to run, for `gpu-wheels plan`.

const FILES_NAMED = 3;

export interface Why {
  readonly reason: string;
  /** The inputs that differ from the last time that the cell ran. */
  readonly changed: readonly string[];
  /** By source, the files that make it run again. */
  readonly files?: Readonly<Record<string, readonly string[]>>;
}

export async function explainRun(task: JobTask, last: LastRun | undefined, opened: OpenedFiles): Promise<Why> {
  const differing = last ? changedInputs(last.inputs, task.keys.inputs) : [];
  const causes = new Map<string, string>();
  const files = new Map<string, readonly string[]>();
  for (const input of differing) {
    const name = /^source (.+)/.exec(input)?.[1];
    const change = name && (await opened.change(task, name, memberOf(last?.sources, name), last?.opened));
    if (!change) causes.set(input, input);
    else if (change.files.length > 0) {
      causes.set(input, `${input} (${firstOf(change.files, FILES_NAMED)})`);
      files.set(name, change.files);
    } else if (change.read) causes.set(input, `${input} (the job reads its ${change.read})`);
  }
  const changed = [...causes.keys()];
  const saving = task.compiled ? ' Nothing is compiled again.' : '';
  if (changed.length > 0) {
    const reason = `Changed: ${[...causes.values()].join(', ')}.${saving}`;
    return { reason, changed, ...(files.size > 0 && { files: Object.fromEntries(files) }) };
  }
  if (!last?.passed) return { reason: `${last ? 'It failed last time.' : 'It has not run before.'}${saving}`, changed };
  if (task.compiled) return { reason: `Its wheels need a new stamp.${saving}`, changed };
  return { reason: `Its last pass has lapsed${differing.length > 0 ? ', or was on another branch' : ''}.`, changed };
}
