// Compares a job in two runs. What it needs counts too, since a test can break through the build of its wheel.
import { remembered } from '../../base/collections';
import type { Job, Pipeline } from '../../config/pipeline';
import { readBlob, type Store } from '../../store';
import type { Blob } from '../records';
import type { JobSummary, RunSummary } from '../summary';
import { type Conditions, jobChanges, mergeChanges, sourceChange } from './changes';
import { commitsSince } from './commits';
import { ignoreLost, readCommitLog, readLock } from './locks';
import type { Change, Commit, Lock } from './records';

/** Compares one run with earlier ones. It reads each blob once, however many cells share it. */
export class Comparison {
  private readonly jobs: ReadonlyMap<string, Job>;
  private readonly locks = new Map<string, Promise<Lock | undefined>>();
  private readonly logs = new Map<string, Promise<Commit[] | undefined>>();
  private readonly cells = new Map<RunSummary, Map<string, JobSummary>>();

  constructor(
    private readonly work: Store,
    private readonly pipeline: Pipeline,
    private readonly run: RunSummary,
  ) {
    this.jobs = new Map(pipeline.jobs.map((job) => [job.id, job]));
  }

  /** What changed for a job since `before`. `compared` says whether the job has a lock in both runs. */
  async changes(before: RunSummary, jobId: string): Promise<{ changes: Change[]; compared: boolean }> {
    const upstream = new Set([this.jobs.get(jobId)].filter((job) => job !== undefined));
    for (const { needs } of upstream)
      for (const need of needs.flatMap((id) => this.jobs.get(id) ?? [])) upstream.add(need);
    const sources = new Set(
      [...upstream].flatMap((job) => [job.source ?? [], job.extraSources, job.readsCommits].flat()),
    );
    const changes = [...sources].flatMap((name) =>
      sourceChange(name, before.sources[name], this.run.sources[name], this.pipeline.sources.get(name)?.kind === 'git'),
    );
    let compared = false;
    for (const { id } of upstream) {
      const [old, now] = await Promise.all([this.conditions(before, id), this.conditions(this.run, id)]);
      changes.push(...jobChanges(old, now).map((change) => ({ ...change, jobs: [id] })));
      if (id === jobId) compared = old.lock !== undefined && now.lock !== undefined;
    }
    return { changes: mergeChanges(changes), compared };
  }

  /** The commits of a change of kind `commit`, newest first, if the run's log of that source reaches its old commit. */
  async commits({ name, from }: Pick<Change, 'name' | 'from'>): Promise<Commit[] | undefined> {
    const blob = this.run.sources[name]?.log;
    const log = blob && (await remembered(this.logs, name, () => readCommitLog(this.read, blob).catch(ignoreLost)));
    return log && from !== null ? commitsSince(log, from) : undefined;
  }

  private async conditions(run: RunSummary, id: string): Promise<Conditions> {
    const cells = remembered(this.cells, run, () => new Map(run.jobs.map((job) => [job.id, job])));
    const { image, result } = cells.get(id) ?? {};
    const blob = result?.lock;
    const lock = blob && remembered(this.locks, blob.sha256, () => readLock(this.read, blob).catch(ignoreLost));
    return { image, lock: await lock };
  }

  private readonly read = (blob: Blob): Promise<Buffer> => readBlob(this.work, blob);
}
