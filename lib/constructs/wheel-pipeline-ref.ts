import type * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import type * as events from 'aws-cdk-lib/aws-events';
import type * as iam from 'aws-cdk-lib/aws-iam';
import type * as kms from 'aws-cdk-lib/aws-kms';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import type { IConstruct } from 'constructs';

/** A pipeline, whether this app defines it or only refers to it. */
export interface IWheelPipeline extends IConstruct {
  /** Each execution is a run, and its name is the run's id. */
  readonly stateMachine: sfn.IStateMachine;

  /**
   * Lets `grantee` start runs and follow them, as `gpu-wheels start --wait` does.
   *
   * Whoever starts a run chooses its refs and its channel, and so can publish any commit that passes its tests.
   */
  grantStartRun(grantee: iam.IGrantable): iam.Grant;

  /** Lets `grantee` stop runs and follow them, as `gpu-wheels stop` does. */
  grantStopRun(grantee: iam.IGrantable): iam.Grant;

  /**
   * Lets `grantee` read runs, as `gpu-wheels runs`, `status`, `logs` and `download` do.
   *
   * That includes each run's wheels and its snapshots of the sources.
   */
  grantReadRuns(grantee: iam.IGrantable): iam.Grant;

  /** A rule for each run that passed. */
  onSucceeded(id: string, options?: events.OnEventOptions): events.Rule;

  /** A rule for each run that failed, timed out or was stopped. */
  onFailed(id: string, options?: events.OnEventOptions): events.Rule;

  /** Runs that ended, however they did. As with all these metrics, the default is the sum over five minutes. */
  metricRuns(options?: cloudwatch.MetricOptions): cloudwatch.Metric;

  /** Runs that failed, timed out or were stopped. */
  metricFailedRuns(options?: cloudwatch.MetricOptions): cloudwatch.Metric;

  /** The GPU minutes that runs used. */
  metricGpuMinutes(options?: cloudwatch.MetricOptions): cloudwatch.Metric;

  /** The GPU minutes that cached jobs would have used. */
  metricSavedGpuMinutes(options?: cloudwatch.MetricOptions): cloudwatch.Metric;

  /** Jobs that did not run because they had passed before. */
  metricCacheHits(options?: cloudwatch.MetricOptions): cloudwatch.Metric;

  /** The cost of runs' builds in US dollars, at list prices, leaving out compute whose price is unknown. */
  metricEstimatedCost(options?: cloudwatch.MetricOptions): cloudwatch.Metric;
}

/** Names a pipeline that is deployed already. The outputs of its stack give these values. */
export interface WheelPipelineAttributes {
  /** The ARN of its state machine. */
  readonly stateMachineArn: string;

  /**
   * The name of its stack, in which the `gpu-wheels` commands look for it.
   *
   * @default - grants do not cover reading the stack's outputs
   */
  readonly stackName?: string;

  /**
   * Its work bucket.
   *
   * @default - grants do not cover the records, logs and outputs of runs
   */
  readonly workBucket?: s3.IBucket;

  /**
   * The log group of its builds.
   *
   * @default - grants do not cover the logs of builds that are under way
   */
  readonly logGroup?: logs.ILogGroup;

  /**
   * Its `encryptionKey`.
   *
   * @default - grants do not cover the executions of a pipeline that has one
   */
  readonly encryptionKey?: kms.IKey;
}
