import { App, Fn, Stack } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as s3 from 'aws-cdk-lib/aws-s3';
import { PipelineDefinition, WheelPipeline } from '../../../lib';
import { checkSharing } from '../../../lib/constructs/pipeline/checks';
import { newPipeline, newStack, SPEC } from '../../support/aws/synth';

const { Bucket } = s3;
const { Role } = iam;
const { Fleet } = codebuild;
const assumedBy = new iam.ServicePrincipal('codebuild.amazonaws.com');
const fleetProps = {
  baseCapacity: 1,
  computeType: codebuild.FleetComputeType.SMALL,
  environmentType: codebuild.EnvironmentType.LINUX_CONTAINER,
};
const fleetArn = (name: string, region = 'us-east-1') => `arn:aws:codebuild:${region}:111111111111:fleet/${name}:1234`;
const roleArn = (account: string) => `arn:aws:iam::${account}:role/ci/jobs`;

test.each(['role', 'workBucket'] as const)('an untrusted pipeline cannot have the %s of a trusted one', (prop) => {
  const stack = newStack();
  const props = { definition: PipelineDefinition.fromSpec(SPEC), untrusted: true, [prop]: newPipeline(stack)[prop] };
  expect(() => new WheelPipeline(stack, 'Pulls', props)).toThrow(`have the same ${prop}`);
});

test('a fleet serves two trusted pipelines, and no untrusted one beside them', () => {
  const stack = newStack();
  const definition = PipelineDefinition.fromSpec({
    name: 'demo',
    fixtures: { a: { compute: 'own', command: 'true' } },
  });
  const props = { definition, fleets: { own: { fleet: new Fleet(stack, 'Fleet', fleetProps) } } };
  for (const id of ['One', 'Two']) new WheelPipeline(stack, id, props);
  expect(() => new WheelPipeline(stack, 'Pulls', { ...props, untrusted: true })).toThrow('have the same fleet');
});

type Held = Partial<Parameters<typeof checkSharing>[1]>;
/** What the trusted pipeline holds in its stack, and what the untrusted one holds in another. */
type Pair = (trusted: Stack, untrusted: Stack) => [Held, Held];

function share(pair: Pair) {
  const app = new App();
  const stacks = [new Stack(app, 'Trusted'), new Stack(app, 'Untrusted')] as const;
  pair(...stacks).forEach((held, index) => {
    const stack = stacks[index]!;
    const own = { role: new Role(stack, 'Role', { assumedBy }), workBucket: new Bucket(stack, 'Work'), fleets: [] };
    checkSharing(stack, { ...own, ...held }, index === 1);
  });
}

const bucket = (stack: Stack, name: string): Held => ({ workBucket: Bucket.fromBucketName(stack, 'B', name) });
const role = (stack: Stack, name: string): Held => ({ role: Role.fromRoleName(stack, 'R', name) });
const roleIn = (stack: Stack, account: string): Held => ({ role: Role.fromRoleArn(stack, 'R', roleArn(account)) });
const fleet = (stack: Stack, arn: string): Held => ({ fleets: [Fleet.fromFleetArn(stack, 'F', arn)] });

test.each<[string, Pair]>([
  ['a bucket that both import by name', (a, b) => [bucket(a, 'work'), bucket(b, 'work')]],
  [
    'a bucket by name and by ARN',
    (a, b) => [bucket(a, 'work'), { workBucket: Bucket.fromBucketArn(b, 'B', 'arn:aws:s3:::work') }],
  ],
  [
    'a named bucket and its import',
    (a, b) => [{ workBucket: new Bucket(a, 'B', { bucketName: 'work' }) }, bucket(b, 'work')],
  ],
  [
    'a bucket and the token of its name',
    (a, b) => {
      const workBucket = new Bucket(a, 'B');
      return [{ workBucket }, bucket(b, workBucket.bucketName)];
    },
  ],
  ['a bucket from one export', (a, b) => [bucket(a, Fn.importValue('Work')), bucket(b, Fn.importValue('Work'))]],
  ['a role in two letter cases', (a, b) => [role(a, 'jobs'), role(b, 'Jobs')]],
  ['a role by name and by an ARN with a path', (a, b) => [role(a, 'jobs'), roleIn(b, '111111111111')]],
  [
    'a named role and its import',
    (a, b) => [{ role: new Role(a, 'R', { assumedBy, roleName: 'jobs' }) }, role(b, 'jobs')],
  ],
  [
    'a named fleet and its import',
    (a, b) => [{ fleets: [new Fleet(a, 'F', { ...fleetProps, fleetName: 'gpus' })] }, fleet(b, fleetArn('gpus'))],
  ],
])('refuses %s', (_, pair) => {
  expect(() => share(pair)).toThrow(/have the same \w+: this one and Trusted\./);
});

test.each<[string, Pair]>([
  ['resources of their own with the same logical ids', () => [{}, {}]],
  ['two buckets', (a, b) => [bucket(a, 'work'), bucket(b, 'pulls')]],
  ['buckets from two exports', (a, b) => [bucket(a, Fn.importValue('Work')), bucket(b, Fn.importValue('Pulls'))]],
  ['a role and a bucket of one name', (a, b) => [bucket(a, 'work'), role(b, 'work')]],
  ['roles of one name in two accounts', (a, b) => [roleIn(a, '111111111111'), roleIn(b, '222222222222')]],
  [
    'fleets of one name in two regions',
    (a, b) => [fleet(a, fleetArn('gpus')), fleet(b, fleetArn('gpus', 'eu-west-1'))],
  ],
])('accepts %s', (_, pair) => {
  expect(() => share(pair)).not.toThrow();
});
