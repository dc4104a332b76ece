const { join } = require('node:path');
const { App, Duration, RemovalPolicy, Stack } = require('aws-cdk-lib');
const { PipelineDefinition, WheelPipeline } = require(join(__dirname, '..', '..'));

const app = new App();
new WheelPipeline(new Stack(app, app.node.getContext('stack')), 'Pipeline', {
  definition: PipelineDefinition.fromFile(app.node.getContext('file')),
  removalPolicy: RemovalPolicy.DESTROY,
  timeout: Duration.minutes(Number(app.node.getContext('minutes'))),
});
