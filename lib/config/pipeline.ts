import type { Value } from '../base/values';
import type { InstanceType } from './instance-types';
import type { JobDescription, JobKind } from './job-keys';
import type { Source } from './sources';
import type { Path } from './tree';

export { JobSettings } from './job-keys';
export { Source } from './sources';

/** A description that passed validation, with its defaults filled in and its matrices expanded. */
export interface Pipeline {
  readonly name: string;
  /** The whole description as lossless JSON, which reads back as this same pipeline. */
  readonly text: string;
  readonly parameters: ReadonlyMap<string, Parameter>;
  readonly sources: ReadonlyMap<string, Source>;
  /** The top-level variables. Each job's own `env` holds them too. */
  readonly env: Readonly<Record<string, string>>;
  /** One for each matrix cell, and each after the jobs that it needs. */
  readonly jobs: readonly Job[];
  /** `nightly`, `stable` and every other channel that the description names. */
  readonly channels: ReadonlyMap<string, ChannelPolicy>;
  readonly publish: PublishPolicy;
  /** Registry host to the secret that logs in to it. */
  readonly registries: ReadonlyMap<string, string>;
  /** Those of our table, and those that the description declares. */
  readonly instanceTypes: ReadonlyMap<string, InstanceType>;
  readonly maxGpuMinutes?: number;
}

/** Values are kept as text, the form in which pipeline variables travel. */
export interface Parameter {
  readonly type: 'integer' | 'float' | 'boolean' | 'string';
  readonly default?: string;
  readonly allowed?: readonly string[];
}

export interface ChannelPolicy {
  readonly parameters: Readonly<Record<string, string>>;
  readonly stamp: 'none' | 'dev' | 'local';
  readonly prereleases: boolean;
}

export interface PublishPolicy {
  /** Where a run publishes unless it is told otherwise. */
  readonly channel: string;
  /** When true, `jobs` includes `MERGED_FIXTURES`. */
  readonly fixtures: boolean;
  readonly datedFolders: boolean;
}

/** The id of the CPU job that `publish.fixtures` adds: it needs every required fixture, and outputs them as one. */
export const MERGED_FIXTURES = 'merged-fixtures';

export interface Job {
  /** `pytorch[tag=24.10]`, or the name where there is no matrix. */
  readonly id: string;
  /** The id with its matrix keys sorted: what the cache knows a cell by, whatever their order in the file. */
  readonly sortedId: string;
  readonly name: string;
  readonly kind: JobKind;
  /** Every matrix value of this cell, as written. */
  readonly matrix: Readonly<Record<string, string>>;
  /** Ids of cells. */
  readonly needs: readonly string[];
  /** A test that names no wheel, and so has them all among its `needs`. */
  readonly needsAllWheels?: boolean;
  /** The ids among `needs` whose `$RESULT_FILE` an expression of this job reads. */
  readonly readsResults: readonly string[];
  /** The sources whose commit an expression of this job reads. */
  readonly readsCommits: readonly string[];
  /** The source that is the working folder. */
  readonly source?: string;
  readonly extraSources: readonly string[];
  /** A size such as `gpu-small`, an EC2 instance type, or a name that the stack binds. */
  readonly compute: string;
  readonly instanceType?: InstanceType;
  readonly spot: boolean;
  readonly timeoutSeconds: number;
  readonly optional: boolean;
  readonly cache: boolean;
  /** For how long a pass may stand in for the job. */
  readonly cacheSeconds: number;
  readonly retries: number;
  readonly shards: number;
  /** In percent. */
  readonly maxSlowdown?: number;
  /** Variable to secret name. */
  readonly secrets: Readonly<Record<string, string>>;
  readonly awsCredentials: boolean;
  /** For a wheel job, the import name that the guards of its tests check. */
  readonly module?: string;
  /** For a wheel job, the distribution that it is expected to make: `project`, else `module`, else its name. */
  readonly project?: string;
  /** For a wheel job, the variant index of the channel that its wheels go to. */
  readonly index?: string;
  /** The keys that may still hold expressions; `resolveSettings` turns them into `JobSettings`. */
  readonly template: JobTemplate;
}

/** What an expression stands for, and how that is written where it is joined to other text. */
export interface Resolved {
  readonly value: Value;
  readonly written: string;
}

export type MatrixValues = ReadonlyMap<string, Resolved>;

/** A job as it was written, with what its expressions mean in one cell. */
export interface JobTemplate {
  readonly description: JobDescription;
  readonly matrix: MatrixValues;
  readonly parameters: ReadonlyMap<string, Parameter>;
  /** The name of each job whose result is read, to the id of the one cell of it that is needed. */
  readonly results: ReadonlyMap<string, string>;
}

/** What a run knows that expressions can name. */
export interface RunValues {
  readonly parameters: Readonly<Record<string, string>>;
  readonly execution: Readonly<
    Record<'PipelineExecutionId' | 'PipelineName' | 'StartDateTime' | 'Date' | 'Channel', string>
  >;
  readonly commits: Readonly<Record<string, string>>;
  /** What a job wrote to `$RESULT_FILE`, if anything. */
  readResult(jobId: string): Promise<Buffer | undefined>;
}

/** The key of a description under which each kind of job is written. */
export const SECTIONS = { wheel: 'wheels', fixture: 'fixtures', test: 'tests' } as const;

/** One combination of a job's matrix values. */
export interface Cell {
  readonly id: string;
  readonly sortedId: string;
  readonly matrix: MatrixValues;
}

/** A job as it was written, with its cells. One whose matrix could not be expanded has none. */
export interface Group {
  readonly name: string;
  readonly kind: JobKind;
  readonly path: Path;
  readonly description: JobDescription;
  readonly cells: readonly Cell[];
}
