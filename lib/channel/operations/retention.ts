// Chooses what a prune removes. The functions are pure, so the choice can be made again if another writer changes a
// record.
import { compareVersions } from '../../wheels';
import { channelKeys } from '../layout';
import {
  byProject,
  type Entry,
  isInstallable,
  isListed,
  type KnownProject,
  lastRelease,
  type Project,
} from '../records/project';
import { arrivalOf, type Release } from '../records/release';
import { publicVersion } from '../versions';

export interface Retention {
  /** Only what was last released before this time, in milliseconds, may go. */
  readonly cutoff: number;
  /** How many of the newest builds stay, whatever their age. */
  readonly keep: number;
  /** The ids of the releases that have nothing left to write. */
  readonly settled: ReadonlySet<string>;
  /** The keys of the wheels that stay whatever their age and version, from `wheelsInUse`. */
  readonly inUse: ReadonlySet<string>;
}

/**
 * Of `releases`, newest first, the wheels that someone is about to ask for. For each project, those are in its newest
 * release, in the newest that has no yanked wheel, and in the newest of each pipeline, whose next run takes over what
 * has not changed. They are also in any release that is unfinished.
 */
export function wheelsInUse(
  releases: readonly Release[],
  projects: readonly KnownProject[],
  settled: ReadonlySet<string>,
): Set<string> {
  const withdrawn = new Set(
    projects.flatMap(({ ref, record }) =>
      record.entries.filter((entry) => !isInstallable(entry)).map((entry) => channelKeys.wheel({ ...entry, ...ref })),
    ),
  );
  const taken = new Set<string>();
  const inUse = new Set<string>();
  for (const { id, state, wheels, provenance } of releases) {
    if (state === 'refused') continue;
    const isUsable = !wheels.some((wheel) => withdrawn.has(channelKeys.wheel(wheel)));
    const roles = ['newest', ...(isUsable ? ['usable'] : []), ...(provenance ? [`of ${provenance.pipeline}`] : [])];
    for (const project of byProject(wheels)) {
      const places = roles.map((role) => `${channelKeys.project(project)} ${role}`);
      if (settled.has(id) && places.every((place) => taken.has(place))) continue;
      if (settled.has(id)) for (const place of places) taken.add(place);
      for (const wheel of project.wheels) inUse.add(channelKeys.wheel(wheel));
    }
  }
  return inUse;
}

/** The files of one version, with those of the same release that differ from it only in their local label. */
export interface Build {
  readonly version: string;
  readonly entries: Entry[];
  releasedAt: number;
}

/** The builds of a project that go, and those that stay although they are too old. */
export function judgeBuilds(
  { ref, record }: KnownProject,
  { cutoff, keep, settled, inUse }: Retention,
): { expired: Build[]; spared: Build[] } {
  // A build that an unfinished release is still adding to is not deleted, and does not count among those that are kept.
  const builds = buildsOf(record).filter(({ entries }) =>
    entries.every((entry) => settled.has(entry.release) && settled.has(lastRelease(entry).release)),
  );
  const kept = new Set([
    ...builds.slice(0, keep),
    ...builds.filter(({ entries }) => entries.some((entry) => inUse.has(channelKeys.wheel({ ...entry, ...ref })))),
    builds.find(({ entries }) => entries.some(isInstallable)),
    builds.toSorted((a, b) => b.releasedAt - a.releasedAt)[0],
  ]);
  const old = builds.filter(({ releasedAt }) => releasedAt < cutoff);
  return { expired: old.filter((build) => !kept.has(build)), spared: old.filter((build) => kept.has(build)) };
}

/** Highest version first. */
function buildsOf({ entries }: Project): Build[] {
  const builds = new Map<string, Build>();
  let previous: { version: string; build: Build } | undefined;
  for (const entry of entries.filter(isListed).reverse()) {
    const key = `${publicVersion(entry.version)} ${entry.release}`;
    const twin = previous && compareVersions(previous.version, entry.version) === 0 ? previous.build : undefined;
    const build = twin ?? builds.get(key) ?? { version: entry.version, entries: [], releasedAt: 0 };
    build.entries.push(entry);
    build.releasedAt = Math.max(build.releasedAt, Date.parse(lastRelease(entry).at));
    if (!builds.has(key)) builds.set(key, build);
    previous = { version: entry.version, build };
  }
  return [...new Set(builds.values())];
}

/** Of `releases`, newest first, those whose dated folder and fixtures go: the newest of each project stay. */
export function expiredReleases(releases: readonly Release[], { cutoff, keep, settled }: Retention): Release[] {
  const newerCounts = new Map<string, number>();
  const expired: Release[] = [];
  for (const release of releases) {
    if (!settled.has(release.id) || release.prunedAt || !(release.folder || release.fixtures)) continue;
    const subjects = new Set([...release.wheels.map(channelKeys.project), ...(release.fixtures ? ['fixtures'] : [])]);
    const isAmongNewest = [...subjects].some((subject) => (newerCounts.get(subject) ?? 0) < keep);
    for (const subject of subjects) newerCounts.set(subject, (newerCounts.get(subject) ?? 0) + 1);
    if (!isAmongNewest && Date.parse(arrivalOf(release)) < cutoff) expired.push(release);
  }
  return expired;
}
