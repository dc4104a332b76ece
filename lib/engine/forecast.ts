import { CodedError } from '../base/errors';
import type { RunContext } from '../records/layout';
import type { RunPlan } from '../records/plan';
import type { JobResult } from '../records/result';
import type { PrepareTask } from '../records/task';
import type { Why } from './cache/passes';
import { enterOutcome, examine, refuseQueued } from './examine';
import { lookupsOf } from './lookups';
import { chooseStamps } from './stamps';
import { type JobState, RunState } from './state';
import { prepareTask } from './tasks';

export interface JobForecast extends Why {
  readonly id: string;
  readonly kind: 'wheel' | 'fixture' | 'test';
  readonly compute: string;
  readonly action: 'run' | 'cached' | 'skipped' | 'failed';
}

type Explanation = Pick<Why, 'reason'> & Partial<Why>;

/**
 * What a run would do now, by the decisions that the run would make. Only `prepare` is performed, since nothing is
 * known until refs and tags are resolved.
 */
export async function forecast(
  context: RunContext,
  plan: RunPlan,
  perform: (task: PrepareTask) => Promise<JobResult>,
): Promise<JobForecast[]> {
  const state = new RunState(plan);
  const lookups = lookupsOf(context, plan);
  const { failure, outputs } = await perform(await prepareTask(state, lookups.reuse));
  if (failure || !outputs.prepared) throw new CodedError('prepare', `prepare failed: ${failure?.message}`);
  state.prepare.progress.handover = { outputs };
  await lookups.reuse.rememberCheckouts(outputs.prepared);
  await chooseStamps(state, lookups);

  const explain = async (current: JobState): Promise<Explanation> => {
    const unknown = current.job.needs.filter((id) => !state.get(id).settled);
    if (unknown.length > 0)
      return { reason: `It depends on the output of ${unknown.join(', ')}, which has to run first.` };
    const outcome = await examine(state, current, lookups);
    await enterOutcome(state, current, outcome, lookups);
    refuseQueued(state);
    if ('task' in outcome && outcome.task.kind !== 'prepare') return lookups.reuse.whyRun(outcome.task);
    return { reason: ('standIn' in outcome && outcome.standIn.reason) || 'It passed with these inputs.' };
  };
  // A job comes after all that it needs.
  const explanations = new Map<JobState, Explanation>();
  for (const current of state.jobs) explanations.set(current, await explain(current));

  return [...explanations].map(([{ job, progress }, { reason, changed = [], files }]) => {
    const { decision } = progress;
    return {
      id: job.id,
      kind: job.kind,
      compute: job.machine.name,
      action: decision?.status ?? 'run',
      reason: decision?.failure?.message ?? decision?.reason ?? reason,
      changed: decision ? [] : changed,
      files: decision ? undefined : files,
    };
  });
}
