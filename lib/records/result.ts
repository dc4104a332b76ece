// What an attempt leaves behind, and what of that a run believes.

import * as z from 'zod';
import { Digest, Sha256 } from '../base/digest';
import { Standing } from '../channel/records/code';
import { Accepted } from '../channel/records/evidence';
import { WheelInfo, WheelUse } from '../wheels/wheel-info';
import { CompilerUse } from './caches';
import { Failure, JobWarning } from './codes';
import { type ReadBlob, runRecord, texts } from './layout';
import { readJson } from './lock';
import { Speed } from './speed';

/** What lets a pass outlast a change to files that its job never opened. */
export const Listing = z.object({
  /** A hash of all that a job can learn of a source without opening a file: names, modes and the targets of links. */
  outline: Sha256,
  /** Its `SourceFiles`. */
  files: Digest,
  /** Some file mentions `incbin`, by which an object can hold a file that the compiler cache never sees. */
  embeds: z.boolean().optional(),
});

export const Snapshot = z.object({
  /** A gzipped tar archive of the source. */
  archive: Digest,
  /** A hash of what the source is, never of the archive's bytes. */
  identity: Sha256,
  /** The identity that earlier releases gave the same source, where that differs. Channels hold keys made from it. */
  formerIdentity: Sha256.optional(),
  listing: Listing.optional(),
  /** For a source that is not git, the first 40 digits of its identity. */
  commit: z.string(),
  /** Seconds since the epoch; absent for a `path`. */
  commitTime: z.int().optional(),
  /** For a git source, its `CommitLog`. */
  log: Digest.optional(),
  /** For a git source, where its commit is. A run that cannot publish may not have found out. */
  standing: Standing.optional(),
  /** For a whole git checkout: a hash of all that its archive was made from. */
  checkout: Sha256.optional(),
  /** It holds files in C, C++, CUDA, Cython or Rust. */
  compiles: z.boolean().optional(),
  /** For a source that takes whatever is checked out in a folder: that branch, or else that commit. */
  checkedOut: z.string().optional(),
});
export type Snapshot = z.infer<typeof Snapshot>;

/** What jobs take from the machine on which `prepare` ran. On AWS that is not the machine with the GPUs. */
export const HostFacts = z.object({
  platform: z.string(),
  python: z.string().optional(),
  /** The model of the GPUs. */
  gpu: z.string().optional(),
  gpuCount: z.int().optional(),
  driver: z.string().optional(),
  /** pip's indexes, without credentials. */
  indexUrls: z.array(z.string()),
  /** A hash of each variable that every job inherits and that says where packages come from. */
  packageVariables: texts.optional(),
  /** A hash of each variable and compiler that only a job with no image takes from the machine. */
  toolchain: texts.optional(),
  /** A hash of each file of the machine that a job's `env` tells pip or uv to read, by its path. */
  files: texts.optional(),
});
export type HostFacts = z.infer<typeof HostFacts>;

/** What `prepare` pins, once, for every other job of the run. */
export const Prepared = z.object({
  sources: z.record(z.string(), Snapshot),
  /** Each image as written, to the reference that pins it by digest. */
  images: texts,
  /** Secret name to something that changes with its value and does not give it away. */
  secretVersions: texts,
  host: HostFacts,
  /** In a `from` run: the published wheels, checked and copied to blobs. */
  wheels: z.array(WheelInfo.extend({ job: z.string().optional(), index: z.string().optional() })),
  /** If it was told to read a pipeline file: its `text` or else its `problem`, and whether the commit may be published. */
  description: z
    .object({ text: Digest.optional(), problem: z.string().optional(), mayPublish: z.boolean() })
    .optional(),
});
export type Prepared = z.infer<typeof Prepared>;

/** A folder as a gzipped tar archive, with a `Manifest` that can be read without it. */
export const Tree = z.object({ archive: Digest, manifest: Digest });
export type Tree = z.infer<typeof Tree>;

export const Manifest = z.object({
  entries: z.array(
    z.object({
      path: z.string(),
      type: z.enum(['file', 'folder', 'link']),
      mode: z.int(),
      /** Of a file's bytes, or of a link's target. */
      sha256: Sha256.optional(),
    }),
  ),
});
export type Manifest = z.infer<typeof Manifest>;

const CacheKeys = z.object({ cache: Sha256, compile: Sha256.optional() });

/** The hashes under which a job's work is found again. */
export const Keys = z.object({
  /** A hash of each thing that the cache key holds, by name, to tell the user which of them changed. */
  inputs: texts,
  /** Finds a pass in the cache. */
  cache: Sha256,
  /** Finds, in the cache, a wheel job's wheels as they were before their label and stamp. */
  compile: Sha256.optional(),
  /** The same two with only the outline of each source. They find the passes whose files had other contents. */
  outline: CacheKeys.optional(),
  /** In a replay: the same without the pins, under which an ordinary run may have had these very packages. */
  unpinned: CacheKeys.extend({ outline: CacheKeys.optional() }).optional(),
  /** Finds a wheel job's wheels in a channel. */
  build: Sha256,
  /** The build key from the `formerIdentity` of sources, if any has one. It misses things that a build can see. */
  looseBuild: Sha256.optional(),
  /** The build keys under which the first release may have published the same wheels. */
  formerBuilds: z.array(Sha256).optional(),
});
export type Keys = z.infer<typeof Keys>;

