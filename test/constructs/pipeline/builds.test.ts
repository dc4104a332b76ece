import validateAsl from 'asl-validator';
import { Fn } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import { taskStates } from '../../support/aws/execution';
import { may } from '../../support/aws/policies';
import { ACCOUNT, REGION } from '../../support/aws/resolve';
import { deploymentOf, newPipeline, newStack, resolved } from '../../support/aws/synth';

const on = (...computes: string[]) => ({
  tests: Object.fromEntries(computes.map((compute) => [`on-${compute}`, { compute, command: 'true' }])),
});

describe('on demand', () => {
  const stack = newStack();
  newPipeline(stack, { tests: { ...on('gpu-large', 'arm-large', 'cpu-2xlarge').tests, unit: { command: 'true' } } });
  const deployed = resolved(stack);
  const project = (compute: string) => deployed.find('AWS::CodeBuild::Project', compute).Properties;

  test('a GPU job gets one GPU and a curated image that can run Docker', () => {
    expect(project('gpusmall').Environment).toMatchObject({
      Type: 'LINUX_GPU_CONTAINER',
      ComputeType: 'BUILD_GENERAL1_SMALL',
      Image: 'aws/codebuild/standard:8.0',
      ImagePullCredentialsType: 'CODEBUILD',
      PrivilegedMode: true,
    });
  });

  test.each([
    ['gpularge', 'LINUX_GPU_CONTAINER', 'BUILD_GENERAL1_LARGE', 'standard'],
    ['armlarge', 'ARM_CONTAINER', 'BUILD_GENERAL1_LARGE', 'aarch64'],
    ['cpu2xlarge', 'LINUX_CONTAINER', 'BUILD_GENERAL1_2XLARGE', 'standard'],
    ['prepare', 'LINUX_CONTAINER', 'BUILD_GENERAL1_SMALL', 'standard'],
  ])('%s', (compute, Type, ComputeType, image) => {
    expect(project(compute).Environment).toMatchObject({ Type, ComputeType, Image: expect.stringContaining(image) });
  });

  test('a GPU size that does not exist is refused with the two that do', () => {
    expect(() => newPipeline(newStack(), on('gpu-medium'))).toThrow(/gpu-small.*gpu-large/);
  });

  test('jobs send their JUnit files to a report group that they may write', () => {
    const { reports, phases } = JSON.parse(project('gpusmall').Source.BuildSpec);
    expect(phases.install).toEqual({ 'runtime-versions': { nodejs: 22 } });
    expect(Object.values(reports)).toEqual([{ 'base-directory': 'junit', files: ['**/*.xml'] }]);
    expect(may(deployed, 'JobRole', 'codebuild:BatchPutTestCases', Object.keys(reports)[0]!)).toBe(true);
  });

  test('the state machine is valid, waits for its builds, and may watch and stop them', () => {
    expect(validateAsl(deployed.definition).errorsText()).toBe('');
    const builds = taskStates(deployed.definition).filter(([, { Resource }]) => Resource.includes('codebuild'));
    const waiting = { Resource: 'arn:aws:states:::codebuild:startBuild.sync', ResultPath: null };
    expect(builds.map(([, state]) => state)).toMatchObject([waiting, waiting]);
    for (const { name } of deployed.all('AWS::CodeBuild::Project')) {
      const arn = `arn:aws:codebuild:${REGION}:${ACCOUNT}:project/${name}`;
      const starters = deployed
        .all('AWS::IAM::Role')
        .filter(({ id }) => may(deployed, id, 'codebuild:StartBuild', arn));
      expect(starters.map(({ id }) => id)).toEqual([expect.stringContaining('StateMachineRole')]);
      expect(may(deployed, 'StateMachineRole', 'codebuild:StopBuild', arn)).toBe(true);
      expect(may(deployed, 'StateMachineRole', 'codebuild:BatchGetBuilds', arn)).toBe(true);
    }
    const rule = `arn:aws:events:${REGION}:${ACCOUNT}:rule/StepFunctionsGetEventForCodeBuildStartBuildRule`;
    for (const action of ['PutRule', 'PutTargets', 'DescribeRule']) {
      expect(may(deployed, 'StateMachineRole', `events:${action}`, rule)).toBe(true);
    }
  });
});

test('warns of a GPU size that the region lacks, and of no other', () => {
  const stack = newStack({ env: { account: ACCOUNT, region: 'us-east-2' } });
  newPipeline(stack, on('gpu-small', 'gpu-large'));
  const warnings = Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('not known to offer'));
  expect(warnings.map(({ entry }) => entry.data)).toEqual([expect.stringContaining('gpu-small in us-east-2')]);
});

describe('on fleets', () => {
  const { EnvironmentType, FleetComputeType } = codebuild;
  const imported = (stack: ReturnType<typeof newStack>) =>
    codebuild.Fleet.fromFleetArn(stack, 'Imported', Fn.sub('arn:${AWS::Partition}:codebuild:r:1:fleet/h100:1'));

  test('a project follows its fleet, and only those marked as GPU count as such', () => {
    const stack = newStack();
    const settings = { environmentType: EnvironmentType.ARM_CONTAINER, computeType: FleetComputeType.LARGE };
    const fleets = {
      graviton: { fleet: new codebuild.Fleet(stack, 'Own', { baseCapacity: 1, ...settings }), gpu: false },
      h100: {
        fleet: imported(stack),
        gpu: true,
        environmentType: EnvironmentType.LINUX_GPU_CONTAINER,
        computeType: FleetComputeType.CUSTOM_INSTANCE_TYPE,
      },
    };
    newPipeline(stack, on('graviton', 'h100'), { fleets });
    const environment = (name: string) => resolved(stack).find('AWS::CodeBuild::Project', name).Properties.Environment;

    expect(environment('graviton')).toMatchObject({ Type: 'ARM_CONTAINER', Image: expect.stringContaining('aarch64') });
    expect(environment('h100')).toMatchObject({
      Type: 'LINUX_GPU_CONTAINER',
      ComputeType: 'CUSTOM_INSTANCE_TYPE',
      Fleet: { FleetArn: 'arn:aws:codebuild:r:1:fleet/h100:1' },
    });
    expect(deploymentOf(stack).fleets).toEqual({
      graviton: { architecture: 'aarch64' },
      h100: { architecture: 'x86_64', gpus: {} },
    });
  });

  test.each([
    ['Give its environmentType and computeType', 'h100', undefined],
    ['Jobs need a Linux fleet', 'h100', EnvironmentType.MAC_ARM],
    ['Give its buildImage', 'h100', EnvironmentType.LINUX_EC2],
    ["lack NVIDIA's container toolkit", 'h100', EnvironmentType.ARM_CONTAINER],
    ['no job has that compute. Did you mean "h100"?', 'h10', undefined],
  ])('refuses at synth: %s', (message, name, environmentType) => {
    const stack = newStack();
    const fleets = {
      [name]: { fleet: imported(stack), gpu: true, environmentType, computeType: FleetComputeType.LARGE },
    };
    expect(() => newPipeline(stack, on('h100'), { fleets })).toThrow(message);
  });
});
