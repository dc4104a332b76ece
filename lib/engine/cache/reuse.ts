import { Channel } from '../../channel/channel';
import type { Job, Pipeline } from '../../config/pipeline';
import type { RunContext } from '../../records/keys';
import { workKeys } from '../../records/keys';
import { ignoreLost, readLock, strayPackages } from '../../records/lock';
import { type Blob, Frozen, type JobResult, type JobTask, type RunPlan, type Task } from '../../records/run';
import { readBlob } from '../../store/blobs';
import { readRecord } from '../../store/records';
import type { WheelInfo } from '../../wheels/wheel-info';
import { judgeAgain } from '../gates';
import { mayStartFrom } from '../rights';
import { blobsOf, secureBlobs } from './blobs';
import { changedInputs } from './keys';
import { Passes } from './passes';
import { PublishedBuilds } from './published-builds';

/** Earlier work that takes the place of a job. */
export interface StandIn {
  readonly result: JobResult;
  readonly origin: 'cache' | 'channel';
  readonly reason?: string;
}

/** Either nothing is left to do, or this task is, with whatever of the earlier work it can use. */
export type Found = { readonly standIn: StandIn } | { readonly task: JobTask };

/** Finds the earlier work that a run need not repeat, in the cache and in its channel, and keeps the run's own. */
export class Reuse {
  private readonly passes: Passes;
  private readonly published?: PublishedBuilds;
  private readonly readBlob = (blob: Blob): Promise<Buffer> => readBlob(this.context.work, blob);

  constructor(
    private readonly context: RunContext,
    private readonly plan: RunPlan,
    private readonly pipeline: Pipeline,
  ) {
    this.passes = new Passes(context, plan);
    const { untrusted, channels } = plan.deployment;
    const location = untrusted ? undefined : channels[plan.channel]?.location;
    if (location !== undefined)
      this.published = new PublishedBuilds(new Channel(context.openStore(location)), pipeline);
  }

  /** Writes nothing. Call `secure` before a run acts on the answer. */
  async find(job: Job, task: JobTask): Promise<Found> {
    const [pass, wheels] = await Promise.all([this.findPass(job, task), this.findPublished(job, task)]);
    const isFirst = task.attempt === 1;
    if (isFirst && pass && (wheels ?? []).every((wheel) => pass.outputs.wheels.some(sameBytes(wheel)))) {
      return { standIn: { result: wheels ? pass : await this.withPublished(job, task, pass), origin: 'cache' } };
    }
    if (wheels && (task.settings.checkInstall || !isFirst)) return { task: checkOnly(task, wheels) };
    if (wheels) {
      const result = { startedAt: this.plan.startedAt, seconds: 0, phases: {}, outputs: { wheels, installed: [] } };
      const reason = `Already in ${this.plan.channel} from the same sources and settings, so tested as published.`;
      return { standIn: { result, origin: 'channel', reason } };
    }

    const compiled = (await this.findInCache(job, task, 'compile'))?.outputs.compiled;
    if (compiled) return { task: { ...task, compiled } };
    return { task: { ...task, cacheDirs: await this.findCacheDirs(job, task) } };
  }

  /** Makes sure that the work store holds what `find` found, for as long as the run may need it. */
  async secure(job: Job, found: { standIn: Pick<StandIn, 'result'> } | { task: Task }): Promise<void> {
    if ('standIn' in found) return this.keep(found.standIn.result, job);
    const { task } = found;
    if (task.kind === 'prepare' || !task.compiled) return;
    const wheels = task.compiled.published ? await this.published?.whole(job, task) : [];
    await secureBlobs(this.context, blobsOf({ compiled: task.compiled }), this.published?.filesOf(wheels ?? [], job));
  }

  /** The result that a run takes from a runner's. Call it before that is frozen. */
  async adopt(job: Job, task: JobTask, result: JobResult): Promise<JobResult> {
    if (result.failure) return result;
    const adopted = await this.withPublished(job, task, result);
    await this.keep(adopted, job);
    return adopted;
  }

  /** Keeps a result's blobs from expiring during the run. A blob that a runner found in place may be weeks old. */
  keep({ outputs, artifacts, lock }: JobResult, job?: Job): Promise<void> {
    return secureBlobs(
      this.context,
      blobsOf(outputs, artifacts, lock),
      job && this.published?.filesOf(outputs.wheels, job),
    );
  }

  /** Call it once a result is frozen: a late one, which the run counted as lost, must not pass the next run. */
  remember(job: Job, task: JobTask, result: JobResult): Promise<void> {
    return this.passes.remember(job, task, result);
  }

