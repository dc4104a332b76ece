// Each cell's last results, and the run in which it last passed. One record holds them for a whole pipeline.

import * as z from 'zod';
import { mapConcurrently, remembered } from '../base/collections';
import { sha256 } from '../base/hash';
import type { Chronicler } from '../engine/conclude';
import { PastFigures } from '../engine/gates';
import { channelOf } from '../plan/runs';
import { AnySummary } from '../records/earlier/runs';
import { ignoreLost, mendRecord, REQUESTS_AT_ONCE, type RunContext, WORK_LIFETIME, workKeys } from '../records/layout';
import type { RunPlan } from '../records/plan';
import { finderIn, slowest } from '../records/speed';
import { type JobSummary, PastResult, type RunSummary, type SinceLastPass } from '../records/summary';
import { readRecord } from '../store/records';
import { Comparison } from './changes';

const RESULTS_KEPT = 10;
const COMMITS_KEPT = 20;

const Cell = z.object({
  id: z.string(),
  /** When the newest run that had this cell started. */
  seenAt: z.iso.datetime(),
  /** Oldest first. A cached pass is no new result. */
  results: z.array(PastResult),
  /** The id of the run. */
  lastPass: z.string().optional(),
  /** The tests that failed in its last result, or null if there were too many to name. */
  failing: z.array(z.string()).nullable(),
});
type Cell = z.infer<typeof Cell>;

/** `cache/history/<hash of the pipeline's name>.json` */
const History = z.object({ cells: z.array(Cell) });
type History = z.infer<typeof History>;

const keyOf = ({ pipeline }: RunPlan): string => workKeys.history(sha256(pipeline));

/** What Conclude needs in order to set a run beside those before it. */
export const HISTORY: Omit<Chronicler, 'renderReport'> = {
  async annotate(context, plan, summary) {
    const warnings = [...summary.warnings, ...gapsOfFrom(plan, summary)];
    return withSpeedHistory(context, plan, await withHistory(context, plan, { ...summary, warnings }));
  },
  remember: addToHistory,
};

/** Where a `from` run that passed says less about the release than its reader would assume. */
function gapsOfFrom({ graph, request }: RunPlan, { status, sources, jobs }: RunSummary): string[] {
  const { release } = graph.facts;
  if (!release || status !== 'passed') return [];
  const unpinned = Object.entries(sources).filter(
    ([name]) => graph.sources[name]?.kind === 'git' && !Object.hasOwn(request.refs, name),
  );
  const installed = new Set(jobs.flatMap(({ result }) => result?.outputs.installed ?? []));
  const isWhole = (request.input.only ?? request.input.wheels) === undefined;
  const wheels = isWhole ? (jobs[0]?.result?.outputs.prepared?.wheels ?? []) : [];
  const untested = wheels.filter(({ sha256 }) => !installed.has(sha256));
  return [
    ...unpinned.map(
      ([name, { commit }]) =>
        `${release} records no commit of ${name}, so the file's ref was used: ${commit}. Choose another with --ref.`,
    ),
    ...new Set(untested.map(({ filename }) => `No job installed ${filename} of ${release}.`)),
  ];
}

/** The summary with each cell's last results and, for a failed cell that once passed, what has changed since. */
async function withHistory({ work }: RunContext, plan: RunPlan, summary: RunSummary): Promise<RunSummary> {
  const history = await readRecord(work, keyOf(plan), History).catch(ignoreLost);
  const cells = new Map(history?.cells.map((cell) => [cell.id, cell]));
  const comparison = new Comparison(work, plan.graph, summary);
  const runs = new Map<string, Promise<RunSummary | undefined>>();
  const readRun = (id: string): Promise<RunSummary | undefined> =>
    remembered(runs, id, () => readRecord(work, workKeys.summary(id), AnySummary).catch(ignoreLost));

  const jobs = await mapConcurrently(summary.jobs, REQUESTS_AT_ONCE, async (job) => {
    if (job.kind === 'prepare') return job;
    const cell = cells.get(job.id);
    // No change is to blame for a job that was stopped.
    const hasFailed = job.status === 'failed' && job.failure?.code !== 'stopped';
    const passed = hasFailed && cell?.lastPass ? await readRun(cell.lastPass) : undefined;
    return {
      ...job,
      history: advance(cell, plan, job).results,
      sinceLastPass: cell && passed && (await since(comparison, passed, cell, job)),
    };
  });
  return { ...summary, jobs };
}

