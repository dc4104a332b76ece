// What Plan writes. Its graph holds every choice that the description and the input make, so that no later step has to
// read either of them.

import * as z from 'zod';
import { Digest } from '../base/digest';
import { StoredCell, StoredSettings } from '../config/expressions/settings';
import { InstanceType } from '../config/instance-types';
import { BatchBinding, Fleet, Machine } from '../config/machine';
import { Source } from '../config/sources';
import { Replay } from './input';
import { runRecord, texts } from './layout';
import { Change, Pins } from './lock';
import { Snapshot } from './result';
import { Gate } from './speed';
import { RunSummary } from './summary';
import { JobTask, Part, PrepareTask, PublishedFile, RunFacts, Shard } from './task';

const ids = z.array(z.string());

/** The source that a description was read from. Every run of such a description has it, whether or not a job uses it. */
export const REPOSITORY = 'repository';

/** What a stack allows the descriptions in its repository. The members are the options of `fromRepository`. */
export const Limits = z.object({
  name: z.string(),
  file: z.string(),
  repository: Source.options[0],
  sources: z.record(z.string(), Source),
  computes: ids,
  spot: z.boolean(),
  instanceTypes: z.record(z.string(), InstanceType),
  secrets: ids,
  awsCredentials: z.boolean(),
  images: ids.optional(),
  registries: texts,
  projects: ids.optional(),
  publishBranches: ids.optional(),
  publishTags: ids,
  /** Of a whole run. */
  timeoutSeconds: z.number(),
});
export type Limits = z.infer<typeof Limits>;

/** What differs between a laptop and a deployed stack. The input of a run can change none of it. */
export const Deployment = z.object({
  host: z.enum(['local', 'aws']),
  /** `Pipeline.text`, with its CDK tokens substituted. With `limits`, it only gave the stack its shape. */
  description: z.string(),
  /** Present if each run reads its description from a repository. */
  limits: Limits.optional(),
  /** Source name to its folder, or to the `s3://` address of its zip asset. A git `url` may be a folder too. */
  pathSources: texts,
  channels: z.record(z.string(), z.object({ location: z.string(), indexUrl: z.string().optional() })),
  /** Secret name to ARN, for those that the stack binds; any other is looked up by name. */
  secrets: texts,
  /** The reserved fleets that the stack binds, by the name that jobs give as their `compute`. */
  fleets: z.record(z.string(), Fleet).optional(),
  /** Likewise, the `BatchCompute` constructs that it binds. */
  batchComputes: z.record(z.string(), BatchBinding).optional(),
  /** Variables for every job and for `prepare`, which no description can change. */
  env: texts.optional(),
  accountId: z.string().optional(),
  /** Runs other people's code: no job secrets and no publishing. */
  untrusted: z.boolean(),
  /** `--cpu`: GPU jobs run without a GPU. */
  cpuOnly: z.boolean(),
  maxGpuMinutes: z.number().optional(),
  /** What follows `--`, for the tests that the input's `only` names. A stack has none, since they can run any code. */
  testArgs: z.array(z.string()).optional(),
  /** What the summary must say beside the verdict, such as that edits to a source were left out. */
  warnings: z.array(z.string()).optional(),
});
export type Deployment = z.infer<typeof Deployment>;

/** What the input of a run comes to, once it has been checked and looked up. Earlier releases stored this as the plan. */
export const Choices = z.object({
  id: z.string(),
  startedAt: z.iso.datetime(),
  deployment: Deployment,
  input: z.record(z.string(), z.unknown()),
  parameters: texts,
  refs: texts,
  channel: z.string(),
  publish: z.boolean(),
  noCache: z.boolean(),
  acceptSlowdown: z.boolean().optional(),
  /** The ids of the jobs that take part, without `prepare`. */
  jobs: ids,
  /** By the id of a cell with shards. */
  partitions: z.record(z.string(), z.array(Shard.shape.durations)).optional(),
  /** The ids of the tests that are handed `Deployment.testArgs`. */
  atDesk: ids.optional(),
  from: z
    .object({ name: z.string(), wheels: z.array(PublishedFile), warnings: z.array(z.string()).optional() })
    .optional(),
  /** With each job's image, its lock and that of the second run, and the sources that are not git. */
  replay: Replay.extend({
    jobs: z.record(
      z.string(),
      z.object({ image: z.string().optional(), lock: Digest.optional(), otherLock: Digest.optional() }),
    ),
    snapshots: z.record(z.string(), Snapshot),
  }).optional(),
  /** Where the description was read, by how many `attempts` at `prepare`, and which of its sources are `parts` of that. */
  repository: z
    .object({
      snapshot: Snapshot,
      parts: z.record(z.string(), Part),
      attempts: z.int(),
      /** Why this commit may not be published. */
      unpublished: z.string().optional(),
      warnings: z.array(z.string()),
    })
    .optional(),
});
export type Choices = z.infer<typeof Choices>;

/** Where the packages that a job is held to are found, and how much of its command it runs. */
export const PinOrder = Pins.omit({ packages: true }).extend({
  lock: Digest.optional(),
  /** These packages come from a second lock instead. */
  mix: z.object({ lock: Digest, packages: z.array(Change.pick({ name: true, isolated: true })) }).optional(),
});
export type PinOrder = z.infer<typeof PinOrder>;

