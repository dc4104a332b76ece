// Gives each release its rank, which is its place in the order of the channel's code. That happens once, before any of
// its wheels is listed. `latest`, dates, `prune`, `promote` and the baselines of benchmarks then all go by rank.
// If two releases are listed at the same moment and the older code has the higher stamp, installers take the older code
// until the next run gives the newer code a higher stamp.
import { readRecord, readVersioned, swapRecord, untilSwapped } from '../../store/records';
import type { Store } from '../../store/store';
import { compareVersions } from '../../wheels/version';
import { channelKeys } from '../layout';
import { type Age, compareCode } from './code';
import { readRelease, settledReleaseIds, unlessDamaged } from './history';
import { allEntries, isInstallable, publicVersion } from './project';
import { compareReleases, type Release, type ReleasedWheel, ReleaseRef, rankOf } from './release';

/** A release's rank; or why it gets none, and is refused. */
export type Placement = { readonly rank: number } | { readonly behind: string };

/** The least distance from one newest release to the next. It leaves room for older code that is published later. */
const GAP = 60_000;
/** How many releases of other projects are read, in search of one to compare with. */
const MOST_PASSED = 30;

/** Places a recorded release. Of several that are placed at once, each is compared with those that came before it. */
export function place(store: Store, release: Release): Promise<Placement> {
  return untilSwapped(`${store.location}/${channelKeys.front}`, async () => {
    const { record: front, version } = await readVersioned(store, channelKeys.front, ReleaseRef);
    if (front?.id === release.id) return { value: { rank: rankOf(front) } };
    const newest = await newestRef(store, front);
    const older = await placeAsOlder(store, release, newest);
    if (older) return { value: older };
    const { id, createdAt, provenance } = release;
    const rank = Math.max(Date.parse(createdAt), provenance?.code?.sequence ?? 0, newest ? rankOf(newest) + GAP : 0);
    const won = await swapRecord(store, channelKeys.front, ReleaseRef, version, { id, createdAt, rank });
    return won ? { value: { rank } } : undefined;
  });
}

/** Why `place` would refuse a release, as far as can be told before writing. */
export async function foreseeBehind(store: Store, release: Release): Promise<string | undefined> {
  const placement = release.provenance?.code && (await placeAsOlder(store, release, await readNewest(store)));
  return placement && 'behind' in placement ? placement.behind : undefined;
}

/** The release with the highest rank. Unlike `latest`, it may be unfinished. */
export async function readNewest(store: Store): Promise<ReleaseRef | undefined> {
  return newestRef(store, await readRecord(store, channelKeys.front, ReleaseRef));
}

/** There is no `front` until a release has been given a rank. */
async function newestRef(store: Store, front: ReleaseRef | undefined): Promise<ReleaseRef | undefined> {
  const latest = await readRecord(store, channelKeys.latest, ReleaseRef);
  return [front ?? [], latest ?? []].flat().sort(compareReleases).at(-1);
}

/** Undefined if no release has newer code than this one. */
async function placeAsOlder(store: Store, ours: Release, newest?: ReleaseRef): Promise<Placement | undefined> {
  let offered: Offered | undefined;
  let ceiling: number | undefined;
  let floor: { rank: number; age: Age } | undefined;
  let passed = 0;
  for await (const theirs of newestFirst(store, newest)) {
    if (theirs.id !== ours.id && areComparable(ours, theirs)) {
      // The version of a wheel that is yanked or pruned holds nothing back.
      if (comesBefore(ours, theirs)) offered ??= await offeredBeside(store, ours);
      const rival = { ...theirs, wheels: theirs.wheels.filter((wheel) => offered?.installs(wheel) ?? true) };
      const age = ageOf(ours, rival);
      if (offered && comesBefore(ours, rival)) {
        const behind = age === 'older' && ours.provenance?.code && whyBehind(ours, rival, offered);
        if (behind) return { behind };
        [ceiling, floor] = [rankOf(theirs), undefined];
        continue;
      }
      floor ??= { rank: rankOf(theirs), age };
      // Wheels that were published by hand say nothing of the code in the releases before them.
      if (theirs.provenance || !ours.provenance) break;
    }
    if (++passed > MOST_PASSED) break;
  }
  if (ceiling === undefined) return undefined;
  if (!floor) return { rank: ceiling - GAP };
  // The same code may come every night, and halving the room each time would soon use it up.
  const rank = floor.age === 'same' ? floor.rank + 1 : Math.ceil((floor.rank + ceiling) / 2);
  return { rank: Math.min(rank, ceiling - 1) };
}

