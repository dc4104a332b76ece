import { Annotations, type Duration, Names, Size, Stack, Token } from 'aws-cdk-lib';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as iam from 'aws-cdk-lib/aws-iam';
import type * as kms from 'aws-cdk-lib/aws-kms';
import { Construct, type IConstruct } from 'constructs';
import { DEFAULT_CONCURRENCY, MAX_QUEUE_SECONDS, MIN_QUEUE_SECONDS } from '../aws/limits';
import { unknownInstanceType } from '../config/check/cell';
import {
  canStandIn,
  declaredType,
  driverProblem,
  INSTANCE_TYPES,
  type InstanceType,
  largerSizes,
} from '../config/instance-types';
import type { InstanceTypeSpec } from '../config/spec';
import { createQueues, defaultVpc } from './compute/batch-queue';
import { failSynth } from './synth';

/** The snapshot of Batch's own machine image does not fit on less. */
const MIN_DISK_GIB = 30;
/** The names of all of a pipeline's queues must fit in the 4 KB of a function's variables. */
const MAX_NAME_LENGTH = 48;

/** EC2 machines that pipelines can run jobs on, whether this app makes them or only refers to them. */
export interface IBatchCompute extends IConstruct {
  /** What the names of its queues begin with. */
  readonly computeName: string;

  /** The type of its machines. */
  readonly instanceType: ec2.InstanceType;

  /** The hardware of that type, if it was given. */
  readonly hardware?: InstanceTypeSpec;

  /** Whether it serves untrusted pipelines, and so no others. */
  readonly untrusted: boolean;

  /** Whether it has spot machines too. */
  readonly spot: boolean;

  /** How long an attempt waits for an on-demand machine, if not for an hour. */
  readonly queueTimeout?: Duration;
}

/** What pipelines must know of a `BatchCompute`. An import gives the values with which it was made. */
export interface BatchComputeOptions {
  /** The type of the machines. */
  readonly instanceType: ec2.InstanceType;

  /**
   * The hardware of a type that is missing from our table.
   *
   * @default - as our table has it
   */
  readonly hardware?: InstanceTypeSpec;

  /**
   * Whether the machines serve untrusted pipelines. They never serve both kinds.
   *
   * @default false
   */
  readonly untrusted?: boolean;

  /**
   * Whether there are spot machines too, which take a second queue. Without them, a job with `spot` runs on demand.
   *
   * @default true
   */
  readonly spot?: boolean;

  /**
   * How long an attempt waits for an on-demand machine, from 10 minutes to 24 hours. That includes its wait behind the
   * jobs of other pipelines.
   *
   * @default Duration.hours(1)
   */
  readonly queueTimeout?: Duration;
}

/** Names a `BatchCompute` that another app has deployed, in the same account and region. */
export interface BatchComputeAttributes extends BatchComputeOptions {
  /** Its `computeName`. */
  readonly computeName: string;
}

/** Properties of a `BatchCompute`. */
export interface BatchComputeProps extends BatchComputeOptions {
  /**
   * The name by which other apps import it: at most 48 letters, digits, `-` and `_`.
   *
   * @default - a name made from the stack's name and the construct's path
   */
  readonly computeName?: string;

  /**
   * The types that a job may get when EC2 has no `instanceType` to spare. Each must have the same GPUs, and at least
   * its vCPUs and memory.
   *
   * @default - the next two sizes of the family that have the same GPUs and fit `maxVcpus`; none with a
   * `capacityReservation`
   */
  readonly fallbackTypes?: ec2.InstanceType[];

  /**
   * The AMI of the machines. It needs the ECS agent and Docker, and for GPUs also NVIDIA's driver and container toolkit.
   * A Graviton machine with GPUs has no default.
   *
   * @default - AWS's ECS-optimized Amazon Linux 2023, with NVIDIA's driver where the machine has GPUs
   */
  readonly machineImage?: ec2.IMachineImage;

  /**
   * The size of each machine's disk, which holds the images and the job's files. It is billed only while the machine runs.
   *
   * @default Size.gibibytes(200)
   */
  readonly diskSize?: Size;

