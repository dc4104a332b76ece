// What the overview page shows of a project and of a release. Only the list of yanks grows with the channel.
import * as z from 'zod';
import { groupBy, remembered } from '../../../base/collections';
import type { Store } from '../../../store/store';
import { parseWheelFilename, wheelsAmong } from '../../../wheels/names';
import { AuditSummary } from '../../../wheels/wheel-info';
import { currentEntries, isLabelledAmong, readRequires, releasesOf, requiresKey } from '../../install/selection';
import { channelKeys } from '../../layout';
import { TestGpu, testedGpus } from '../../records/evidence';
import { Entry, isInstallable, isListed, type KnownProject, publicVersion } from '../../records/project';
import { type Release, ReleaseRef } from '../../records/release';
import { reachOf, suitsMore } from './fit';

/** How many older builds are shown for a project in one index, and how many versions are read to find them. */
const OLDER = { shown: 4, read: 40 };
/** Up to this many versions in a row are all read, even if the two at the ends suit the same machines. */
const SHORT_STRETCH = 4;
const Commits = z.record(z.string(), z.string());

/** The files of one version that run on the same GPUs. One line installs whichever of them fits the machine. */
export const BuildSummary = z.object({
  version: z.string(),
  /** Whether the index also holds this version with a local label, which `==` would prefer. */
  hasLabelledTwin: z.boolean(),
  /** `<python>-<abi>-<platform>` of each file. */
  tags: z.array(z.string()),
  requiresPython: z.string().optional(),
  /** The files' `Requires-Dist` lines. */
  requires: z.array(z.string()),
  /** The first and the last release of each file. */
  releases: z.array(z.string()),
  /** It is shown because it suits machines that no newer build does. */
  isOlder: z.boolean().optional(),
  /** Of the largest file. */
  size: z.int(),
  /** Absent if the files were published before wheels were audited. */
  audit: AuditSummary.pick({
    kernels: true,
    driverCuda: true,
    jitCuda: true,
    cudaLibraries: true,
    torch: true,
  }).optional(),
  /** The oldest manylinux tags that the files' symbols allow. */
  symbolTags: z.array(z.string()),
  testing: Entry.shape.testing,
  /** Whether it is known that none of the tests which installed it imported it. */
  neverImported: z.boolean(),
  gpus: z.array(TestGpu),
  commits: Commits,
  releasedAt: z.iso.datetime(),
});
export type BuildSummary = z.infer<typeof BuildSummary>;

/** One project in one index, as of one revision of its record. */
export const ProjectSummary = z.object({
  index: z.string().optional(),
  project: z.string(),
  rev: z.int(),
  wheels: z.int(),
  sdists: z.int().optional(),
  /** Of the newest version that is not yanked, of the newest that is no pre-release, and a few older ones. */
  builds: z.array(BuildSummary),
  /** Newest first. `what` is a version, or a file's name if other files of that version are not yanked. */
  yanks: z.array(z.object({ what: z.string(), reason: z.string() })),
});
export type ProjectSummary = z.infer<typeof ProjectSummary>;

export const ReleaseSummary = ReleaseRef.extend({
  /** `<project> <version>`, without local labels. */
  holds: z.array(z.string()),
  tests: z.int(),
  cpuOnly: z.boolean(),
  commits: Commits,
});
export type ReleaseSummary = z.infer<typeof ReleaseSummary>;

/** All that the page is made from. */
export const Overview = z.object({ projects: z.array(ProjectSummary), releases: z.array(ReleaseSummary) });
export type Overview = z.infer<typeof Overview>;

export function summariseRelease({ id, createdAt, rank, wheels, fixtures, provenance }: Release): ReleaseSummary {
  const versions = new Set(wheels.map(({ project, version }) => `${project} ${publicVersion(version)}`));
  return {
    id,
    createdAt,
    rank,
    holds: [...versions, ...(fixtures ? ['fixtures'] : [])],
    tests: provenance?.tests.length ?? 0,
    cpuOnly: provenance?.cpuOnly ?? false,
    commits: provenance?.commits ?? {},
  };
}

