// The compiler cache between cells and runs: which packs an attempt starts from, and which cells wait for a sibling.

import * as z from 'zod';
import { groupBy, memberOf, remembered, sum } from '../../base/collections';
import { Digest } from '../../base/digest';
import { sha256 } from '../../base/hash';
import { sourcesOf } from '../../plan/select';
import type { CompilerCacheOrder } from '../../records/caches';
import { ignoreLost, mendRecord, type RunContext, WORK_LIFETIME, workKeys } from '../../records/layout';
import type { JobNode, RunPlan } from '../../records/plan';
import { Frozen, type JobResult } from '../../records/result';
import { holdsCodeToCompile, type JobTask, Origins } from '../../records/task';
import { readBlob } from '../../store/blobs';
import { readRecord } from '../../store/records';
import { mayStartFrom } from '../rights';
import type { JobState, RunState } from '../state';

const Cell = z.object({
  at: z.iso.datetime(),
  family: z.string(),
  /** Its last pass compiled nothing through the cache. */
  idle: z.boolean(),
  /** How it last fared with nothing but a sibling's pack. */
  borrowed: z.object({ at: z.iso.datetime(), savedSeconds: z.number(), compiledSeconds: z.number() }).optional(),
  kept: z.object({ pack: Digest, origins: Origins }).optional(),
});
type Cell = z.infer<typeof Cell>;

/** One record for each job, with its cells by their sorted ids. */
const Cells = z.object({ cells: z.record(z.string(), Cell) });

/** Cells that save less than this share of their compiling do not wait for each other. */
const WORTH_WAITING = 0.25;
const PYTHON_KEY = /^(?:c?py(?:thon)?|cp)(?:[_-]?(?:version|ver|tag))?$/i;

/** Cells that differ only in their Python share the most. If no key of the matrix names one, all may share. */
function familyOf({ name, source, machine, matrix }: JobNode): string {
  const others = Object.entries(matrix).filter(([key]) => !PYTHON_KEY.test(key));
  const hasPython = others.length < Object.keys(matrix).length;
  return sha256(JSON.stringify([name, source, machine.architecture, hasPython ? others.sort() : []])).slice(0, 16);
}

export class CompilerCaches {
  private readonly records = new Map<string, Promise<Record<string, Cell>>>();
  private readonly readBlob = (blob: Digest): Promise<Buffer> => readBlob(this.context.work, blob);

  constructor(
    private readonly context: RunContext,
    private readonly plan: RunPlan,
  ) {}

  /**
   * Call it once `prepare` has ended. Cells that start together would each compile the same new files, so one goes
   * first. On one computer, cells with no image all take turns, since they need the same folder.
   */
  async chooseTurns(state: RunState, foresee: (cell: JobState) => Promise<JobTask | undefined>): Promise<void> {
    const mayCompile = ({ job }: JobState): boolean =>
      job.kind !== 'test' && !job.standIn && sourcesOf(job).some((name) => state.prepared?.sources[name]?.compiles);
    for (const [family, [first, ...others]] of groupBy(state.jobs.filter(mayCompile), ({ job }) => familyOf(job))) {
      if (!first || others.length === 0 || !(await this.gainsByWaiting(first.job, family))) continue;
      const task = await foresee(first);
      if (!task || task.settings.compilerCache === false) continue;
      const inLine = task.machine.backend === 'local' && task.settings.image === undefined;
      others.forEach(({ progress }, at) => {
        progress.behind = ((inLine && others[at - 1]) || first).ordinal;
      });
    }
  }

  async orderFor(state: RunState, current: JobState, task: JobTask): Promise<CompilerCacheOrder | undefined> {
    if (task.kind === 'test' || task.compiled || task.settings.compilerCache === false) return undefined;
    const { job } = current;
    const family = familyOf(job);
    const siblings = state.jobs.filter((other) => other !== current && other.job.name === job.name);
    const close = siblings.filter((other) => familyOf(other.job) === family);
    const [retried, ofThisRun, own] = await Promise.all([
      this.packOf([current]),
      this.packOf(close),
      this.keptPack(job, task, (id) => id === job.sortedId),
    ]);
    const other = retried || ofThisRun || own ? undefined : await this.keptPack(job, task, () => true);
    const packs = [retried, ofThisRun, own, other].flatMap((pack) => (pack ? [[pack.sha256, pack] as const] : []));

    const takesTurns = [current, ...close].some(({ progress }) => progress.behind !== undefined);
    // Two cells on one machine cannot have one folder, and `cacheDirs` may hold the path of theirs.
    const meetsSiblings = { local: !takesTurns, batch: task.settings.cacheDirs.length > 0, codebuild: false };
    return {
      packs: [...new Map(packs).values()],
      folder: close.length > 0 && meetsSiblings[task.machine.backend] ? job.id : family,
      borrowed: (ofThisRun && !retried && !own) || undefined,
    };
  }

