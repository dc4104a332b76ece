// A pipeline among the user's other constructs, stacks and accounts.
import { App, Stack } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as kms from 'aws-cdk-lib/aws-kms';
import * as logs from 'aws-cdk-lib/aws-logs';
import * as s3 from 'aws-cdk-lib/aws-s3';
import { ScheduleExpression } from 'aws-cdk-lib/aws-scheduler';
import { IndexAccess, WheelBucket, type WheelBucketProps, WheelPipeline } from '../../../lib';
import { may } from '../../support/aws/policies';
import { ACCOUNT, REGION } from '../../support/aws/resolve';
import { deploymentOf, newPipeline, newStack, resolved, templateOf } from '../../support/aws/synth';

const env = { account: ACCOUNT, region: REGION };
const beside = (stack: Stack, account = ACCOUNT) => new Stack(App.of(stack), 'Other', { env: { ...env, account } });
const person = (stack: Stack, id: string) => new iam.Role(stack, id, { assumedBy: new iam.AccountRootPrincipal() });
const buildRole = (stack: Stack) =>
  new iam.Role(stack, 'Mine', { assumedBy: new iam.ServicePrincipal('codebuild.amazonaws.com') });

test("a bucket of another stack is granted to the pipeline, and only the pipeline's stack changes", () => {
  const stack = newStack({ env });
  const other = beside(stack);
  new s3.Bucket(other, 'Data').grantRead(newPipeline(stack));
  templateOf(other).resourceCountIs('AWS::S3::BucketPolicy', 0);
  const grants = Object.entries(templateOf(stack).findResources('AWS::IAM::Policy')).find(([id]) => /Grants/.test(id));
  expect(grants?.[0]).toBe('PipelineJobsGrantsCCBD744C');
  expect(JSON.stringify(grants)).toMatch(/s3:GetObject.*Other.*PipelineBuildsJobRole/);
});

describe('a channel of another account', () => {
  function deploy(props: (other: Stack) => WheelBucketProps) {
    const stack = newStack({ env });
    const other = beside(stack, '210987654321');
    newPipeline(stack, {}, { channels: { nightly: new WheelBucket(other, 'Nightly', props(other)) } });
    const warnings = Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('another account'));
    return { stack, other, warnings: warnings.map(({ entry }) => entry.data) };
  }

  test('is granted on both sides, with its key', () => {
    const { stack, other, warnings } = deploy((other) => ({
      bucketName: 'wheels',
      encryptionKey: new kms.Key(other, 'Key'),
    }));
    const [ours, theirs] = [resolved(stack), resolved(other)];
    expect(may(ours, 'ConcludeRole', 's3:PutObject', 'arn:aws:s3:::wheels/simple/index.html')).toBe(true);
    const { RoleName } = ours.find('AWS::IAM::Role', 'ConcludeRole').Properties;
    const conclude = `arn:aws:iam::${ACCOUNT}:role/${RoleName}`;
    const whoMay = (action: string, { Statement }: any) =>
      Statement.filter(({ Action }: any) => [Action].flat().includes(action)).map(
        ({ Principal }: any) => Principal.AWS,
      );
    expect(whoMay('s3:PutObject', theirs.find('AWS::S3::BucketPolicy').Properties.PolicyDocument)).toEqual([conclude]);
    expect(whoMay('kms:GenerateDataKey', theirs.find('AWS::KMS::Key').Properties.KeyPolicy)).toEqual([conclude]);
    expect(deploymentOf(stack).channels.nightly).toEqual({
      location: 's3://wheels',
      indexUrl: `https://wheels.s3.${REGION}.amazonaws.com/simple/`,
    });
    // S3 refuses a policy that names a role which does not exist yet.
    expect(other.dependencies).toEqual([stack]);
    expect(warnings).toEqual([]);
  });

  test('with no name and behind CloudFront, works and says what that costs', () => {
    const { stack, other, warnings } = deploy(() => ({ cloudFront: { access: IndexAccess.PUBLIC } }));
    const [bucket] = Object.values(templateOf(other).findResources('AWS::S3::Bucket'));
    expect(deploymentOf(stack).channels.nightly.location).toBe(`s3://${bucket!.Properties.BucketName}`);
    expect(warnings).toEqual([expect.stringContaining('replaces it'), expect.stringContaining('CloudFront address')]);
  });
});

test('within one account no bucket or role gets a name, which would replace it', () => {
  const stack = newStack({ env });
  const other = beside(stack);
  newPipeline(stack, {}, { channels: { nightly: new WheelBucket(other, 'Nightly') } });
  expect(JSON.stringify([templateOf(stack), templateOf(other)])).not.toMatch(/"(Bucket|Role)Name"/);
});

test("triggers and rules may have the ids of the pipeline's own parts, though not twice", () => {
  const stack = newStack();
  const pipeline = newPipeline(stack);
  const schedule = ScheduleExpression.expression('rate(1 day)');
  pipeline.addSchedule('Run', { schedule });
  pipeline.addGitHubTrigger('Builds', { source: 'core', connectionArn: 'arn:aws:x', branches: ['main'] });
  pipeline.onSucceeded('Work');
  pipeline.onFailed('RunEnded');
  expect(pipeline.addSchedule('Nightly', { schedule }).node.path).toBe('GpuWheels/Pipeline/Nightly');
  expect(() => pipeline.addSchedule('Run', { schedule })).toThrow('already a Construct');
  templateOf(stack).resourceCountIs('AWS::Scheduler::Schedule', 2);
  templateOf(stack).resourceCountIs('AWS::Events::Rule', 3);
});

