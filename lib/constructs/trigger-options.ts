import { Token } from 'aws-cdk-lib';
import type * as scheduler from 'aws-cdk-lib/aws-scheduler';
import type { IConstruct } from 'constructs';
import { messageOf, suggest } from '../base/errors';
import { bindParameters } from '../config/parameters';
import type { Pipeline } from '../config/pipeline';
import type { RunInput } from '../records/input';
import { REPOSITORY } from '../records/plan';
import { failSynth } from './synth';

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
  /**
   * The name of a source on github.com. The run builds it at the commit of the event.
   *
   * @default - the repository of `PipelineDefinition.fromRepository`
   */
  readonly source?: string;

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

/** The facts about a pipeline that a trigger's options are checked against. */
export interface RunTarget {
  readonly pipeline: Pipeline;
  /** The description is not known until a run reads it, so `pipeline` has only the sources that the stack lists. */
  readonly isInRepository: boolean;
  readonly connections?: Readonly<Record<string, string>>;
  readonly untrusted: boolean;
  /** The channels that have a bucket. */
  readonly channels: readonly string[];
}

/** The input of a trigger's runs. It is checked at synthesis, so that a mistake does not make every run fail later. */
export function runInputOf(scope: IConstruct, target: RunTarget, options: RunOptions): RunInput {
  const { pipeline, isInRepository, untrusted } = target;
  const { parameters, refs, channel, publish, noCache } = options;
  if (untrusted && publish) failSynth(scope, 'An untrusted pipeline cannot publish. Leave publish out.');
  const channels = untrusted ? [...pipeline.channels.keys()] : target.channels;
  if (channel !== undefined && !channels.includes(channel) && !(untrusted && isInRepository)) {
    failSynth(scope, `There is no channel "${channel}". ${suggest(channel, channels)}`);
  }
  for (const name of Object.keys(refs ?? {})) gitSource(scope, target, name);
  try {
    const knownNow = !isInRepository && !Object.values(parameters ?? {}).some(Token.isUnresolved);
    if (knownNow) bindParameters(pipeline, channel ?? pipeline.publish.channel, parameters ?? {});
  } catch (error) {
    failSynth(scope, messageOf(error));
  }
  return { parameters, refs, channel, publish, noCache };
}

/** As in a run, a name that the stack does not list stands for the repository that holds the description. */
export function gitSource(scope: IConstruct, target: RunTarget, name: string): { url: string; connection?: string } {
  const { pipeline, isInRepository } = target;
  const source = pipeline.sources.get(isInRepository && !pipeline.sources.has(name) ? REPOSITORY : name);
  if (source?.kind === 'git') return source;
  const names = [...pipeline.sources].flatMap(([other, { kind }]) => (kind === 'git' ? [other] : []));
  return failSynth(scope, `There is no git source "${name}". ${suggest(name, names)}`);
}
