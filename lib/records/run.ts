// What a run keeps in the work store. Each record is written once, so any step may be delivered twice.
import * as z from 'zod';
import { Sha256 } from '../base/digest';
import { Standing } from '../channel/records/code';
import { Accepted } from '../channel/records/evidence';
import { BatchBinding, Fleet, Machine } from '../config/machine';
import { JobSettings, Source } from '../config/pipeline';
import { inFormat } from '../store/records';
import { WheelInfo, WheelUse } from '../wheels/wheel-info';
import { STORED_FAILURE_CODES } from './codes';
import { Pins, Replay, ReplayedJob } from './lock';
import { Gate, Speed } from './speed';

/** What the runner saw of an attempt while it ran. */
const JobEvidence = z.object({
  /** How many tests ended in each way, and the first few failures. */
  tests: z
    .object({
      passed: z.int(),
      failed: z.int(),
      skipped: z.int(),
      failures: z.array(z.object({ name: z.string(), message: z.string() })),
      /** The few commonest reasons for a skip, commonest first. */
      skipReasons: z.array(z.object({ reason: z.string(), count: z.int() })).optional(),
    })
    .optional(),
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
});
type JobEvidence = z.infer<typeof JobEvidence>;

// The parts of a run's records that say what earlier work may stand in for a job.

const texts = z.record(z.string(), z.string());
const Bytes = z.object({ sha256: Sha256, size: z.int() });

/** The hashes under which a job's work is found again. */
export const Keys = z.object({
  /** A hash of each thing that the cache key holds, by name, to tell the user which of them changed. */
  inputs: texts,
  /** Finds a pass in the cache. */
  cache: Sha256,
  /** Finds, in the cache, a wheel job's wheels as they were before their label and stamp. */
  compile: Sha256.optional(),
  /** In a replay: the same two without the pins, under which an ordinary run may have had these very packages. */
  unpinned: z.object({ cache: Sha256, compile: Sha256.optional() }).optional(),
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
    Bytes.extend({
      filename: z.string(),
      /** A dependency that the job downloaded. It is never repaired, labelled or stamped. */
      foreign: z.boolean().optional(),
    }),
  ),
  /** The build file that mentions CUDA, if one does. A wheel without kernels is then refused. */
  cudaSource: z.string().optional(),
  /** The flag by which the build asked for the very processor of its machine, such as `-march=native`. */
  nativeFlag: z.string().optional(),
  /** The wheels come from the channel, so they are checked as they are. */
  published: z.boolean().optional(),
  /** The version of each needed wheel that was installed during the build, by project. A pin may name it. */
  against: texts,
  /** `$RESULT_FILE` */
  result: Bytes.optional(),
  /** The lock of the attempt that compiled them. */
  lock: Bytes.optional(),
});
export type Compiled = z.infer<typeof Compiled>;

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

/** The records under `runs/` have a format number of their own. `format-1/` reads those of the first release. */
export function runRecord<Schema extends z.ZodType>(schema: Schema): Schema {
  return inFormat(2, schema);
}

/** An object under `blobs/`, named after its content. */
export const Blob = z.object({ sha256: Sha256, size: z.int() });
export type Blob = z.infer<typeof Blob>;

/** What differs between a laptop and a deployed stack. The input of a run can change none of it. */
export const Deployment = z.object({
  host: z.enum(['local', 'aws']),
  /** `Pipeline.text`, with its CDK tokens substituted. */
  description: z.string(),
  /** Source name to its folder, or to the `s3://` address of its zip asset. A git `url` may be a folder too. */
  pathSources: texts,
  channels: z.record(z.string(), z.object({ location: z.string(), indexUrl: z.string().optional() })),
  /** Secret name to ARN, for those that the stack binds; any other is looked up by name. */
  secrets: texts,
  /** The reserved fleets that the stack binds, by the name that jobs give as their `compute`. */
  fleets: z.record(z.string(), Fleet).optional(),
  /** Likewise, the `BatchCompute` constructs that it binds. */
  batchComputes: z.record(z.string(), BatchBinding).optional(),
  accountId: z.string().optional(),
  /** Runs other people's code: no job secrets and no publishing. */
  untrusted: z.boolean(),
  /** `--cpu`: GPU jobs run without a GPU. */
  cpuOnly: z.boolean(),
  maxGpuMinutes: z.number().optional(),
  /** What the summary must say beside the verdict, such as that edits to a source were left out. */
  warnings: z.array(z.string()).optional(),
});
export type Deployment = z.infer<typeof Deployment>;

