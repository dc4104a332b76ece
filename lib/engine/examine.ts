// What becomes of a job whose needs have all ended. A run and `gpu-wheels plan` both ask here.
import { codeOf, messageOf } from '../base/errors';
import { wheelsStandingIn } from '../plan/from';
import type { Decision } from '../records/progress';
import type { Failure, Frozen, JobTask, Prepared, Task } from '../records/run';
import { WheelInfo } from '../wheels/wheel-info';
import { gpuMinutesLeft, gpuMinutesOf, refuseBudget } from './lanes';
import type { Lookups } from './lookups';
import { refuseFixtures, refuseGpu, refusePins, refuseWheels } from './refusals';
import { type AnyJob, isPrepare, type JobState, type RunState } from './state';
import { jobTask, prepareTask } from './tasks';

/** The job runs, or an earlier result stands in for it, or it is skipped or refused. */
export type Outcome = { readonly task: Task } | { readonly standIn: Frozen } | { readonly decision: Decision };

const refused = (failure: Failure): Outcome => ({ decision: { status: 'failed', failure } });
const skipped = (reason: string): Outcome => ({ decision: { status: 'skipped', reason } });

/** Writes nothing, and depends only on jobs that have settled, so any lane may work it out at any time. */
export async function examine(state: RunState, ready: JobState<AnyJob>, lookups: Lookups): Promise<Outcome> {
  if (isPrepare(ready)) return { task: prepareTask(state) };
  const { prepared, plan } = state;
  if (!prepared) return skipped('The sources and images could not be prepared.');
  const current = state.get(ready.job.id);
  if (plan.from && current.job.kind === 'wheel') return takePublished(state, current, prepared, plan.from.name);

  const needs = current.job.needs.map((id) => state.get(id));
  const missing = missingNeed(current, needs);
  if (missing) {
    return skipped(`It needs ${missing.job.id}, which ${missing.status === 'failed' ? 'failed' : 'was skipped'}.`);
  }

  let task: JobTask;
  try {
    const present = needs.filter(({ succeeded }) => succeeded);
    task = await jobTask(state, current, present, prepared, lookups.readBlob);
  } catch (error) {
    if (codeOf(error) !== 'bad-expression') throw error;
    return refused({ code: 'bad-expression', message: messageOf(error) });
  }

  const found = await lookups.reuse.find(current.job, { ...task, gate: await lookups.gates.of(state, current) });
  if ('standIn' in found) return { standIn: { ...found.standIn, image: task.settings.image, keys: task.keys } };
  const failure = refuseGpu(task) ?? (await refuseFixtures(task.fixtures, lookups));
  return failure ? refused(failure) : found;
}

/** Enters an outcome into the state. */
export async function enterOutcome(
  state: RunState,
  current: JobState<AnyJob>,
  outcome: Outcome,
  lookups: Lookups,
): Promise<void> {
  if ('task' in outcome) current.progress.queued = true;
  else if ('decision' in outcome) current.decide(outcome.decision);
  else {
    current.decide({ status: 'cached' });
    current.progress.reused = true;
    state.handOver(current, outcome.standIn);
  }
  await vetWheels(state, current, lookups);
}

/** As soon as a wheel job has settled, fails the wheel jobs whose wheels could not be published whatever the tests say. */
export async function vetWheels(state: RunState, current: JobState<AnyJob>, lookups: Lookups): Promise<void> {
  if (current.job.kind !== 'wheel' || !current.settled) return;
  const failure = current.succeeded && (await refuseWheels(state, state.get(current.job.id), lookups));
  if (failure) current.fail(failure);
  if (!state.wheelJobs.every(({ settled }) => settled)) return;
  for (const [built, failure] of await refusePins(state, lookups)) built.fail(failure);
}

/** Fails the queued jobs that the GPU budget can no longer pay for, or all of them if an `obstacle` is given. */
export function refuseQueued(state: RunState, obstacle?: Failure): boolean {
  const minutesLeft = gpuMinutesLeft(state);
  let refusedAny = false;
  for (const current of state.all.filter(({ progress }) => progress.queued)) {
    const failure = obstacle ?? refuseBudget(gpuMinutesOf(state, current), minutesLeft);
    if (!failure) continue;
    refusedAny = true;
    // A retry that cannot start must not hide why the job failed.
    if (current.attempts.length === 0) current.fail(failure);
    else current.decide({ status: 'failed', reason: `It was not retried. ${failure.message}` });
  }
  return refusedAny;
}

/** A test that needs "all wheels" goes on without an optional one that failed, as long as it has a wheel to test. */
function missingNeed({ job }: JobState, needs: readonly JobState[]): JobState | undefined {
  const isWheel = (need: JobState): boolean => need.job.kind === 'wheel';
  const lenient = job.needsAllWheels && needs.some((need) => isWheel(need) && need.succeeded);
  return needs.find((need) => !need.succeeded && !(lenient && isWheel(need) && need.job.optional));
}

/** In a `from` run, the published wheels stand in for a wheel job. */
function takePublished({ plan, pipeline }: RunState, { job }: JobState, prepared: Prepared, from: string): Outcome {
  const wheels = wheelsStandingIn(job, pipeline, prepared.wheels).map((wheel) => WheelInfo.parse(wheel));
  if (wheels.length > 0) {
    const result = { startedAt: plan.startedAt, seconds: 0, phases: {}, outputs: { wheels, installed: [] } };
    return { standIn: { result, reason: `Taken from ${from}.` } };
  }
  const held = new Set(prepared.wheels.map(({ project, index }) => (index ? `${project} in ${index}` : project)));
  const message =
    `${from} has no wheel for this job, only ${[...held].join(', ')}. ` +
    'If one of those is its wheel, name it in `project` and `index`; if not, leave the job out with --only.';
  return refused({ code: 'no-wheel', message });
}