  /** Why a task that `find` gave has to run, and which of its inputs differ from the last time that the cell ran. */
  async whyRun(job: Job, task: JobTask): Promise<{ reason: string; changed: string[] }> {
    if (task.compiled?.published) {
      return { reason: `Its wheels are in ${this.plan.channel}, and are only checked.`, changed: [] };
    }
    if (!this.mayCache(job)) return { reason: 'The cache is off.', changed: [] };
    const last = await this.passes.lastRun(job);
    const changed = last ? changedInputs(last.inputs, task.keys.inputs) : [];
    const saving = task.compiled ? ' Nothing is compiled again.' : '';
    if (changed.length > 0) return { reason: `Changed: ${changed.join(', ')}.${saving}`, changed };
    const why = last?.passed ? 'Its last pass has lapsed.' : last ? 'It failed last time.' : 'It has not run before.';
    return {
      reason: task.compiled && last?.passed ? `Its wheels need a new stamp.${saving}` : `${why}${saving}`,
      changed,
    };
  }

  private mayCache(job: Job): boolean {
    return job.cache && !this.plan.noCache && this.plan.replay?.probe?.job !== job.id;
  }

  /** An attempt goes on from the one before it. The first takes what an earlier run kept, unless the run has no cache. */
  private async findCacheDirs(job: Job, { settings, ordinal, attempt, rights }: JobTask): Promise<Blob | undefined> {
    if (settings.cacheDirs.length === 0) return undefined;
    for (let earlier = attempt - 1; earlier > 0; earlier--) {
      const key = workKeys.frozen({ runId: this.plan.id, ordinal, attempt: earlier });
      const saved = (await readRecord(this.context.work, key, Frozen))?.result.cacheDirs;
      if (saved) return saved;
    }
    const kept = this.plan.noCache ? undefined : (await this.passes.lastRun(job))?.kept;
    return kept && (await mayStartFrom(kept.origins, rights?.origins, this.readBlob)) ? kept.dirs : undefined;
  }

  private async findPass(job: Job, task: JobTask): Promise<JobResult | undefined> {
    const pass = await this.findInCache(job, task, 'cache');
    return pass && (await this.haveCurrentStamp(pass.outputs.wheels, task)) ? judgeAgain(pass, task.gate) : undefined;
  }

  /** A replay also takes the pass of an ordinary run, if that had the very packages which the task is held to. */
  private async findInCache(job: Job, { keys, pins }: JobTask, which: 'cache' | 'compile') {
    const find = (key?: string) => (key && this.mayCache(job) ? this.passes.find(key, job) : undefined);
    const pass = await find(keys[which]);
    if (pass || !pins) return pass;
    const plain = await find(keys.unpinned?.[which]);
    const lock = plain?.lock && (await readLock(this.readBlob, plain.lock).catch(ignoreLost));
    return lock && strayPackages(lock, pins.packages).length === 0 ? plain : undefined;
  }

  private async findPublished(job: Job, task: JobTask): Promise<WheelInfo[] | undefined> {
    // Even without the cache, a run that publishes must take what the channel has: new bytes would be refused.
    if (job.kind !== 'wheel' || !(this.mayCache(job) || task.rights?.publish)) return undefined;
    // A channel's wheels were built with an image and packages of their own, so a replay does not take them.
    if (task.pins) return undefined;
    // A channel keeps no result files, so a job whose result is read has to run.
    const isRead = this.pipeline.jobs.some(
      ({ id, readsResults }) => readsResults.includes(job.id) && this.plan.jobs.includes(id),
    );
    const wheels = isRead ? undefined : await this.published?.whole(job, task);
    return wheels && (await this.haveCurrentStamp(wheels, task)) ? wheels : undefined;
  }

  private async haveCurrentStamp(wheels: readonly WheelInfo[], task: JobTask): Promise<boolean> {
    return !(task.rights?.publish && (await this.published?.needNewStamp(wheels, task)));
  }

  /** A result in which the published wheels replace those of their names, so that these are tested and listed. */
  private async withPublished(job: Job, task: JobTask, result: JobResult): Promise<JobResult> {
    if (job.kind !== 'wheel' || !task.rights?.publish || !this.published) return result;
    const { compiled: _, ...outputs } = result.outputs;
    const wheels = await this.published.inPlaceOf(outputs.wheels, task);
    const replaced = wheels.filter((wheel) => !outputs.wheels.includes(wheel)).map(({ filename }) => filename);
    if (replaced.length === 0) return result;
    const message = `${this.plan.channel} already has ${replaced.join(', ')} from the same sources and settings, so the published bytes are tested in place of the new ones.`;
    const warnings = [...(result.warnings ?? []), { code: 'already-published', message }];
    return { ...result, outputs: { ...outputs, wheels }, warnings };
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
      wheels: wheels.map(({ filename, sha256, size }) => ({ filename, sha256, size })),
      against: {},
      published: true,
    },
    keys: { ...task.keys, compile: undefined },
  };
}
