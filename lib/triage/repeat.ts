// What it takes to do a run, or one of its jobs, again.

import { InputError } from '../base/errors';
import { readAccount } from '../engine/account';
import { jobTask } from '../engine/tasks';
import { readTask } from '../plan/runs';
import { parseRunInput, type RunInput } from '../records/input';
import { ignoreLost, type RunContext } from '../records/layout';
import { chosenPackages, type Pins, readLock } from '../records/lock';
import type { RunPlan } from '../records/plan';
import type { JobSummary, RunSummary } from '../records/summary';
import type { JobTask } from '../records/task';
import { readBlob } from '../store/blobs';

/** The run's input, with each branch and each "latest" pinned to what it was then, and no longer a trigger's. */
export function repeatedInput(plan: RunPlan, summary: RunSummary): RunInput {
  const { graph, request } = plan;
  const commits = Object.entries(summary.sources).flatMap(([name, { commit }]) =>
    graph.sources[name]?.kind === 'git' ? [[name, commit]] : [],
  );
  return {
    ...parseRunInput(request.input),
    refs: { ...request.refs, ...Object.fromEntries(commits) },
    from: graph.facts.release,
    triggerId: undefined,
    scheduledTime: undefined,
  };
}

/** The task of a job's last attempt or, if an earlier result stood in for it, the task that it would have had. */
export async function repeatedTask(context: RunContext, plan: RunPlan, job: JobSummary): Promise<JobTask> {
  const task = await taskOf(context, plan, job);
  const { jobs } = plan.graph;
  const fixtures = jobs.filter(({ id, kind }) => kind === 'fixture' && jobs[task.ordinal - 1]?.needs.includes(id));
  const spared = fixtures.find(({ id }) => !task.fixtures.some((fixture) => fixture.job === id));
  if (!spared) return task;
  throw new InputError(
    `${job.id} needs ${spared.id}, which run ${plan.id} did not make, since the channel had its wheels already. ` +
      'Name the run that built them, or use "gpu-wheels run --no-cache --no-publish".',
  );
}

async function taskOf(context: RunContext, plan: RunPlan, job: JobSummary): Promise<JobTask> {
  const { work } = context;
  const last = job.attempts.at(-1);
  if (last) {
    const task = await readTask(work, plan, { runId: plan.id, attempt: last.attempt, ordinal: last.ordinal });
    if (task.kind === 'prepare') throw new InputError('prepare cannot run alone. Leave --job out to repeat the run.');
    return task;
  }
  const wasReused = job.status === 'cached' && !plan.graph.jobs.some(({ id, standIn }) => id === job.id && standIn);
  const state = wasReused ? (await readAccount(context, plan)).state : undefined;
  if (!state?.prepared) {
    throw new InputError(`${job.id} did not start in run ${plan.id}: it is ${job.status}. ${job.reason ?? ''}`.trim());
  }
  return jobTask(state, state.get(job.id), (blob) => readBlob(work, blob));
}

/** What holds a job to the lock of its result. Undefined if it has none, or if that has expired. */
export async function pinsOfResult({ work }: RunContext, { result }: JobSummary): Promise<Pins | undefined> {
  const lock = result?.lock && (await readLock((blob) => readBlob(work, blob), result.lock).catch(ignoreLost));
  return lock && { packages: chosenPackages(lock) };
}
