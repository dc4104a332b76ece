import { groupBy, sum } from '../base/collections';
import { findPlan } from '../plan/runs';
import { AnySummary } from '../records/earlier/runs';
import { type RunContext, workKeys } from '../records/layout';
import type { JobSummary, RunSummary } from '../records/summary';
import { readRecord } from '../store/records';
import { type RunAccount, readAccount } from './account';
import { billedMinutes } from './lanes';
import { asOneCell } from './shards';
import type { AnyJob, JobState } from './state';

/** A run that has ended or, as far as its records go, one that has written no summary and is said to have `status`. */
export async function loadSummary(
  context: RunContext,
  runId: string,
  status: RunSummary['status'] = 'running',
  reason?: string,
): Promise<RunSummary | undefined> {
  const { work } = context;
  const ended = await readRecord(work, workKeys.summary(runId), AnySummary);
  if (ended) return ended;
  const plan = await findPlan(work, runId);
  return plan && { ...summarise(await readAccount(context, plan), status), reason };
}

export function summarise(account: RunAccount, status: RunSummary['status']): RunSummary {
  const { state } = account;
  const { plan, graph } = state;
  const jobs = state.all.map((job) => summariseJob(account, job));
  const cellOf = new Map(graph.jobs.map(({ id, shard }) => [id, shard?.of]));
  const cells = groupBy(status === 'running' ? jobs : jobs.map(cutShort), ({ id }) => cellOf.get(id) ?? id);
  const reusedPasses = jobs.flatMap(({ origin, result }) => (origin === 'cache' && result ? result.startedAt : []));
  return {
    id: plan.id,
    pipeline: plan.pipeline,
    host: graph.facts.host,
    status,
    startedAt: plan.startedAt,
    ...graph.heading,
    channel: graph.channel.name,
    cpuOnly: state.cpuOnly,
    parameters: plan.parameters,
    sources: state.prepared?.sources ?? {},
    jobs: [...cells].flatMap(([id, parts]) => (parts.length > 1 ? asOneCell(id, parts) : parts)),
    oldestPassAt: reusedPasses.sort()[0],
    published: [],
    withheld: [],
    usage: usageOf(account),
  };
}

function summariseJob(account: RunAccount, current: JobState<AnyJob>): JobSummary {
  const { job, machine, ordinal, status, attempts } = current;
  const { result, image, origin, reason } = account.of(current);
  const failure = account.failure(current);
  const earlier = status === 'passed' ? attempts.slice(0, -1) : [];
  const failures = earlier.map(({ ending }) => ending?.failure);
  // An attempt that was lost says nothing about the job, and nor does one that was slow only once.
  const flaky = failures.some((code) => code !== 'infrastructure' && code !== 'slowdown');
  const accident = failures.includes('slowdown') ? 'a slowdown that did not come again' : 'an infrastructure failure';
  const retried = flaky
    ? `Flaky: it passed on attempt ${attempts.length}.`
    : `It passed on attempt ${attempts.length}, after ${accident}.`;
  return {
    id: job.id,
    name: job.name,
    kind: job.kind,
    matrix: job.matrix,
    compute: machine.name,
    machine,
    gpu: account.state.usesGpu(current),
    optional: job.optional,
    status,
    reason: failure?.message ?? (earlier.length > 0 ? retried : (current.progress.decision?.reason ?? reason)),
    failure,
    flaky,
    origin: status === 'cached' ? origin : undefined,
    image,
    seconds: Math.round(sum(attempts, (claim) => account.secondsOf(current, claim)) * 1000) / 1000,
    attempts: attempts.map(({ attempt }) => ({ attempt, ordinal, result: account.attempt(current, attempt).result })),
    result,
  };
}

function cutShort(job: JobSummary): JobSummary {
  if (job.status !== 'waiting' && job.status !== 'running') return job;
  if (job.attempts.length === 0) return { ...job, status: 'skipped', reason: 'The run ended before it started.' };
  const failure = { code: 'stopped', message: 'The run ended before it did.' } as const;
  return { ...job, status: 'failed', failure, reason: failure.message };
}

function usageOf(account: RunAccount): RunSummary['usage'] {
  const { state } = account;
  const minutes = (job: JobState<AnyJob>): number =>
    sum(job.progress.claims, (claim) => billedMinutes(account.secondsOf(job, claim)));
  const paid = state.all.filter((job) => minutes(job) > 0);
  const cached = state.jobs.filter(({ status }) => status === 'cached');
  const dollars = sum(paid, (job) => minutes(job) * (job.machine.dollarsPerMinute ?? 0));
  const unpriced = paid.flatMap(({ machine }) => (machine.dollarsPerMinute === undefined ? machine.name : []));
  return {
    gpuMinutes: sum(paid, (job) => (state.usesGpu(job) ? minutes(job) : 0)),
    savedGpuMinutes: sum(cached, (job) => (state.usesGpu(job) ? billedMinutes(account.result(job)?.seconds ?? 0) : 0)),
    cacheHits: cached.length,
    dollars: Math.round(dollars * 1000) / 1000,
    unpriced: [...new Set(unpriced)],
  };
}
