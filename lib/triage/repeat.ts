// What it takes to do a run, or one of its jobs, again.
import { InputError } from '../base/errors';
import { pipelineOf, readAccount, readTask } from '../engine/runs';
import { jobTask } from '../engine/tasks';
import { parseRunInput, type RunInput } from '../records/input';
import type { RunContext } from '../records/keys';
import type { Pins } from '../records/lock';
import { chosenPackages, ignoreLost, readLock } from '../records/lock';
import type { Blob, JobTask, RunPlan } from '../records/run';
import type { JobSummary, RunSummary } from '../records/summary';
import { readBlob } from '../store/blobs';

/** The run's input, with each branch and each "latest" pinned to what it was then, and no longer a trigger's. */
export function repeatedInput(plan: RunPlan, summary: RunSummary): RunInput {
  const { sources } = pipelineOf(plan);
  const commits = Object.entries(summary.sources).flatMap(([name, { commit }]) =>
    sources.get(name)?.kind === 'git' ? [[name, commit]] : [],
  );
  return {
    ...parseRunInput(plan.input),
    refs: { ...plan.refs, ...Object.fromEntries(commits) },
    from: plan.from?.name,
    triggerId: undefined,
    scheduledTime: undefined,
  };
}

/** The task of a job's last attempt or, if an earlier result stood in for it, the task that it would have had. */
export async function repeatedTask(context: RunContext, plan: RunPlan, job: JobSummary): Promise<JobTask> {
  const { work } = context;
  const last = job.attempts.at(-1);
  if (last) {
    const { task } = await readTask(work, { runId: plan.id, attempt: last.attempt, ordinal: last.ordinal });
    if (task.kind === 'prepare') throw new InputError('prepare cannot run alone. Leave --job out to repeat the run.');
    return task;
  }
  const wasReused = job.status === 'cached' && !(plan.from && job.kind === 'wheel') && !plan.inWaves;
  const state = wasReused ? (await readAccount(context, plan)).state : undefined;
  if (!state?.prepared) {
    throw new InputError(`${job.id} did not start in run ${plan.id}: it is ${job.status}. ${job.reason ?? ''}`.trim());
  }
  const current = state.get(job.id);
  const needs = current.job.needs.map((id) => state.get(id)).filter(({ succeeded }) => succeeded);
  return jobTask(state, current, needs, state.prepared, (blob) => readBlob(work, blob));
}

/** What holds a job to the lock of its result. Undefined if it has none, or if that has expired. */
export async function pinsOfResult({ work }: RunContext, { result }: JobSummary): Promise<Pins | undefined> {
  const read = (blob: Blob): Promise<Buffer> => readBlob(work, blob);
  const lock = result?.lock && (await readLock(read, result.lock).catch(ignoreLost));
  return lock && { packages: chosenPackages(lock) };
}
