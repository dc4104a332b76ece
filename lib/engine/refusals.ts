// What would keep a run from publishing or a job from starting, and can be seen without a GPU.

import { groupBy, mapConcurrently } from '../base/collections';
import { quote } from '../base/text';
import { placed } from '../channel/layout';
import { mayPublishProject, pastLimit } from '../plan/limits';
import type { Failure } from '../records/codes';
import { REQUESTS_AT_ONCE, type ReadBlob } from '../records/layout';
import { findClash } from '../records/result';
import type { JobTask } from '../records/task';
import {
  isSdist,
  parseFilename,
  parseLinuxTag,
  parseTags,
  parseWheelFilename,
  type WheelFilename,
  wheelsAmong,
  withPlainTag,
} from '../wheels/names';
import { strandedPin } from '../wheels/requirements';
import { gpuRefusal } from '../wheels/runs-on';
import { isPrerelease } from '../wheels/version';
import type { WheelInfo } from '../wheels/wheel-info';
import type { Lookups } from './lookups';
import { rightsOf } from './rights';
import type { JobState, RunState } from './state';

/** Why the wheels that a job built could not be published, whatever the tests say. */
export async function refuseWheels(state: RunState, built: JobState, lookups: Lookups): Promise<Failure | undefined> {
  // A run that does not publish is held to this too, so that a pull request fails before the release would.
  const foreign = refuseProject(state, built);
  if (foreign) return { code: 'unpublishable', message: foreign };
  if (!rightsOf(state).publish) return undefined;
  for (const wheel of built.outputs?.wheels ?? []) {
    const message =
      refusePrerelease(state, wheel) ??
      (isSdist(wheel) ? refuseOtherSdist : refuseTwin)(state, built, wheel) ??
      (await refuseName(state, built, wheel, lookups));
    if (message) return { code: 'unpublishable', message };
  }
  return undefined;
}

/** A job reports both a wheel's file name and its project. The channel lists it by the one, and pip goes by the other. */
function refuseProject({ graph: { channel } }: RunState, { job, outputs }: JobState): string | undefined {
  const { projects } = channel;
  if (!projects || job.standIn) return undefined;
  for (const { filename, project } of outputs?.wheels ?? []) {
    const named = parseFilename(filename).project;
    if (!mayPublishProject(projects, named))
      return pastLimit(`The project "${named}" of ${filename}`, 'projects', projects);
    if (project !== named) return `The job reported ${filename} as a wheel of another project, ${quote(project)}.`;
  }
  return undefined;
}

function refusePrerelease({ graph: { channel } }: RunState, { filename, version }: WheelInfo): string | undefined {
  if (channel.prereleases || !isPrerelease(version)) return undefined;
  return (
    `${filename} is a pre-release, which the channel ${channel.name} does not take. ` +
    `Build a final version, or set channels.${channel.name}.prereleases to true.`
  );
}

function refuseTwin(state: RunState, built: JobState, wheel: WheelInfo): string | undefined {
  const twin = state.jobs.find(
    ({ job, outputs, succeeded }) =>
      succeeded &&
      job.index === built.job.index &&
      outputs?.wheels.some(({ filename, sha256 }) => filename === wheel.filename && sha256 !== wheel.sha256),
  );
  return (
    twin &&
    `${twin.job.id} and ${built.job.id} both built ${wheel.filename}, with different bytes. ` +
      'Give each its own `index` or its own version.'
  );
}

/** Each cell makes an sdist, and one of them is published for all. */
function refuseOtherSdist(state: RunState, built: JobState, { filename, sourceDigest }: WheelInfo): string | undefined {
  const other = state.jobs.find(
    ({ outputs, succeeded }) =>
      succeeded && outputs?.wheels.some((file) => file.filename === filename && file.sourceDigest !== sourceDigest),
  );
  return (
    other &&
    `${other.job.id} and ${built.job.id} put different files of the source into ${filename}, and a release has only one. ` +
      "List them all in MANIFEST.in, or in the backend's list of files for the sdist."
  );
}

async function refuseName(
  { graph: { channel } }: RunState,
  built: JobState,
  wheel: WheelInfo,
  lookups: Lookups,
): Promise<string | undefined> {
  if (isSdist(wheel) && (await lookups.channel?.sameSdist(wheel))) return undefined;
  const refusal =
    (await lookups.channel?.refusal(placed(wheel, built.job.index))) ?? (await refuseRetagged(built, wheel, lookups));
  if (!refusal) return undefined;
  return !channel.stamp
    ? `${refusal} To give each commit a version of its own, set channels.${channel.name}.stamp to dev or local.`
    : `${refusal} The stamp comes from the time of the commit, so a new commit gets a new name.`;
}

/**
 * A tag that the job worked out changes with the symbols that the code uses. That must not let other code into a
 * version that is published, where installers would choose between the two files by their tags.
 */
