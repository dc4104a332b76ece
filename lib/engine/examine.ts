// What becomes of a job whose needs have all ended. A run and `gpu-wheels plan` both ask here.

import { codeOf, messageOf } from '../base/errors';
import type { Failure } from '../records/codes';
import type { Decision } from '../records/progress';
import { type Frozen, unworked } from '../records/result';
import { type JobTask, notesOf, type Task } from '../records/task';
import { WheelInfo } from '../wheels/wheel-info';
import { gpuMinutesLeft, gpuMinutesOf, refuseBudget } from './lanes';
import type { Lookups } from './lookups';
import { refuseFixtures, refuseGlibc, refuseGpu, refuseStranded, refuseWheels } from './refusals';
import { partitionOf, vetShards } from './shards';
import { type AnyJob, isPrepare, type JobState, type RunState } from './state';
import { foreseenTask, jobTask, prepareTask } from './tasks';

/** The job runs, or an earlier result stands in for it, or it is skipped or refused. */
export type Outcome = { readonly task: Task } | { readonly standIn: Frozen } | { readonly decision: Decision };

const refused = (failure: Failure): Outcome => ({ decision: { status: 'failed', failure } });
const skipped = (reason: string): Outcome => ({ decision: { status: 'skipped', reason } });

/** Writes nothing, and depends only on jobs that have settled, so any lane may work it out at any time. */
export async function examine(state: RunState, ready: JobState<AnyJob>, lookups: Lookups): Promise<Outcome> {
  const { prepared, plan } = state;
  if (isPrepare(ready)) return { task: await prepareTask(state, lookups.reuse) };
  if (!prepared) return skipped('The sources and images could not be prepared.');
  const current = state.get(ready.job.id);
  const { job } = current;
  if (job.standIn) {
    const wheels = job.standIn.wheels.map((at) => WheelInfo.parse(prepared.wheels[at]));
    const { reason } = job.standIn;
    return wheels.length > 0
      ? { standIn: { result: unworked(plan, wheels), reason } }
      : refused({ code: 'no-wheel', message: reason });
  }
  const needs = job.needs.map((id) => state.get(id));
  const missing = missingNeed(current, needs);
  if (missing) {
    return skipped(`It needs ${missing.job.id}, which ${missing.status === 'failed' ? 'failed' : 'was skipped'}.`);
  }
  let task: JobTask;
  try {
    task = await jobTask(state, current, lookups.readBlob, { durations: await partitionOf(state, current, lookups) });
  } catch (error) {
    if (codeOf(error) !== 'bad-expression') throw error;
    return refused({ code: 'bad-expression', message: messageOf(error) });
  }
  const found = await lookups.reuse.find({ ...task, gate: await lookups.gates.of(state, current) });
  if ('standIn' in found) return { standIn: { ...found.standIn, ...notesOf(task) } };
  if (job.kind === 'fixture' && (await isSpare(state, current, lookups))) {
    const reason = `Not needed, since ${plan.graph.channel.name} already has every wheel that is built from it.`;
    return { standIn: { result: unworked(plan), origin: 'channel', reason, ...notesOf(task) } };
  }
  const spared = needs.find(({ job, succeeded, outputs }) => job.kind === 'fixture' && succeeded && !outputs?.fixture);
  if (spared && !found.task.compiled?.published) {
    const message = `The channel changed during the run, so this job needs ${spared.job.id} after all. Run again.`;
    return refused({ code: 'infrastructure', message });
  }
  const failure = refuseGpu(task) ?? refuseGlibc(task) ?? (await refuseFixtures(task.fixtures, lookups.readBlob));
  if (failure) return refused(failure);
  return { task: { ...found.task, compilerCache: await lookups.compilers.orderFor(state, current, found.task) } };
}

/**
 * Whether a fixture serves only wheels that the channel already has. A build key holds the build keys of a job's needs
 * and not their outputs, so it is known before they have run.
 */
async function isSpare(state: RunState, fixture: JobState, lookups: Lookups): Promise<boolean> {
  const users = state.jobs.filter(({ job }) => job.needs.includes(fixture.job.id));
  if (users.length === 0 || users.some(({ job }) => job.kind === 'test')) return false;
  for (const user of users) {
    const isServed =
      user.job.kind === 'fixture'
        ? await isSpare(state, user, lookups)
        : await foreseenTask(state, user, lookups.readBlob).then((task) => task && lookups.reuse.isPublished(task));
    if (!isServed) return false;
  }
  return true;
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
  await vet(state, current, lookups);
}

/**
 * As soon as a job has settled, fails what no single runner could judge: a cell whose shards fall short together, or a
 * wheel job whose wheels could not be published whatever the tests say.
 */
export async function vet(state: RunState, current: JobState<AnyJob>, lookups: Lookups): Promise<void> {
  if (current.job.kind === 'test') return vetShards(state, state.get(current.job.id));
  if (current.job.kind !== 'wheel' || !current.settled) return;
  const failure = current.succeeded && (await refuseWheels(state, state.get(current.job.id), lookups));
  if (failure) current.fail(failure);
  if (!state.wheelJobs.every(({ settled }) => settled)) return;
  for (const [built, failure] of await refuseStranded(state, lookups)) built.fail(failure);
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