/** Most often the first is enough, so the others are listed only when they are asked for. */
async function* newestFirst(store: Store, newest?: ReleaseRef): AsyncGenerator<Release> {
  if (!newest) return;
  const read = async (id: string) => (await unlessDamaged(readRelease(store, id))) ?? [];
  // Its own record gets its rank a moment after the pointer does.
  for (const first of [await read(newest.id)].flat()) yield { ...first, rank: rankOf(newest) };
  for (const id of (await settledReleaseIds(store)).reverse()) if (id !== newest.id) yield* [await read(id)].flat();
}

function areComparable(ours: Release, theirs: Release): boolean {
  if (ours.provenance && ours.provenance.pipeline === theirs.provenance?.pipeline) return true;
  const projects = new Set(ours.wheels.map(({ project }) => project));
  return theirs.wheels.some(({ project }) => projects.has(project));
}

function ageOf(ours: Release, theirs: Release): Age {
  return compareCode(ours.provenance?.code, theirs.provenance?.code, byVersion(ours, theirs));
}

function comesBefore(ours: Release, theirs: Release): boolean {
  const age = ageOf(ours, theirs);
  if (age !== 'same') return age === 'older';
  const sequenceOf = (release: Release) => release.provenance?.code?.sequence ?? 0;
  return (byVersion(ours, theirs) || sequenceOf(ours) - sequenceOf(theirs)) < 0;
}

/** 1 if some project's version is higher in our release and none is lower, and -1 for the reverse. Stamps do not count. */
function byVersion(ours: Release, theirs: Release): number {
  const versionIn = ({ wheels }: Release, project: string) =>
    highest(
      wheels
        .filter((wheel) => wheel.project === project)
        .map(({ version }) => publicVersion(version).replace(/\.dev\d{14}$/, '.dev0')),
    );
  const signs = [...new Set(ours.wheels.map(({ project }) => project))].map((project) => {
    const [our, their] = [versionIn(ours, project), versionIn(theirs, project)];
    return our && their ? Math.sign(compareVersions(our, their)) : 0;
  });
  return Number(signs.includes(1)) - Number(signs.includes(-1));
}

/** Older code may be published, but not where installers would take it in place of newer code. */
function whyBehind(ours: Release, newer: Release, offered: Offered): string | undefined {
  for (const wheel of ours.wheels.filter((wheel) => !offered.has(wheel))) {
    const rivals = newer.wheels.filter((other) => channelKeys.project(other) === channelKeys.project(wheel));
    const version = highest(rivals.map(({ version }) => version));
    if (version === undefined || compareVersions(wheel.version, version) <= 0) continue;
    return (
      `Release ${newer.id} has newer code, or code that this release's branch lacks, and installers would take ` +
      `${wheel.project} ${wheel.version} in place of its ${version}. Build a commit that includes that code, or ` +
      `use another channel. To go back on purpose, yank ${wheel.project}==${version}.`
    );
  }
  return undefined;
}

function highest(versions: readonly string[]): string | undefined {
  return versions.toSorted(compareVersions).at(-1);
}

/** What the channel holds of one release's projects. */
interface Offered {
  has(wheel: ReleasedWheel): boolean;
  /** False only for a wheel that is known to be yanked or pruned. */
  installs(wheel: ReleasedWheel): boolean;
}

async function offeredBeside(store: Store, { wheels }: Release): Promise<Offered> {
  const entries = new Map((await allEntries(store, wheels)).map((entry) => [channelKeys.name(entry), entry]));
  return {
    has: (wheel) => entries.has(channelKeys.name(wheel)),
    installs(wheel) {
      const entry = entries.get(channelKeys.name(wheel));
      return !entry || isInstallable(entry);
    },
  };
}