test("takes the user's role and work bucket, shows its parts, and can leave out its outputs", () => {
  const stack = newStack();
  const role = buildRole(stack);
  const workBucket = s3.Bucket.fromBucketName(stack, 'Scratch', 'scratch');
  const pipeline = newPipeline(stack, {}, { role, workBucket, outputs: false });
  iam.Grant.addToPrincipal({ grantee: pipeline, actions: ['sns:Publish'], resourceArns: ['arn:aws:sns:::alerts'] });
  const deployed = resolved(stack);
  const nameOf = (token: string) => deployed.resolve(stack.resolve(token));

  expect(pipeline.role).toBe(role);
  expect(pipeline.workBucket).toBe(workBucket);
  expect(deployed.outputs).toEqual({});
  expect(deployed.resources.filter(({ id }) => /JobRole|PipelineWork/.test(id))).toEqual([]);
  expect(may(deployed, 'Mine', 's3:GetObject', 'arn:aws:s3:::scratch/blobs/1')).toBe(true);
  expect(may(deployed, 'Mine', 'sns:Publish', 'arn:aws:sns:::alerts')).toBe(true);
  expect(Object.keys(pipeline.projects)).toEqual(['prepare', 'cpu-medium', 'gpu-small']);
  const gpu = deployed.find('AWS::CodeBuild::Project', 'gpusmall');
  expect(nameOf(pipeline.projects['gpu-small']!.projectName)).toBe(gpu.name);
  expect(gpu.Properties.ServiceRole).toBe(nameOf(role.roleArn));
  const { planFunction, scheduleFunction, concludeFunction } = pipeline;
  expect([planFunction, scheduleFunction, concludeFunction].map(({ functionName }) => nameOf(functionName))).toEqual(
    ['Plan', 'Next', 'Conclude'].map((step) => deployed.find('AWS::Lambda::Function', step).name),
  );
});

describe('an imported pipeline', () => {
  const stateMachineArn = `arn:aws:states:${REGION}:${ACCOUNT}:stateMachine:Wheels`;
  const stack = newStack();
  const pipeline = WheelPipeline.fromWheelPipelineAttributes(stack, 'Wheels', {
    stateMachineArn,
    stackName: 'Ci',
    workBucket: s3.Bucket.fromBucketName(stack, 'Work', 'work'),
    logGroup: logs.LogGroup.fromLogGroupName(stack, 'Logs', 'builds'),
  });
  pipeline.grantReadRuns(person(stack, 'Reader'));
  pipeline.grantStopRun(person(stack, 'Stopper'));
  pipeline.grantStartRun(person(stack, 'Starter'));
  pipeline.onSucceeded('Passed');
  const deployed = resolved(stack);
  const execution = `arn:aws:states:${REGION}:${ACCOUNT}:execution:Wheels:1`;

  test.each([
    [
      'cloudformation:DescribeStacks',
      `arn:aws:cloudformation:${REGION}:${ACCOUNT}:stack/Ci/1`,
      'Reader Stopper Starter',
    ],
    ['states:DescribeExecution', execution, 'Reader Stopper Starter'],
    ['s3:GetObject', 'arn:aws:s3:::work/runs/1/summary.json', 'Reader Stopper Starter'],
    ['logs:GetLogEvents', `arn:aws:logs:${REGION}:${ACCOUNT}:log-group:builds:log-stream:1`, 'Reader Stopper Starter'],
    ['s3:GetObject', 'arn:aws:s3:::work/blobs/1', 'Reader'],
    ['s3:PutObject', 'arn:aws:s3:::work/runs/1/summary.json', ''],
    ['states:StopExecution', execution, 'Stopper'],
    ['states:StartExecution', stateMachineArn, 'Starter'],
  ])('grants %s on %s to: %s', (action, resource, roles) => {
    expect(['Reader', 'Stopper', 'Starter'].filter((id) => may(deployed, id, action, resource)).join(' ')).toBe(roles);
  });

  test('has its rules and metrics', () => {
    expect(deployed.find('AWS::Events::Rule').Properties.EventPattern.detail).toEqual({
      stateMachineArn: [stateMachineArn],
      status: ['SUCCEEDED'],
      output: [{ 'anything-but': ['"duplicate"'] }],
    });
    expect(pipeline.metricFailedRuns().dimensions).toEqual({ StateMachine: 'Wheels' });
  });

  test('needs the ARN of a state machine', () => {
    const attributes = { stateMachineArn: execution };
    expect(() => WheelPipeline.fromWheelPipelineAttributes(newStack(), 'A', attributes)).toThrow('StateMachineArn');
  });
});

test("a WheelBucket's default child is its CloudFormation bucket", () => {
  const stack = newStack();
  (new WheelBucket(stack, 'Wheels').node.defaultChild as s3.CfnBucket).addPropertyOverride('BucketName', 'overridden');
  templateOf(stack).hasResourceProperties('AWS::S3::Bucket', { BucketName: 'overridden' });
});
