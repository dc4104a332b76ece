import { Duration } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import type { WheelPipeline } from '../wheel-pipeline';

export function createDashboard(pipeline: WheelPipeline): cloudwatch.Dashboard {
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
