import { Arn, ArnFormat, Duration, Stack, Token } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import type * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import * as scheduler from 'aws-cdk-lib/aws-scheduler';
import { StepFunctionsStartExecution } from 'aws-cdk-lib/aws-scheduler-targets';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import type { Construct } from 'constructs';
import { METRIC_NAMES } from '../aws/settings';
import { InputError, suggest } from '../base/errors';
import { assemble, type PipelineParts } from './pipeline/assemble';
import {
  type IWheelPipeline,
  type MetricPlace,
  onRunEvent,
  RUN_EVENTS,
  type RunResources,
  runMetric,
  type WheelPipelineAttributes,
  WheelPipelineBase,
} from './pipeline/base';
import { GitHubTrigger } from './pipeline/github-trigger';
import { metricsNameOf } from './pipeline/steps';
import { failSynth } from './synth';
import { type GitHubTriggerOptions, type RunTarget, runInputOf, type ScheduleOptions } from './trigger-options';
import type { IWheelBucket } from './wheel-bucket';
import type { WheelPipelineProps } from './wheel-pipeline-props';

/**
 * Builds wheels once, tests those very bytes on GPUs, and publishes them to a channel that pip installs from.
 *
 * A run is an execution of `stateMachine`. A grant to the pipeline goes to its jobs. A job's command can use it
 * when the job sets `awsCredentials`.
 */
export class WheelPipeline extends WheelPipelineBase implements iam.IGrantable, ec2.IConnectable {
  /** Refers to a pipeline that is deployed already, to grant access to its runs or to watch them. */
  static fromWheelPipelineAttributes(scope: Construct, id: string, attrs: WheelPipelineAttributes): IWheelPipeline {
    return new ImportedWheelPipeline(scope, id, attrs);
  }

  /**
   * A metric of all the pipelines that have this `team`, in the account and region. The default is the sum over five
   * minutes.
   *
   * @param metricName `Runs`, `FailedRuns`, `GpuMinutes`, `SavedGpuMinutes`, `CacheHits` or `EstimatedDollars`
   */
  static metricOfTeam(team: string, metricName: string, options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    if (!METRIC_NAMES.some((known) => known === metricName)) {
      throw new InputError(`There is no metric "${metricName}". ${suggest(metricName, METRIC_NAMES)}`);
    }
    return runMetric(metricName, { dimensionsMap: { Team: team }, ...options });
  }

  /** What is granted to the pipeline goes to `role`. */
  readonly grantPrincipal: iam.IPrincipal;

  /** The role that all jobs share, except `prepare`, which fetches the sources. */
  readonly role: iam.IRole;

  /** The CodeBuild project of each `compute` that jobs use, and that of `prepare`. */
  readonly projects: Record<string, codebuild.IProject>;

  /** The function that checks a run's input and records the run. */
  readonly planFunction: lambda.IFunction;

  /** The function of the Next step, which takes in what each job left and decides which one starts next. */
  readonly scheduleFunction: lambda.IFunction;

  /** The function that gives the verdict, publishes and notifies. */
  readonly concludeFunction: lambda.IFunction;

  /** Each execution is a run, and its name is the run's id. */
  readonly stateMachine: sfn.IStateMachine;

  /** Holds each run's report, logs and outputs, and the cache, for 30 days. */
  readonly workBucket: s3.IBucket;

  /** The logs of builds. */
  readonly logGroup: logs.ILogGroup;

  /** Present when the `dashboard` prop is set. */
  readonly dashboard?: cloudwatch.Dashboard;

  /** @internal */
  protected readonly _resources: RunResources;
  /** @internal */
  protected readonly _metricPlace: MetricPlace;

  private readonly ownIds: ReadonlySet<string>;
  private readonly parts: PipelineParts;
  private readonly target: RunTarget;

  constructor(scope: Construct, id: string, props: WheelPipelineProps) {
    super(scope, id);
    this.parts = assemble(this, props);
    const { builds, channels, stateMachine, steps, workBucket } = this.parts;
    this.stateMachine = stateMachine;
    this.workBucket = workBucket;
    this.logGroup = builds.logGroup;
    this.role = props.role ?? builds.jobRole;
    this.projects = Object.fromEntries(builds.projects);
    this.planFunction = steps.plan;
    this.scheduleFunction = steps.next;
    this.concludeFunction = steps.conclude;
    // The user's grants go to the jobs' role in a separate policy, so that cdk-nag still reports their wildcards. The
    // role is imported by name, since an ARN that is a token would hide its account from a grant in another stack.
    this.grantPrincipal = props.role
      ? builds.jobRole
      : iam.Role.fromRoleName(this, 'Jobs', this.role.roleName, { defaultPolicyName: 'Grants' });
    const { logGroup, planFunction } = this;
    this._resources = {
      stateMachine,
      stackArn: Stack.of(this).stackId,
      workBucket,
      logGroup,
      planFunction,
      encryptionKey: props.encryptionKey,
    };
    this._metricPlace = { dimensionsMap: { Pipeline: metricsNameOf(props) } };
    this.target = {
      pipeline: props.definition._pipeline,
      isInRepository: props.definition._limits !== undefined,
      connections: props.connections,
      untrusted: props.untrusted ?? false,
      channels: Object.keys(channels),
    };
    onRunEvent(this, 'RunEnded', stateMachine, RUN_EVENTS.ended, { target: new LambdaFunction(steps.conclude) });
    if (props.dashboard) this.dashboard = createDashboard(this);
    this.ownIds = new Set(this.node.children.map(({ node }) => node.id));
  }

