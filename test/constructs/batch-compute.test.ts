import { App, Duration, Size, Stack } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as kms from 'aws-cdk-lib/aws-kms';
import { BatchCompute, type BatchComputeProps, type IBatchCompute, PipelineDefinition, WheelPipeline } from '../../lib';
import { may } from '../support/aws/policies';
import { deploymentOf, newPipeline, newStack, resolved, SPEC, templateOf } from '../support/aws/synth';

const on = (compute: string, spot = false) => ({ tests: { unit: { compute, spot, command: 'true' } } });
const newCompute = (stack: Stack, props: Partial<BatchComputeProps> = {}) =>
  new BatchCompute(stack, 'H100', { instanceType: new ec2.InstanceType('p5.4xlarge'), ...props });
const propertiesOf = (stack: Stack, type: string) =>
  Object.values(templateOf(stack).findResources(type)).map(({ Properties }) => Properties);
const machinesOf = (stack: Stack) =>
  propertiesOf(stack, 'AWS::Batch::ComputeEnvironment').map(({ ComputeResources }) => ComputeResources);

test('a pipeline that names no instance type has nothing of Batch, ECS or EC2', () => {
  const stack = newStack();
  newPipeline(stack);
  expect(JSON.stringify(templateOf(stack))).not.toMatch(/AWS::(Batch|EC2)|batch:|ecs-tasks/);
});

describe('instance types that jobs merely name', () => {
  const stack = newStack();
  const tests = { ...on('g6.xlarge', true).tests, long: { compute: 'c8g.8xlarge', command: 'true' } };
  newPipeline(stack, { tests }, { maxConcurrency: 3 });

  test('get machines of that type, or larger ones with the same GPUs, scaled to zero, and on demand as well as spot', () => {
    const described = machinesOf(stack).map(
      ({ InstanceTypes, Type, MinvCpus, MaxvCpus, Ec2Configuration }) =>
        `${InstanceTypes} ${Type} ${MinvCpus}-${MaxvCpus} ${Ec2Configuration[0].ImageType}`,
    );
    expect(described).toEqual([
      'c8g.8xlarge EC2 0-96 ECS_AL2023',
      'g6.xlarge,g6.2xlarge EC2 0-12 ECS_AL2023_NVIDIA',
      'g6.xlarge,g6.2xlarge SPOT 0-12 ECS_AL2023_NVIDIA',
    ]);
  });

  test('get one network, which has nothing that is billed and lets nothing in', () => {
    const types = resolved(stack).resources.map(({ Type }) => Type);
    expect(types.filter((type) => /VPC$|NatGateway|EIP|VPCEndpoint|Ingress|Custom::Vpc/.test(type))).toEqual([
      'AWS::EC2::VPC',
    ]);
    expect(propertiesOf(stack, 'AWS::EC2::Subnet').map((it) => it.MapPublicIpOnLaunch)).toEqual(Array(6).fill(true));
    expect(propertiesOf(stack, 'AWS::EC2::SecurityGroup').filter((it) => it.SecurityGroupIngress)).toEqual([]);
  });

  test.each([
    ['abcdef', 'abcdef'],
    ['abcd', 'abcdab'],
    ['ab', 'ababab'],
  ])('get every zone of a region that has %s, though the stack has no env', (zones, used) => {
    const subnets = resolved(stack, { zones }).all('AWS::EC2::Subnet');
    expect(subnets.map(({ Properties }) => Properties.AvailabilityZone.at(-1)).join('')).toBe(used);
  });

  test('keep the longest job through a deployment that replaces them', () => {
    const UpdatePolicy = { JobExecutionTimeoutMinutes: 2175, TerminateJobsOnUpdate: false };
    templateOf(stack).allResourcesProperties('AWS::Batch::ComputeEnvironment', { UpdatePolicy });
  });

  test('tell runs the glibc of a job with no image', () => {
    expect(deploymentOf(stack).batchComputes['g6.xlarge']).toMatchObject({ vcpus: 4, glibc: 34 });
  });

  test("get a large disk, and a metadata service that a job's container cannot reach", () => {
    const { Properties } = resolved(stack).find('AWS::EC2::LaunchTemplate', 'Spot');
    expect(Properties.LaunchTemplateData).toMatchObject({
      BlockDeviceMappings: [{ DeviceName: '/dev/xvda', Ebs: { VolumeSize: 200, Encrypted: true } }],
      MetadataOptions: { HttpTokens: 'required', HttpPutResponseHopLimit: 1 },
    });
    expect(atob(Properties.LaunchTemplateData.UserData)).toMatch(/^Content-Type: multipart\/mixed/);
  });

  test("a machine can join its own cluster and no other, and the jobs' role cannot submit a job", () => {
    const deployed = resolved(stack);
    const mayJoin = (part: string) => {
      const { name } = deployed.find('AWS::Batch::ComputeEnvironment', part);
      const cluster = `arn:aws:ecs:us-east-1:123456789012:cluster/AWSBatch-${name}-34b9c50a`;
      return may(deployed, 'g6xlargeInstanceRole', 'ecs:RegisterContainerInstance', cluster);
    };
    expect(['g6xlargeSpot', 'g6xlargeOnDemand', 'c8g'].map(mayJoin)).toEqual([true, true, false]);
    const queue = deployed.find('AWS::Batch::JobQueue', 'Spot').Properties.JobQueueName;
    expect(may(deployed, 'JobRole', 'batch:SubmitJob', `arn:aws:batch:us-east-1:123456789012:job-queue/${queue}`)).toBe(
      false,
    );
    expect(JSON.stringify(deployed.find('AWS::IAM::Role', 'JobRole').Properties)).toContain('ecs-tasks.amazonaws.com');
  });
});