  /**
   * The device that `machineImage` starts from, and so the one that gets `diskSize`.
   *
   * @default '/dev/xvda'
   */
  readonly rootDeviceName?: string;

  /**
   * Encrypts the machines' disks.
   *
   * @default - the account's default key for EBS
   */
  readonly encryptionKey?: kms.IKey;

  /**
   * The VPC that the machines run in.
   *
   * @default - one for the whole stack, which has only public subnets and no standing cost
   */
  readonly vpc?: ec2.IVpc;

  /**
   * The subnets of the machines. They must reach ECS, S3, CloudWatch Logs and the registries of the images. More
   * zones give a better chance of a scarce GPU.
   *
   * @default - the private subnets, or the public ones if there are no others
   */
  readonly vpcSubnets?: ec2.SubnetSelection;

  /**
   * The security groups of the machines.
   *
   * @default - a new one that allows only outbound traffic
   */
  readonly securityGroups?: ec2.ISecurityGroup[];

  /**
   * The most vCPUs that run at a time, over all pipelines. On-demand and spot machines each have this limit, and Batch
   * may exceed it by one machine.
   *
   * @default - enough for five machines
   */
  readonly maxVcpus?: number;

  /**
   * The id of an On-Demand Capacity Reservation (`cr-...`), or the ARN of a resource group of them. On-demand machines
   * are then started in it, so `vpcSubnets` must be in its zone.
   *
   * @default - machines use any open reservation that matches, and otherwise EC2's general capacity
   */
  readonly capacityReservation?: string;
}

/** What new machines and imported ones have in common. */
abstract class BatchComputeBase extends Construct implements IBatchCompute {
  readonly computeName: string;
  readonly instanceType: ec2.InstanceType;
  readonly hardware?: InstanceTypeSpec;
  readonly untrusted: boolean;
  readonly spot: boolean;
  readonly queueTimeout?: Duration;

  constructor(scope: Construct, id: string, options: BatchComputeProps) {
    super(scope, id);
    checkOptions(this, options);
    this.computeName = options.computeName ?? Names.uniqueResourceName(this, { maxLength: MAX_NAME_LENGTH });
    this.instanceType = options.instanceType;
    this.hardware = options.hardware;
    this.untrusted = options.untrusted ?? false;
    this.spot = options.spot ?? true;
    this.queueTimeout = options.queueTimeout;
  }
}

/**
 * EC2 machines of one type, which AWS Batch starts for jobs and stops when they are idle.
 *
 * A job whose `compute` is an instance type gets one of these with the defaults, for its pipeline alone. Make your own,
 * in any stack, to change those or to share the machines, and bind it in each pipeline's `batchComputes`. The pipelines
 * then take fair turns.
 */
export class BatchCompute extends BatchComputeBase implements IBatchCompute {
  /** Refers to machines that another app has deployed. */
  static fromBatchComputeAttributes(scope: Construct, id: string, attrs: BatchComputeAttributes): IBatchCompute {
    return new ImportedBatchCompute(scope, id, attrs);
  }

  /** The role of the machines themselves. Jobs have another, their pipeline's. */
  readonly instanceRole: iam.IRole;

  /** @internal */
  readonly _props: BatchComputeProps;

  constructor(scope: Construct, id: string, props: BatchComputeProps) {
    super(scope, id, props);
    const { computeName, untrusted, spot } = this;
    this._props = props;

    const type = hardwareOf(this);
    const { maxVcpus = type.vcpus * DEFAULT_CONCURRENCY, vpc = defaultVpc(Stack.of(this), 'GpuWheelsVpc') } = props;
    checkMachines(this, type, { ...props, maxVcpus });
    const types = [type, ...fallbacksOf(this, type, { ...props, maxVcpus })] as const;
    // A change of trust changes every id, so that no machine and no role passes from one kind of pipeline to the other.
    const parent = untrusted ? new Construct(this, 'Untrusted') : this;
    const settled = { computeName, untrusted, spot, types, vpc, maxVcpus };
    this.instanceRole = createQueues(parent, { ...props, ...settled });
  }
}

