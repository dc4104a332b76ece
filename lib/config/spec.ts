// The exact shape of a pipeline file. These comments are also the descriptions in schema/pipeline.schema.json.
import type { ProfilerSpec } from '../sagemaker/profiler-spec';

/** What to build, how to test it and where to publish it. */
export interface PipelineSpec {
  /**
   * The name in reports and notices.
   *
   * @default "pipeline"
   */
  readonly name?: string;
  /**
   * Values that each run may choose, read as `${{ Parameters.Name }}`.
   *
   * @default - none
   */
  readonly parameters?: Record<string, ParameterSpec>;
  /**
   * The code that jobs work in. Each source is pinned once per run.
   *
   * @default - none
   */
  readonly sources?: Record<string, SourceSpec>;
  /**
   * Variables for every job, whose own `env` and `secrets` win. Those that name a mirror, a proxy or certificates also
   * hold for all that the pipeline fetches by itself.
   *
   * @default - none
   */
  readonly env?: Record<string, string>;
  /**
   * Jobs that build wheels into `$OUTPUT_DIR`.
   *
   * @default - none
   */
  readonly wheels?: Record<string, WheelJobSpec>;
  /**
   * Jobs whose `$OUTPUT_DIR` appears in `$FIXTURES_DIR` of the jobs that need them.
   *
   * @default - none
   */
  readonly fixtures?: Record<string, JobSpec>;
  /**
   * Jobs that install the wheels and test them.
   *
   * @default - none, so nothing can be published
   */
  readonly tests?: Record<string, TestJobSpec>;
  /**
   * The rules of each channel.
   *
   * @default - `nightly` and `stable`, with their default rules
   */
  readonly channels?: Record<string, ChannelSpec>;
  /**
   * What a run that passes publishes, and where.
   *
   * @default - its wheels, to `nightly`
   */
  readonly publish?: PublishSpec;
  /**
   * Logins for private image registries, by host. Amazon ECR needs none.
   *
   * @default - none
   */
  readonly registries?: Record<string, RegistrySpec>;
  /**
   * EC2 instance types that are missing from our table, by name. A job can then give one as its `compute`.
   *
   * @default - only those in our table
   */
  readonly instanceTypes?: Record<string, InstanceTypeSpec>;
  /**
   * The GPU minutes that one run may spend.
   *
   * @default - no limit
   */
  readonly maxGpuMinutes?: number;
}

/** The hardware of an EC2 instance type. `aws ec2 describe-instance-types` shows it. */
export interface InstanceTypeSpec {
  /**
   * The processor: `x86_64` or `aarch64`.
   *
   * @default "x86_64"
   */
  readonly architecture?: 'x86_64' | 'aarch64';
  /** The number of virtual CPUs. */
  readonly vcpus: number;
  /** The machine's memory, in GiB. */
  readonly memoryGib: number;
  /**
   * The number of NVIDIA GPUs.
   *
   * @default - none
   */
  readonly gpus?: number;
  /**
   * The name of the GPU in messages and reports, such as `L4`.
   *
   * @default - no name
   */
  readonly gpuModel?: string;
  /**
   * The GPU's compute capability, such as `8.9`. With it, a wheel that has no kernels for this GPU is refused before
   * a machine starts.
   *
   * @default - the job finds it out on the machine
   */
  readonly capability?: string;
  /**
   * The price of an hour, for a run's estimate of its cost.
   *
   * @default - the estimate leaves this machine out, and says so
   */
  readonly dollarsPerHour?: number;
}

/** A value that each run may choose. */
export interface ParameterSpec {
  /** One of `integer`, `float`, `boolean` and `string`. */
  readonly type: 'integer' | 'float' | 'boolean' | 'string';
  /**
   * The value when neither the run nor its channel gives one.
   *
   * @default - a value must be given
   */
  readonly default?: unknown;
  /**
   * The only values that are accepted.
   *
   * @default - any value of the type
   */
  readonly allowed?: unknown[];
}