/** A published wheel that a `from` run tests. In a plain dated folder, only its name and size are known. */
export const PublishedFile = z.object({
  location: z.string(),
  key: z.string(),
  filename: z.string(),
  sha256: Sha256.optional(),
  job: z.string().optional(),
  index: z.string().optional(),
});
export type PublishedFile = z.infer<typeof PublishedFile>;

export const Snapshot = z.object({
  /** A gzipped tar archive of the source. */
  archive: Blob,
  /** A hash of what the source is, never of the archive's bytes. */
  identity: Sha256,
  /** The identity that earlier releases gave the same source, where that differs. Channels hold keys made from it. */
  formerIdentity: Sha256.optional(),
  /** For a source that is not git, the first 40 digits of its identity. */
  commit: z.string(),
  /** Seconds since the epoch; absent for a `path`. */
  commitTime: z.int().optional(),
  /** For a git source, its `CommitLog`. */
  log: Blob.optional(),
  /** For a git source, where its commit is. A run that cannot publish may not have found out. */
  standing: Standing.optional(),
  /** For a source that takes whatever is checked out in a folder: that branch, or else that commit. */
  checkedOut: z.string().optional(),
});
export type Snapshot = z.infer<typeof Snapshot>;

/** `runs/<id>/plan.json` */
export const RunPlan = runRecord(
  z.object({
    id: z.string(),
    pipeline: z.string(),
    /** For a scheduled run, the time that it was scheduled for. */
    startedAt: z.iso.datetime(),
    /** Higher than that of every run in the store, and every release in the channel, when this run started. */
    sequence: z.int().optional(),
    deployment: Deployment,
    /** The input as given, for `rerun`. */
    input: z.record(z.string(), z.unknown()),
    /** Every parameter's value, as text. */
    parameters: texts,
    refs: texts,
    channel: z.string(),
    /** Whether the input lets it publish. Ask `rightsOf`, which knows the sources too. */
    publish: z.boolean(),
    noCache: z.boolean(),
    acceptSlowdown: z.boolean().optional(),
    /** The ids of the jobs that take part, without `prepare`. */
    jobs: z.array(z.string()),
    from: z
      .object({ name: z.string(), wheels: z.array(PublishedFile), warnings: z.array(z.string()).optional() })
      .optional(),
    /** The input's `replay`, with what it stands for: each job's image and locks, and the sources that are not git. */
    replay: Replay.extend({
      jobs: z.record(z.string(), ReplayedJob),
      snapshots: z.record(z.string(), Snapshot),
    }).optional(),
    /** The run is of format 1: it can be read and concluded, but not continued. */
    inWaves: z.boolean().optional(),
  }),
);
export type RunPlan = z.infer<typeof RunPlan>;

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
});
export type Prepared = z.infer<typeof Prepared>;

/** A folder as a gzipped tar archive, with a `Manifest` that can be read without it. */
export const Tree = z.object({ archive: Blob, manifest: Blob });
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

const taskBase = {
  /** The job's place in the run: 0 for `prepare`, then by `RunPlan.jobs`. */
  ordinal: z.int(),
  id: z.string(),
  machine: Machine,
  timeoutSeconds: z.int(),
  /** From 1. */
  attempt: z.int(),
};

export const PrepareTask = z.object({
  ...taskBase,
  kind: z.literal('prepare'),
  /** With the run's `refs` applied, and each `path` replaced by its location in `Deployment.pathSources`. */
  sources: z.record(z.string(), Source),
  /** The `ref` that the description gives each git source, where it gives one. */
  ownRefs: texts.optional(),
  /** The sources that a replay takes from an earlier run as they are. */
  snapshots: z.record(z.string(), Snapshot).optional(),
  images: z.array(z.string()),
  /** Registry host to secret name. */
  registries: texts,
  /** The job secrets whose versions are wanted, with the variable that each is given as. */
  secrets: z.array(z.object({ name: z.string(), variable: z.string() })),
  wheels: z.array(PublishedFile),
  /** Files of this machine that jobs read, and whose contents therefore count in their keys. */
  hostFiles: z.array(z.string()).optional(),
});
export type PrepareTask = z.infer<typeof PrepareTask>;

