import { Duration, Size, type Stack } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import { BatchCompute, type BatchComputeProps, PipelineDefinition, WheelPipeline } from '../../lib';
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

  test('get machines of that type alone, scaled to zero, and on demand as well as spot', () => {
    const described = machinesOf(stack).map(
      ({ InstanceTypes, Type, MinvCpus, MaxvCpus, Ec2Configuration }) =>
        `${InstanceTypes} ${Type} ${MinvCpus}-${MaxvCpus} ${Ec2Configuration[0].ImageType}`,
    );
    expect(described).toEqual([
      'c8g.8xlarge EC2 0-96 ECS_AL2023',
      'g6.xlarge EC2 0-12 ECS_AL2023_NVIDIA',
      'g6.xlarge SPOT 0-12 ECS_AL2023_NVIDIA',
    ]);
  });

  test('get one network, which has nothing that is billed and lets nothing in', () => {
    const types = resolved(stack).resources.map(({ Type }) => Type);
    expect(types.filter((type) => /VPC$|NatGateway|EIP|VPCEndpoint|Ingress|Custom::/.test(type))).toEqual([
      'AWS::EC2::VPC',
    ]);
    expect(propertiesOf(stack, 'AWS::EC2::Subnet').map((it) => it.MapPublicIpOnLaunch)).toEqual([true, true]);
    expect(propertiesOf(stack, 'AWS::EC2::SecurityGroup').filter((it) => it.SecurityGroupIngress)).toEqual([]);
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
    const queue = deployed.find('AWS::Batch::JobQueue', 'Spot').name;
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

test('an untrusted pipeline cannot have the machines of another', () => {
  const stack = newStack();
  const batchComputes = { h100: newCompute(stack) };
  newPipeline(stack, on('h100'), { batchComputes });
  const definition = PipelineDefinition.fromSpec({ ...SPEC, ...on('h100') });
  expect(() => new WheelPipeline(stack, 'Pulls', { definition, batchComputes, untrusted: true })).toThrow(
    'pipelines share no machines',
  );
});

test.each<[string, Partial<BatchComputeProps>, string]>([
  ['h100', { instanceType: new ec2.InstanceType('p5.4xlage') }, 'Did you mean "p5.4xlarge"?'],
  ['h100', { instanceType: new ec2.InstanceType('g5g.xlarge') }, 'machineImage of your own'],
  ['h100', { maxVcpus: 8 }, 'Give at least 16'],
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