/** Code to work in: exactly one of `url`, `sdist` and `path`. */
export interface SourceSpec {
  /**
   * A git repository, with its submodules. The address holds no credentials.
   *
   * @default - the source is an `sdist` or a `path`
   */
  readonly url?: string;
  /**
   * The branch, tag or commit of `url`.
   *
   * @default - the default branch
   */
  readonly ref?: string;
  /**
   * The secret that opens `url`: a token, or JSON with `username` and `password`.
   *
   * @default - none
   */
  readonly secret?: string;
  /**
   * The AWS CodeConnections connection that opens `url`.
   *
   * @default - none
   */
  readonly connection?: string;
  /**
   * A source distribution on pip's index, such as `flash-attn==2.7.4`.
   *
   * @default - the source is a `url` or a `path`
   */
  readonly sdist?: string;
  /**
   * A folder, relative to the pipeline file, less what git ignores there.
   *
   * @default - the source is a `url` or an `sdist`
   */
  readonly path?: string;
  /**
   * Globs of the only files to take, so that a change to any other file reruns nothing.
   *
   * @default - every file
   */
  readonly paths?: string[];
}

/** A job. A fixture has just these keys; wheels and tests add some. */
export interface JobSpec {
  /**
   * The source that is the working folder.
   *
   * @default - an empty folder
   */
  readonly source?: string;
  /**
   * The folder of `source` in which the job's commands and the default build run, such as `python`. The rest of the
   * source is there too.
   *
   * @default - the top of the source
   */
  readonly subdirectory?: string;
  /**
   * More sources, each found through `$<SOURCE>_DIR`.
   *
   * @default - none
   */
  readonly extraSources?: string[];
  /**
   * The wheel jobs whose wheels are installed, and the fixtures that are merged into `$FIXTURES_DIR`. An empty
   * name is none, so that an expression can leave one out of a cell.
   *
   * @default - nothing; a test that lists no wheel job needs them all
   */
  readonly needs?: string[];
  /**
   * Names to lists of values. The job runs once for each combination. A value may itself be a list.
   *
   * @default - the job runs once
   */
  readonly matrix?: Record<string, unknown[]>;
  /**
   * Values to add to the combinations that they agree with, or else new combinations, as in GitHub Actions.
   *
   * @default - none
   */
  readonly matrixInclude?: Record<string, unknown>[];
  /**
   * Leaves out each combination that has all the values of one entry. It applies before `matrixInclude`.
   *
   * @default - none
   */
  readonly matrixExclude?: Record<string, unknown>[];
  /**
   * The machine. CodeBuild's sizes are `gpu-small`, `gpu-large`, and `cpu-` or `arm-` with `small`, `medium`, `large`,
   * `xlarge` or `2xlarge`. An EC2 instance type, such as `g6.xlarge`, runs on AWS Batch. Any other name is that of a
   * fleet or a `BatchCompute` that the stack binds.
   *
   * @default - `cpu-medium` for a wheel job, `gpu-small` for the others
   */
  readonly compute?: string;
  /**
   * Whether the job runs on spot machines, which cost less but which AWS may take back. It then starts again, and its
   * last attempt runs on demand. Only EC2 instance types come as spot machines.
   *
   * @default false
   */
  readonly spot?: boolean;
  /**
   * The container image to run in. Its tag is pinned to a digest once per run.
   *
   * @default - a new virtual environment on the machine itself
   */
  readonly image?: string;
  /**
   * Whether the job starts through the image's own entrypoint.
   *
   * @default false
   */
  readonly keepEntrypoint?: boolean;
  /**
   * The container's shared memory, such as `8g`.
   *
   * @default - enough for PyTorch's data loaders
   */
  readonly shmSize?: string;
  /**
   * A Python version, such as `3.12`, for uv to provide.
   *
   * @default - the Python of the image or the machine
   */
  readonly python?: string;
  /**
   * Shell commands that run before anything is installed.
   *
   * @default - none
   */
  readonly setup?: string;
  /**
   * pip requirements, installed after `setup` and before the wheels. For options such as `-r`, run pip in `setup`.
   *
   * @default - none
   */
  readonly install?: string[];
  /**
   * The shell commands that do the work. Values reach them through `env`, never through expressions.
   *
   * @default - a PEP 517 build in a wheel job; required in the others
   */
  readonly command?: string;
  /**
   * Environment variables. Those that name the job's own folders and files, such as `OUTPUT_DIR`, cannot be set.
   *
   * @default - none
   */
  readonly env?: Record<string, string>;
  /**
   * Environment variables to the names of the secrets that they hold. The values are masked in logs.
   *
   * @default - none
   */
  readonly secrets?: Record<string, string>;
  /**
   * Whether the job is given AWS credentials.
   *
   * @default false
   */
  readonly awsCredentials?: boolean;
  /**
   * How many GPUs the job sees.
   *
   * @default - all of them
   */
  readonly gpus?: number;
  /**
   * Which GPUs the job sees, by index or UUID.
   *
   * @default - all of them
   */
  readonly gpuDevices?: string[];
  /**
   * How long the job may take, such as `90m` or `3h`.
   *
   * @default "60m"
   */
  readonly timeout?: string;
  /**
   * Values that reach `command` as they do in SageMaker: as `"$@"` and as `SM_HP_*` variables.
   *
   * @default - none
   */
  readonly hyperparameters?: Record<string, unknown>;
  /**
   * SageMaker Debugger's profiler configuration, written to `$SMPROFILER_CONFIG_PATH`.
   *
   * @default - no profiling
   */
  readonly profiler?: ProfilerSpec;
  /**
   * Paths or globs in the working folder to keep, pass or fail.
   *
   * @default - none
   */
  readonly artifacts?: string[];
  /**
   * Whether an earlier pass with the same inputs may stand in for the job.
   *
   * @default true
   */
  readonly cache?: boolean;
  /**
   * For how long a pass may stand in for the job, such as `12h` or `3d`; at most `30d`. A short time shows sooner that
   * a new release of a dependency has broken it.
   *
   * @default "7d"
   */
  readonly cacheFor?: string;
  /**
   * Folders, such as one for downloads, that are carried from one run of the job to the next.
   *
   * @default - none
   */
  readonly cacheDirs?: string[];
  /**
   * For a wheel or a fixture: whether its cells and its runs share a compiler cache.
   *
   * @default true
   */
  readonly compilerCache?: boolean;
  /**
   * Whether the run can pass without this job. If it fails, only the wheels that it builds or tests are withheld.
   * An expression such as `${{ matrix.nightly }}` decides for each cell.
   *
   * @default false
   */
  readonly optional?: boolean | string;
}