/** Adds a run that has ended. A replay is left out: it shows how things once were, and not how they are. */
async function addToHistory({ work, now }: RunContext, plan: RunPlan, summary: RunSummary): Promise<void> {
  if (!plan.graph.isCurrent) return;
  const key = keyOf(plan);
  const partial = new Set(plan.graph.jobs.flatMap(({ id, args }) => (args ? id : [])));
  const add = (history: History | undefined): History => {
    const cells = new Map(history?.cells.map((cell) => [cell.id, cell]));
    for (const job of summary.jobs.slice(1))
      if (!partial.has(job.id)) cells.set(job.id, advance(cells.get(job.id), plan, job));
    return { cells: [...cells.values()].filter(({ seenAt }) => now().getTime() - Date.parse(seenAt) < WORK_LIFETIME) };
  };
  await mendRecord(work, key, History, add);
}

/** The cell after this run. Doing it twice changes nothing more. */
function advance(before: Cell | undefined, { id: runId, startedAt, graph }: RunPlan, job: JobSummary): Cell {
  const cell = { results: [], failing: [], ...before, id: job.id, seenAt: startedAt };
  if (cell.results.some((result) => result.runId === runId)) return cell;
  // Published wheels that stand in for a build have no lock to compare with.
  const isPublished = job.origin === 'channel' || (graph.facts.release !== undefined && job.kind === 'wheel');
  const hasPassed = job.status === 'passed' || (job.status === 'cached' && !(isPublished && cell.lastPass));
  const status = resultOf(job);
  const tests = job.result?.tests;
  const failing = tests && tests.failed > tests.failures.length ? null : failedTests(job);
  return {
    ...cell,
    results: status ? [...cell.results, { runId, startedAt, status }].slice(-RESULTS_KEPT) : cell.results,
    lastPass: hasPassed ? runId : cell.lastPass,
    failing: hasPassed || status === 'failed' ? failing : cell.failing,
  };
}

function resultOf({ status, flaky, failure }: JobSummary): PastResult['status'] | undefined {
  if (status === 'passed') return flaky ? 'flaky' : 'passed';
  if (status !== 'failed' || failure?.code === 'stopped') return undefined;
  return failure?.code === 'infrastructure' ? 'lost' : 'failed';
}

function failedTests({ result }: JobSummary): string[] {
  return result?.tests?.failures.map(({ name }) => name) ?? [];
}

async function since(comparison: Comparison, passed: RunSummary, cell: Cell, job: JobSummary): Promise<SinceLastPass> {
  const { changes, compared } = await comparison.changes(passed, job.id);
  const commits: SinceLastPass['commits'] = [];
  for (const change of changes.filter(({ kind }) => kind === 'commit')) {
    const all = await comparison.commits(change);
    const newest = all?.slice(0, COMMITS_KEPT).map(({ hash, subject }) => ({ hash, subject }));
    if (all && newest) commits.push({ source: change.name, count: all.length, newest });
  }
  const { failing } = cell;
  const newlyFailing = failing ? failedTests(job).filter((name) => !failing.includes(name)) : [];
  return { runId: passed.id, startedAt: passed.startedAt, changes, compared, commits, newlyFailing };
}

/** The cells of a run share so many plots, which keeps its summary and its report small. */
const MOST_PLOTS = 600;

/** The summary with the figures that each cell's benchmarks had in earlier releases. */
async function withSpeedHistory(context: RunContext, plan: RunPlan, summary: RunSummary): Promise<RunSummary> {
  if (summary.probe) return summary;
  const past = new PastFigures(channelOf(context, plan), plan);
  const plotsEach = Math.ceil(MOST_PLOTS / summary.jobs.filter(({ result }) => result?.speed).length);
  const withHistory = async (job: JobSummary): Promise<JobSummary> => {
    const speed = job.result?.speed;
    if (!speed) return job;
    const releases = (await past.of(job.id)).filter(({ hardware }) => hardware === speed.hardware).reverse();
    const finders = releases.map(({ benchmarks }) => finderIn(benchmarks));
    const series = slowest(speed.benchmarks)
      .slice(0, plotsEach)
      .map((one) => ({ name: one.name, seconds: finders.map((find) => find(one)?.seconds ?? null) }));
    return { ...job, speedHistory: { releases: releases.map(({ release }) => release), series } };
  };
  return { ...summary, jobs: await Promise.all(summary.jobs.map(withHistory)) };
}
