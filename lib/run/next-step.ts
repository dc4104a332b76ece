import { codeOf, messageOf } from '../base/errors';
import type { Job } from '../config/pipeline';
import { isOvertaken, isStampedBefore, WheelInfo } from '../wheels';
import type { Lookups } from './lookups';
import type { Decision, Failure, JobResult, JobTask, Prepared } from './records';
import { refuseFixtures } from './refusals';
import { wheelsStandingIn } from './reuse/from';
import type { JobState, RunState } from './state';
import { jobTask } from './tasks';

export type Step = { readonly task: JobTask } | { readonly decision: Decision };

/** What becomes of one job whose needs have all ended: it is skipped, refused, reused or run. */
export async function nextStep(
  state: RunState,
  current: JobState,
  prepared: Prepared,
  lookups: Lookups,
): Promise<Step> {
  const { job, ordinal } = current;
  const fail = (failure: Failure): Step => ({ decision: { ordinal, status: 'failed', failure } });
  if (state.plan.from && job.kind === 'wheel')
    return { decision: standIn(state, current, prepared, state.plan.from.name) };

  const needs = job.needs.map((id) => state.get(id));
  const missing = missingNeed(current, needs);
  if (missing) {
    const reason = `It needs ${missing.job.id}, which ${missing.status === 'failed' ? 'failed' : 'was skipped'}.`;
    return { decision: { ordinal, status: 'skipped', reason } };
  }

  let task: JobTask;
  try {
    const present = needs.filter(({ succeeded }) => succeeded);
    task = await jobTask(state, current, present, prepared, lookups.readBlob);
  } catch (error) {
    if (codeOf(error) !== 'bad-expression') throw error;
    return fail({ code: 'bad-expression', message: messageOf(error) });
  }

  const reused = await reuse(state, current, task, lookups);
  if (reused) {
    return { decision: { ordinal, status: 'cached', image: task.settings.image, keys: task.keys, ...reused } };
  }
  const clash = await refuseFixtures(task.fixtures, lookups);
  if (clash) return fail(clash);
  const cacheDirs = task.settings.cacheDirs.length > 0 ? await lookups.savedCacheDirs(job) : undefined;
  return { task: { ...task, cacheDirs } };
}

/** A test that needs "all wheels" goes on without an optional one that failed, as long as it has a wheel to test. */
function missingNeed({ job }: JobState, needs: readonly JobState[]): JobState | undefined {
  const isWheel = (need: JobState): boolean => need.job.kind === 'wheel';
  const lenient = job.needsAllWheels && needs.some((need) => isWheel(need) && need.succeeded);
  return needs.find((need) => !need.succeeded && !(lenient && isWheel(need) && need.job.optional));
}

async function reuse(
  state: RunState,
  { job, attempts }: JobState,
  task: JobTask,
  lookups: Lookups,
): Promise<Pick<Decision, 'result' | 'reason' | 'origin'> | undefined> {
  if (attempts.length > 0) return undefined;
  const { plan } = state;
  const mayCache = job.cache && !plan.noCache;
  const isCurrent = async (wheels: readonly WheelInfo[]): Promise<boolean> =>
    !(plan.publish && (await needNewStamp(wheels, job, task, lookups)));
  const cached = mayCache ? await lookups.cachedPass(task.keys.cache) : undefined;
  // The timeout is in no key, so that raising it for one slow cell does not rerun the others.
  const inTime = cached && cached.seconds <= task.timeoutSeconds;
  const pass = inTime && (await isCurrent(cached.outputs.wheels)) ? cached : undefined;
  // Without the cache, a run that publishes must still take what the channel has: new bytes would be refused.
  const asksChannel = job.kind === 'wheel' && (mayCache || plan.publish);
  const found = asksChannel ? await lookups.publishedBuild(task.keys.build) : undefined;
  const published = found && (await isCurrent(found)) ? found : undefined;
  if (pass && (!published || sameWheels(published, pass.outputs.wheels))) return { result: pass, origin: 'cache' };
  // The channel keeps wheels but no result files, so a job whose result is read has to run.
  if (!published || state.jobs.some((other) => other.job.readsResults.includes(job.id))) return undefined;
  return {
    result: resultWith(state, published),
    origin: 'channel',
    reason: `Already in ${plan.channel} from the same sources and settings, so tested as published.`,
  };
}

/**
 * No key holds the stamp's time, so a wheel may be found with an older stamp than it would get now. That will not do
 * if its name is taken, or if its files were changed and changed back: installers would keep the wheel from in between.
 */
async function needNewStamp(
  wheels: readonly WheelInfo[],
  { index }: Job,
  { stamp }: JobTask,
  lookups: Lookups,
): Promise<boolean> {
  if (!stamp) return false;
  const now = { mode: stamp.mode, time: new Date(stamp.time * 1000) };
  for (const wheel of wheels.filter(({ filename }) => isStampedBefore(filename, now))) {
    if (isOvertaken(wheel.filename, await lookups.installable(wheel.project, index), now)) return true;
    if (await lookups.refusal({ ...wheel, index })) return true;
  }
  return false;
}

function standIn(state: RunState, { job, ordinal }: JobState, prepared: Prepared, from: string): Decision {
  const wheels = wheelsStandingIn(job, state.pipeline, prepared.wheels);
  if (wheels.length > 0) {
    return { ordinal, status: 'cached', reason: `Taken from ${from}.`, result: resultWith(state, wheels) };
  }
  const held = new Set(prepared.wheels.map(({ project, index }) => (index ? `${project} in ${index}` : project)));
  const message =
    `${from} has no wheel for this job, only ${[...held].join(', ')}. ` +
    'If one of those is its wheel, name it in `project` and `index`; if not, leave the job out with --only.';
  return { ordinal, status: 'failed', failure: { code: 'no-wheel', message } };
}

function resultWith({ plan }: RunState, wheels: readonly WheelInfo[]): JobResult {
  const outputs = { wheels: wheels.map((wheel) => WheelInfo.parse(wheel)), installed: [] };
  return { startedAt: plan.startedAt, seconds: 0, phases: {}, outputs };
}

function sameWheels(some: readonly WheelInfo[], others: readonly WheelInfo[]): boolean {
  return some.every((wheel) => others.some(({ sha256 }) => sha256 === wheel.sha256));
}