/** A job that builds wheels. */
export interface WheelJobSpec extends JobSpec {
  /**
   * A name to import. The clean install imports it, and each test checks that it comes from the installed wheel.
   *
   * @default - the wheel's top-level packages
   */
  readonly module?: string;
  /**
   * The name of the distribution.
   *
   * @default - `module`, else the name of the job
   */
  readonly project?: string;
  /**
   * Whether the default build has an environment of its own. Turn it off for a build that imports torch.
   *
   * @default true
   */
  readonly isolation?: boolean;
  /**
   * The variant index of the channel that lists these wheels, such as `cu${{ matrix.cuda }}`.
   *
   * @default - the channel's own index
   */
  readonly index?: string;
  /**
   * The GPUs to compile for, in PyTorch's spelling, such as `["8.0", "8.6", "9.0+PTX"]`. The build is told through
   * `$TORCH_CUDA_ARCH_LIST` and `$CUDAARCHS`, and the job fails if its wheel has no code for one of them. An empty
   * list is none, as for a CPU cell.
   *
   * @default - the build chooses, and nothing is required
   */
  readonly cudaArchs?: string[];
  /**
   * Whether auditwheel copies into the wheel the libraries that it needs and that its users would lack.
   *
   * @default false
   */
  readonly repair?: boolean;
  /**
   * With `repair`: the file names or patterns of more libraries to leave out of the wheel, such as `libcudnn.so.*`.
   *
   * @default - only the GPU driver, and libraries that a requirement of the wheel provides
   */
  readonly repairExclude?: string[];
  /**
   * With `repair`: the platform tag to give the wheel, such as `manylinux_2_28_x86_64`.
   *
   * @default - the oldest that the wheel's symbols allow
   */
  readonly repairPlatform?: string;
  /**
   * A local version label, such as `cu${{ matrix.cuda }}`, which turns version 1.0 into 1.0+cu124. An empty one is none.
   *
   * @default - none
   */
  readonly label?: string;
  /**
   * Whether the job fails unless its wheel works in a clean environment, with only what it declares. Where it is set to
   * true, a wheel that the channel has already is checked too.
   *
   * @default - every new wheel is checked
   */
  readonly checkInstall?: boolean;
  /**
   * Whether the release also holds the project's source distribution, with the version of its wheels. The job fails if
   * that lacks a file which the build of the wheel opened.
   *
   * @default false
   */
  readonly sdist?: boolean;
  /**
   * The codes of findings to accept in this job's wheels, such as `missing-library`.
   *
   * @default - none
   */
  readonly allow?: string[];
}