test("they run in the pipeline's VPC, subnets and security group if it has them", () => {
  const stack = newStack();
  const pipeline = newPipeline(stack, on('g6.xlarge'), { vpc: new ec2.Vpc(stack, 'Mine', { maxAzs: 1 }) });
  expect(propertiesOf(stack, 'AWS::EC2::VPC')).toHaveLength(1);
  expect(machinesOf(stack)).toMatchObject([
    {
      Subnets: [{ Ref: expect.stringContaining('MinePrivateSubnet') }],
      SecurityGroupIds: [stack.resolve(pipeline.connections.securityGroups[0]!.securityGroupId)],
    },
  ]);
});

test('a BatchCompute sets the image, disk, subnets, cap, reservation and wait, and runs know its hardware', () => {
  const stack = newStack({ env: { region: 'us-east-1' } });
  const h100 = newCompute(stack, {
    machineImage: ec2.MachineImage.genericLinux({ 'us-east-1': 'ami-123' }),
    diskSize: Size.tebibytes(1),
    vpc: new ec2.Vpc(stack, 'Mine', { maxAzs: 1, natGateways: 0 }),
    vpcSubnets: { subnetType: ec2.SubnetType.PUBLIC },
    maxVcpus: 32,
    capacityReservation: 'cr-123',
    queueTimeout: Duration.hours(4),
  });
  newPipeline(stack, on('h100', true), { batchComputes: { h100 } });

  expect(machinesOf(stack)[0]).toMatchObject({
    Ec2Configuration: [{ ImageIdOverride: 'ami-123' }],
    Subnets: [{ Ref: expect.stringContaining('MinePublicSubnet') }],
    MaxvCpus: 32,
    LaunchTemplate: { Version: { 'Fn::GetAtt': [expect.any(String), 'LatestVersionNumber'] } },
  });
  const [onDemand, spot] = propertiesOf(stack, 'AWS::EC2::LaunchTemplate').map((it) => it.LaunchTemplateData);
  expect(onDemand.BlockDeviceMappings[0].Ebs.VolumeSize).toBe(1024);
  expect([onDemand, spot].map((it) => it.CapacityReservationSpecification)).toEqual([
    { CapacityReservationTarget: { CapacityReservationId: 'cr-123' } },
    undefined,
  ]);
  const waits = propertiesOf(stack, 'AWS::Batch::JobQueue').map((it) => it.JobStateTimeLimitActions[0].MaxTimeSeconds);
  expect(waits).toEqual([4 * 3600, 600]);
  expect(deploymentOf(stack).batchComputes.h100).toMatchObject({ gpus: { capability: '9.0' }, queueSeconds: 4 * 3600 });
});

