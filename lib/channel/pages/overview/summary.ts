// What the overview page shows of a project and of a release. Neither summary grows with the channel.
import * as z from 'zod';
import { groupBy } from '../../../base/collections';
import { AuditSummary, parseWheelFilename } from '../../../wheels';
import { channelKeys } from '../../layout';
import { TestGpu, testedGpus } from '../../records/evidence';
import { Entry, isInstallable, isListed, type KnownProject, lastRelease } from '../../records/project';
import { evidenceOf, type Release, ReleaseRef } from '../../records/release';
import { publicVersion } from '../../versions';

const MOST_YANKS = 5;
const Commits = z.record(z.string(), z.string());

/** The files of one version that run on the same GPUs. One line installs whichever of them fits the machine. */
export const BuildSummary = z.object({
  version: z.string(),
  /** Whether the index also holds this version with a local label, which `==` would prefer. */
  hasLabelledTwin: z.boolean(),
  /** `<python>-<abi>-<platform>` of each file. */
  tags: z.array(z.string()),
  requiresPython: z.string().optional(),
  /** Of the largest file. */
  size: z.int(),
  /** Absent if the files were published before wheels were audited. */
  audit: AuditSummary.pick({ kernels: true, driverCuda: true, jitCuda: true }).optional(),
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
  /** Of the newest version that is not yanked. */
  builds: z.array(BuildSummary),
  /** The newest few. `what` is a version, or a file's name if other files of that version are not yanked. */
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
  { ref: { index, project }, record }: KnownProject,
  releaseOf: (id: string) => Promise<Release | undefined>,
): Promise<ProjectSummary> {
  const listed = record.entries.filter(isListed);
  const files = await Promise.all(newestEntries(listed).map((entry) => withHistory({ ...entry, index }, releaseOf)));
  const builds = groupBy(files, ({ version, audit }) =>
    JSON.stringify([version, BuildSummary.shape.audit.parse(audit)]),
  );
  return {
    index,
    project,
    rev: record.rev,
    wheels: listed.length,
    builds: Array.from(builds.values(), (group) => summariseBuild(group, listed)).reverse(),
    yanks: yanksOf(listed),
  };
}

/** The highest version that is not yanked, with those of the same release that differ only in their local label. */
function newestEntries(entries: readonly Entry[]): Entry[] {
  const newest = entries.findLast(isInstallable);
  const isNewest = ({ version, release }: Entry) =>
    version === newest?.version ||
    (release === newest?.release && publicVersion(version) === publicVersion(newest.version));
  return entries.filter((entry) => isInstallable(entry) && isNewest(entry));
}

/** An entry with what the first and the last release that hold it have recorded. */
async function withHistory(entry: Entry & { index?: string }, releaseOf: (id: string) => Promise<Release | undefined>) {
  const releases = await Promise.all([...new Set([entry.release, lastRelease(entry).release])].map(releaseOf));
  const records = releases.flatMap((release) => {
    const wheel = release?.wheels.find((other) => channelKeys.name(other) === channelKeys.name(entry));
    return release && wheel ? { release, wheel } : [];
  });
  return {
    ...entry,
    audit: records.findLast(({ wheel }) => wheel.audit)?.wheel.audit,
    evidence: records.flatMap(({ release, wheel }) => evidenceOf(release, wheel)),
    commits: records.find(({ release }) => release.provenance)?.release.provenance?.commits ?? {},
  };
}

type File = Awaited<ReturnType<typeof withHistory>>;

function summariseBuild(files: File[], listed: readonly Entry[]): BuildSummary {
  const newest = files.reduce((a, b) => (Date.parse(b.uploadedAt) > Date.parse(a.uploadedAt) ? b : a));
  const evidence = files.flatMap((file) => file.evidence);
  return BuildSummary.parse({
    ...newest,
    hasLabelledTwin: listed.some(({ version }) => version.startsWith(`${newest.version}+`)),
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
  return Array.from(reasons, ([what, reason]) => ({ what, reason }))
    .slice(-MOST_YANKS)
    .reverse();
}
