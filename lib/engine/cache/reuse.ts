import * as z from 'zod';
import { mapConcurrently, memberOf } from '../../base/collections';
import { Digest, Sha256 } from '../../base/digest';
import { sha256 } from '../../base/hash';
import type { Channel } from '../../channel/channel';
import {
  ignoreLost,
  mendRecord,
  REQUESTS_AT_ONCE,
  type RunContext,
  WORK_LIFETIME,
  workKeys,
} from '../../records/layout';
import { readLock, strayPackages } from '../../records/lock';
import type { JobNode, RunPlan } from '../../records/plan';
import { blobsOf, Frozen, type JobResult, Listing, type Prepared, unworked } from '../../records/result';
import type { JobTask, PrepareTask, Task } from '../../records/task';
import { readBlob } from '../../store/blobs';
import { readRecord } from '../../store/records';
import type { StoredFile } from '../../store/store';
import { isSdist, wheelsAmong } from '../../wheels/names';
import { stampTimeOf } from '../../wheels/version';
import type { WheelInfo } from '../../wheels/wheel-info';
import { judgeAgain } from '../gates';
import { mayStartFrom } from '../rights';
import { addressOf, explainRun, type Hit, Passes, type Why } from './passes';
import { PublishedBuilds } from './published-builds';

/** Earlier work that takes the place of a job. */
export interface StandIn {
  readonly result: JobResult;
  readonly origin: 'cache' | 'channel';
  readonly reason?: string;
}

/** Either nothing is left to do, or this task is, with whatever of the earlier work it can use. */
export type Found = { readonly standIn: StandIn } | { readonly task: JobTask };

const CHECKOUTS_KEPT = 32;

/** Newest first. A run that uses an archive makes sure that it has half of its lifetime left. */
const Checkouts = z.object({
  latest: z.array(
    z.object({ checkout: Sha256, archive: Digest, listing: Listing.optional(), usedAt: z.iso.datetime() }),
  ),
});

/** Finds the earlier work that a run need not repeat, in the cache and in its channel, and keeps the run's own. */
export class Reuse {
  private readonly passes: Passes;
  private readonly published?: PublishedBuilds;
  private readonly readBlob = (blob: Digest): Promise<Buffer> => readBlob(this.context.work, blob);

  constructor(
    private readonly context: RunContext,
    private readonly plan: RunPlan,
    channel: Channel | undefined,
  ) {
    this.passes = new Passes(context, plan);
    this.published = channel && new PublishedBuilds(channel);
  }

  /** Writes nothing. Call `secure` before a run acts on the answer. */
  async find(task: JobTask): Promise<Found> {
    const job = this.nodeOf(task);
    const [hit, wheels] = await Promise.all([this.findPass(job, task), this.findPublished(job, task)]);
    const pass = hit?.pass;
    const isFirst = task.attempt === 1;
    if (isFirst && pass && (wheels ?? []).every((wheel) => pass.outputs.wheels.some(sameBytes(wheel)))) {
      const result = wheels ? pass : await this.withPublished(job, task, pass);
      return {
        standIn: { result, origin: 'cache', reason: hit.isAlike ? 'It opened nothing that has changed.' : undefined },
      };
    }
    if (wheels && (task.settings.checkInstall || !isFirst)) return { task: checkOnly(task, wheels) };
    if (wheels) {
      const reason = `Already in ${this.plan.graph.channel.name} from the same sources and settings, so tested as published.`;
      return { standIn: { result: unworked(this.plan, wheels), origin: 'channel', reason } };
    }

    const compiled = (await this.findInCache(job, task, 'compile'))?.pass.outputs.compiled;
    if (compiled) return { task: { ...task, compiled } };
    return { task: { ...task, cacheDirs: await this.findCacheDirs(job, task) } };
  }

  async hasPass(task: JobTask): Promise<boolean> {
    return (await this.findPass(this.nodeOf(task), task)) !== undefined;
  }

  /** Whether the channel's wheels would stand in for this task, or at most be checked by it. */
  async isPublished(task: JobTask): Promise<boolean> {
    return (await this.findPublished(this.nodeOf(task), task)) !== undefined;
  }

  /** Makes sure that the work store holds what `find` found, for as long as the run may need it. */
  async secure(ordinal: number, found: { standIn: Pick<StandIn, 'result'> } | { task: Task }): Promise<void> {
    if ('standIn' in found) return this.keep(found.standIn.result, this.nodeOf({ ordinal }));
    const { task } = found;
    if (task.kind !== 'prepare' && task.shard) await secureBlobs(this.context, task.shard.durations);
    if (task.kind === 'prepare' || !task.compiled) return;
    const job = this.nodeOf(task);
    const wheels = task.compiled.published ? await this.published?.whole(job, task) : [];
    await secureBlobs(this.context, blobsOf({ compiled: task.compiled }), this.published?.filesOf(wheels ?? [], job));
  }

