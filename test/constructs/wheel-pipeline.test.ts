import { Duration, RemovalPolicy } from 'aws-cdk-lib';
import { Match } from 'aws-cdk-lib/assertions';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as kms from 'aws-cdk-lib/aws-kms';
import * as logs from 'aws-cdk-lib/aws-logs';
import * as sns from 'aws-cdk-lib/aws-sns';
import { type PipelineSpec, WheelBucket, type WheelPipelineProps } from '../../lib';
import { metricsLine } from '../../lib/aws/conclude-step';
import { StackManifest } from '../../lib/aws/settings';
import { may, statementsOf } from '../support/aws/policies';
import released from '../support/aws/released-stack.json';
import { deploymentOf, newPipeline, newStack, resolved, templateOf } from '../support/aws/synth';

describe('with its defaults', () => {
  const stack = newStack();
  const pipeline = newPipeline(stack);
  const template = templateOf(stack);
  const deployed = resolved(stack);

  test('keeps the logical ids of what holds data, and retains it', () => {
    const retained = Object.entries<any>(template.toJSON().Resources).filter(([, r]) => r.DeletionPolicy === 'Retain');
    expect(retained.map(([id]) => id).sort()).toEqual([
      'PipelineBuildsLogsD6AD664D',
      'PipelineChannelsnightlyBucket5822DA0B',
      'PipelineChannelsstableBucket691F5B33',
      'PipelineStepsLogs93CE3601',
      'PipelineWork06930A96',
    ]);
  });

  test('keeps every other logical id of version 0.1 too', () => {
    expect(deployed.resources.map(({ id }) => id)).toEqual(expect.arrayContaining(released.logicalIds));
  });

  test('has a private, encrypted work bucket whose objects expire after 30 days', () => {
    expect(deployed.find('AWS::S3::Bucket', 'Work').Properties).toMatchObject({
      PublicAccessBlockConfiguration: { BlockPublicPolicy: true, RestrictPublicBuckets: true },
      BucketEncryption: {
        ServerSideEncryptionConfiguration: [{ ServerSideEncryptionByDefault: { SSEAlgorithm: 'AES256' } }],
      },
      LifecycleConfiguration: { Rules: [{ ExpirationInDays: 30 }] },
    });
  });

  test('outputs what the CLI and pip need', () => {
    expect(StackManifest.parse(JSON.parse(deployed.output('Manifest')))).toEqual({
      stateMachineArn: deployed.output('StateMachineArn'),
      planFunction: deployed.find('AWS::Lambda::Function', 'Plan').name,
      workStore: `s3://${deployed.find('AWS::S3::Bucket', 'Work').name}`,
      logGroup: deployed.output('LogGroup'),
      channels: {
        nightly: { location: deployed.output('ChannelNightly'), indexUrl: deployed.output('IndexUrlNightly') },
        stable: { location: deployed.output('ChannelStable'), indexUrl: deployed.output('IndexUrlStable') },
      },
      computes: ['cpu-medium', 'gpu-small'],
      secrets: [],
    });
  });

  test('names the metrics that Conclude writes', () => {
    const { PIPELINE_NAME } = deployed.find('AWS::Lambda::Function', 'Conclude').Properties.Environment.Variables;
    const line = JSON.parse(metricsLine({ Pipeline: PIPELINE_NAME }, undefined, new Date()));
    const [{ Namespace, Dimensions, Metrics }] = line._aws.CloudWatchMetrics;
    const metrics = [
      pipeline.metricRuns(),
      pipeline.metricFailedRuns(),
      pipeline.metricGpuMinutes(),
      pipeline.metricSavedGpuMinutes(),
      pipeline.metricCacheHits(),
      pipeline.metricEstimatedCost(),
    ];
    expect(metrics.map(({ metricName }) => ({ Name: metricName }))).toEqual(Metrics);
    for (const { namespace, dimensions, statistic } of metrics) {
      expect([namespace, statistic]).toEqual([Namespace, 'Sum']);
      expect(deployed.resolve(stack.resolve(dimensions))).toEqual({ [Dimensions[0][0]]: line[Dimensions[0][0]] });
    }
  });

  test('has Conclude stop its runs before the state machine is deleted', () => {
    const [stopper] = Object.values(template.findResources('Custom::StopRuns'));
    expect(stopper).toMatchObject({
      Properties: {
        ServiceToken: stack.resolve(pipeline.concludeFunction.functionArn),
        StateMachineArn: stack.resolve(pipeline.stateMachine.stateMachineArn),
      },
      DependsOn: [expect.stringContaining('EndingPolicy')],
    });
  });

  test('says what it lacks', () => {
    expect(() => pipeline.connections).toThrow('Give vpc.');
    expect(() => pipeline.channel('nighty')).toThrow('Did you mean "nightly"?');
    expect(pipeline.dashboard).toBeUndefined();
  });
});

