import { CodedError } from '../base/errors';
import type { RunContext } from './context';
import { type Lookups, lookupsOf } from './lookups';
import { nextStep } from './next-step';
import type { JobResult, JobTask, Prepared, PrepareTask, RunPlan } from './records';
import { refuseBudget, refuseWheels } from './refusals';
import { Cache, type LastRun } from './reuse/cache';
import { changedInputs } from './reuse/cache-key';
import { emptyState } from './runs';
import type { JobState, RunState } from './state';
import { prepareTask } from './tasks';
import { gpuMinutesLeft } from './usage';

export interface JobForecast {
  readonly id: string;
  readonly kind: 'wheel' | 'fixture' | 'test';
  readonly compute: string;
  readonly action: 'run' | 'cached' | 'skipped' | 'failed';
  readonly reason: string;
  /** The inputs that differ from the last time that this cell ran. */
  readonly changed: readonly string[];
}

type Outlook = Pick<JobForecast, 'action' | 'reason'> & Partial<Pick<JobForecast, 'changed'>>;

/** What a run would do now. Only `prepare` is performed, since nothing is known until refs and tags are resolved. */
export async function forecast(
  context: RunContext,
  plan: RunPlan,
  perform: (task: PrepareTask) => Promise<JobResult>,
): Promise<JobForecast[]> {
  const state = emptyState(plan);
  const { failure, outputs } = await perform(prepareTask(state));
  if (failure || !outputs.prepared) throw new CodedError('prepare', `prepare failed: ${failure?.message}`);
  const lookups = lookupsOf(context, plan);
  const cache = new Cache(context, plan.pipeline);
  const jobs: JobForecast[] = [];
  for (const current of state.jobs) {
    const { id, kind, compute } = current.job;
    jobs.push({
      id,
      kind,
      compute,
      changed: [],
      ...(await outlookOf(state, current, outputs.prepared, lookups, cache)),
    });
  }
  return jobs;
}

async function outlookOf(
  state: RunState,
  current: JobState,
  prepared: Prepared,
  lookups: Lookups,
  cache: Cache,
): Promise<Outlook> {
  const { job, ordinal } = current;
  const unknown = job.needs.filter((id) => !state.get(id).settled);
  if (unknown.length > 0) {
    return { action: 'run', reason: `It needs what ${unknown.join(', ')} will make.` };
  }
  const step = await nextStep(state, current, prepared, lookups);
  if ('task' in step) {
    const failure = refuseBudget(step.task, gpuMinutesLeft(state));
    if (failure) {
      state.decide({ ordinal, status: 'failed', failure });
      return { action: 'failed', reason: failure.message };
    }
    if (state.plan.noCache || !job.cache) return { action: 'run', reason: 'The cache is off.' };
    return explainMiss(step.task, await cache.lastRun(job));
  }
  state.decide(step.decision);
  const refusal = current.succeeded ? await refuseWheels(state, current, lookups) : undefined;
  if (refusal) state.decide({ ordinal, status: 'failed', failure: refusal });
  const reason = current.failure?.message ?? step.decision.reason ?? 'It passed with these inputs.';
  return { action: refusal ? 'failed' : step.decision.status, reason };
}

function explainMiss(task: JobTask, last: LastRun | undefined): Outlook {
  if (!last) return { action: 'run', reason: 'It has not run before.' };
  const changed = changedInputs(last.inputs, task.keys.inputs);
  if (changed.length > 0) return { action: 'run', reason: `Changed: ${changed.join(', ')}.`, changed };
  return { action: 'run', reason: last.passed ? 'Its last pass has lapsed.' : 'It failed last time.' };
}