  /** The result that a run takes from a runner's, whose `fresh` blobs were just written. Call it before that is frozen. */
  async adopt(task: Task, result: JobResult, fresh: readonly Digest[]): Promise<JobResult> {
    if (result.failure) return result;
    const job = task.kind === 'prepare' ? undefined : this.nodeOf(task);
    const adopted = job && task.kind !== 'prepare' ? await this.withPublished(job, task, result) : result;
    await this.keep(adopted, job, fresh);
    return adopted;
  }

  /** Call it once a result is frozen: a late one, which the run counted as lost, must not pass the next run. */
  remember(task: Task, result: JobResult): Promise<void> {
    return task.kind === 'prepare'
      ? this.rememberCheckouts(result.outputs.prepared)
      : this.passes.remember(this.nodeOf(task), task, result);
  }

  /**
   * Two clones of one commit never have the same bytes: git's index holds inode numbers, and a server packs as it likes.
   * So `prepare` is told of the latest archives of its repositories, but for those that could expire before it ends.
   */
  async checkouts(): Promise<PrepareTask['checkouts']> {
    const { work, now } = this.context;
    const keys = new Set(Object.keys(this.plan.graph.prepare.sources).flatMap((name) => this.checkoutsKey(name) ?? []));
    const records = await Promise.all([...keys].map((key) => readRecord(work, key, Checkouts).catch(ignoreLost)));
    const latest = records.flatMap((record) => record?.latest ?? []);
    const lasting = latest.filter(({ usedAt }) => now().getTime() - Date.parse(usedAt) < 0.4 * WORK_LIFETIME);
    return Object.fromEntries(lasting.map(({ checkout, archive, listing }) => [checkout, { ...archive, listing }]));
  }

  async rememberCheckouts(prepared: Prepared | undefined): Promise<void> {
    const { work, now } = this.context;
    for (const [name, { checkout, archive, listing }] of Object.entries(prepared?.sources ?? {})) {
      const key = this.checkoutsKey(name);
      if (!key || !checkout) continue;
      await mendRecord(work, key, Checkouts, (record) => {
        const others = (record?.latest ?? []).filter((other) => other.checkout !== checkout);
        return {
          latest: [{ checkout, archive, listing, usedAt: now().toISOString() }, ...others].slice(0, CHECKOUTS_KEPT),
        };
      });
    }
  }

  /** Why a task that `find` gave has to run, and which of its inputs differ from the last time that the cell ran. */
  async whyRun(task: JobTask): Promise<Why> {
    const job = this.nodeOf(task);
    if (task.compiled?.published) {
      return { reason: `Its wheels are in ${this.plan.graph.channel.name}, and are only checked.`, changed: [] };
    }
    if (!job.cache.reads) return { reason: 'The cache is off.', changed: [] };
    return explainRun(task, await this.passes.lastRun(job), this.passes.files);
  }

  private nodeOf({ ordinal }: Pick<Task, 'ordinal'>): JobNode {
    return this.plan.graph.jobs[ordinal - 1] as JobNode;
  }

  private checkoutsKey(name: string): string | undefined {
    const source = memberOf(this.plan.graph.prepare.sources, name);
    return source?.kind === 'git' && !source.paths ? workKeys.checkouts(sha256(source.url)) : undefined;
  }

  /** Keeps a result's blobs from expiring during the run. One that a runner did not store itself may be weeks old. */
  private keep({ outputs, artifacts, lock }: JobResult, job?: JobNode, fresh: readonly Digest[] = []): Promise<void> {
    const blobs = blobsOf(outputs, artifacts, lock).filter(
      ({ sha256 }) => !fresh.some((blob) => blob.sha256 === sha256),
    );
    return secureBlobs(this.context, blobs, job && this.published?.filesOf(outputs.wheels, job));
  }

  /** An attempt goes on from the one before it. The first takes what an earlier run kept, unless the run has no cache. */
  private async findCacheDirs(
    job: JobNode,
    { settings, ordinal, attempt, rights }: JobTask,
  ): Promise<Digest | undefined> {
    if (settings.cacheDirs.length === 0) return undefined;
    for (let earlier = attempt - 1; earlier > 0; earlier--) {
      const key = workKeys.frozen({ runId: this.plan.id, ordinal, attempt: earlier });
      const saved = (await readRecord(this.context.work, key, Frozen))?.result.cacheDirs;
      if (saved) return saved;
    }
    const kept = this.plan.graph.cacheDirs === 'none' ? undefined : (await this.passes.lastRun(job))?.kept;
    return kept && (await mayStartFrom(kept.origins, rights?.origins, this.readBlob)) ? kept.dirs : undefined;
  }