/** Where each source of a run came from. `line` names the branch that it follows, if that is the pipeline's own. */
export const Origins = z.record(
  z.string(),
  Snapshot.pick({ commit: true, log: true }).extend({ line: z.string().optional() }),
);
export type Origins = z.infer<typeof Origins>;

/** What a run may leave behind for others, and take from them. */
export const Rights = z.object({
  publish: z.boolean(),
  keepCacheDirs: z.boolean(),
  /** Absent if nothing that the run builds can be published, so that it may start from any `cacheDirs`. */
  origins: Origins.optional(),
});
export type Rights = z.infer<typeof Rights>;

export const JobTask = z.object({
  ...taskBase,
  kind: z.enum(['wheel', 'fixture', 'test']),
  /** `image` is pinned by digest here. */
  settings: JobSettings,
  matrix: texts,
  /** Whether the job must find a GPU: its machine is meant to have one, and the run does not do without. */
  gpu: z.boolean(),
  /** Variable to secret name. */
  secrets: texts,
  registries: texts,
  awsCredentials: z.boolean(),
  /** The key of `sources` that is the working folder. */
  source: z.string().optional(),
  sources: z.record(z.string(), Snapshot),
  /** The wheels to install. Each, and its METADATA, is a blob. */
  wheels: z.array(WheelInfo.extend({ job: z.string(), module: z.string().optional() })),
  /** `name` is the job's name without its matrix, and so the SageMaker channel that the fixture appears as. */
  fixtures: z.array(Tree.extend({ job: z.string(), name: z.string() })),
  /** For a wheel job, the variant index that its wheels go to. */
  index: z.string().optional(),
  /** For a wheel job, the projects that the pipeline's other wheel jobs are expected to build. */
  otherProjects: z.array(z.string()).optional(),
  /** How to stamp the wheels that this job builds; `time` is in seconds since the epoch. */
  stamp: z.object({ mode: z.enum(['dev', 'local']), time: z.int() }).optional(),
  rights: Rights.optional(),
  /** What this cell last saved of its `cacheDirs`. It may have expired. */
  cacheDirs: Blob.optional(),
  /** An earlier build of the same wheels, which the runner then only labels, stamps and audits. */
  compiled: Compiled.optional(),
  /** In a replay, the packages that the job is held to. */
  pins: Pins.optional(),
  /** For a test with `maxSlowdown`, what its benchmarks are judged by. */
  gate: Gate.optional(),
  /** What the cache and the channel know this job's work by. */
  keys: Keys,
});
export type JobTask = z.infer<typeof JobTask>;

/** `runs/<id>/tasks/<attempt>-<ordinal>.json`: all that a runner needs to know of one attempt. */
export const Task = runRecord(z.discriminatedUnion('kind', [PrepareTask, JobTask]));
export type Task = z.infer<typeof Task>;

export const Failure = z.object({ code: z.enum(STORED_FAILURE_CODES), message: z.string() });
export type Failure = z.infer<typeof Failure>;

export const JobWarning = z.object({ code: z.string(), message: z.string() });
export type JobWarning = z.infer<typeof JobWarning>;

/** What later jobs and the channel take from a job that passed. */
export const Outputs = z.object({
  /** The wheels that it built. Each, and its METADATA, is a blob. */
  wheels: z.array(WheelInfo),
  /** The SHA-256 of each wheel that it installed. */
  installed: z.array(Sha256),
  fixture: Tree.optional(),
  /** `$RESULT_FILE` */
  result: Blob.optional(),
  compiled: Compiled.optional(),
  prepared: Prepared.optional(),
});
export type Outputs = z.infer<typeof Outputs>;

/** `runs/<id>/results/<attempt>-<ordinal>.json`: one attempt at one job. It passed if it has no `failure`. */
export const JobResult = runRecord(
  z.object({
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
    ...JobEvidence.shape,
    /** What its benchmarks measured. */
    speed: Speed.optional(),
    /** Its `Lock`. Absent if it never had an environment. */
    lock: Blob.optional(),
    /** What did not fail the attempt, but someone should look at. */
    warnings: z.array(JobWarning).optional(),
    /** The job's `artifacts` and its JUnit files, as a gzipped tar archive. */
    artifacts: Blob.optional(),
    cacheDirs: Blob.optional(),
    /** On AWS. */
    build: z.object({ id: z.string(), url: z.string() }).optional(),
  }),
);
export type JobResult = z.infer<typeof JobResult>;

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