/** A job that tests wheels. */
export interface TestJobSpec extends JobSpec {
  /**
   * The import name of a framework, such as `torch`, whose version must not change during the job.
   *
   * @default - none
   */
  readonly framework?: string;
  /**
   * The extras to install the wheels with.
   *
   * @default - none
   */
  readonly extras?: string[];
  /**
   * With `junit`, the JUnit files must show a passed test and no failure. With `exit-code`, no test need be counted.
   *
   * @default "junit"
   */
  readonly results?: 'junit' | 'exit-code';
  /**
   * The job fails if fewer tests than this pass.
   *
   * @default - 1, or none with `results: exit-code`
   */
  readonly minPassed?: number;
  /**
   * The job fails if more tests than this are skipped: a count such as `3`, or a share of all tests such as `10%`.
   * Expected failures count as skipped.
   *
   * @default - no limit
   */
  readonly maxSkipped?: string | number;
  /**
   * The job fails if, in two attempts, a benchmark takes more than this share longer than it last did in the channel's
   * releases, or has drifted that far in smaller steps. An example is `10%`. The figures come from pytest-benchmark, or
   * from Google Benchmark's JSON in `$BENCHMARK_DIR`.
   *
   * @default - figures are recorded, and not judged
   */
  readonly maxSlowdown?: string;
  /**
   * With `true`, the job must be seen to use its GPU even where `nvidia-smi` cannot tell. `false` is the same as
   * `allow: [gpu-unused]`.
   *
   * @default - the job fails if its GPU is seen to stay idle
   */
  readonly requireGpuUse?: boolean;
  /**
   * The codes of failures to accept in this test, such as `gpu-unused`, and of warnings to silence.
   *
   * @default - none
   */
  readonly allow?: string[];
  /**
   * Into how many parts the job's pytest tests are divided. Each part runs on a machine of its own, with the job's
   * `timeout`, and the parts are made equally long from the times of the last run.
   *
   * @default 1
   */
  readonly shards?: number;
  /**
   * How many more times to try the job after it fails. One that then passes is reported as flaky.
   *
   * @default 0
   */
  readonly retries?: number;
}

/** The rules of a channel. */
export interface ChannelSpec {
  /**
   * Values that replace the parameters' defaults in a run for this channel.
   *
   * @default - none
   */
  readonly parameters?: Record<string, unknown>;
  /**
   * With `dev` or `local`, each wheel gets a rising version from its commit's time, before any test. A `dev` version is a
   * pre-release, so the channel must take those.
   *
   * @default "none"
   */
  readonly stamp?: 'none' | 'dev' | 'local';
  /**
   * Whether the channel takes pre-release versions.
   *
   * @default - true, except for `stable`
   */
  readonly prereleases?: boolean;
}

/** What a run that passes publishes, and where. */
export interface PublishSpec {
  /**
   * The channel, unless the run names another.
   *
   * @default "nightly"
   */
  readonly channel?: string;
  /**
   * Whether the fixtures that are not optional are merged, and kept in the channel too. This adds the CPU job
   * `merged-fixtures`.
   *
   * @default false
   */
  readonly fixtures?: boolean;
  /**
   * Whether the wheels are also copied to `YYYY-MM-DD/`, beside a `<SOURCE>_COMMIT` file for each source.
   *
   * @default false
   */
  readonly datedFolders?: boolean;
}

/** The login for an image registry. */
export interface RegistrySpec {
  /** The secret that holds a token, or JSON with `username` and `password`. */
  readonly secret: string;
}
