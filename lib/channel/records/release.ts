import * as z from 'zod';
import { Digest, Sha256 } from '../../base/digest';
import { inFormat, type Upgrade } from '../../store/records';
import type { LocalFile, StoredFile } from '../../store/store';
import { WheelInfo } from '../../wheels/wheel-info';
import { releaseOfFormat1 } from '../earlier/format-1';
import { Code } from './code';
import { Figures, WheelEvidence } from './evidence';

/** Every record of a channel has the same format. One of format 1 is read through `fromFormat1`. */
export function channelRecord<Schema extends z.ZodType>(schema: Schema, fromFormat1: Upgrade = (same) => same): Schema {
  return inFormat(2, schema, fromFormat1);
}

export const ReleasedWheel = WheelInfo.extend({
  /** The variant index that lists it; absent for the channel's own. */
  index: z.string().optional(),
  /** The job that built it. */
  job: z.string().optional(),
  /** A hash of the sources and settings that it was built from, by which a later run finds it again. */
  buildKey: Sha256.optional(),
  /** The commit of each git source that it was compiled from, where that is not the commit of its release. */
  builtFrom: z.record(z.string(), z.string()).optional(),
  /** The other jobs of its run that built these very bytes, as each cell of a Python matrix may. */
  alsoBuiltBy: z.array(z.object({ job: z.string().optional(), buildKey: Sha256.optional() })).optional(),
  /** The test jobs that installed these bytes and passed; none for a wheel published by hand. */
  testedBy: z.array(z.string()),
  /** What each of those tests showed. */
  evidence: z.array(WheelEvidence).optional(),
});
export type ReleasedWheel = z.infer<typeof ReleasedWheel>;

/** The wheel once for each job that built it. */
export function asBuilt({ alsoBuiltBy = [], ...wheel }: ReleasedWheel): ReleasedWheel[] {
  return [wheel, ...alsoBuiltBy.map((builder) => ({ ...wheel, ...builder }))];
}

/** The run that a release came from. It travels with the release when that is promoted. */
export const Provenance = z.object({
  pipeline: z.string(),
  runId: z.string(),
  /** Git source to commit. */
  commits: z.record(z.string(), z.string()),
  /** What places it among other releases. */
  code: Code.optional(),
  /** GPU jobs ran without a GPU (`--cpu`). Such a release never reaches S3. */
  cpuOnly: z.boolean(),
  tests: z.array(
    z.object({
      job: z.string(),
      passed: z.int().optional(),
      image: z.string().optional(),
      gpu: z.string().optional(),
      figures: Figures.optional(),
    }),
  ),
  /** What each of its jobs had installed. */
  locks: z.array(z.object({ job: z.string(), ...Digest.shape })).optional(),
});
export type Provenance = z.infer<typeof Provenance>;

/** `releases/<id>.json`: files that are listed together or not at all. */
export const Release = channelRecord(
  z.object({
    id: z.string(),
    state: z.enum(['pending', 'done', 'refused']),
    /** Why it was refused. */
    reason: z.string().optional(),
    /** It was refused because installers would have taken its wheels in place of newer code. */
    behind: z.boolean().optional(),
    createdAt: z.iso.datetime(),
    /** Its place in this channel: higher for newer code. Read it through `rankOf`. */
    rank: z.int().optional(),
    /** `YYYY-MM-DD`: the day that the run belongs to. */
    date: z.iso.date(),
    datedFolder: z.boolean(),
    wheels: z.array(ReleasedWheel),
    /** A run's merged fixtures as a gzipped tar archive, and the list of what is in it. */
    fixtures: z
      .object({
        archive: Digest,
        manifest: Digest,
      })
      .optional(),
    provenance: Provenance.optional(),
    /** When it came here from another channel; `createdAt` and `date` stay those of its run. */
    promotedAt: z.iso.datetime().optional(),
    /** What its publisher should know, such as a version that sorted below the newest in its index. */
    warnings: z.array(z.string()).optional(),
    /** The name of its dated folder, once it is done. */
    folder: z.string().optional(),
    /** When its dated folder and fixtures were pruned. Its wheels have tombstones of their own. */
    prunedAt: z.iso.datetime().optional(),
  }),
  releaseOfFormat1,
);
export type Release = z.infer<typeof Release>;

export interface ReleaseRequest
  extends Omit<Release, 'state' | 'reason' | 'behind' | 'rank' | 'warnings' | 'folder' | 'prunedAt'> {
  /** Where the bytes of a wheel, a METADATA file, a fixture file or a lock are now. */
  locate(file: { readonly sha256: string; readonly size: number }): LocalFile | StoredFile;
}

/** What is needed to sort releases. */
export const ReleaseRef = channelRecord(Release.pick({ id: true, createdAt: true, rank: true }));
export type ReleaseRef = z.infer<typeof ReleaseRef>;

/** Ranks are on the scale of milliseconds since the epoch, so that a release without one can go by its time. */
export function rankOf({ rank, createdAt }: ReleaseRef): number {
  return rank ?? Date.parse(createdAt);
}

/** Oldest code first. */
export function compareReleases(a: ReleaseRef, b: ReleaseRef): number {
  return rankOf(a) - rankOf(b) || Number(a.id > b.id) - Number(a.id < b.id);
}

/** When the release came to this channel: the upload time of its wheels, and the start of its age. */
export function arrivalOf(release: Release): string {
  return release.promotedAt ?? release.createdAt;
}