  /** Call it once a result is frozen. Any run may say how cells fared, but only one with the right leaves its pack. */
  async remember(task: JobTask, { compilerUse: use, failure }: JobResult): Promise<void> {
    const job = this.plan.graph.jobs[task.ordinal - 1];
    const isTelling = use ?? (!failure && holdsCodeToCompile(task));
    if (!job || !task.compilerCache || !isTelling || !this.plan.graph.isCurrent) return;
    const at = this.context.now().toISOString();
    const { keepCacheDirs, origins = {} } = task.rights ?? {};
    const kept = keepCacheDirs && use?.pack ? { pack: use.pack, origins } : undefined;
    const borrowed =
      task.compilerCache.borrowed && use && !failure
        ? { at, savedSeconds: use.savedSeconds, compiledSeconds: use.compiledSeconds }
        : undefined;
    await mendRecord(this.context.work, this.keyOf(job), Cells, (record) => {
      const cells = Object.fromEntries(Object.entries(record?.cells ?? {}).filter(([, cell]) => this.isRecent(cell)));
      const last = memberOf(cells, job.sortedId);
      const cell = { at, family: familyOf(job), idle: !use, borrowed: borrowed ?? last?.borrowed };
      return { cells: { ...cells, [job.sortedId]: { ...cell, kept: kept ?? last?.kept } } };
    });
  }

  /** A wheel job is expected to gain until its record says otherwise, and a fixture only once it has compiled. */
  private async gainsByWaiting(job: JobNode, family: string): Promise<boolean> {
    const cells = Object.values(await this.cellsOf(job)).filter((cell) => cell.family === family);
    if (cells.length === 0) return job.kind === 'wheel';
    if (cells.every(({ idle }) => idle)) return false;
    const tried = cells.flatMap(({ borrowed }) => (borrowed && this.isRecent(borrowed) ? borrowed : []));
    const saved = sum(tried, ({ savedSeconds }) => savedSeconds);
    return saved >= WORTH_WAITING * (saved + sum(tried, ({ compiledSeconds }) => compiledSeconds));
  }

  /** The pack that the first of these cells has left in this run, in its latest attempt that left one. */
  private async packOf(cells: readonly JobState[]): Promise<Digest | undefined> {
    for (const { ordinal, attempts } of cells) {
      for (const { attempt } of attempts.filter(({ ending }) => ending?.leftPack).reverse()) {
        const key = workKeys.frozen({ runId: this.plan.id, ordinal, attempt });
        const pack = (await readRecord(this.context.work, key, Frozen))?.result.compilerUse?.pack;
        if (pack) return pack;
      }
    }
    return undefined;
  }

  /** The newest pack that an earlier run kept for one of the chosen cells, and that this run may start from. */
  private async keptPack(job: JobNode, task: JobTask, chosen: (id: string) => boolean): Promise<Digest | undefined> {
    if (this.plan.graph.cacheDirs === 'none') return undefined;
    const family = familyOf(job);
    const cells = Object.entries(await this.cellsOf(job))
      .flatMap(([id, cell]) => (chosen(id) ? cell : []))
      .sort((a, b) => Number(b.family === family) - Number(a.family === family) || b.at.localeCompare(a.at));
    for (const { kept } of cells) {
      if (kept && (await mayStartFrom(kept.origins, task.rights?.origins, this.readBlob))) return kept.pack;
    }
    return undefined;
  }

  private cellsOf(job: JobNode): Promise<Record<string, Cell>> {
    return remembered(this.records, job.name, async () => {
      return (await readRecord(this.context.work, this.keyOf(job), Cells).catch(ignoreLost))?.cells ?? {};
    });
  }

  private keyOf({ name }: JobNode): string {
    return workKeys.compilers(sha256(JSON.stringify([this.plan.pipeline, name])));
  }

  private isRecent({ at }: { readonly at: string }): boolean {
    return this.context.now().getTime() - Date.parse(at) < WORK_LIFETIME;
  }
}
