// How a finished release is found again: by id, by date, as `latest`, and by what its wheels were built from.
import * as z from 'zod';
import { mapConcurrently } from '../../base/collections';
import { Digest } from '../../base/digest';
import { codeOf, InputError } from '../../base/errors';
import { readRecord, updateRecord } from '../../store/records';
import type { Store, StoredFile } from '../../store/store';
import { channelCommand } from '../install/lines';
import { channelKeys, HEADERS, locateFixtures, locateLocks, namesUnder, REQUESTS, releaseIdsOfMarks } from '../layout';
import { prunedAmong, yankedAmong, yankNote } from './project';
import { asBuilt, channelRecord, compareReleases, Release, ReleasedWheel, ReleaseRef } from './release';

const PlacedFile = z.object({ key: z.string(), ...Digest.shape });
export const FixturesPointer = channelRecord(ReleaseRef.extend({ archive: PlacedFile, manifest: PlacedFile }));
const Build = channelRecord(ReleaseRef.extend({ wheels: z.array(ReleasedWheel) }));

export function readRelease(store: Store, id: string): Promise<Release | undefined> {
  return readRecord(store, channelKeys.release(id), Release);
}

/** A damaged record is for `verify` to report. It does not stop a publish that has no other use for it. */
export function unlessDamaged<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error) => {
    if (codeOf(error) !== 'bad-record') throw error;
    return undefined;
  });
}

export async function allReleaseIds(store: Store): Promise<string[]> {
  const names = await namesUnder(store, channelKeys.releases);
  return names.filter((name) => name.endsWith('.json')).map((name) => decodeURIComponent(name.replace(/\.json$/, '')));
}

/** Newest first. */
export async function allReleases(store: Store): Promise<Release[]> {
  const releases = await mapConcurrently(await allReleaseIds(store), REQUESTS, (id) => readRelease(store, id));
  return releases.flatMap((release) => release ?? []).sort((a, b) => compareReleases(b, a));
}

/**
 * The releases that have nothing left to write, oldest code first. Pointers such as `latest.json` already take account of
 * them.
 */
export async function settledReleaseIds(store: Store, date?: string): Promise<string[]> {
  return releaseIdsOfMarks(await namesUnder(store, channelKeys.dateMarks(date)));
}

/** `yanked` are those of its `wheels` that are yanked. */
export type RecentRelease = Release & { readonly yanked: readonly ReleasedWheel[] };

export async function recentReleases(store: Store, limit: number, upTo?: string): Promise<RecentRelease[]> {
  const ids = await settledReleaseIds(store);
  const end = upTo === undefined ? ids.length : ids.indexOf(upTo) + 1;
  const releases = await mapConcurrently(ids.slice(0, end).slice(-limit).reverse(), REQUESTS, (id) =>
    readRelease(store, id),
  );
  const wheels = releases.flatMap((release) => release?.wheels ?? []);
  const yanked = new Set((await yankedAmong(store, wheels)).map(channelKeys.wheel));
  return releases.flatMap((release) =>
    release ? { ...release, yanked: release.wheels.filter((wheel) => yanked.has(channelKeys.wheel(wheel))) } : [],
  );
}

/**
 * Writes the pointers by which a finished release is found. The date mark comes last, and shows that all are written.
 */
export async function announce(store: Store, release: Release): Promise<void> {
  const ref = ReleaseRef.parse(release);
  const fixtures = locateFixtures(store, release);
  await mapConcurrently(buildsOf(release), REQUESTS, ([key, wheels]) => recordBuild(store, key, { ...ref, wheels }));
  if (fixtures) {
    const pointer = FixturesPointer.parse({ ...ref, ...fixtures });
    await updateRecord(store, channelKeys.latestFixtures, FixturesPointer, (current) => newer(current, pointer));
  }
  await updateRecord(store, channelKeys.latest, ReleaseRef, (current) => newer(current, ref));
  await store.create(channelKeys.dateMark(release), '', HEADERS.text);
}

function newer<Ref extends ReleaseRef>(current: Ref | undefined, ours: Ref): Ref {
  return current && compareReleases(current, ours) >= 0 ? current : ours;
}

/**
 * The wheels of a release by build key. If two jobs share a key, as cells that differ only in their index do, the first
 * job's wheels are used. The evidence is left out, since a run that takes these wheels tests them for itself.
 */
