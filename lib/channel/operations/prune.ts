import { mapConcurrently, remembered } from '../../base/collections';
import { InputError } from '../../base/errors';
import { updateRecord } from '../../store/records';
import type { Store } from '../../store/store';
import { compareVersions } from '../../wheels/version';
import { migrate } from '../earlier/migrate';
import { channelKeys, locateFixtures, locateWheel, namesUnder, type ProjectRef, REQUESTS } from '../layout';
import { updateOverview } from '../pages/overview/update';
import { changeProject } from '../pages/write';
import { allReleases, settledReleaseIds } from '../records/history';
import {
  allProjects,
  byProject,
  type Entry,
  isInstallable,
  isListed,
  type KnownProject,
  lastRelease,
  type Project,
  publicVersion,
  readProject,
  revise,
} from '../records/project';
import { arrivalOf, Release } from '../records/release';
import { commitFilesOf, locateCopy } from './dated-folder';

/** A build is deleted only if it is both older than `olderThanDays` and not among the newest `keep`. */
export interface PruneOptions {
  /** By default, a build of any age may be deleted. */
  readonly olderThanDays?: number;
  /** How many builds to keep of each project in each index. The default is 1. */
  readonly keep?: number;
  readonly dryRun?: boolean;
  readonly now?: Date;
}

export interface PruneReport {
  readonly dryRun: boolean;
  readonly wheels: { index?: string; filename: string; size: number }[];
  /** The releases that lost their dated folder or their fixtures. */
  readonly releases: { id: string; folder?: string; fixtures: boolean }[];
  /** Builds that are past `olderThanDays`, and stay because they are a project's newest. */
  readonly spared: { index?: string; project: string; version: string; ageDays: number }[];
}

const DAY = 86_400_000;

export async function prune(store: Store, options: PruneOptions): Promise<PruneReport> {
  const { olderThanDays, keep = 1, dryRun = false, now = new Date() } = checked(options);

  // Everything is read before anything is written: one unreadable record stops the prune with nothing deleted.
  const settled = new Set(await settledReleaseIds(store));
  const releases = await allReleases(store);
  const found = await mapConcurrently(await allProjects(store), REQUESTS, async (ref) => {
    const record = await readProject(store, ref);
    return record ? [{ ref, record }] : [];
  });
  const projects = found.flat();
  const cutoff = olderThanDays === undefined ? Number.POSITIVE_INFINITY : now.getTime() - olderThanDays * DAY;
  const rules = { cutoff, keep, settled, inUse: wheelsInUse(releases, projects, settled) };

  if (!dryRun) await migrate(store);
  const outcomes = await mapConcurrently(projects, REQUESTS, async ({ ref, record }) => {
    let verdict = judgeBuilds({ ref, record }, rules);
    if (dryRun) return { ref, verdict, record };
    const buried = await changeProject(store, ref, (current) => {
      if (!current) return current;
      verdict = judgeBuilds({ ref, record: current }, rules);
      return withTombstones(current, verdict.expired, now);
    });
    return { ref, verdict, record: buried };
  });
  const expired = expiredReleases(releases, rules);
  if (!dryRun) {
    await updateOverview(
      store,
      outcomes.flatMap(({ ref, record }) => (record ? { ref, record } : [])),
    );
    await mapConcurrently(expired, REQUESTS, (release) => buryRelease(store, release, now));
    const buried = [...releases.filter(({ prunedAt }) => prunedAt), ...expired];
    await mapConcurrently(await remainsOf(store, outcomes, buried), REQUESTS, (key) => store.delete(key));
  }

  return {
    dryRun,
    wheels: outcomes.flatMap(({ ref: { index }, verdict }) =>
      verdict.expired.flatMap(({ entries }) => entries).map(({ filename, size }) => ({ index, filename, size })),
    ),
    releases: expired.map(({ id, folder, fixtures }) => ({ id, folder, fixtures: fixtures !== undefined })),
    spared: outcomes.flatMap(({ ref, verdict }) =>
      (olderThanDays === undefined ? [] : verdict.spared).map(({ version, releasedAt }) => ({
        ...ref,
        version,
        ageDays: Math.floor((now.getTime() - releasedAt) / DAY),
      })),
    ),
  };
}

function checked(options: PruneOptions): PruneOptions {
  const { olderThanDays, keep } = options;
  if (olderThanDays === undefined && keep === undefined) {
    throw new InputError('Say what to prune: give --older-than DAYS, --keep COUNT, or both.');
  }
  if (olderThanDays !== undefined && !(olderThanDays >= 0)) {
    throw new InputError(`The age to prune at must be 0 days or more, not ${olderThanDays}.`);
  }
  if (keep !== undefined && !(Number.isInteger(keep) && keep >= 1)) {
    throw new InputError(`The number of builds to keep must be 1 or more, not ${keep}: the newest always stays.`);
  }
  return options;
}

function withTombstones(project: Project, builds: readonly Build[], now: Date): Project {
  const doomed = new Set(builds.flatMap(({ entries }) => entries));
  const prunedAt = now.toISOString();
  return revise(
    project,
    project.entries.map((entry) => (doomed.has(entry) ? { ...entry, prunedAt } : entry)),
  );
}

async function buryRelease(store: Store, release: Release, now: Date): Promise<void> {
  await updateRecord(store, channelKeys.release(release.id), Release, (current = release) =>
    current.prunedAt ? current : { ...current, prunedAt: now.toISOString() },
  );
}

/**
 * The files of pruned wheels and releases that are still stored, including any that an earlier prune left when it
 * crashed. No other file is ever deleted: one that nothing lists may belong to a publish that is under way.
 */
export async function remainsOf(
  store: Store,
  projects: readonly { ref: ProjectRef; record?: Project }[],
  prunedReleases: readonly Release[],
): Promise<string[]> {
  const dead = new Map<string, string[]>();
  const add = (folder: string, files: readonly { key: string }[]): void => {
    for (const { key } of files) remembered(dead, folder, () => []).push(key);
  };
  for (const { ref, record } of projects) {
    const wheels = (record?.entries ?? []).filter((entry) => !isListed(entry)).map((entry) => ({ ...entry, ...ref }));
    for (const wheel of wheels) add(channelKeys.files(ref.index), Object.values(locateWheel(store, wheel)));
  }
  for (const release of prunedReleases) {
    const { folder, wheels } = release;
    add(channelKeys.allFixtures, Object.values(locateFixtures(store, release) ?? {}));
    if (folder === undefined) continue;
    add(`${folder}/`, [...commitFilesOf(folder, release), ...wheels.map((wheel) => locateCopy(store, folder, wheel))]);
  }
  const remains = await mapConcurrently(dead, REQUESTS, async ([folder, keys]) => {
    const stored = new Set((await namesUnder(store, folder)).map((name) => folder + name));
    return keys.filter((key) => stored.has(key));
  });
  return remains.flat();
}

/** What a prune chooses by. The choice is pure, so it can be made again if another writer changes a record. */
interface Retention {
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
function wheelsInUse(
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
interface Build {
  readonly version: string;
  readonly entries: Entry[];
  releasedAt: number;
}

/** The builds of a project that go, and those that stay although they are too old. */
function judgeBuilds(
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
function expiredReleases(releases: readonly Release[], { cutoff, keep, settled }: Retention): Release[] {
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
