import { mapConcurrently } from '../../base/concurrency';
import { InputError } from '../../base/errors';
import { updateRecord } from '../../store/records';
import type { Store } from '../../store/store';
import { channelKeys, locateFixtures, namesUnder, type ProjectRef, REQUESTS } from '../layout';
import { updateOverview } from '../pages/overview/update';
import { changeProject } from '../pages/write';
import { allReleases, settledReleaseIds } from '../records/history';
import { allProjects, isListed, type Project, readProject, revise } from '../records/project';
import { Release } from '../records/release';
import { commitFilesOf, locateCopy } from './dated-folder';
import { type Build, expiredReleases, judgeBuilds, wheelsInUse } from './retention';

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
  const add = (folder: string, keys: string[]) => {
    if (keys.length > 0) dead.set(folder, [...(dead.get(folder) ?? []), ...keys]);
  };
  for (const { ref, record } of projects) {
    const wheels = (record?.entries ?? []).filter((entry) => !isListed(entry)).map((entry) => ({ ...entry, ...ref }));
    add(channelKeys.files(ref.index), [...wheels.map(channelKeys.wheel), ...wheels.map(channelKeys.sidecar)]);
  }
  for (const release of prunedReleases) {
    const { folder, wheels } = release;
    add(
      channelKeys.allFixtures,
      Object.values(locateFixtures(store, release) ?? {}).map(({ key }) => key),
    );
    if (folder === undefined) continue;
    const files = [...commitFilesOf(folder, release), ...wheels.map((wheel) => locateCopy(store, folder, wheel))];
    add(
      `${folder}/`,
      files.map(({ key }) => key),
    );
  }
  const remains = await mapConcurrently(dead, REQUESTS, async ([folder, keys]) => {
    const stored = new Set((await namesUnder(store, folder)).map((name) => folder + name));
    return keys.filter((key) => stored.has(key));
  });
  return remains.flat();
}