describe('a BatchCompute of another stack', () => {
  const stack = newStack();
  const machines = new Stack(App.of(stack), 'Machines');
  const h100 = newCompute(machines, { computeName: 'h100' });
  const definition = PipelineDefinition.fromSpec({ ...SPEC, ...on('h100', true) });
  const use = (scope: Stack, id: string, h100: IBatchCompute, more = {}) =>
    new WheelPipeline(scope, id, { definition, batchComputes: { h100 }, ...more });
  for (const id of ['One', 'Two']) use(stack, id, h100);
  const queuesOf = (scope: Stack, id: string) =>
    ['trusted', 'trusted-spot', 'untrusted', 'untrusted-spot'].filter((name) => {
      const queue = `arn:aws:batch:us-east-1:123456789012:job-queue/h100-${name}`;
      return may(resolved(scope), `${id}RunStateMachineRole`, 'batch:SubmitJob', queue);
    });

  test('has the only queues, whose pipelines take turns, and is deployed first', () => {
    expect(propertiesOf(machines, 'AWS::Batch::JobQueue')).toMatchObject(
      ['h100-trusted', 'h100-trusted-spot'].map((JobQueueName) => ({ JobQueueName, SchedulingPolicyArn: {} })),
    );
    expect(JSON.stringify(templateOf(stack))).not.toMatch(/AWS::EC2|JobQueue"|ComputeEnvironment|ImportValue/);
    expect([stack.dependencies, machines.dependencies]).toEqual([[machines], []]);
    expect([queuesOf(stack, 'One'), queuesOf(stack, 'Two')]).toEqual(Array(2).fill(['trusted', 'trusted-spot']));
    const [one, two] = ['One', 'Two'].map(
      (id) =>
        resolved(stack).find('AWS::Lambda::Function', `${id}StepsNext`).Properties.Environment.Variables.PIPELINE_ID,
    );
    expect([one, one === two]).toEqual([expect.stringMatching(/^[A-Za-z0-9]+$/), false]);
    templateOf(stack).allResourcesProperties('AWS::Batch::JobDefinition', { SchedulingPriority: 1 });
  });

  test('is imported by its name, and an import that misstates its trust does not reach it', () => {
    const other = newStack();
    for (const [id, untrusted] of Object.entries({ Wheels: false, Pulls: true })) {
      const attributes = { computeName: 'h100', instanceType: h100.instanceType, untrusted, spot: false };
      use(other, id, BatchCompute.fromBatchComputeAttributes(other, `${id}H100`, attributes), { untrusted });
    }
    expect([queuesOf(other, 'Wheels'), queuesOf(other, 'Pulls')]).toEqual([['trusted'], ['untrusted']]);
  });

  test.each<[string, (stack: Stack) => object]>([
    ['serves trusted pipelines, and this one is not', () => ({ untrusted: true })],
    ['would run outside the pipeline', (scope) => ({ vpc: new ec2.Vpc(scope, 'Vpc', { maxAzs: 1 }) })],
  ])('is refused where it %s', (message, props) => {
    const scope = newStack();
    expect(() => use(scope, 'Pipeline', newCompute(scope), props(scope))).toThrow(message);
  });

  test('is refused in another region', () => {
    const scope = newStack({ env: { region: 'us-east-1' } });
    const far = newCompute(new Stack(App.of(scope), 'Far', { env: { region: 'us-west-2' } }));
    expect(() => use(scope, 'Pipeline', far)).toThrow('another account or region');
  });
});

test('a description cannot understate a shared machine, which would put its job beside another', () => {
  const stack = newStack();
  const instanceTypes = { 'p5.4xlarge': { vcpus: 1, memoryGib: 2, dollarsPerHour: 7 } };
  newPipeline(stack, { ...on('h100'), instanceTypes }, { batchComputes: { h100: newCompute(stack) } });
  expect(deploymentOf(stack).batchComputes.h100).toMatchObject({ vcpus: 16, gpus: { count: 1 }, dollarsPerHour: 7 });
});

test('computes choose their fallbacks, share a network, and warn of a driver and of a key', () => {
  const stack = newStack();
  const type = (name: string) => new ec2.InstanceType(name);
  const [first] = [
    { instanceType: type('g7.2xlarge'), maxVcpus: 999 },
    { instanceType: type('g6.12xlarge') },
    { instanceType: type('g6.xlarge'), fallbackTypes: [type('gr6.4xlarge')] },
    { instanceType: type('g6.xlarge'), capacityReservation: 'cr-1' },
    { instanceType: type('c7i.xlarge'), hardware: { vcpus: 4, memoryGib: 8 } },
  ].map((props, n) => new BatchCompute(stack, `Compute${n}`, { ...props, spot: false }));
  newPipeline(stack, on('own'), { batchComputes: { own: first! }, encryptionKey: new kms.Key(stack, 'Key') });
  expect(machinesOf(stack).map(({ InstanceTypes }) => InstanceTypes.join(' '))).toEqual([
    'g7.2xlarge g7.4xlarge g7.8xlarge',
    'g6.12xlarge g6.24xlarge',
    'g6.xlarge gr6.4xlarge',
    'g6.xlarge',
    'c7i.xlarge',
  ]);
  templateOf(stack).resourceCountIs('AWS::EC2::VPC', 1);
  const warnings = Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('cdk-gpu-wheels:'));
  expect(warnings.map(({ entry }) => entry.data).sort()).toEqual([
    expect.stringContaining('does not cover its disks'),
    expect.stringContaining("g7.2xlarge needs NVIDIA's driver 595"),
  ]);
});