  /** The network of on-demand builds. The pipeline must have a `vpc`. */
  get connections(): ec2.Connections {
    const { securityGroups = failSynth(this, 'Only builds in a VPC have connections. Give vpc.') } = this.parts.builds;
    return new ec2.Connections({ securityGroups });
  }

  /** The bucket of a channel. */
  channel(name: string): IWheelBucket {
    const channels = new Map(Object.entries(this.parts.channels));
    return channels.get(name) ?? failSynth(this, `There is no channel "${name}". ${suggest(name, channels.keys())}`);
  }

  /** Starts a run on a schedule. The run takes its date from the scheduled time, and a second delivery does nothing. */
  addSchedule(id: string, options: ScheduleOptions): scheduler.ISchedule {
    const { scheduledTime } = scheduler.ContextAttribute;
    const triggerId = `${this.node.addr}/${id}/${scheduledTime}`;
    const input = { ...runInputOf(this, this.target, options), scheduledTime, triggerId };
    return new scheduler.Schedule(this, this._idOfAddition(id), {
      schedule: options.schedule,
      target: new StepFunctionsStartExecution(this.stateMachine, {
        input: scheduler.ScheduleTargetInput.fromObject(input),
      }),
    });
  }

  /**
   * Starts a run when a branch or a tag of a source is pushed, or a pull request is opened or updated.
   *
   * @returns the small CodeBuild project that receives GitHub's webhook
   */
  addGitHubTrigger(id: string, options: GitHubTriggerOptions): codebuild.IProject {
    const { target, stateMachine, logGroup } = this;
    const props = { options, target, stateMachine, logGroup, runTimeout: this.parts.timeout };
    const trigger = new GitHubTrigger(this, this._idOfAddition(id), props);
    if (options.reportStatus) this.parts.computes.add(trigger.size);
    return trigger.project;
  }

  /**
   * The user cannot know the ids of our own children, and those cannot change without replacing resources.
   * @internal
   */
  protected override _idOfAddition(id: string): string {
    return this.ownIds.has(id) ? `${id} (added)` : id;
  }
}

class ImportedWheelPipeline extends WheelPipelineBase {
  readonly stateMachine: sfn.IStateMachine;
  protected readonly _resources: RunResources;
  protected readonly _metricPlace: MetricPlace;

  constructor(scope: Construct, id: string, attributes: WheelPipelineAttributes) {
    super(scope, id);
    const { stateMachineArn, stackName, workBucket, logGroup, encryptionKey } = attributes;
    if (
      !Token.isUnresolved(stateMachineArn) &&
      !/^arn:[^:]+:states:[^:]+:\d+:stateMachine:[^:]+$/.test(stateMachineArn)
    ) {
      failSynth(
        this,
        `"${stateMachineArn}" is not the ARN of a state machine. Give the stack's output StateMachineArn.`,
      );
    }
    const { partition, region, account, resourceName = '' } = Arn.split(stateMachineArn, ArnFormat.COLON_RESOURCE_NAME);
    const stackArn = stackName && `arn:${partition}:cloudformation:${region}:${account}:stack/${stackName}/*`;
    this.stateMachine = sfn.StateMachine.fromStateMachineArn(this, 'StateMachine', stateMachineArn);
    this._resources = { stateMachine: this.stateMachine, stackArn, workBucket, logGroup, encryptionKey };
    const place = Token.isUnresolved(stateMachineArn) ? {} : { account, region };
    this._metricPlace = { dimensionsMap: { StateMachine: resourceName }, ...place };
  }
}

function createDashboard(pipeline: WheelPipeline): cloudwatch.Dashboard {
  const period = Duration.days(1);
  const daily = (label: string, metric: cloudwatch.Metric): cloudwatch.Metric => metric.with({ label, period });
  const graph = (title: string, ...left: cloudwatch.Metric[]): cloudwatch.IWidget =>
    new cloudwatch.GraphWidget({ title, left, width: 8, leftYAxis: { min: 0, showUnits: false } });
  return new cloudwatch.Dashboard(pipeline, 'Dashboard', {
    defaultInterval: Duration.days(30),
    widgets: [
      [
        graph('Runs a day', daily('All', pipeline.metricRuns()), daily('Not passed', pipeline.metricFailedRuns())),
        graph('Longest run (ms)', daily('Longest', pipeline.stateMachine.metricTime({ statistic: 'Maximum' }))),
        graph('Estimated dollars a day', daily('Machines', pipeline.metricEstimatedCost())),
      ],
      [
        graph(
          'GPU minutes a day',
          daily('Used', pipeline.metricGpuMinutes()),
          daily('Saved by the cache', pipeline.metricSavedGpuMinutes()),
        ),
        graph('Cache hits a day', daily('Jobs', pipeline.metricCacheHits())),
      ],
    ],
  });
}
