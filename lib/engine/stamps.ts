import { groupBy, remembered } from '../base/collections';
import { type Code, compareCode } from '../channel/records/code';
import type { Release } from '../channel/records/release';
import { sourcesUsedBy } from '../plan/select';
import type { JobNode } from '../records/plan';
import type { JobTask } from '../records/task';
import { normalizeProject } from '../wheels/names';
import { stampTimeOf } from '../wheels/version';
import type { Lookups } from './lookups';
import { codeOfRun } from './rights';
import type { JobState, RunState } from './state';

/** A file of the channel that has a stamp. `time` is in seconds since the epoch. */
interface Stamped {
  readonly project: string;
  readonly time: number;
  /** The release that first listed it. */
  readonly release: string;
  readonly isPruned: boolean;
}

type ReadRelease = (id: string) => Promise<Release | undefined>;

/** No key holds the time, so unchanged files make no new version. */
export function stampOf(state: RunState, current: JobState): JobTask['stamp'] {
  const mode = state.graph.channel.stamp;
  return mode && { mode, time: current.progress.stampTime ?? ownTime(state, current.job) };
}

/**
 * Records the times that must differ from the commits' own. Call it once `prepare` has passed. Choosing them all at that
 * moment keeps the cells of a job at one version, whatever is published while they run.
 */
export async function chooseStamps(state: RunState, { channel, readBlob }: Lookups): Promise<void> {
  const mode = state.graph.channel.stamp;
  if (!mode || !channel || !state.prepared || !state.graph.isPublishable) return;
  const listed = await channel.everListed(state.wheelJobs.map(({ job }) => job.index));
  const stamped = listed.flatMap(({ project, filename, release, prunedAt }): Stamped[] => {
    const time = stampTimeOf(filename, mode);
    return time ? [{ project, release, time: time.getTime() / 1000, isPruned: prunedAt !== undefined }] : [];
  });
  const projects = groupBy(
    stamped.sort((a, b) => b.time - a.time),
    ({ project }) => project,
  );
  const releases = new Map<string, ReturnType<ReadRelease>>();
  const read: ReadRelease = (id) => remembered(releases, id, () => channel.release(id));
  let code: Code | undefined;

  for (const { job, progress } of state.wheelJobs) {
    const own = ownTime(state, job);
    const files: Stamped[] = [];
    for (const group of projects.values()) {
      const [highest] = group;
      if (highest && highest.time >= own && (await builds(job, highest, read))) files.push(...group);
    }
    if (files.length === 0) continue;
    code ??= await codeOfRun(state, readBlob);
    const names = upstreamSources(state, job);
    const sources = Object.fromEntries(Object.entries(code.sources).filter(([name]) => names.includes(name)));
    const isDated = commitTimes(state, job).every((time) => time !== undefined);
    const time = await timeAmong(files, { own, isDated, code: { ...code, sources } }, read);
    if (time !== own) progress.stampTime = time;
  }
}

/** A time above that of all older code, or else a free one. The same commits get the same time again. */
async function timeAmong(
  files: readonly Stamped[],
  { own, isDated, code }: { own: number; isDated: boolean; code: Code },
  read: ReadRelease,
): Promise<number> {
  const byTime = groupBy(
    files.toSorted((a, b) => b.time - a.time),
    ({ time }) => time,
  );
  let time = own;
  for (const [taken, group] of byTime) {
    if (taken < own) break;
    const release = await read((group[0] as Stamped).release);
    const age = compareCode(code, release?.provenance?.code);
    if (age === 'older') continue;
    if (age === 'same' && isDated && !group.some(({ isPruned }) => isPruned)) return taken;
    time = taken + 1;
    break;
  }
  while (byTime.has(time)) time--;
  return time;
}

/** A job need not name its project. What it built before tells which is its own. */
async function builds(job: JobNode, { project, release }: Stamped, read: ReadRelease): Promise<boolean> {
  if (project === normalizeProject(job.project ?? job.name)) return true;
  const wheels = (await read(release))?.wheels ?? [];
  return wheels.some((wheel) => wheel.project === project && wheel.job?.split('[')[0] === job.name);
}

/** The time of the newest commit. A folder has no commit time, so the time of the run stands in. */
function ownTime(state: RunState, job: JobNode): number {
  const started = Math.floor(Date.parse(state.plan.startedAt) / 1000);
  return Math.max(...commitTimes(state, job).map((time) => time ?? started));
}

/** A job with no source is like one with a folder. */
function commitTimes(state: RunState, job: JobNode): (number | undefined)[] {
  const times = upstreamSources(state, job).map((name) => state.prepared?.sources[name]?.commitTime);
  return times.length > 0 ? times : [undefined];
}

/** The sources of a job and of all that it needs. Any of them changes the bytes, and so must change the name. */
function upstreamSources(state: RunState, { id }: JobNode): string[] {
  return [...sourcesUsedBy(state.upstreamOf([state.get(id)]).map(({ job }) => job))];
}
