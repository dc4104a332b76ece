/** When to profile: by steps or by time, never both. */
export interface ProfilerWindow {
  /**
   * The first step to profile.
   *
   * @default - with `numSteps`, the step that is running; with no window at all, the SageMaker SDK's step
   */
  readonly startStep?: number;

  /**
   * How many steps to profile.
   *
   * @default 1
   */
  readonly numSteps?: number;

  /**
   * When to begin, in seconds since the epoch.
   *
   * @default - with `durationSeconds`, at once
   */
  readonly startTime?: number;

  /**
   * How long to profile for.
   *
   * @default - with `startTime`, one step
   */
  readonly durationSeconds?: number;
}

/** Profiling of the data loader. */
export interface DataloaderProfiling extends ProfilerWindow {
  /**
   * A Python regular expression, matched at the start of each metric's lower-cased name.
   *
   * @default '.*'
   */
  readonly metricsRegex?: string;
}

/** Profiling of Python functions. */
export interface PythonProfiling extends ProfilerWindow {
  /**
   * `cprofile` or `pyinstrument`.
   *
   * @default 'cprofile'
   */
  readonly profilerName?: string;

  /**
   * What cProfile measures: `total_time`, `cpu_time`, `off_cpu_time` or `default`.
   *
   * @default 'total_time'
   */
  readonly cprofileTimer?: string;
}

/** The configuration of SageMaker Debugger's profiler, smdebug. */
export interface ProfilerSpec {
  /**
   * Whether to profile. When false, the other keys are not written.
   *
   * @default true
   */
  readonly enabled?: boolean;

  /**
   * The folder that traces are written to.
   *
   * @default '/opt/ml/output/profiler'
   */
  readonly localPath?: string;

  /**
   * The size at which a trace file is closed and the next begun.
   *
   * @default 10485760
   */
  readonly maxFileSizeBytes?: number;

  /**
   * The age at which a trace file is closed and the next begun.
   *
   * @default 60
   */
  readonly closeIntervalSeconds?: number;

  /**
   * How many times opening a trace file may fail before the writer gives up.
   *
   * @default 50
   */
  readonly fileOpenFailThreshold?: number;

  /**
   * The framework's own detailed profiler. With no window it profiles step 5.
   *
   * @default - off
   */
  readonly detailed?: ProfilerWindow;

  /**
   * The data loader. With no window it profiles step 7.
   *
   * @default - off
   */
  readonly dataloader?: DataloaderProfiling;

  /**
   * Python functions. With no window it profiles steps 9 to 11.
   *
   * @default - off
   */
  readonly python?: PythonProfiling;

  /**
   * SageMaker's data-parallel library. With no window it profiles step 15.
   *
   * @default - off
   */
  readonly smdataparallel?: ProfilerWindow;
}
