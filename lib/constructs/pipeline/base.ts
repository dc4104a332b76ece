import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import type * as events from 'aws-cdk-lib/aws-events';
import type * as iam from 'aws-cdk-lib/aws-iam';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import { METRIC_DIMENSION, METRIC_NAMESPACE, type MetricName } from '../../aws/metric-names';
import type { IWheelPipeline } from '../wheel-pipeline-ref';
import { onRunEvent, RUN_EVENTS } from './run-events';
import { grantReadRuns, grantStartRun, grantStopRun, type RunResources } from './run-grants';

/**
 * What a new pipeline and an imported one have in common.
 * @internal
 */
export abstract class WheelPipelineBase extends Construct implements IWheelPipeline {
  abstract readonly stateMachine: sfn.IStateMachine;

  /** @internal */
  protected abstract readonly _resources: RunResources;

  /** @internal */
  protected abstract readonly _machineName: string;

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
    return onRunEvent(this, this._idOfAddition(id), this.stateMachine, RUN_EVENTS.succeeded, options);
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
    return new cloudwatch.Metric({
      namespace: METRIC_NAMESPACE,
      metricName,
      dimensionsMap: { [METRIC_DIMENSION]: this._machineName },
      statistic: cloudwatch.Stats.SUM,
      ...options,
    }).attachTo(this);
  }
}
