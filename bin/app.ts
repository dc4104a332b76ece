import { App, Stack } from 'aws-cdk-lib';
import { PipelineDefinition, WheelPipeline } from '../lib';
import { CodedError } from '../lib/base/errors';

try {
  const app = new App();
  const definition = PipelineDefinition.fromFile(
    app.node.tryGetContext('pipeline') ?? 'examples/quickstart/pipeline.yaml',
  );
  new WheelPipeline(new Stack(app, 'GpuWheels'), 'Pipeline', { definition });
  app.synth();
} catch (error) {
  if (!(error instanceof CodedError)) throw error;
  console.error(error.message);
  process.exit(2);
}
