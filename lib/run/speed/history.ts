import type { RunContext } from '../context';
import type { RunPlan } from '../records';
import type { JobSummary, RunSummary } from '../summary';
import { slowest } from './judge';
import { finderIn } from './names';
import { PastFigures } from './past-figures';

/** The cells of a run share so many plots, which keeps its summary and its report small. */
const MOST_PLOTS = 600;

/** The summary with the figures that each cell's benchmarks had in earlier releases. */
export async function withSpeedHistory(context: RunContext, plan: RunPlan, summary: RunSummary): Promise<RunSummary> {
  if (summary.probe) return summary;
  const past = new PastFigures(context, plan);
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
