import type * as scheduler from 'aws-cdk-lib/aws-scheduler';

/** What a trigger asks of the runs that it starts. */
export interface RunOptions {
  /**
   * Values of the definition's parameters, as text.
   *
   * @default - the channel's values, else each parameter's default
   */
  readonly parameters?: Record<string, string>;

  /**
   * The branch, tag or commit to build, by the name of a git source.
   *
   * @default - each source's own `ref`
   */
  readonly refs?: Record<string, string>;

  /**
   * The channel to build for and to publish to.
   *
   * @default - the definition's `publish.channel`
   */
  readonly channel?: string;

  /**
   * Whether a run that passes publishes its wheels.
   *
   * @default - true, unless the pipeline is untrusted
   */
  readonly publish?: boolean;

  /**
   * Whether to run every job, even those that passed before with the same inputs.
   *
   * @default false
   */
  readonly noCache?: boolean;
}

/** Options of `WheelPipeline.addSchedule`. */
export interface ScheduleOptions extends RunOptions {
  /** When to run. `ScheduleExpression.cron` takes a time zone. */
  readonly schedule: scheduler.ScheduleExpression;
}

/** Options of `WheelPipeline.addGitHubTrigger`. Give at least one of `branches`, `tags` and `pullRequests`. */
export interface GitHubTriggerOptions extends RunOptions {
  /** The name of a source on github.com. The run builds it at the commit of the event. */
  readonly source: string;

  /**
   * The CodeConnections connection through which GitHub tells of events.
   *
   * @default - the source's `connection`
   */
  readonly connectionArn?: string;

  /**
   * Pushes to these branches start a run. `*` stands for any text.
   *
   * @default - no branch
   */
  readonly branches?: string[];

  /**
   * Pushes of these tags start a run. `*` stands for any text.
   *
   * @default - no tag
   */
  readonly tags?: string[];

  /**
   * Whether opening or updating a pull request starts a run. Only an untrusted pipeline may have this.
   *
   * @default false
   */
  readonly pullRequests?: boolean;

  /**
   * Whether the commit gets a check on GitHub that passes or fails with the run. The trigger's small build then waits
   * for the run, for 36 hours at most, and stops it if its pull request gets a newer push.
   *
   * @default false
   */
  readonly reportStatus?: boolean;
}
