import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import type * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as events from 'aws-cdk-lib/aws-events';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import * as scheduler from 'aws-cdk-lib/aws-scheduler';
import { StepFunctionsStartExecution } from 'aws-cdk-lib/aws-scheduler-targets';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import { METRIC_DIMENSION, METRIC_NAMESPACE, type MetricName } from '../aws/metric-names';
import { suggest } from '../base/diagnostics';
import { assemble, type PipelineParts } from './pipeline/assemble';
import { createDashboard } from './pipeline/dashboard';
import { GitHubTrigger } from './pipeline/github-trigger';
import { onRunEvent, RUN_EVENTS } from './pipeline/run-events';
import { type RunTarget, runInputOf } from './pipeline/run-input';
import { grantStartRun } from './pipeline/start-grant';
import { refuse } from './refuse';
import type { GitHubTriggerOptions, ScheduleOptions } from './trigger-options';
import type { IWheelBucket } from './wheel-bucket';
import type { WheelPipelineProps } from './wheel-pipeline-props';

/**
 * Builds wheels once, tests those very bytes on GPUs, and publishes them to a channel that pip installs from.
 *
 * A run is an execution of `stateMachine`. What you grant to the pipeline, its jobs get; a job's command can use it
 * when the job sets `awsCredentials`.
 */
export class WheelPipeline extends Construct implements iam.IGrantable, ec2.IConnectable {
  /** The role that all jobs share. */
  readonly grantPrincipal: iam.IPrincipal;

  /** Each execution is a run, and its name is the run's id. */
  readonly stateMachine: sfn.IStateMachine;

  /** Holds each run's report, logs and outputs, and the cache, for 30 days. */
  readonly workBucket: s3.IBucket;

  /** The logs of builds. */
  readonly logGroup: logs.ILogGroup;

  /** Present when the `dashboard` prop is set. */
  readonly dashboard?: cloudwatch.Dashboard;

  private readonly parts: PipelineParts;
  private readonly target: RunTarget;

  constructor(scope: Construct, id: string, props: WheelPipelineProps) {
    super(scope, id);
    this.parts = assemble(this, props);
    const { builds, channels, stateMachine, steps, workBucket } = this.parts;
    this.stateMachine = stateMachine;
    this.workBucket = workBucket;
    this.logGroup = builds.logGroup;
    // The same role, with a policy apart from ours: what we tell cdk-nag of our wildcards must not excuse the user's.
    this.grantPrincipal = iam.Role.fromRoleArn(this, 'Jobs', builds.jobRole.roleArn, { defaultPolicyName: 'Grants' });
    this.target = {
      pipeline: props.definition._pipeline,
      connections: props.connections,
      untrusted: props.untrusted ?? false,
      channels: Object.keys(channels),
    };
    onRunEvent(this, 'RunEnded', stateMachine, RUN_EVENTS.ended, { target: new LambdaFunction(steps.conclude) });
    if (props.dashboard) this.dashboard = createDashboard(this);
  }

  /** The network of on-demand builds. The pipeline must have a `vpc`. */
  get connections(): ec2.Connections {
    const { securityGroups = refuse(this, 'Only builds in a VPC have connections. Give vpc.') } = this.parts.builds;
    return new ec2.Connections({ securityGroups });
  }

  /** The bucket of a channel. */
  channel(name: string): IWheelBucket {
    const channels = new Map(Object.entries(this.parts.channels));
    return channels.get(name) ?? refuse(this, `There is no channel "${name}". ${suggest(name, channels.keys())}`);
  }

  /** Starts a run on a schedule. The run takes its date from the scheduled time, and a second delivery does nothing. */
  addSchedule(id: string, options: ScheduleOptions): scheduler.ISchedule {
    const { scheduledTime } = scheduler.ContextAttribute;
    const triggerId = `${this.node.addr}/${id}/${scheduledTime}`;
    const input = { ...runInputOf(this, this.target, options), scheduledTime, triggerId };
    return new scheduler.Schedule(this, id, {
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
    return new GitHubTrigger(this, id, { options, target, stateMachine, logGroup }).project;
  }

  /**
   * Lets `grantee` start runs and follow them, as `gpu-wheels start --wait` does.
   *
   * Whoever starts a run chooses its refs and its channel, and so can publish any commit that passes its tests.
   */
  grantStartRun(grantee: iam.IGrantable): iam.Grant {
    return grantStartRun(this.parts, grantee);
  }

  /** A rule for each run that passed. */
  onSucceeded(id: string, options: events.OnEventOptions = {}): events.Rule {
    return onRunEvent(this, id, this.stateMachine, RUN_EVENTS.succeeded, options);
  }

  /** A rule for each run that failed, timed out or was stopped. */
  onFailed(id: string, options: events.OnEventOptions = {}): events.Rule {
    return onRunEvent(this, id, this.stateMachine, RUN_EVENTS.failed, options);
  }

  /** Runs that ended, however they did. As with all these metrics, the default is the sum over five minutes. */
  metricRuns(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('Runs', options);
  }

  /** Runs that failed, timed out or were stopped. */
  metricFailedRuns(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('FailedRuns', options);
  }

  /** The GPU minutes that runs used. */
  metricGpuMinutes(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('GpuMinutes', options);
  }

  /** The GPU minutes that cached jobs would have used. */
  metricSavedGpuMinutes(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('SavedGpuMinutes', options);
  }

  /** Jobs that did not run because they had passed before. */
  metricCacheHits(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('CacheHits', options);
  }

  /** The cost of runs' builds in US dollars, at list prices, leaving out compute whose price is unknown. */
  metricEstimatedCost(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('EstimatedDollars', options);
  }

  private metric(metricName: MetricName, options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return new cloudwatch.Metric({
      namespace: METRIC_NAMESPACE,
      metricName,
      dimensionsMap: { [METRIC_DIMENSION]: this.parts.stateMachine.stateMachineName },
      statistic: cloudwatch.Stats.SUM,
      ...options,
    }).attachTo(this);
  }
}