class ImportedBatchCompute extends BatchComputeBase {}

/**
 * A job asks for all of its machine by these figures. So they are the compute's and not a description's, which could
 * understate them and have Batch put its job beside another pipeline's.
 */
export function hardwareOf(compute: IBatchCompute): InstanceType {
  const type = `${compute.instanceType}`;
  if (Token.isUnresolved(type)) failSynth(compute, 'instanceType is a token. Give the type itself.');
  if (compute.hardware) return declaredType(type, compute.hardware);
  const advice = 'If EC2 has this type, describe it in the prop hardware.';
  return INSTANCE_TYPES.get(type) ?? failSynth(compute, unknownInstanceType(type, INSTANCE_TYPES, advice));
}

function checkOptions(scope: Construct, { computeName, queueTimeout }: BatchComputeProps): void {
  const isName = (name: string): boolean => /^[A-Za-z0-9][\w-]*$/.test(name) && name.length <= MAX_NAME_LENGTH;
  if (computeName !== undefined && !Token.isUnresolved(computeName) && !isName(computeName)) {
    failSynth(scope, `computeName is "${computeName}". Give at most ${MAX_NAME_LENGTH} letters, digits, "-" and "_".`);
  }
  const seconds = queueTimeout?.isUnresolved() ? 0 : (queueTimeout?.toSeconds() ?? MIN_QUEUE_SECONDS);
  if (seconds < MIN_QUEUE_SECONDS || seconds > MAX_QUEUE_SECONDS) {
    failSynth(scope, 'queueTimeout must be from 10 minutes to 24 hours, and cannot be a token.');
  }
}

type Capped = BatchComputeProps & { readonly maxVcpus: number };

function checkMachines(scope: Construct, { type, vcpus, gpus, architecture }: InstanceType, props: Capped): void {
  const { diskSize = Size.gibibytes(MIN_DISK_GIB), maxVcpus } = props;
  if (!diskSize.isUnresolved() && diskSize.toBytes() < Size.gibibytes(MIN_DISK_GIB).toBytes()) {
    failSynth(scope, `diskSize is too small for the machine image. Give at least ${MIN_DISK_GIB} GiB.`);
  }
  if (!Token.isUnresolved(maxVcpus) && !(Number.isInteger(maxVcpus) && maxVcpus >= vcpus)) {
    failSynth(scope, `maxVcpus is ${maxVcpus}. Give at least ${vcpus}, the vCPUs of one ${type}.`);
  }
  if (props.securityGroups && !props.vpc) {
    failSynth(scope, 'securityGroups need a VPC. Give vpc as well, or leave them out.');
  }
  if (props.machineImage) return;
  const remedy = 'Make a BatchCompute with a machineImage of your own, and bind it in batchComputes.';
  if (gpus && architecture === 'aarch64') {
    failSynth(scope, `Batch has no machine image for ${type}, a Graviton machine with GPUs. ${remedy}`);
  }
  const problem = driverProblem(type);
  if (problem) Annotations.of(scope).addWarningV2('cdk-gpu-wheels:driver', `${problem} ${remedy}`);
}

function fallbacksOf(scope: Construct, type: InstanceType, props: Capped): InstanceType[] {
  const { fallbackTypes, capacityReservation, maxVcpus } = props;
  if (!fallbackTypes) {
    const fits = ({ vcpus }: InstanceType): boolean => Token.isUnresolved(maxVcpus) || vcpus <= maxVcpus;
    return capacityReservation ? [] : largerSizes(type).filter(fits).slice(0, 2);
  }
  return fallbackTypes.map((name) => {
    const other = INSTANCE_TYPES.get(`${name}`);
    if (other && canStandIn(other, type)) return other;
    const choices = [...INSTANCE_TYPES.values()].filter((each) => canStandIn(each, type)).map((each) => each.type);
    return failSynth(
      scope,
      `fallbackTypes has ${name}, which cannot stand in for ${type.type}: only a larger machine with the same GPUs ` +
        `can. ${choices.length > 0 ? `Choose from: ${choices.join(', ')}.` : 'There is none, so leave it out.'}`,
    );
  });
}