/** What a wheel job compiled and repaired, before any label, stamp or pin was written into it. */
export const Compiled = z.object({
  /** Each is a blob. */
  wheels: z.array(
    Digest.extend({
      filename: z.string(),
      /** A dependency that the job downloaded. It is never repaired, labelled or stamped. */
      foreign: z.boolean().optional(),
    }),
  ),
  /** The sdist that the job's command left beside them, if one is wanted. */
  sdist: Digest.optional(),
  /** The build file that mentions CUDA, if one does. A wheel without kernels is then refused. */
  cudaSource: z.string().optional(),
  /** The flag by which the build asked for the very processor of its machine, such as `-march=native`. */
  nativeFlag: z.string().optional(),
  /** The wheels come from the channel, so they are checked as they are. */
  published: z.boolean().optional(),
  /** The version of each needed wheel that was installed during the build, by project. A pin may name it. */
  against: texts,
  /** `$RESULT_FILE` */
  result: Digest.optional(),
  /** The lock of the attempt that compiled them. */
  lock: Digest.optional(),
  /** What that attempt had `Opened` by then. */
  opened: Digest.optional(),
  /** The commit of each of its sources. */
  commits: texts.optional(),
});
export type Compiled = z.infer<typeof Compiled>;

/** What later jobs and the channel take from a job that passed. */
export const Outputs = z.object({
  /** The wheels that it built, and its sdist. Each, and its metadata, is a blob. */
  wheels: z.array(WheelInfo),
  /** The SHA-256 of each wheel that it installed. */
  installed: z.array(Sha256),
  fixture: Tree.optional(),
  /** `$RESULT_FILE` */
  result: Digest.optional(),
  compiled: Compiled.optional(),
  prepared: Prepared.optional(),
  /** For a shard: the seconds that each of its tests took, by a hash of the test's id. */
  durations: Digest.optional(),
});
export type Outputs = z.infer<typeof Outputs>;

/** How many tests ended in each way, and the first few failures. */
export const Tests = z.object({
  passed: z.int(),
  failed: z.int(),
  skipped: z.int(),
  failures: z.array(z.object({ name: z.string(), message: z.string() })),
  /** The few commonest reasons for a skip, commonest first. */
  skipReasons: z.array(z.object({ reason: z.string(), count: z.int() })).optional(),
});
export type Tests = z.infer<typeof Tests>;

/** What it takes to judge the shards of a cell together. */
export const Share = z.object({
  /** Each call of pytest: a hash of the ids that it collected and of how it divided them, their number, and its own. */
  calls: z.array(z.object({ hash: z.string(), collected: z.int(), kept: z.int() })),
  /** What the shards together must meet. */
  somePassed: z.boolean().optional(),
  minPassed: z.int().optional(),
  maxSkipped: z.string().optional(),
  /** The shard had a GPU and never used it, which fails the cell if that is true of every shard. */
  isIdle: z.boolean().optional(),
});
export type Share = z.infer<typeof Share>;

/** One attempt at one job. It passed if it has no `failure`. */
export const JobResult = z.object({
  failure: Failure.optional(),
  startedAt: z.iso.datetime(),
  seconds: z.number(),
  /** The build is known never to have had a machine. Without this, 0 seconds means that nobody knows. */
  neverStarted: z.boolean().optional(),
  /** Seconds spent in each phase of the runner. */
  phases: z.record(z.string(), z.number()),
  outputs: Outputs,
  /** The key of the whole log in the work store. */
  log: z.string().optional(),
  /** The last lines of the log of a failed attempt. */
  logTail: z.string().optional(),
  tests: Tests.optional(),
  /** For a shard, its part in the tests of its cell. */
  share: Share.optional(),
  /** The groups that it ran, of those into which a plugin such as pytest-split divided the tests. They count from 1. */
  groups: z.array(z.object({ group: z.int(), of: z.int() })).optional(),
  /** In a probe, how the command ended each time that it was run again. */
  repeats: z.array(z.enum(['passes', 'fails'])).optional(),
  gpu: z
    .object({
      model: z.string(),
      count: z.int(),
      driver: z.string(),
      cuda: z.string().optional(),
      capability: z.string().optional(),
    })
    .optional(),
  /** What `nvidia-smi` showed of the job's GPUs while the command ran. Absent if it showed nothing. */
  gpuUse: z
    .object({
      used: z.boolean(),
      /** The most memory in use on one GPU, beyond what was in use before the command. */
      peakMemoryMiB: z.number().optional(),
      /** The highest utilisation of one GPU, from 0 to 100. */
      peakUtilisation: z.number().optional(),
    })
    .optional(),
  /** For a test, what its command did with each wheel that it installed. */
  wheelUse: z.array(WheelUse.extend({ sha256: Sha256, filename: z.string() })).optional(),
  /** What would have failed the attempt, had its `allow` not listed the code. */
  accepted: z.array(Accepted).optional(),
  /** What its benchmarks measured. */
  speed: Speed.optional(),
  /** Its `Lock`. Absent if it never had an environment. */
  lock: Digest.optional(),
  /** What it `Opened` of its sources. Without this, all of them count. */
  opened: Digest.optional(),
  /** What did not fail the attempt, but someone should look at. */
  warnings: z.array(JobWarning).optional(),
  /** The job's `artifacts` and its JUnit files, as a gzipped tar archive. */
  artifacts: Digest.optional(),
  cacheDirs: Digest.optional(),
  /** Absent if nothing was compiled through the compiler cache. */
  compilerUse: CompilerUse.optional(),
  /** On AWS. */
  build: z.object({ id: z.string(), url: z.string() }).optional(),
});
export type JobResult = z.infer<typeof JobResult>;

