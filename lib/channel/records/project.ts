import * as z from 'zod';
import { groupBy, mapConcurrently } from '../../base/collections';
import { oneLine } from '../../base/text';
import { readRecord } from '../../store/records';
import type { Store } from '../../store/store';
import { compareVersions } from '../../wheels/version';
import { WheelInfo } from '../../wheels/wheel-info';
import { projectOfFormat1 } from '../earlier/format-1';
import { channelKeys, type IndexedWheel, type IndexName, namesUnder, type ProjectRef, REQUESTS } from '../layout';
import { arrivalOf, channelRecord, type Release, type ReleasedWheel } from './release';

/** Weakest first. */
const TESTING = ['untested', 'cpu-only', 'tested'] as const;

/** A wheel in its project's record. Its audit is in the record of its release, which keeps this one small. */
export const Entry = WheelInfo.omit({ audit: true }).extend({
  uploadedAt: z.iso.datetime(),
  /** The release that first listed it. */
  release: z.string(),
  /** The last release that held it too, as a nightly does when this project has not changed. Age counts from here. */
  renewed: z.object({ release: z.string(), at: z.iso.datetime() }).optional(),
  testing: z.enum(TESTING),
  /** The reason, which may be empty. */
  yanked: z.string().optional(),
  /** When the wheel was pruned. The entry then stays as a tombstone, so that its name is never listed again. */
  prunedAt: z.iso.datetime().optional(),
});
export type Entry = z.infer<typeof Entry>;

/** `projects/<project>.json`. The entries are kept in version order, so that no reader has to sort them. */
export const Project = channelRecord(z.compile(z.object({ rev: z.int(), entries: z.array(Entry) })), projectOfFormat1);
export type Project = z.infer<typeof Project>;

export interface KnownProject {
  readonly ref: ProjectRef;
  readonly record: Project;
}

export const isListed = (entry: Entry) => entry.prunedAt === undefined;
export const isInstallable = (entry: Entry) => isListed(entry) && entry.yanked === undefined;
export const lastRelease = (entry: Entry) => entry.renewed ?? { release: entry.release, at: entry.uploadedAt };

export function findEntry(project: Project | undefined, { filename }: { filename: string }): Entry | undefined {
  return project?.entries.find((entry) => entry.filename === filename);
}

export function readProject(store: Store, ref: ProjectRef): Promise<Project | undefined> {
  return readRecord(store, channelKeys.project(ref), Project);
}

/** The next revision; or `project` itself, if `entries` are the ones that it has. */
export function revise(project: Project, entries: Entry[]): Project {
  const same = entries.length === project.entries.length && entries.every((entry, i) => entry === project.entries[i]);
  return same ? project : { rev: project.rev + 1, entries };
}

/** Adds a release's wheels to the record. One that is there already keeps its bytes, and stays yanked or pruned. */
export function withRelease(current: Project | undefined, release: Release, wheels: ReleasedWheel[]): Project {
  const project = current ?? { rev: 0, entries: [] };
  const entries = [...project.entries];
  for (const wheel of wheels) {
    const entry = newEntry(release, wheel);
    const present = entries.find(({ filename }) => filename === wheel.filename);
    if (present) entries[entries.indexOf(present)] = renew(present, entry, release.state === 'pending');
    else entries.splice(sortedPlace(entries, entry), 0, entry);
  }
  return revise(project, entries);
}

function newEntry(release: Release, wheel: ReleasedWheel): Entry {
  const tested = release.provenance?.cpuOnly ? 'cpu-only' : 'tested';
  return Entry.parse({
    ...wheel,
    uploadedAt: arrivalOf(release),
    release: release.id,
    testing: wheel.testedBy.length > 0 ? tested : 'untested',
  });
}

/** A release that is being published renews an entry whatever its clock says, which keeps a prune away from the file. */
function renew(entry: Entry, { release, uploadedAt, testing }: Entry, isPending: boolean): Entry {
  const last = lastRelease(entry);
  const isLater = isPending && release !== last.release && release !== entry.release;
  const at = Date.parse(uploadedAt) > Date.parse(last.at) ? uploadedAt : last.at;
  const isBetterTested = TESTING.indexOf(testing) > TESTING.indexOf(entry.testing);
  if (!isListed(entry) || !(isLater || isBetterTested)) return entry;
  return { ...entry, ...(isLater && { renewed: { release, at } }), ...(isBetterTested && { testing }) };
}

function sortedPlace(entries: readonly Entry[], { version, filename }: Entry): number {
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    const other = entries[middle] as Entry;
    if ((compareVersions(other.version, version) || (other.filename < filename ? -1 : 1)) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The wheels of each project in each index. */
export function byProject<Wheel extends ProjectRef>(wheels: readonly Wheel[]): (ProjectRef & { wheels: Wheel[] })[] {
  return Array.from(groupBy(wheels, channelKeys.project).values(), (group) => {
    const { index, project } = group[0] as Wheel;
    return { index, project, wheels: group };
  });
}

export async function allIndexes(store: Store): Promise<IndexName[]> {
  return [undefined, ...(await namesUnder(store, channelKeys.indexes))];
}

export async function allProjects(store: Store): Promise<ProjectRef[]> {
  const perIndex = await mapConcurrently(await allIndexes(store), REQUESTS, async (index) =>
    (await namesUnder(store, channelKeys.projects(index)))
      .filter((name) => /^[a-z0-9-]+\.json$/.test(name))
      .map((name) => ({ index, project: name.replace(/\.json$/, '') })),
  );
  return perIndex.flat();
}

/** Every entry of these projects, yanked and pruned ones too. A project may be named more than once. */
export async function allEntries(store: Store, refs: readonly ProjectRef[]): Promise<(Entry & ProjectRef)[]> {
  const perProject = await mapConcurrently(byProject(refs), REQUESTS, async (ref) =>
    ((await readProject(store, ref))?.entries ?? []).map((entry) => ({ ...entry, index: ref.index })),
  );
  return perProject.flat();
}

async function withEntries(store: Store, wheels: readonly IndexedWheel[]) {
  const found = await mapConcurrently(byProject(wheels), REQUESTS, async (group) => {
    const project = await readProject(store, group);
    return group.wheels.map((wheel) => ({ wheel, entry: findEntry(project, wheel) }));
  });
  return found.flat();
}

/** The wheels that were pruned. */
export async function prunedAmong(store: Store, wheels: readonly IndexedWheel[]): Promise<IndexedWheel[]> {
  return (await withEntries(store, wheels)).flatMap(({ wheel, entry }) => (entry?.prunedAt ? wheel : []));
}

export type YankedWheel = IndexedWheel & { readonly yanked: string };

/** The wheels that are yanked, each with its reason. */
export async function yankedAmong(store: Store, wheels: readonly IndexedWheel[]): Promise<YankedWheel[]> {
  return (await withEntries(store, wheels)).flatMap(({ wheel, entry }) =>
    entry?.yanked === undefined ? [] : { ...wheel, yanked: entry.yanked },
  );
}

/** `demo-1-py3-none-any.whl is yanked (wrong sums)` */
export function yankNote({ filename, yanked }: Pick<YankedWheel, 'filename' | 'yanked'>): string {
  return `${filename} is yanked${yanked && ` (${oneLine(yanked, Infinity)})`}`;
}

/** `1.0` of `1.0+cu121`. */
export const publicVersion = (version: string) => version.replace(/\+.*/, '');

/** Whether `==pin` matches `version`. As in pip, a pin without a local label matches every label. */
export function matchesPin(version: string, pin: string): boolean {
  return compareVersions(pin.includes('+') ? version : publicVersion(version), pin) === 0;
}
