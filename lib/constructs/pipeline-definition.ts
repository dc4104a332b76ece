import { dirname, posix, resolve } from 'node:path';
import { InputError } from '../base/errors';
import { innerPath } from '../config/formats';
import { INSTANCE_TYPES } from '../config/instance-types';
import type { Pipeline } from '../config/pipeline';
import { isFolder } from '../config/sources';
import type { InstanceTypeSpec, PipelineSpec, RegistrySpec, SourceSpec } from '../config/spec';
import { hasToken } from '../config/tree';
import { type CheckedPipeline, checkPipelineFile, checkSpec, validateSpec } from '../config/validate';
import { type Limits, REPOSITORY } from '../records/plan';

/** Options of `PipelineDefinition.fromSpec`. */
export interface FromSpecOptions {
  /**
   * The folder that each `path` source is relative to.
   *
   * @default - the current folder
   */
  readonly baseDirectory?: string;
}

/**
 * Options of `PipelineDefinition.fromRepository`: where the pipeline file is, and the limits that it must keep to. The
 * pipeline's own `channels`, `maxGpuMinutes`, `maxConcurrency` and `timeout` are limits too.
 */
export interface FromRepositoryOptions {
  /** The machines that jobs may name as their `compute`: sizes, instance types, and names that the pipeline binds. */
  readonly computes: string[];

  /**
   * The path of the pipeline file, from the top of the repository.
   *
   * @default 'pipeline.yaml'
   */
  readonly file?: string;

  /**
   * The name in reports, notices and metrics. The file's own `name` is not used.
   *
   * @default - the last part of the repository's address
   */
  readonly name?: string;

  /**
   * The branch that a run builds unless it is given a ref.
   *
   * @default - the repository's default branch
   */
  readonly branch?: string;

  /**
   * The secret that opens the repository: a token, or JSON with `username` and `password`. Jobs cannot read it.
   *
   * @default - none
   */
  readonly secret?: string;

  /**
   * The AWS CodeConnections connection that opens the repository.
   *
   * @default - none
   */
  readonly connection?: string;

  /**
   * The further sources that the file may have, under these names. Each is a `url` with its credentials, or an
   * `sdist`. Where one has no `ref` or no version here, the file chooses that.
   *
   * @default - only the repository itself
   */
  readonly sources?: Record<string, SourceSpec>;

  /**
   * The names of the secrets that jobs may have. A run of any branch gets them, unless the pipeline is untrusted.
   *
   * @default - none
   */
  readonly secrets?: string[];

  /**
   * Whether jobs may set `awsCredentials`.
   *
   * @default false
   */
  readonly awsCredentials?: boolean;

  /**
   * Whether jobs on EC2 machines may set `spot`.
   *
   * @default false
   */
  readonly spot?: boolean;

  /**
   * The hardware of those instance types among `computes` that are missing from our table.
   *
   * @default - only those in our table
   */
  readonly instanceTypes?: Record<string, InstanceTypeSpec>;

  /**
   * The images that jobs may name, where `*` stands for any text. The pipeline is allowed to pull those in Amazon ECR.
   *
   * @default - any image that the pipeline can pull
   */
  readonly images?: string[];

  /**
   * Logins for private image registries, by host.
   *
   * @default - none
   */
  readonly registries?: Record<string, RegistrySpec>;

  /**
   * The projects whose wheels a run may build and publish, where `*` stands for any text.
   *
   * @default - any project if the pipeline makes its own channels, and the one named `name` if it is given `channels`
   */
  readonly projects?: string[];

  /**
   * The branches whose commits may be published, where `*` stands for any text. Other commits are only tested.
   *
   * @default - `branch`
   */
  readonly publishBranches?: string[];

  /**
   * The tags whose commits may be published, where `*` stands for any text.
   *
   * @default - every tag
   */
  readonly publishTags?: string[];
}

/**
 * What a `WheelPipeline` builds and tests.
 *
 * It is checked when it is made, and one error lists every mistake. One definition can serve several pipelines.
 */
export class PipelineDefinition {
  /** Reads a pipeline file, YAML or JSON: the same file that `gpu-wheels run` takes. */
  static fromFile(path: string): PipelineDefinition {
    return new PipelineDefinition(checkPipelineFile(path), dirname(resolve(path)));
  }

  /** Takes the shape of the file, written in code. Its strings may hold tokens, such as the name of a bucket. */
  static fromSpec(spec: PipelineSpec, options: FromSpecOptions = {}): PipelineDefinition {
    return new PipelineDefinition(checkSpec(spec), resolve(options.baseDirectory ?? '.'));
  }

  /**
   * Has each run read its pipeline file from the commit of the git repository at `url` that it builds, so that an edit
   * needs no deployment. The stack holds only limits, and a file that asks for more fails its run before any job.
   */
  static fromRepository(url: string, options: FromRepositoryOptions): PipelineDefinition {
    const pipeline = widestPipeline(url, options);
    return new PipelineDefinition({ pipeline, warnings: [] }, '.', limitsOf(pipeline, options));
  }