function buildsOf(release: Release): Map<string, ReleasedWheel[]> {
  const wheels = release.wheels.flatMap(({ evidence, ...wheel }) => asBuilt(wheel));
  const builds = new Map<string, ReleasedWheel[]>();
  for (const { buildKey, job } of wheels) {
    if (buildKey === undefined || builds.has(buildKey)) continue;
    builds.set(
      buildKey,
      wheels.filter((wheel) => wheel.buildKey === buildKey && wheel.job === job),
    );
  }
  return builds;
}

/** A later release that holds only some of a build's wheels does not shrink the record of what the job makes. */
async function recordBuild(store: Store, buildKey: string, build: z.infer<typeof Build>): Promise<void> {
  await updateRecord(store, channelKeys.build(buildKey), Build, (current) => {
    const known = new Set(current?.wheels.map(channelKeys.wheel));
    return build.wheels.every((wheel) => known.has(channelKeys.wheel(wheel))) ? current : newer(current, build);
  });
}

export async function findBuild(store: Store, buildKey: string): Promise<ReleasedWheel[] | undefined> {
  const build = await readRecord(store, channelKeys.build(buildKey), Build);
  return build && (await prunedAmong(store, build.wheels)).length === 0 ? build.wheels : undefined;
}

/** The lock of the job that built the wheels under this key, from the release that recorded them. */
export async function findBuildLock(store: Store, buildKey: string): Promise<StoredFile | undefined> {
  const build = await readRecord(store, channelKeys.build(buildKey), Build);
  const release = build && (await readRelease(store, build.id));
  return release && locateLocks(store, release).get(build.wheels[0]?.job ?? '');
}

/** A release that is done and still whole, by `latest`, a date (the newest of that day) or its id. */
export async function findRelease(store: Store, wanted: string): Promise<Release> {
  const id = await releaseIdOf(store, wanted);
  const release = id === undefined ? undefined : await readRelease(store, id);
  const fail = (what: string) => new InputError(`${what} See ${channelCommand('list', store.location, '--releases')}.`);
  if (!release) {
    if (wanted === 'latest') throw new InputError(`${store.location} has no releases.`);
    throw fail(`${store.location} has no release "${wanted}". Give "latest", a date as YYYY-MM-DD, or a release's id.`);
  }
  if (release.state === 'refused') throw fail(`Release ${id} was refused: ${release.reason}`);
  if (release.state === 'pending') {
    throw new InputError(
      `Release ${id} is unfinished. Finish it with ${channelCommand('verify', store.location, '--repair')}.`,
    );
  }
  const [pruned] = await prunedAmong(store, release.wheels);
  if (pruned) throw fail(`Release ${id} is no longer whole: ${pruned.filename} was pruned.`);
  if (release.prunedAt) throw fail(`Release ${id} was pruned.`);
  return release;
}

export interface UsableRelease {
  readonly release: Release;
  /** A sentence for each release that was passed over, or else for each yanked wheel of this one. */
  readonly warnings: string[];
}

/** As `findRelease`, but `latest` and a date pass over releases that hold a yanked wheel, as installers would. */
export async function findUsableRelease(store: Store, wanted: string): Promise<UsableRelease> {
  const newest = await findRelease(store, wanted);
  const yanks = (await yankedAmong(store, newest.wheels)).map(yankNote);
  if (yanks.length === 0 || wanted === newest.id) {
    return { release: newest, warnings: yanks.map((yank) => `In release ${newest.id}, ${yank}.`) };
  }
  const warnings = [`Release ${newest.id} was passed over, because ${yanks[0]}.`];
  for (const id of (await settledReleaseIds(store, isDate(wanted) ? wanted : undefined)).reverse()) {
    const release = id === newest.id ? undefined : await readRelease(store, id);
    if (!release || release.prunedAt || (await prunedAmong(store, release.wheels)).length > 0) continue;
    const [yanked] = await yankedAmong(store, release.wheels);
    if (!yanked) return { release, warnings };
    warnings.push(`Release ${id} was passed over, because ${yankNote(yanked)}.`);
  }
  throw new InputError(
    `Every release of ${store.location}${isDate(wanted) ? ` on ${wanted}` : ''} holds a wheel that is yanked or pruned. ` +
      `In the newest, ${yanks[0]}. To use that release all the same, give its id, ${newest.id}.`,
  );
}

const isDate = (text: string): boolean => /^\d{4}-\d\d-\d\d$/.test(text);

async function releaseIdOf(store: Store, wanted: string): Promise<string | undefined> {
  if (wanted.toLowerCase() === 'latest') return (await readRecord(store, channelKeys.latest, ReleaseRef))?.id;
  if (isDate(wanted)) return (await settledReleaseIds(store, wanted)).at(-1);
  return wanted;
}
