import type { Job } from '../config/pipeline';
import { readRecord } from '../store/records';
import type { RunContext } from './context';
import { workKeys } from './keys';
import { RunPlan } from './records';
import { readResults, readState } from './runs';
import type { JobState, RunState } from './state';
import { type JobSummary, RunSummary } from './summary';
import { usageOf } from './usage';

/** A run that has ended, or one that is under way, as far as it has come. */
export async function loadSummary(context: RunContext, runId: string): Promise<RunSummary | undefined> {
  const { work } = context;
  const ended = await readRecord(work, workKeys.summary(runId), RunSummary);
  if (ended) return ended;
  const plan = await readRecord(work, workKeys.plan(runId), RunPlan);
  return plan && summarise(await readLiveState(context, plan), 'running');
}

/** The run with the results that no wave has frozen yet. Good for showing, never for publishing. */
export async function readLiveState(context: RunContext, plan: RunPlan): Promise<RunState> {
  const state = await readState(context.work, plan);
  state.settle(await readResults(context, state));
  return state;
}

export function summarise(state: RunState, status: RunSummary['status']): RunSummary {
  const { plan } = state;
  const jobs = [state.prepare, ...state.jobs].map((job) => summariseJob(state, job));
  return {
    id: plan.id,
    pipeline: plan.pipeline,
    host: plan.deployment.host,
    status,
    startedAt: plan.startedAt,
    channel: plan.channel,
    cpuOnly: state.cpuOnly,
    parameters: plan.parameters,
    sources: state.prepared?.sources ?? {},
    jobs: status === 'running' ? jobs : jobs.map(cutShort),
    published: [],
    withheld: [],
    warnings: [],
    usage: usageOf(state),
  };
}

function summariseJob(state: RunState, current: JobState<Job | undefined>): JobSummary {
  const { job, status, attempts, result } = current;
  const failure = status === 'failed' ? current.failure : undefined;
  const flaky = status === 'passed' && attempts.length > 1;
  const seconds = attempts.reduce((total, attempt) => total + (attempt.result?.seconds ?? 0), 0);
  return {
    id: job?.id ?? 'prepare',
    name: job?.name ?? 'prepare',
    kind: job?.kind ?? 'prepare',
    matrix: job?.matrix ?? {},
    compute: job?.compute ?? 'prepare',
    gpu: job !== undefined && state.usesGpu(job),
    optional: job?.optional ?? false,
    status,
    reason: failure?.message ?? (flaky ? `Flaky: it passed on attempt ${attempts.length}.` : current.decision?.reason),
    failure,
    flaky,
    image: current.image,
    seconds: Math.round(seconds * 1000) / 1000,
    attempts: attempts.map(({ wave, task, result }) => ({ wave, ordinal: task.ordinal, result })),
    result,
  };
}

function cutShort(job: JobSummary): JobSummary {
  if (job.status !== 'waiting' && job.status !== 'running') return job;
  if (job.attempts.length === 0) return { ...job, status: 'skipped', reason: 'The run ended before it started.' };
  const failure = { code: 'stopped', message: 'The run ended before it did.' } as const;
  return { ...job, status: 'failed', failure, reason: failure.message };
}