test('2 and 500 test cells give the same resources, buildspecs and state machine', () => {
  const [small, large] = [2, 500].map((cells) => {
    const stack = newStack();
    const matrix = { n: Array.from({ length: cells }, (_, n) => `${n}`) };
    const command = cells === 2 ? 'true' : `echo \${HOME} ${'x'.repeat(30_000)}`;
    newPipeline(stack, { tests: { unit: { matrix, command: 'true' }, long: { command } } });
    expect(JSON.parse(deploymentOf(stack).description).tests.long.command).toBe(command);
    return JSON.stringify(templateOf(stack).toJSON()).replace(/[0-9a-f]{64}\.json/g, 'the description');
  });
  expect(large).toBe(small);
});

describe('with every operational prop', () => {
  const stack = newStack();
  const encryptionKey = new kms.Key(stack, 'Key');
  const vpc = new ec2.Vpc(stack, 'Vpc', { maxAzs: 1 });
  const pipeline = newPipeline(
    stack,
    {},
    {
      encryptionKey,
      vpc,
      logRetention: logs.RetentionDays.ONE_WEEK,
      removalPolicy: RemovalPolicy.DESTROY,
      maxConcurrency: 12,
      timeout: Duration.hours(9),
      notificationTopic: new sns.Topic(stack, 'Topic'),
      notifyOnSuccess: true,
      dashboard: true,
    },
  );
  pipeline.addGitHubTrigger('Pushes', { source: 'core', connectionArn: 'arn:aws:x', branches: ['main'] });
  pipeline.onSucceeded('Passed');
  pipeline.onFailed('NotPassed');
  new ec2.SecurityGroup(stack, 'Mirror', { vpc }).connections.allowFrom(pipeline, ec2.Port.HTTPS);
  const template = templateOf(stack);
  const keyArn = stack.resolve(encryptionKey.keyArn);

  test('encrypts every bucket and log group with the key, which the log service may use', () => {
    const rule = Match.objectLike({ ServerSideEncryptionByDefault: Match.objectLike({ KMSMasterKeyID: keyArn }) });
    template.allResourcesProperties('AWS::S3::Bucket', {
      BucketEncryption: { ServerSideEncryptionConfiguration: [rule] },
    });
    template.allResourcesProperties('AWS::Logs::LogGroup', { KmsKeyId: keyArn, RetentionInDays: 7 });
    expect(JSON.stringify(template.findResources('AWS::KMS::Key'))).toContain('kms:EncryptionContext:aws:logs:arn');
  });

  test('whoever writes to a bucket may use the key, and whoever writes a log may through the log service', () => {
    const rolesWith = (wanted: (statement: any) => boolean) =>
      Object.entries(template.findResources('AWS::IAM::Policy'))
        .filter(([, { Properties }]) => Properties.PolicyDocument.Statement.some(wanted))
        .map(([id]) => /(Prepare|Job|Plan|Next|Conclude|Pushes)Role/.exec(id)?.[1])
        .sort()
        .join(' ');
    const viaLogs = ({ Action, Condition }: any) =>
      Action.includes('kms:Encrypt') && /"kms:ViaService".*"logs\./.test(JSON.stringify(Condition));
    const anyhow = ({ Action, Condition }: any) => Action.includes('kms:GenerateDataKey') && !Condition;
    expect(rolesWith(anyhow)).toBe('Conclude Job Next Plan Prepare');
    expect(rolesWith(viaLogs)).toBe('Conclude Job Next Plan Prepare Pushes');
  });

  test('leaves nothing behind', () => {
    template.allResources('AWS::S3::Bucket', { DeletionPolicy: 'Delete' });
    template.allResources('AWS::Logs::LogGroup', { DeletionPolicy: 'Delete' });
    template.resourceCountIs('Custom::S3AutoDeleteObjects', 3);
  });

  test('runs every job in the private subnets, in one security group', () => {
    const group = stack.resolve(pipeline.connections.securityGroups[0]!.securityGroupId);
    const Subnets = stack.resolve(vpc.privateSubnets.map(({ subnetId }) => subnetId));
    const placed = { Source: { Type: 'S3' }, VpcConfig: { Subnets, SecurityGroupIds: [group] } };
    template.resourcePropertiesCountIs('AWS::CodeBuild::Project', placed, 3);
    template.hasResourceProperties('AWS::EC2::SecurityGroupIngress', { SourceSecurityGroupId: group, ToPort: 443 });
  });

  test('bounds the run', () => {
    const machine = JSON.stringify(template.findResources('AWS::StepFunctions::StateMachine')).replaceAll('\\', '');
    expect(machine).toContain('"MaxConcurrency":12');
    expect(machine).toContain(`"TimeoutSeconds":${9 * 3600}}`);
  });

  test('has rules that tell passes from failures', () => {
    const rule = (detail: object) => ({
      EventPattern: {
        source: ['aws.states'],
        'detail-type': ['Step Functions Execution Status Change'],
        detail: { stateMachineArn: [stack.resolve(pipeline.stateMachine.stateMachineArn)], ...detail },
      },
    });
    template.hasResourceProperties('AWS::Events::Rule', rule({ status: ['SUCCEEDED'] }));
    template.hasResourceProperties('AWS::Events::Rule', rule({ status: ['FAILED', 'TIMED_OUT', 'ABORTED'] }));
  });

  test('notifies of passes, and draws a dashboard', () => {
    const Variables = Match.objectLike({ NOTIFY_ON_SUCCESS: 'true', TOPIC_ARN: Match.anyValue() });
    template.hasResourceProperties('AWS::Lambda::Function', { Environment: { Variables } });
    expect(JSON.stringify(template.findResources('AWS::CloudWatch::Dashboard'))).toMatch(/FailedRuns.*GpuMinutes/);
  });
});

