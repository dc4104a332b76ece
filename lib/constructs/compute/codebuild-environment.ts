import { Resource } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import type { IConstruct } from 'constructs';
import { suggest } from '../../base/errors';
import type { Fleet, Machine } from '../../config/machine';
import { failSynth } from '../synth';
import type { ReservedFleet, WheelPipelineProps } from '../wheel-pipeline-props';

const { ComputeType, EnvironmentType } = codebuild;

const X86_IMAGE = 'aws/codebuild/standard:8.0';
const ARM_IMAGE = 'aws/codebuild/amazonlinux-aarch64-standard:3.0';

/** By the last word of a size's name. */
const COMPUTE_TYPES: Readonly<Record<string, codebuild.ComputeType>> = {
  small: ComputeType.SMALL,
  medium: ComputeType.MEDIUM,
  large: ComputeType.LARGE,
  xlarge: ComputeType.X_LARGE,
  '2xlarge': ComputeType.X2_LARGE,
};

/** A machine in CodeBuild's terms. */
export interface BuildEnvironment {
  readonly type: codebuild.EnvironmentType;
  readonly computeType: string;
  readonly image: string;
  readonly fleet?: codebuild.IFleet;
}

type Choices = Pick<WheelPipelineProps, 'fleets' | 'buildImage'>;

export function environmentOf(scope: IConstruct, machine: Machine, choices: Choices = {}): BuildEnvironment {
  const { name, size, architecture, gpus } = machine;
  const defaultImage = architecture === 'aarch64' ? ARM_IMAGE : (choices.buildImage ?? X86_IMAGE);
  const computeType = size && COMPUTE_TYPES[size.slice(size.indexOf('-') + 1)];
  if (computeType) {
    const x86 = gpus ? EnvironmentType.LINUX_GPU_CONTAINER : EnvironmentType.LINUX_CONTAINER;
    return { type: architecture === 'aarch64' ? EnvironmentType.ARM_CONTAINER : x86, computeType, image: defaultImage };
  }
  const fleets = new Map(Object.entries(choices.fleets ?? {}));
  const reserved = fleets.get(name);
  if (!reserved) {
    const hint = fleets.size > 0 ? ` ${suggest(name, fleets.keys())}` : '';
    return failSynth(
      scope,
      `A job asks for the compute "${name}", which is neither a CodeBuild size nor the name of a fleet.${hint} ` +
        'Bind it in fleets or batchComputes, or choose a size such as gpu-small or an instance type such as g6.xlarge.',
    );
  }
  const { fleet, buildImage: image = defaultImage } = reserved;
  return { type: typeOf(reserved), computeType: reserved.computeType ?? fleet.computeType, image, fleet };
}

/** What runs need to know of each fleet. A fleet that jobs could not run on ends synthesis. */
export function describeFleets(scope: IConstruct, fleets: Choices['fleets'] = {}): Record<string, Fleet> {
  const described = Object.entries(fleets).map(([name, reserved]): [string, Fleet] => {
    const problem = problemOf(reserved);
    if (problem) failSynth(scope, `The fleet "${name}" ${problem}`);
    const architecture = typeOf(reserved).startsWith('ARM_') ? 'aarch64' : 'x86_64';
    return [name, { architecture, gpus: reserved.gpu ? {} : undefined }];
  });
  return Object.fromEntries(described);
}

function problemOf(reserved: ReservedFleet): string | undefined {
  if (!Resource.isOwnedResource(reserved.fleet) && !(reserved.environmentType && reserved.computeType)) {
    return 'is imported. Give its environmentType and computeType beside it in fleets.';
  }
  const type = typeOf(reserved);
  if (!/^(LINUX|ARM)_/.test(type)) return `is of type ${type}. Jobs need a Linux fleet.`;
  if (reserved.buildImage) return undefined;
  if (type.endsWith('_EC2')) return `is of type ${type}, which runs no container image. Give its buildImage.`;
  if (type === EnvironmentType.ARM_CONTAINER && reserved.gpu) {
    return "has GPUs, but CodeBuild's ARM images lack NVIDIA's container toolkit. Give it a buildImage that has it.";
  }
  return undefined;
}

function typeOf({ environmentType, fleet }: ReservedFleet): codebuild.EnvironmentType {
  return environmentType ?? fleet.environmentType;
}
