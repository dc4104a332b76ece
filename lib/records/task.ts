// What a runner is told. A task is complete: a runner reads no other record.

import * as z from 'zod';
import { Digest, Sha256 } from '../base/digest';
import { JobSettings } from '../config/job-keys';
import { Machine } from '../config/machine';
import { Source } from '../config/sources';
import { WheelInfo } from '../wheels/wheel-info';
import { CompilerCacheOrder } from './caches';
import { runRecord, texts } from './layout';
import { Pins } from './lock';
import { Compiled, type Frozen, Keys, Listing, Snapshot, Tree } from './result';
import { Gate } from './speed';

/** What a runner knows of the run that its task belongs to. */
export const RunFacts = z.object({
  id: z.string(),
  pipeline: z.string(),
  startedAt: z.iso.datetime(),
  host: z.enum(['local', 'aws']),
  accountId: z.string().optional(),
  /** Secret name to ARN, for those that the stack binds; any other is looked up by name. */
  secrets: texts,
  /** The variables that the whole description shares. A runner takes from them its ways to the network. */
  env: texts.optional(),
  /** The stack's variables, which win over all of the description's. */
  fixedEnv: texts.optional(),
  /** The release whose wheels are tested, if the run builds none. */
  release: z.string().optional(),
  /** A person has handed the tests arguments of their own, and is waiting. Nothing is published. */
  atDesk: z.boolean().optional(),
});
export type RunFacts = z.infer<typeof RunFacts>;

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

const taskBase = {
  run: RunFacts,
  /** The job's place in the run: 0 for `prepare`, then by `Graph.jobs`. */
  ordinal: z.int(),
  id: z.string(),
  machine: Machine,
  timeoutSeconds: z.int(),
  /** From 1. */
  attempt: z.int(),
};

/** The files of a repository that a source has. With neither member, it is the whole checkout with its `.git`. */
export const Part = z.object({ folder: z.string().optional(), paths: z.array(z.string()).optional() });
export type Part = z.infer<typeof Part>;

/** Patterns of the branches and tags whose commits may be published. Without `branches`, it is the source's own. */
export const Publishers = z.object({ branches: z.array(z.string()).optional(), tags: z.array(z.string()) });
export type Publishers = z.infer<typeof Publishers>;

export const PrepareTask = z.object({
  ...taskBase,
  kind: z.literal('prepare'),
  /** With the run's `refs` applied, and each `path` replaced by its location in `Deployment.pathSources`. */
  sources: z.record(z.string(), Source),
  /** The `ref` that the description gives each git source, where it gives one. */
  ownRefs: texts.optional(),
  /** The sources that are taken as they are, from an earlier run or from an earlier attempt. */
  snapshots: z.record(z.string(), Snapshot).optional(),
  /** The sources that are to be made from the files of another's snapshot. */
  parts: z.record(z.string(), Part.extend({ of: Snapshot })).optional(),
  /** The pipeline file to read from the task's one source. A pipeline that never publishes has no `publishers`. */
  description: z.object({ file: z.string(), publishers: Publishers.optional() }).optional(),
  /** How far to find out where each git commit stands. To search the `history` costs a fetch of every branch. */
  standing: z.enum(['skip', 'tips', 'history']).optional(),
  /** The archives that earlier runs made, by `Snapshot.checkout`. */
  checkouts: z.record(z.string(), Digest.extend({ listing: Listing.optional() })).optional(),
  /** Folders of this machine that are no part of a source, even if they lie in one. */
  ignored: z.array(z.string()).optional(),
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

/** One of the parts into which a cell's tests are divided. */
export const Shard = z.object({
  /** From 1. */
  number: z.int(),
  count: z.int(),
  /** The recorded times by which the tests are divided. The shards of a cell must all have the same. */
  durations: z.array(Digest),
});
export type Shard = z.infer<typeof Shard>;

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
  cacheDirs: Digest.optional(),
  /** Absent if the job is to have none. */
  compilerCache: CompilerCacheOrder.optional(),
  /** An earlier build of the same wheels, which the runner then only labels, stamps and audits. */
  compiled: Compiled.optional(),
  /** In a replay, the packages that the job is held to. */
  pins: Pins.optional(),
  /** For a test with `maxSlowdown`, what its benchmarks are judged by. */
  gate: Gate.optional(),
  shard: Shard.optional(),
  /** What a person at the desk has handed to the test runner. */
  args: z.array(z.string()).optional(),
  /** What the cache and the channel know this job's work by. */
  keys: Keys,
});
export type JobTask = z.infer<typeof JobTask>;

export function holdsCodeToCompile({ sources }: JobTask): boolean {
  return Object.values(sources).some(({ compiles }) => compiles);
}

export const Task = runRecord(z.discriminatedUnion('kind', [PrepareTask, JobTask]));
export type Task = z.infer<typeof Task>;

/** What the summary and the release need of an attempt's task. */
export function notesOf(task: Task): Pick<Frozen, 'image' | 'keys'> {
  return task.kind === 'prepare' ? {} : { image: task.settings.image, keys: task.keys };
}

const WAYS_OUT = [
  /^PIP_(?:INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST|PROXY)$/,
  /^UV_(?:DEFAULT_INDEX|PYTHON_INSTALL_MIRROR|PYTHON_DOWNLOADS_JSON_URL)$/,
  /^(?:HTTPS?|ALL|NO)_PROXY$/i,
  /^GPU_WHEELS_CA_CERTIFICATES$/,
];

/** Whether a variable of a run names a mirror, a proxy or certificates. */
export const isWayOut = (name: string): boolean => WAYS_OUT.some((way) => way.test(name));