/** The result as a runner writes it, under its own attempt. Nothing in it is believed until it has been collected. */
export const RunnerResult = runRecord(
  JobResult.extend({
    /** The whole log, which is one of `stored`. */
    log: Digest.optional(),
    /** The files that the runner has stored beside this record. */
    stored: z.array(Digest),
  }),
);
export type RunnerResult = z.infer<typeof RunnerResult>;

/**
 * `runs/<id>/frozen/<attempt>-<ordinal>.json`: how an attempt ended, as the run counts it. No runner can write here. A
 * result that stands in for a job, which then has no attempt, is frozen as its attempt 0.
 */
export const Frozen = runRecord(
  z.object({
    result: JobResult,
    /**
     * What kept the attempt from leaving a result, where that decides what comes next. With `no-quota`, its machine will
     * never take it. With `crowded`, its machine had no place for it just then. With `no-spot`, there was no spot
     * machine for it, though there may be one on demand.
     */
    loss: z.enum(['no-quota', 'no-spot', 'crowded', 'stopped']).optional(),
    /** Pinned by digest. */
    image: z.string().optional(),
    keys: Keys.optional(),
    /** Where a result that stands in was found, and what to tell the user of that. */
    origin: z.enum(['cache', 'channel']).optional(),
    reason: z.string().optional(),
  }),
);
export type Frozen = z.infer<typeof Frozen>;

/** Each blob that a job left, once. */
export function blobsOf(outputs: Partial<Outputs>, ...others: (Digest | undefined)[]): Digest[] {
  const { wheels = [], compiled, prepared, fixture, result, durations } = outputs;
  const blobs = [
    ...[...wheels, ...(prepared?.wheels ?? [])].flatMap((wheel) => [wheel, wheel.metadata]),
    ...Object.values(prepared?.sources ?? {}).flatMap(({ archive, log, listing }) =>
      [archive, log ?? [], listing?.files ?? []].flat(),
    ),
    ...(compiled?.wheels ?? []),
    ...[
      prepared?.description?.text,
      compiled?.sdist,
      compiled?.result,
      compiled?.lock,
      compiled?.opened,
      fixture?.archive,
      fixture?.manifest,
      result,
      durations,
      ...others,
    ].filter((blob) => blob !== undefined),
  ];
  return [...new Map(blobs.map(({ sha256, size }) => [sha256, { sha256, size }])).values()];
}

/** Says why these fixtures cannot be merged into one folder, if they cannot. Equal entries are no clash. */
export async function findClash(fixtures: readonly { job: string; manifest: Digest }[], readBlob: ReadBlob) {
  if (fixtures.length < 2) return undefined;
  const manifests = await Promise.all(fixtures.map(({ manifest }) => readJson(readBlob, manifest, Manifest)));
  const owners = new Map<string, { job: string; entry: Manifest['entries'][number] }>();
  for (const [nth, { job }] of fixtures.entries()) {
    for (const entry of manifests[nth]?.entries ?? []) {
      const owner = owners.get(entry.path);
      if (!owner) owners.set(entry.path, { job, entry });
      else if (owner.entry.type !== entry.type || owner.entry.sha256 !== entry.sha256) {
        return `The fixtures ${owner.job} and ${job} both wrote "${entry.path}", with different contents. Give each its own path.`;
      }
    }
  }
  return undefined;
}

/** The result of a job that did no work, since wheels from elsewhere stand in for it or nothing needs it. */
export function unworked({ startedAt }: { readonly startedAt: string }, wheels: WheelInfo[] = []): JobResult {
  return { startedAt, seconds: 0, phases: {}, outputs: { wheels, installed: [] } };
}

/** The exit status of a runner that did nothing, because its machine came after the run had stopped waiting for one. */
export const STARTED_LATE = 75;