export async function summariseProject(
  store: Store,
  { ref: { index, project }, record }: KnownProject,
  releaseOf: (id: string) => Promise<Release | undefined>,
): Promise<ProjectSummary> {
  const files = record.entries.filter(isListed);
  const listed = wheelsAmong(files);
  const requirements = new Map<string, Promise<string[]>>();
  const buildsOf = async (entries: readonly Entry[]): Promise<BuildSummary[]> => {
    const files = await Promise.all(entries.map((entry) => withHistory({ ...entry, index }, releaseOf)));
    const alike = groupBy(files, ({ version, audit }) =>
      JSON.stringify([version, BuildSummary.shape.audit.parse(audit)]),
    );
    const builds = Array.from(alike.values(), async (group) => {
      const key = group.map(requiresKey).join();
      const requires = await remembered(requirements, key, () => readRequires(store, { index, project }, group));
      return summariseBuild(group, listed, requires);
    });
    return (await Promise.all(builds)).reverse();
  };

  const installable = listed.filter(isInstallable);
  const current = new Set(currentEntries(installable));
  const builds = await buildsOf([...current]);
  const rest = groupBy(
    installable.filter((entry) => !current.has(entry)),
    ({ version, release }) => `${publicVersion(version)} ${release}`,
  );
  const older = await olderBuilds(builds, [...rest.values()].reverse(), buildsOf);
  return {
    index,
    project,
    rev: record.rev,
    wheels: listed.length,
    sdists: files.length - listed.length || undefined,
    builds: [...builds, ...older],
    yanks: yanksOf(listed),
  };
}

/**
 * The builds among `versions`, which are newest first, that suit a machine which no newer build does. What a project
 * is built for seldom changes, so a long history is searched by halving, and not read whole.
 */
async function olderBuilds(
  current: readonly BuildSummary[],
  versions: readonly Entry[][],
  buildsOf: (entries: readonly Entry[]) => Promise<BuildSummary[]>,
): Promise<BuildSummary[]> {
  const read = new Map<number, BuildSummary[]>();
  const reachAt = async (at: number): Promise<string> => {
    const builds = read.get(at) ?? (await buildsOf(versions[at] ?? []));
    read.set(at, builds);
    return builds.map(reachOf).join();
  };
  const search = async (from: number, to: number): Promise<void> => {
    if (read.size >= OLDER.read) return;
    const isSame = (await reachAt(from)) === (await reachAt(to));
    if (to - from <= 1 || (isSame && to - from >= SHORT_STRETCH)) return;
    const middle = (from + to) >> 1;
    await search(from, middle);
    await search(middle, to);
  };
  if (versions.length > 0) await search(0, versions.length - 1);
  const older: BuildSummary[] = [];
  for (const build of [...read].sort(([a], [b]) => a - b).flatMap(([, builds]) => builds)) {
    if (older.length < OLDER.shown && suitsMore(build, [...current, ...older])) older.push({ ...build, isOlder: true });
  }
  return older;
}

/** An entry with what the first and the last release that hold it have recorded. */
async function withHistory(entry: Entry & { index?: string }, releaseOf: (id: string) => Promise<Release | undefined>) {
  const releases = await Promise.all(releasesOf(entry).map(releaseOf));
  const records = releases.flatMap((release) => {
    const wheel = release?.wheels.find((other) => channelKeys.name(other) === channelKeys.name(entry));
    return release && wheel ? { release, wheel } : [];
  });
  return {
    ...entry,
    audit: records.findLast(({ wheel }) => wheel.audit)?.wheel.audit,
    evidence: records.flatMap(({ wheel }) => wheel.evidence ?? []),
    commits: records.find(({ release }) => release.provenance)?.release.provenance?.commits ?? {},
  };
}

type File = Awaited<ReturnType<typeof withHistory>>;

function summariseBuild(files: File[], listed: readonly Entry[], requires: string[]): BuildSummary {
  const newest = files.reduce((a, b) => (Date.parse(b.uploadedAt) > Date.parse(a.uploadedAt) ? b : a));
  const evidence = files.flatMap((file) => file.evidence);
  return BuildSummary.parse({
    ...newest,
    hasLabelledTwin: isLabelledAmong(newest.version, listed),
    requires,
    releases: [...new Set(files.flatMap(releasesOf))],
    tags: files.map(({ filename }) => parseWheelFilename(filename).tag),
    size: Math.max(...files.map(({ size }) => size)),
    symbolTags: [...new Set(files.flatMap(({ audit }) => audit?.platformTag ?? []))],
    // A build is only as well tested as the least tested of its files.
    testing: Entry.shape.testing.options.find((weakest) => files.some(({ testing }) => testing === weakest)),
    neverImported: evidence.length > 0 && evidence.every(({ use }) => use?.imported === false),
    gpus: testedGpus(evidence),
    releasedAt: newest.uploadedAt,
  });
}

function yanksOf(listed: readonly Entry[]): ProjectSummary['yanks'] {
  const standing = new Set(listed.filter(isInstallable).map(({ version }) => version));
  const reasons = new Map<string, string>();
  for (const { version, filename, yanked } of listed) {
    if (yanked !== undefined) reasons.set(standing.has(version) ? filename : version, yanked);
  }
  return Array.from(reasons, ([what, reason]) => ({ what, reason })).reverse();
}
