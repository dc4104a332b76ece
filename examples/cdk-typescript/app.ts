import { App, Duration, Stack, TimeZone } from 'aws-cdk-lib';
import { ScheduleExpression } from 'aws-cdk-lib/aws-scheduler';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { Expr, PipelineDefinition, WheelBucket, WheelPipeline } from 'cdk-gpu-wheels';

const app = new App();
const stack = new Stack(app, 'Kernels');

const definition = PipelineDefinition.fromSpec({
  name: 'kernels',
  sources: { kernels: { url: 'https://github.com/example/kernels.git', ref: 'main' } },
  wheels: { kernels: { source: 'kernels', module: 'kernels' } },
  tests: {
    pytorch: {
      matrix: { tag: ['24.10', '25.01'] },
      image: `nvcr.io/nvidia/pytorch:${Expr.matrix('tag')}-py3`,
      source: 'kernels',
      framework: 'torch',
      install: ['pytest'],
      hyperparameters: { epochs: 2, scale: Expr.float(4) },
      command: 'python -m pytest tests',
    },
  },
  channels: { nightly: { stamp: 'dev' } },
});

const pipeline = new WheelPipeline(stack, 'Pipeline', {
  definition,
  channels: { nightly: new WheelBucket(stack, 'Nightly', { expireAfter: Duration.days(30) }) },
  notificationTopic: new Topic(stack, 'Failures', { enforceSSL: true }),
  maxGpuMinutes: 180,
});

pipeline.addSchedule('EveryNight', {
  schedule: ScheduleExpression.cron({ hour: '2', minute: '0', timeZone: TimeZone.EUROPE_LONDON }),
});

app.synth();