  private async findPass(job: JobNode, task: JobTask): Promise<Hit | undefined> {
    const hit = await this.findInCache(job, task, 'cache');
    if (!hit) return undefined;
    const { wheels } = hit.pass.outputs;
    const { stamp } = task;
    // The stamp of a later commit would put these wheels in front of the code that came in between.
    const isAhead = ({ filename }: WheelInfo) => stamp && Number(stampTimeOf(filename, stamp.mode)) > stamp.time * 1000;
    if ((hit.isAlike && wheels.some(isAhead)) || !(await this.haveCurrentStamp(wheels, task))) return undefined;
    const pass = judgeAgain(hit.pass, task.gate);
    return pass && { ...hit, pass };
  }

  /** A task with pins also takes a pass that had none, if that had the very packages which the task is held to. */
  private async findInCache(job: JobNode, task: JobTask, which: 'cache' | 'compile'): Promise<Hit | undefined> {
    if (!job.cache.reads) return undefined;
    const { keys, pins } = task;
    const hit = await this.passes.find(addressOf(keys, which), job, task);
    if (hit || !pins) return hit;
    const plain = await this.passes.find(addressOf(keys.unpinned, which), job, task);
    const lock = plain?.pass.lock && (await readLock(this.readBlob, plain.pass.lock).catch(ignoreLost));
    return lock && strayPackages(lock, pins.packages).length === 0 ? plain : undefined;
  }

  private async findPublished(job: JobNode, task: JobTask): Promise<WheelInfo[] | undefined> {
    // Even without the cache, a run that publishes must take what the channel has: new bytes would be refused.
    if (!job.wheel?.takesPublished || !(job.cache.reads || task.rights?.publish)) return undefined;
    const wheels = await this.published?.whole(job, task);
    return wheels && (await this.haveCurrentStamp(wheels, task)) ? wheels : undefined;
  }

  private async haveCurrentStamp(wheels: readonly WheelInfo[], task: JobTask): Promise<boolean> {
    return !(task.rights?.publish && (await this.published?.needNewStamp(wheels, task)));
  }

  /** A result in which the published wheels replace those of their names, so that these are tested and listed. */
  private async withPublished(job: JobNode, task: JobTask, result: JobResult): Promise<JobResult> {
    if (job.kind !== 'wheel' || !task.rights?.publish || !this.published) return result;
    const { compiled: _, ...outputs } = result.outputs;
    const wheels = await this.published.inPlaceOf(outputs.wheels, task);
    const replaced = wheels.filter((wheel) => !outputs.wheels.includes(wheel)).map(({ filename }) => filename);
    if (replaced.length === 0) return result;
    const message = `${this.plan.graph.channel.name} already has ${replaced.join(', ')} from the same sources and settings, so the published bytes are tested in place of the new ones.`;
    const warnings = [...(result.warnings ?? []), { code: 'already-published', message }];
    // Nobody saw what the build of the published bytes opened.
    return { ...result, outputs: { ...outputs, wheels }, warnings, opened: undefined };
  }
}

function sameBytes({ sha256 }: WheelInfo): (other: WheelInfo) => boolean {
  return (other) => other.sha256 === sha256;
}

/** A task that takes published wheels as they are through the audit and the clean install. */
function checkOnly(task: JobTask, wheels: readonly WheelInfo[]): JobTask {
  return {
    ...task,
    stamp: undefined,
    settings: { ...task.settings, label: undefined },
    compiled: {
      wheels: wheelsAmong(wheels).map(({ filename, sha256, size }) => ({ filename, sha256, size })),
      sdist: Digest.safeParse(wheels.find(isSdist)).data,
      against: {},
      published: true,
    },
    keys: { ...task.keys, compile: undefined },
  };
}

/**
 * All that a run leans on must be in the work store until the run ends. This copies each blob that is missing from its
 * place among `elsewhere`, and rewrites each that is halfway to expiring.
 */
async function secureBlobs(
  { work, now }: RunContext,
  blobs: readonly Digest[],
  elsewhere: readonly StoredFile[] = [],
): Promise<void> {
  await mapConcurrently(blobs, REQUESTS_AT_ONCE, async (blob) => {
    const key = workKeys.blob(blob.sha256);
    const object = await work.head(key);
    if (object?.size !== blob.size) {
      const file = elsewhere.find(({ sha256 }) => sha256 === blob.sha256);
      if (file) await work.copy(key, file);
    } else if (now().getTime() - object.modified.getTime() > WORK_LIFETIME / 2) {
      await work.copy(key, { store: work, key, ...blob });
    }
  });
}
