const { join } = require('node:path');
const { App, Duration, RemovalPolicy, Stack, aws_kms: kms } = require('aws-cdk-lib');
const { PipelineDefinition, WheelPipeline } = require(join(__dirname, '..', '..'));

const app = new App();
const stack = new Stack(app, app.node.getContext('stack'));
const keyProps = { removalPolicy: RemovalPolicy.DESTROY, pendingWindow: Duration.days(7) };
new WheelPipeline(stack, 'Pipeline', {
  encryptionKey: app.node.tryGetContext('encrypted') === 'true' ? new kms.Key(stack, 'Key', keyProps) : undefined,
  definition: PipelineDefinition.fromFile(app.node.getContext('file')),
  removalPolicy: RemovalPolicy.DESTROY,
  timeout: Duration.minutes(Number(app.node.getContext('minutes'))),
});