test('grants go to the role of jobs, and grantStartRun gives no more than starting and watching', () => {
  const stack = newStack();
  const nightly = new WheelBucket(stack, 'Nightly');
  const pipeline = newPipeline(stack, {}, { channels: { nightly }, maxGpuMinutes: 90 });
  iam.Grant.addToPrincipal({ grantee: pipeline, actions: ['sns:Publish'], resourceArns: ['arn:aws:sns:::alerts'] });
  pipeline.grantStartRun(new iam.Role(stack, 'Starter', { assumedBy: new iam.AccountRootPrincipal() }));
  const deployed = resolved(stack);
  const work = `arn:aws:s3:::${deployed.find('AWS::S3::Bucket', 'Work').name}`;

  expect(pipeline.channel('nightly')).toBe(nightly);
  expect(deploymentOf(stack)).toMatchObject({ maxGpuMinutes: 90, untrusted: false, cpuOnly: false });
  expect(deployed.all('AWS::S3::Bucket')).toHaveLength(2);
  expect(may(deployed, 'JobRole', 'sns:Publish', 'arn:aws:sns:::alerts')).toBe(true);
  expect(may(deployed, 'PrepareRole', 'sns:Publish', 'arn:aws:sns:::alerts')).toBe(false);
  expect(may(deployed, 'Starter', 'states:StartExecution', deployed.output('StateMachineArn'))).toBe(true);
  const actions = statementsOf(deployed, deployed.find('AWS::IAM::Role', 'Starter').name).flatMap(
    ({ Action }) => Action,
  );
  expect(actions.filter((action) => /^(states|lambda):/.test(action)).sort()).toEqual([
    'lambda:InvokeFunction',
    'states:DescribeExecution',
    'states:ListExecutions',
    'states:StartExecution',
  ]);
  expect(may(deployed, 'Starter', 's3:GetObject', `${work}/runs/1/summary.json`)).toBe(true);
  expect(may(deployed, 'Starter', 's3:PutObject', `${work}/runs/1/summary.json`)).toBe(false);
  expect(may(deployed, 'Starter', 's3:GetObject', `${work}/blobs/1`)).toBe(false);
});

type Props = (stack: ReturnType<typeof newStack>) => Partial<WheelPipelineProps>;
const PUBLIC = { subnetType: ec2.SubnetType.PUBLIC };
const source = (more: object) => ({ sources: { core: { url: 'https://github.com/example/core.git', ...more } } });

test.each<[string, Props, Partial<PipelineSpec>?]>([
  ['maxConcurrency is 41. Give a whole number from 1 to 40', () => ({ maxConcurrency: 41 })],
  ['maxConcurrency is 0', () => ({ maxConcurrency: 0 })],
  ['maxGpuMinutes is -1', () => ({ maxGpuMinutes: -1 })],
  ['Give at most 14 days', () => ({ timeout: Duration.days(15) })],
  ['core alone may take 1 hour', () => ({ timeout: Duration.minutes(20) })],
  ['Give notificationTopic as well', () => ({ notifyOnSuccess: true })],
  ['Give a standard one', (stack) => ({ notificationTopic: new sns.Topic(stack, 'Topic', { fifo: true }) })],
  ['Give vpc as well', () => ({ vpcSubnets: PUBLIC })],
  ['private subnets with a NAT gateway', (stack) => ({ vpc: new ec2.Vpc(stack, 'Vpc'), vpcSubnets: PUBLIC })],
  ['Did you mean "nightly"?', (stack) => ({ channels: { nighty: new WheelBucket(stack, 'A') } })],
  ['Runs publish to "nightly"', (stack) => ({ channels: { stable: new WheelBucket(stack, 'A') } })],
  ['Bind it in fleets', () => ({}), { tests: { unit: { compute: 'h100', command: 'true' } } }],
  ['Bind the name to one in connections', () => ({}), source({ connection: 'github' })],
  ['is not on github.com', () => ({}), source({ url: 'https://example.com/a.git', connection: 'arn:aws:x' })],
])('refuses at synth: %s', (...[message, props, changes]) => {
  const stack = newStack();
  expect(() => newPipeline(stack, changes, props(stack))).toThrow(message);
});
