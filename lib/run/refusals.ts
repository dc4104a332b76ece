// What would keep a run from publishing or a job from starting, and can be seen without a GPU.
import { isPrerelease } from '../wheels';
import type { WheelInfo } from '../wheels/wheel-info';
import { findClash } from './clashes';
import type { Lookups } from './lookups';
import { type Failure, type JobTask, Manifest } from './records';
import type { JobState, RunState } from './state';
import { billedMinutes } from './usage';

/** Why the wheels that a job built could not be published, whatever the tests say. */
export async function refuseWheels(state: RunState, built: JobState, lookups: Lookups): Promise<Failure | undefined> {
  if (!state.plan.publish) return undefined;
  for (const wheel of built.result?.outputs.wheels ?? []) {
    const message =
      refusePrerelease(state, wheel) ??
      refuseTwin(state, built, wheel) ??
      (await refuseName(state, built, wheel, lookups));
    if (message) return { code: 'unpublishable', message };
  }
  return undefined;
}

function refusePrerelease({ plan, pipeline }: RunState, { filename, version }: WheelInfo): string | undefined {
  if (pipeline.channels.get(plan.channel)?.prereleases !== false || !isPrerelease(version)) return undefined;
  return (
    `${filename} is a pre-release, which the channel ${plan.channel} does not take. ` +
    `Build a final version, or set channels.${plan.channel}.prereleases to true.`
  );
}

function refuseTwin(state: RunState, built: JobState, wheel: WheelInfo): string | undefined {
  const twin = state.jobs.find(
    ({ job, result, succeeded }) =>
      succeeded &&
      job.index === built.job.index &&
      result?.outputs.wheels.some(({ filename, sha256 }) => filename === wheel.filename && sha256 !== wheel.sha256),
  );
  return (
    twin &&
    `${twin.job.id} and ${built.job.id} both built ${wheel.filename}, with different bytes. ` +
      'Give each its own `index` or its own version.'
  );
}

async function refuseName(
  { plan, pipeline }: RunState,
  { job }: JobState,
  wheel: WheelInfo,
  lookups: Lookups,
): Promise<string | undefined> {
  const refusal = await lookups.refusal({ ...wheel, index: job.index });
  if (!refusal) return undefined;
  return pipeline.channels.get(plan.channel)?.stamp === 'none'
    ? `${refusal} To give each commit a version of its own, set channels.${plan.channel}.stamp to dev or local.`
    : `${refusal} The stamp comes from the time of the commit, so a new commit gets a new name.`;
}

/** Why a task cannot start with so few GPU minutes left. */
export function refuseBudget({ gpu, timeoutSeconds }: JobTask, minutesLeft: number): Failure | undefined {
  const minutes = billedMinutes(timeoutSeconds);
  if (!gpu || minutes <= minutesLeft) return undefined;
  const message =
    `It may take ${minutes} GPU minutes, and ${Math.max(0, minutesLeft)} of maxGpuMinutes are left. ` +
    'Shorten its timeout, or raise maxGpuMinutes.';
  return { code: 'budget', message };
}

/** Why these fixtures cannot share a folder. */
export async function refuseFixtures(
  fixtures: readonly Pick<JobTask['fixtures'][number], 'job' | 'manifest'>[],
  lookups: Lookups,
): Promise<Failure | undefined> {
  if (fixtures.length < 2) return undefined;
  const manifests = await Promise.all(
    fixtures.map(async ({ job, manifest }) => ({
      job,
      manifest: Manifest.parse(JSON.parse((await lookups.readBlob(manifest)).toString())),
    })),
  );
  const message = findClash(manifests);
  return message === undefined ? undefined : { code: 'fixture-clash', message };
}
