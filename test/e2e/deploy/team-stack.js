// A second stack for the app that `init --cdk` writes. It has what a team would add: notices, roles and both handlers.
// Its pipeline file is in the repository at `url`.
const { CfnOutput, Stack, aws_iam: iam, aws_s3: s3, aws_sns: sns } = require('aws-cdk-lib');
const wheels = require('cdk-gpu-wheels');

module.exports = (app, url) => {
  const stack = new Stack(app, 'Team');
  const topic = new sns.Topic(stack, 'Topic');
  const pipeline = new wheels.WheelPipeline(stack, 'Pipeline', {
    definition: wheels.PipelineDefinition.fromRepository(url, {
      name: 'team',
      computes: ['cpu-small', 'cpu-medium'],
      awsCredentials: true,
      projects: ['core'],
    }),
    notificationTopic: topic,
  });

  const [user, uncheckedUser] = ['User', 'UncheckedUser'].map((id) => {
    const role = new iam.Role(stack, id, { assumedBy: new iam.AccountRootPrincipal() });
    pipeline.grantStartRun(role);
    pipeline.grantReadRuns(role);
    pipeline.grantStopRun(role);
    return role;
  });
  uncheckedUser.addToPolicy(
    new iam.PolicyStatement({ effect: iam.Effect.DENY, actions: ['lambda:InvokeFunction'], resources: ['*'] }),
  );

  const results = new s3.Bucket(stack, 'Results');
  const outputs = {
    TopicArn: topic.topicArn,
    UserArn: user.roleArn,
    UncheckedUserArn: uncheckedUser.roleArn,
    ResultsUri: results.s3UrlForObject(),
    ResolverName: new wheels.VariableResolverFunction(stack, 'Resolver', { buckets: [results] }).functionName,
    ValidatorName: new wheels.ConfigValidatorFunction(stack, 'Validator').functionName,
  };
  for (const [id, value] of Object.entries(outputs)) new CfnOutput(stack, id, { value });
};