/** One cell of one job, as this run is to do it. The members that have no comment are as in `Job`. */
export const JobNode = z.object({
  id: z.string(),
  sortedId: z.string(),
  name: z.string(),
  kind: z.enum(['wheel', 'fixture', 'test']),
  matrix: texts,
  needs: ids,
  needsAllWheels: z.boolean().optional(),
  readsCommits: ids,
  source: z.string().optional(),
  extraSources: ids,
  timeoutSeconds: z.int(),
  optional: z.boolean(),
  retries: z.int(),
  secrets: texts,
  awsCredentials: z.boolean(),
  module: z.string().optional(),
  project: z.string().optional(),
  index: z.string().optional(),
  machine: Machine,
  /** What the expressions in the job's settings mean in this cell. */
  cell: StoredCell,
  /** The codes that its `allow` lists. */
  allow: ids,
  /** Whether a pass may stand in for it, whether its own is kept, and for how long a pass is believed. */
  cache: z.object({ reads: z.boolean(), writes: z.boolean(), seconds: z.number() }),
  /** An image, pinned by digest, that takes the place of whatever its tag names today. */
  image: z.string().optional(),
  pins: PinOrder.optional(),
  /** Without `baselines`, they are taken from the channel. */
  gate: Gate.partial({ baselines: true }).optional(),
  /**
   * For a shard of the cell `of`. The first of the `partitions` is the best. The others are those of recent runs, and
   * are used if the cache has a pass under one of them.
   */
  shard: Shard.omit({ durations: true })
    .extend({ of: z.string(), partitions: z.array(Shard.shape.durations) })
    .optional(),
  args: JobTask.shape.args,
  /** No job needs it, so what it makes is a product of the run. */
  isProduct: z.boolean().optional(),
  /** It does not run, and these of `Prepared.wheels`, by their place, stand in for it. `reason` says so, or why none do. */
  standIn: z.object({ wheels: z.array(z.int()), reason: z.string() }).optional(),
  /** For a wheel job. */
  wheel: z
    .object({
      /** The wheels that the channel has from the same inputs may stand in for it. */
      takesPublished: z.boolean(),
      /** Every test that needs it takes part in full, so the run can tell whether its code was run. */
      hasAllItsTests: z.boolean(),
      /** The optional tests that need it, whether or not they take part. */
      optionalTests: ids,
      /** The projects that the pipeline's other wheel jobs are expected to build. */
      otherProjects: ids,
    })
    .optional(),
});
export type JobNode = z.infer<typeof JobNode>;

export const Graph = z.object({
  facts: RunFacts,
  prepare: PrepareTask.omit({ run: true, attempt: true }),
  /** What `prepare` gets in place of `facts.env`. */
  envOfPrepare: texts.optional(),
  /** So many attempts at `prepare` were made under a provisional plan, and do not count for this one. */
  earlierAttempts: z.int().optional(),
  /** Why the run fails, whatever its jobs do. */
  fault: z.string().optional(),
  /** Each comes after the jobs that it needs. */
  jobs: z.array(JobNode),
  /** By the name of a job, since all its cells share them. */
  settings: z.record(z.string(), StoredSettings),
  /** As the description gives them. */
  sources: z.record(z.string(), Source),
  channel: z.object({
    name: z.string(),
    /** Absent if the run may not even read it. */
    location: z.string().optional(),
    indexUrl: z.string().optional(),
    stamp: z.enum(['dev', 'local']).optional(),
    prereleases: z.boolean(),
    fixtures: z.boolean(),
    datedFolders: z.boolean(),
    /** Patterns of the only projects whose wheels the run may build. */
    projects: ids.optional(),
    /** Benchmarks are compared with no release that is newer than this one. */
    newestBaseline: z.string().optional(),
  }),
  /** Why the run publishes nothing, whatever its sources turn out to be. */
  unpublished: z.string().optional(),
  /** This run or a later one may publish what it builds, so its stamps must fit in with the channel's. */
  isPublishable: z.boolean(),
  /** It shows how things are today, and so may leave what each cell ran with to later runs. */
  isCurrent: z.boolean(),
  /** If its sources allow, it may leave its `cacheDirs`, compiled code and packages to later runs. */
  leavesFolders: z.boolean(),
  /** Which of the `cacheDirs` of earlier runs its jobs may start from. */
  cacheDirs: z.enum(['none', 'of-own-history', 'any']),
  /** No test of the description is left out. */
  isWhole: z.boolean(),
  /** GPU jobs run without a GPU. */
  cpuOnly: z.boolean(),
  maxGpuMinutes: z.number().optional(),
  /** What the summary says of the run, whatever its jobs do. */
  heading: RunSummary.pick({ probe: true, description: true, warnings: true }),
});
export type Graph = z.infer<typeof Graph>;

/** `runs/<id>/plan.json` */
export const RunPlan = runRecord(
  z.object({
    id: z.string(),
    pipeline: z.string(),
    /** For a scheduled run, the time that it was scheduled for. */
    startedAt: z.iso.datetime(),
    /** Higher than that of every run in the store, and every release in the channel, when this run started. */
    sequence: z.int().optional(),
    /** The secret that the tokens of its attempts are made from. No runner may read this record. */
    seal: z.string(),
    /** Every parameter's value, as text. */
    parameters: texts,
    graph: Graph,
    /** Its graph only reads the description. Plan then replaces it, once, with the whole plan. */
    provisional: z.boolean().optional(),
    /** What the graph was made from, for `rerun` and `bisect`. */
    request: z.object({ deployment: Deployment, input: z.record(z.string(), z.unknown()), refs: texts }),
    /** The format of a run that an earlier release wrote. Such a run can be read and concluded, but not continued. */
    earlier: z.literal([1, 2]).optional(),
  }),
);
export type RunPlan = z.infer<typeof RunPlan>;