  /** The `name` of the pipeline. */
  readonly name: string;

  /** @internal */
  readonly _pipeline: Pipeline;

  /** @internal */
  readonly _folder: string;

  /** @internal */
  readonly _warnings: readonly string[];

  /** @internal */
  readonly _limits?: OwnLimits;

  private constructor({ pipeline, warnings }: CheckedPipeline, folder: string, limits?: OwnLimits) {
    this._limits = limits;
    this.name = pipeline.name;
    this._pipeline = pipeline;
    this._folder = folder;
    this._warnings = warnings;
  }
}

type OwnLimits = Omit<Limits, 'timeoutSeconds'>;

/** The option that a path in the widest description stands for. */
const OPTION_OF_PATH: readonly (readonly [RegExp, string])[] = [
  [/^\$\.fixtures\.\w+\.compute.*/, 'computes'],
  [/^\$\.fixtures\.\w+\.secrets.*/, 'secrets'],
  [/^\$\.sources\.repository\.ref$/, 'branch'],
  [/^\$\.sources\.repository$/, 'secret'],
  [/^\$\.(sources\.repository\.)?/, ''],
];

/**
 * A description that uses all that the options allow. It never runs. The stack gets its machines, roles and grants from
 * it, as from any other, and the options are checked by the rules of the keys that they limit.
 */
function widestPipeline(url: string, options: FromRepositoryOptions): Pipeline {
  const { computes = [], branch, secret, connection, sources, registries, instanceTypes } = options;
  const secrets = Object.fromEntries((options.secrets ?? []).map((name, at) => [`SECRET_${at}`, name]));
  const jobs = computes.flatMap((compute) =>
    [...new Set([false, options.spot ?? false])].map((spot) => ({
      compute,
      spot,
      secrets,
      timeout: '1m',
      command: ':',
    })),
  );
  const ref = branch === undefined ? undefined : `refs/heads/${branch.replace(/^refs\/heads\//, '')}`;
  const { pipeline, diagnostics } = validateSpec({
    name: options.name ?? (posix.basename(url.replaceAll(':', '/'), '.git') || undefined),
    sources: { ...sources, [REPOSITORY]: { url, ref, secret, connection } },
    fixtures: Object.fromEntries(jobs.map((job, at) => [`job${at}`, job])),
    registries,
    instanceTypes,
  });
  const mistakes = diagnostics
    .filter(({ severity, path }) => severity === 'error' && (jobs.length > 0 || path !== '$'))
    .map(({ path, message }) => {
      const option = OPTION_OF_PATH.reduce((text, [pattern, name]) => text.replace(pattern, name), path);
      return `${option}: ${message.replace(' at the top of the file', '')}`;
    });
  const all = new Set([...optionMistakes(url, options), ...mistakes]);
  if (pipeline && all.size === 0) return pipeline;
  throw new InputError([...all].map((mistake) => `PipelineDefinition.fromRepository: ${mistake}`).join('\n'));
}

function optionMistakes(url: string, { computes, file, name, images, sources = {} }: FromRepositoryOptions): string[] {
  const fileProblem = file === undefined ? undefined : innerPath(file);
  return [
    !computes?.length && 'computes: List the machines that jobs may use, such as cpu-medium and gpu-small.',
    fileProblem && `file: ${fileProblem}`,
    isFolder(url) && !hasToken(url) && "url: A stack cannot reach a folder. Give the repository's https:// address.",
    hasToken(name ?? url) && 'name: It must be known when the stack is synthesised. Give one that holds no token.',
    images?.some((image) => image.includes('?')) && 'images: The only wildcard is "*". Remove the "?".',
    Object.hasOwn(sources, REPOSITORY) && `sources: "${REPOSITORY}" stands for the repository itself. Rename it.`,
    ...Object.entries(sources).map(
      ([source, { path, paths }]) =>
        (path ?? paths) !== undefined && `sources.${source}: Give a "url" or an "sdist". The file chooses the "paths".`,
    ),
  ].flatMap((mistake) => mistake || []);
}

function limitsOf(pipeline: Pipeline, options: FromRepositoryOptions): OwnLimits {
  const { [REPOSITORY]: repository, ...sources } = Object.fromEntries(pipeline.sources);
  const { computes, images, projects, publishBranches } = options;
  const { file = 'pipeline.yaml', spot = false, secrets = [], awsCredentials = false, publishTags = ['*'] } = options;
  const declared = [...pipeline.instanceTypes].filter(([name, type]) => INSTANCE_TYPES.get(name) !== type);
  return {
    name: pipeline.name,
    file: posix.normalize(file),
    repository: repository as Limits['repository'],
    sources,
    computes,
    spot,
    instanceTypes: Object.fromEntries(declared),
    secrets,
    awsCredentials,
    images,
    registries: Object.fromEntries(pipeline.registries),
    projects,
    publishBranches,
    publishTags,
  };
}
