// A pipeline as others refer to it, new or imported: its grants, events and metrics.

import { Annotations, Arn, ArnFormat, Stack } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import * as events from 'aws-cdk-lib/aws-events';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as kms from 'aws-cdk-lib/aws-kms';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct, type IConstruct } from 'constructs';
import { METRIC_NAMESPACE, type MetricDimension, type MetricName } from '../../aws/settings';
import { workKeys } from '../../records/layout';
import { grantReadExecutions } from '../encryption';
import { isElsewhere } from '../synth';
import { grantWork } from './buckets';
import { DUPLICATE_OUTPUT } from './run-machine';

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

/**
 * What a new pipeline and an imported one have in common.
 * @internal
 */
export abstract class WheelPipelineBase extends Construct implements IWheelPipeline {
  abstract readonly stateMachine: sfn.IStateMachine;

  /** @internal */
  protected abstract readonly _resources: RunResources;

  /** @internal */
  protected abstract readonly _metricPlace: MetricPlace;

  grantStartRun(grantee: iam.IGrantable): iam.Grant {
    return grantStartRun(this._resources, grantee);
  }

  grantStopRun(grantee: iam.IGrantable): iam.Grant {
    return grantStopRun(this._resources, grantee);
  }

  grantReadRuns(grantee: iam.IGrantable): iam.Grant {
    return grantReadRuns(this._resources, grantee);
  }

  onSucceeded(id: string, options: events.OnEventOptions = {}): events.Rule {
    // The events of an encrypted state machine have no output, so there a trigger that came twice passes for a run.
    const detail = this._resources.encryptionKey ? { status: RUN_EVENTS.succeeded.status } : RUN_EVENTS.succeeded;
    return onRunEvent(this, this._idOfAddition(id), this.stateMachine, detail, options);
  }

  onFailed(id: string, options: events.OnEventOptions = {}): events.Rule {
    return onRunEvent(this, this._idOfAddition(id), this.stateMachine, RUN_EVENTS.failed, options);
  }

  metricRuns(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('Runs', options);
  }

  metricFailedRuns(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('FailedRuns', options);
  }

  metricGpuMinutes(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('GpuMinutes', options);
  }

  metricSavedGpuMinutes(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('SavedGpuMinutes', options);
  }

  metricCacheHits(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('CacheHits', options);
  }

  metricEstimatedCost(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('EstimatedDollars', options);
  }

  /**
   * The construct id of a trigger or a rule that the user calls `id`.
   * @internal
   */
  protected _idOfAddition(id: string): string {
    return id;
  }

  private metric(metricName: MetricName, options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return runMetric(metricName, { ...this._metricPlace, ...options }).attachTo(this);
  }
}

/** Where CloudWatch has the metrics of a pipeline or of a team. */
export interface MetricPlace {
  readonly dimensionsMap: Partial<Record<MetricDimension, string>>;
  readonly account?: string;
  readonly region?: string;
}

export function runMetric(metricName: string, options: cloudwatch.MetricOptions): cloudwatch.Metric {
  return new cloudwatch.Metric({
    namespace: METRIC_NAMESPACE,
    metricName,
    statistic: cloudwatch.Stats.SUM,
    ...options,
  });
}

/** The CDK's own grants look for an imported machine's executions in the account and region of the importing stack. */
export function executionsOf(stateMachine: sfn.IStateMachine): string {
  const arnFormat = ArnFormat.COLON_RESOURCE_NAME;
  const resourceName = `${Arn.split(stateMachine.stateMachineArn, arnFormat).resourceName}:*`;
  const { account, region } = stateMachine.env;
  return Stack.of(stateMachine).formatArn({
    service: 'states',
    account,
    region,
    resource: 'execution',
    resourceName,
    arnFormat,
  });
}

const NOT_PASSED = ['FAILED', 'TIMED_OUT', 'ABORTED'];

export const RUN_EVENTS = {
  succeeded: { status: ['SUCCEEDED'], output: [{ 'anything-but': [DUPLICATE_OUTPUT] }] },
  failed: { status: NOT_PASSED },
  ended: { status: ['SUCCEEDED', ...NOT_PASSED] },
};

export function onRunEvent(
  scope: Construct,
  id: string,
  stateMachine: sfn.IStateMachine,
  detail: object,
  { target, ...options }: events.OnEventOptions,
): events.Rule {
  if (isElsewhere(scope, stateMachine.env)) {
    const message =
      "A pipeline's events stay in its own account and region, so this rule sees only those that you forward.";
    Annotations.of(scope).addWarningV2('cdk-gpu-wheels:foreign-events', message);
  }
  const rule = new events.Rule(scope, id, options);
  rule.addEventPattern({
    source: ['aws.states'],
    detailType: ['Step Functions Execution Status Change'],
    detail: { stateMachineArn: [stateMachine.stateMachineArn], ...detail },
  });
  rule.addTarget(target);
  return rule;
}

/** Of an imported pipeline, only the state machine is sure to be known. */
export interface RunResources {
  readonly stateMachine: sfn.IStateMachine;
  readonly stackArn?: string;
  readonly workBucket?: s3.IBucket;
  readonly logGroup?: logs.ILogGroup;
  readonly planFunction?: lambda.IFunction;
  readonly encryptionKey?: kms.IKey;
}

function grantStartRun(resources: RunResources, grantee: iam.IGrantable): iam.Grant {
  grantFollow(resources, grantee);
  if (resources.planFunction) {
    const resourceArns = [resources.planFunction.functionArn];
    iam.Grant.addToPrincipal({ grantee, actions: ['lambda:InvokeFunction'], resourceArns });
  }
  return resources.stateMachine.grantStartExecution(grantee);
}

function grantStopRun(resources: RunResources, grantee: iam.IGrantable): iam.Grant {
  grantFollow(resources, grantee);
  return grantOnExecutions(resources, grantee, 'states:StopExecution');
}

function grantReadRuns(resources: RunResources, grantee: iam.IGrantable): iam.Grant {
  if (resources.workBucket) grantWork(resources.workBucket, grantee, { read: [workKeys.blob('*')] });
  return grantFollow(resources, grantee);
}

/** Finding the pipeline, and reading how a run is going. */
function grantFollow(resources: RunResources, grantee: iam.IGrantable): iam.Grant {
  const { stateMachine, stackArn, workBucket, logGroup } = resources;
  if (stackArn) {
    iam.Grant.addToPrincipal({ grantee, actions: ['cloudformation:DescribeStacks'], resourceArns: [stackArn] });
  }
  if (workBucket) grantWork(workBucket, grantee, { read: ['runs/*'] });
  logGroup?.grantRead(grantee);
  stateMachine.grant(grantee, 'states:ListExecutions');
  grantReadExecutions(grantee, resources.encryptionKey, stateMachine.env.region);
  return grantOnExecutions(resources, grantee, 'states:DescribeExecution');
}

function grantOnExecutions({ stateMachine }: RunResources, grantee: iam.IGrantable, action: string): iam.Grant {
  return iam.Grant.addToPrincipal({ grantee, actions: [action], resourceArns: [executionsOf(stateMachine)] });
}
