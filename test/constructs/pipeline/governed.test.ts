// A pipeline in an account where roles, keys and alarms are managed centrally.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { App, Duration, RemovalPolicy, Stack } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as kms from 'aws-cdk-lib/aws-kms';
import * as s3 from 'aws-cdk-lib/aws-s3';
import { ScheduleExpression } from 'aws-cdk-lib/aws-scheduler';
import { IndexAccess, PipelineDefinition, WheelBucket, WheelPipeline } from '../../../lib';
import { may } from '../../support/aws/policies';
import { ACCOUNT, REGION } from '../../support/aws/resolve';
import { newPipeline, newStack, resolved, SPEC, templateOf } from '../../support/aws/synth';
import { tempFolder } from '../../support/paths';

const ON_BATCH = { tests: { unit: { compute: 'g6.xlarge', spot: true, command: 'true' } } };
const PUSHES = { source: 'core', connectionArn: 'arn:aws:x', branches: ['main'], reportStatus: true };
const assumedBy = new iam.ServicePrincipal('codebuild.amazonaws.com');
const propertiesOf = (stack: Stack, type: string) =>
  Object.values(templateOf(stack).findResources(type)).map(({ Properties }) => Properties);

test('with customizeRoles the stack makes no role and no policy, and the report has what each role needs', () => {
  const stack = newStack();
  iam.Role.customizeRoles(stack);
  const pipeline = newPipeline(stack, ON_BATCH, { vpc: new ec2.Vpc(stack, 'Vpc', { maxAzs: 1 }) });
  pipeline.addSchedule('Nightly', { schedule: ScheduleExpression.expression('rate(1 day)') });
  pipeline.addGitHubTrigger('Pushes', PUSHES);
  new WheelPipeline(stack, 'Pulls', { definition: PipelineDefinition.fromSpec(SPEC), untrusted: true });
  new WheelBucket(stack, 'Wheels', { expireAfter: Duration.days(9), cloudFront: { access: IndexAccess.BASIC_AUTH } });

  expect(JSON.stringify(templateOf(stack))).not.toMatch(/AWS::IAM::(Role|Policy|ManagedPolicy)"/);
  const { roles } = JSON.parse(readFileSync(join(App.of(stack)!.outdir, 'iam-policy-report.json'), 'utf8'));
  const needsOf = (id: string) => JSON.stringify(roles.find((role: any) => role.roleConstructPath.endsWith(id)));
  expect(needsOf('JobRole')).toMatch(/ecs-tasks\.amazonaws\.com.*ec2:CreateNetworkInterface"/);
  expect(needsOf('InstanceRole')).toContain('ecs:RegisterContainerInstance');
  expect(needsOf('NextRole')).toContain('states:GetExecutionHistory');
  expect(needsOf('ConcludeRole')).toContain('states:StopExecution');
  expect(needsOf('StateMachine/Role')).toContain('batch:SubmitJob');
});

test('central roles are used by their names, and one cannot serve both kinds of pipeline', () => {
  const stack = newStack();
  const usePrecreatedRoles = { 'Pipeline/Builds/JobRole': 'jobs', 'Pulls/Builds/JobRole': 'jobs' };
  iam.Role.customizeRoles(stack, { usePrecreatedRoles });
  expect(newPipeline(stack).role.roleName).toBe('jobs');
  const twin = { definition: PipelineDefinition.fromSpec(SPEC), untrusted: true };
  expect(() => new WheelPipeline(stack, 'Pulls', twin)).toThrow('have the same role');
});

describe('a role of another stack', () => {
  function deploy(make: (central: Stack) => iam.IRole) {
    const stack = newStack();
    const central = new Stack(App.of(stack), 'Central');
    const role = make(central);
    const pipeline = newPipeline(stack, ON_BATCH, { role });
    new s3.Bucket(stack, 'Data').grantRead(pipeline);
    expect(pipeline.role).toBe(role);
    const policies = Object.entries(templateOf(stack).findResources('AWS::IAM::Policy'));
    return { central, granted: JSON.stringify(policies.filter(([id]) => id.includes('GivenRole'))) };
  }

  test.each<[string, (central: Stack) => iam.IRole]>([
    ['makes', (central) => new iam.Role(central, 'Jobs', { assumedBy })],
    ['imports', (central) => iam.Role.fromRoleName(central, 'Jobs', 'jobs')],
  ])("that %s it gets its policy in the pipeline's stack", (_, make) => {
    const { central, granted } = deploy(make);
    expect(granted).toMatch(/attempts\/\*\/out.*Data\w+/);
    expect([central.dependencies, propertiesOf(central, 'AWS::IAM::Policy')]).toEqual([[], []]);
  });

  test('that takes no policy gets none', () => {
    expect(deploy((central) => new iam.Role(central, 'Jobs', { assumedBy }).withoutPolicyUpdates()).granted).toBe('[]');
  });
});

describe('an encryptionKey', () => {
  const stack = newStack();
  const encryptionKey = new kms.Key(stack, 'Key');
  const workBucket = s3.Bucket.fromBucketName(stack, 'Work', 'work');
  const pipeline = newPipeline(stack, ON_BATCH, { encryptionKey, workBucket });
  pipeline.addGitHubTrigger('Pushes', PUSHES);
  pipeline.grantReadRuns(new iam.Role(stack, 'ReaderRole', { assumedBy }));
  pipeline.onSucceeded('Passed');
  const deployed = resolved(stack);
  const key = deployed.resolve(stack.resolve(encryptionKey.keyArn));
  const rolesWith = (condition: string) =>
    deployed
      .all('AWS::IAM::Policy')
      .filter(({ Properties }) => JSON.stringify(Properties).includes(condition))
      .map(({ id }) => /(Next|Conclude|Pushes|Reader|StateMachine)Role/.exec(id)?.[1])
      .sort();

  test('covers the state machine, which keeps the name that it has, and whoever runs or reads it may use the key', () => {
    const { EncryptionConfiguration, StateMachineName } = deployed.find('AWS::StepFunctions::StateMachine').Properties;
    expect([EncryptionConfiguration.KmsKeyId, StateMachineName]).toEqual([key, undefined]);
    expect(rolesWith(`stateMachineArn":"arn:aws:states:${REGION}:${ACCOUNT}:stateMachine:*"`)).toEqual([
      'StateMachine',
    ]);
    expect(rolesWith(`"kms:ViaService":"states.${REGION}.`)).toEqual(['Conclude', 'Next', 'Pushes', 'Reader']);
  });

  test('leaves no output in events, so onSucceeded asks for none', () => {
    expect(deployed.find('AWS::Events::Rule', 'Passed').Properties.EventPattern.detail.output).toBeUndefined();
  });

  test("covers the machines' disks, and the services that start them may use it", () => {
    const disks = deployed
      .all('AWS::EC2::LaunchTemplate')
      .map((it) => it.Properties.LaunchTemplateData.BlockDeviceMappings);
    expect(disks.map(([{ Ebs }]) => Ebs.KmsKeyId)).toEqual([key, key]);
    const { Statement } = deployed.find('AWS::KMS::Key').Properties.KeyPolicy;
    const open = Statement.filter(({ Principal }: any) => Principal.AWS === '*');
    expect(open.map(({ Condition }: any) => Condition.ArnLike['aws:PrincipalArn'][0])).toEqual(
      Array(2).fill(`arn:aws:iam::${ACCOUNT}:role/aws-service-role/autoscaling.amazonaws.com/*`),
    );
  });
});

test("a channel's log groups follow its key and its removal policy", () => {
  const stack = newStack();
  const encryptionKey = new kms.Key(stack, 'Key');
  const served = { expireAfter: Duration.days(9), cloudFront: { access: IndexAccess.BASIC_AUTH } };
  new WheelBucket(stack, 'Wheels', { ...served, encryptionKey, removalPolicy: RemovalPolicy.DESTROY });
  const follows = { DeletionPolicy: 'Delete', Properties: { KmsKeyId: stack.resolve(encryptionKey.keyArn) } };
  expect(Object.values(templateOf(stack).findResources('AWS::Logs::LogGroup'))).toMatchObject([follows, follows]);
});

describe('28 pipelines of another account on one channel', () => {
  function policyOf(minimize: boolean) {
    const app = new App({ outdir: tempFolder(), context: { '@aws-cdk/aws-iam:minimizePolicies': minimize } });
    const stack = new Stack(app, 'Channel', { env: { account: '210987654321', region: REGION } });
    const channel = new WheelBucket(stack, 'Nightly', { bucketName: 'nightly-wheels' });
    // A pipeline grants the channel to four roles, whose names the CDK makes as long as it can.
    for (let n = 0; n < 28 * 4; n++) {
      const role = new iam.ArnPrincipal(`arn:aws:iam::${ACCOUNT}:role/${`${n}`.padEnd(64, 'x')}`);
      channel[n % 4 ? 'grantRead' : 'grantPublish'](role);
    }
    return JSON.stringify(resolved(stack).find('AWS::S3::BucketPolicy').Properties.PolicyDocument);
  }

  test("fit in S3's 20 KB, with the feature flags of a new app", () => {
    expect(policyOf(true).length).toBeLessThan(13_000);
  });

  test('and otherwise synthesis says that they do not', () => {
    expect(() => policyOf(false)).toThrow(/about 29\d{3} bytes, and S3 allows 20480.*minimizePolicies/);
  });
});

test('a pipeline that is imported from elsewhere has its metrics and executions there, and its rules say so', () => {
  const stack = newStack({ env: { account: ACCOUNT, region: REGION } });
  const stateMachineArn = 'arn:aws:states:eu-west-1:210987654321:stateMachine:Wheels';
  const pipeline = WheelPipeline.fromWheelPipelineAttributes(stack, 'Wheels', { stateMachineArn });
  pipeline.grantStopRun(new iam.Role(stack, 'Stopper', { assumedBy }));
  pipeline.onFailed('Failed');
  expect(pipeline.metricRuns()).toMatchObject({ region: 'eu-west-1', account: '210987654321' });
  const execution = 'arn:aws:states:eu-west-1:210987654321:execution:Wheels:1';
  expect(may(resolved(stack), 'Stopper', 'states:StopExecution', execution)).toBe(true);
  Annotations.fromStack(stack).hasWarning('*', Match.stringLikeRegexp('events stay in its own account and region'));
});

test("metrics have the pipeline's own name, which its untrusted twin does not share", () => {
  const stack = newStack();
  const definition = PipelineDefinition.fromSpec({ ...SPEC, name: 'café' });
  const [wheels, pulls] = [false, true].map(
    (untrusted) => new WheelPipeline(stack, `P${untrusted}`, { definition, untrusted }),
  );
  expect([wheels!, pulls!].map((one) => one.metricRuns().dimensions)).toEqual([
    { Pipeline: 'caf%C3%A9' },
    { Pipeline: 'caf%C3%A9 (untrusted)' },
  ]);
  expect(() => WheelPipeline.metricOfTeam('vision', 'FailedRun')).toThrow('Did you mean "FailedRuns"?');
  expect(() => newPipeline(stack, {}, { team: '' })).toThrow('1 to 255 ASCII characters');
});