test.each<[string, Partial<BatchComputeProps>, string]>([
  ['h100', { instanceType: new ec2.InstanceType('p5.4xlage') }, 'Did you mean "p5.4xlarge"?'],
  ['h100', { instanceType: new ec2.InstanceType('g5g.xlarge') }, 'machineImage of your own'],
  ['h100', { maxVcpus: 8 }, 'Give at least 16'],
  ['h100', { instanceType: new ec2.InstanceType('z9.large') }, 'describe it in the prop hardware'],
  ['h100', { fallbackTypes: [new ec2.InstanceType('p5.48xlarge')] }, 'only a larger machine with the same GPUs'],
  ['h100', { computeName: 'my gpus' }, 'letters, digits'],
  ['h100', { untrusted: true }, 'serves untrusted pipelines, and this one is not'],
  ['h100', { diskSize: Size.gibibytes(8) }, 'at least 30 GiB'],
  ['h100', { queueTimeout: Duration.minutes(5) }, 'from 10 minutes to 24 hours'],
  ['g6.xlarge', {}, 'binds "g6.xlarge" to machines of type p5.4xlarge'],
  ['gpu-small', {}, 'a CodeBuild size or a fleet'],
])('binding %s to %j is refused', (name, props, message) => {
  const stack = newStack();
  expect(() => newPipeline(stack, on(name), { batchComputes: { [name]: newCompute(stack, props) } })).toThrow(message);
});

test('a binding that no job uses is refused', () => {
  const stack = newStack();
  expect(() => newPipeline(stack, on('h100'), { batchComputes: { h10: newCompute(stack) } })).toThrow('"h100"?');
});