async function refuseRetagged(
  { job, outputs }: JobState,
  wheel: WheelInfo,
  lookups: Lookups,
): Promise<string | undefined> {
  const plain = withPlainTag(wheel.filename);
  const asBuilt = (outputs?.compiled?.wheels ?? []).map(({ filename }) => parseWheelFilename(filename));
  const hadPlainTag = ({ project, tag }: WheelFilename): boolean =>
    project === wheel.project && /-linux_\w+$/.test(tag) && plain.endsWith(`-${tag}.whl`);
  if (!asBuilt.some(hadPlainTag)) return undefined;
  const entries = (await lookups.channel?.installable({ ...wheel, index: job.index })) ?? [];
  const listed = entries.map(({ filename }) => filename);
  const other = !listed.includes(wheel.filename) && listed.find((filename) => withPlainTag(filename) === plain);
  return other
    ? `The channel already has another build of ${wheel.filename}, as ${other}. Publish a new version.`
    : undefined;
}

/**
 * The wheel jobs that require, by an exact version, another wheel of the run whose stamp has changed that version. Only
 * wheels that a test installs together count: otherwise the pin may well mean a release on another index.
 */
export async function refuseStranded(state: RunState, lookups: Lookups): Promise<[JobState, Failure][]> {
  const mode = state.graph.channel.stamp;
  if (!mode) return [];
  const wheelsOf = ({ job, outputs, succeeded }: JobState): WheelInfo[] =>
    wheelsAmong((succeeded && !job.standIn && outputs?.wheels) || []);
  const groups = state.jobs.flatMap(({ job }) => (job.kind === 'test' ? [job.needs] : []));
  const refusals = await mapConcurrently(state.wheelJobs, REQUESTS_AT_ONCE, async (built) => {
    const beside = new Set(groups.filter((needs) => needs.includes(built.job.id)).flat());
    const installed = [...beside].flatMap((id) => wheelsOf(state.get(id)));
    for (const wheel of wheelsOf(built)) {
      const siblings = installed.filter(({ project }) => project !== wheel.project);
      const message = siblings.length > 0 && strandedPin(wheel, await lookups.readBlob(wheel.metadata), siblings, mode);
      if (message) return [[built, { code: 'unpublishable', message }] satisfies [JobState, Failure]];
    }
    return [];
  });
  return refusals.flat();
}

/** Why a test would show nothing on its machine: the GPU that it is known to have can run none of a wheel's kernels. */
export function refuseGpu({ kind, gpu, machine, wheels, settings }: JobTask): Failure | undefined {
  const { model: name, capability } = machine.gpus ?? {};
  if (kind !== 'test' || !gpu || capability === undefined) return undefined;
  // The test installs one wheel of each project, and which one depends on its Python, which is not known yet.
  for (const candidates of groupBy(wheels, ({ project }) => project).values()) {
    const refusals = candidates.map((wheel) => gpuRefusal(wheel, { name, capability }, settings.allow));
    if (refusals[0] && refusals.every(Boolean)) return { code: 'unsupported-gpu', message: refusals[0] };
  }
  return undefined;
}

/** Why a job with no image could not load a wheel: the glibc that it is known to get is too old. */
export function refuseGlibc({ machine, wheels, settings }: JobTask): Failure | undefined {
  const own = settings.image === undefined ? machine.instance?.glibc : undefined;
  if (own === undefined) return undefined;
  for (const candidates of groupBy(wheels, ({ project }) => project).values()) {
    const needed = Math.min(...candidates.map(glibcNeeded));
    if (needed <= own) continue;
    const message =
      `${candidates[0]?.filename} needs glibc 2.${needed}, and a job with no image has 2.${own} on ${machine.name}. ` +
      'Build the wheel in a manylinux image, or give this job an "image" as new as the machine that built it.';
    return { code: 'install', message };
  }
  return undefined;
}

/** Installers go by a wheel's manylinux tag. One that has a plain tag installs anywhere, and then fails to load. */
function glibcNeeded({ filename, audit }: WheelInfo): number {
  const { platforms } = parseTags(parseWheelFilename(filename).tag);
  const promised = platforms.flatMap((platform) => parseLinuxTag(platform)?.glibc ?? []);
  return promised.length > 0 ? Math.min(...promised) : (parseLinuxTag(audit?.platformTag ?? '')?.glibc ?? 0);
}

/** Why these fixtures cannot share a folder. */
export async function refuseFixtures(
  fixtures: readonly Pick<JobTask['fixtures'][number], 'job' | 'manifest'>[],
  readBlob: ReadBlob,
): Promise<Failure | undefined> {
  const message = await findClash(fixtures, readBlob);
  return message === undefined ? undefined : { code: 'fixture-clash', message };
}
