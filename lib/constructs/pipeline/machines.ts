import { Resource } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import type { IConstruct } from 'constructs';
import { suggest } from '../../base/diagnostics';
import { computeSize } from '../../config/compute';
import { failSynth } from '../fail-synth';
import type { ReservedFleet, WheelPipelineProps } from '../wheel-pipeline-props';

const { ComputeType, EnvironmentType } = codebuild;

const X86_IMAGE = 'aws/codebuild/standard:8.0';
const ARM_IMAGE = 'aws/codebuild/amazonlinux-aarch64-standard:3.0';

const TYPES = {
  cpu: EnvironmentType.LINUX_CONTAINER,
  arm: EnvironmentType.ARM_CONTAINER,
  gpu: EnvironmentType.LINUX_GPU_CONTAINER,
};
const SIZES = {
  small: ComputeType.SMALL,
  medium: ComputeType.MEDIUM,
  large: ComputeType.LARGE,
  xlarge: ComputeType.X_LARGE,
  '2xlarge': ComputeType.X2_LARGE,
};

/** A `compute` in CodeBuild's terms. */
export interface Machine {
  readonly type: codebuild.EnvironmentType;
  readonly computeType: string;
  readonly image: string;
  readonly fleet?: codebuild.IFleet;
}

type Choices = Pick<WheelPipelineProps, 'fleets' | 'buildImage'>;

export function machineOf(scope: IConstruct, compute: string, choices: Choices): Machine {
  const onDemand = computeSize(compute);
  if (onDemand) {
    const type = TYPES[onDemand.family];
    return { type, computeType: SIZES[onDemand.size], image: defaultImage(type, choices) };
  }
  const fleets = new Map(Object.entries(choices.fleets ?? {}));
  const reserved = fleets.get(compute);
  if (reserved) return fleetMachine(scope, compute, reserved, choices);
  const hint = fleets.size > 0 ? ` ${suggest(compute, fleets.keys())}` : '';
  return failSynth(
    scope,
    `A job asks for the compute "${compute}", which is neither a CodeBuild size nor the name of a fleet.${hint} ` +
      'Bind it in fleets, or choose a size such as cpu-medium, gpu-small or gpu-large.',
  );
}

function fleetMachine(scope: IConstruct, name: string, reserved: ReservedFleet, choices: Choices): Machine {
  const { fleet, buildImage } = reserved;
  if (!Resource.isOwnedResource(fleet) && !(reserved.environmentType && reserved.computeType)) {
    failSynth(scope, `The fleet "${name}" is imported. Give its environmentType and computeType beside it in fleets.`);
  }
  const type = reserved.environmentType ?? fleet.environmentType;
  if (!/^(LINUX|ARM)_/.test(type)) failSynth(scope, `The fleet "${name}" is of type ${type}. Jobs need a Linux fleet.`);
  if (type.endsWith('_EC2') && !buildImage) {
    failSynth(scope, `The fleet "${name}" is of type ${type}, which runs no container image. Give its buildImage.`);
  }
  if (type === EnvironmentType.ARM_CONTAINER && reserved.gpu && !buildImage) {
    const problem = `The fleet "${name}" has GPUs, but CodeBuild's ARM images lack NVIDIA's container toolkit.`;
    failSynth(scope, `${problem} Give the fleet a buildImage that has it.`);
  }
  const computeType = reserved.computeType ?? fleet.computeType;
  return { type, computeType, image: buildImage ?? defaultImage(type, choices), fleet };
}

function defaultImage(type: codebuild.EnvironmentType, { buildImage = X86_IMAGE }: Choices): string {
  return type === EnvironmentType.ARM_CONTAINER ? ARM_IMAGE : buildImage;
}
