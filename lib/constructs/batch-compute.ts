import { ArnFormat, type Duration, Size, Stack, Validations } from 'aws-cdk-lib';
import type * as batch from 'aws-cdk-lib/aws-batch';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import { Construct } from 'constructs';
import { MAX_QUEUE_SECONDS, MIN_QUEUE_SECONDS } from '../aws/limits';
import { failSynth } from './synth';

/** The snapshot of Batch's own machine image does not fit on less. */
const MIN_DISK_GIB = 30;

/** Properties of a `BatchCompute`. */
export interface BatchComputeProps {
  /** The type of every machine. It must be in our table, or under `instanceTypes` in the pipeline's definition. */
  readonly instanceType: ec2.InstanceType;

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
   * The VPC that the machines run in.
   *
   * @default - the pipeline's `vpc`, or else one that the pipeline makes, which has only public subnets
   */
  readonly vpc?: ec2.IVpc;

  /**
   * The subnets of the machines. They must reach ECS, S3, CloudWatch Logs and the registries of the images. More
   * zones give a better chance of a scarce GPU.
   *
   * @default - the pipeline's `vpcSubnets` in the pipeline's VPC; otherwise the private subnets, or the public ones if
   * there are no others
   */
  readonly vpcSubnets?: ec2.SubnetSelection;

  /**
   * The security groups of the machines.
   *
   * @default - the pipeline's in the pipeline's VPC; otherwise a new one that allows only outbound traffic
   */
  readonly securityGroups?: ec2.ISecurityGroup[];

  /**
   * The most vCPUs that run at a time, over all runs. On-demand and spot machines each have this limit.
   *
   * @default - enough for as many machines as the pipeline's `maxConcurrency`
   */
  readonly maxVcpus?: number;

  /**
   * The id of an On-Demand Capacity Reservation (`cr-...`), or the ARN of a resource group of them. On-demand machines
   * are then started in it, so `vpcSubnets` must be in its zone.
   *
   * @default - machines use any open reservation that matches, and otherwise EC2's general capacity
   */
  readonly capacityReservation?: string;

  /**
   * How long an attempt waits for an on-demand machine, from 10 minutes to 24 hours.
   *
   * @default Duration.hours(1)
   */
  readonly queueTimeout?: Duration;
}

/**
 * EC2 machines of one type, which AWS Batch starts for a pipeline's jobs and stops when they are idle.
 *
 * A job whose `compute` is an instance type gets one of these with the defaults. Make your own to change those, and
 * bind it in the pipeline's `batchComputes`. It serves that pipeline alone.
 */
export class BatchCompute extends Construct {
  /** The role of the machines themselves. Jobs have another, the pipeline's, but can reach this one too. */
  readonly instanceRole: iam.IRole;

  /** @internal */
  readonly _props: BatchComputeProps;

  constructor(scope: Construct, id: string, props: BatchComputeProps) {
    super(scope, id);
    const { diskSize = Size.gibibytes(MIN_DISK_GIB), queueTimeout } = props;
    if (!diskSize.isUnresolved() && diskSize.toBytes() < Size.gibibytes(MIN_DISK_GIB).toBytes()) {
      failSynth(this, `diskSize is too small for the machine image. Give at least ${MIN_DISK_GIB} GiB.`);
    }
    const seconds = queueTimeout?.isUnresolved() ? 0 : (queueTimeout?.toSeconds() ?? MIN_QUEUE_SECONDS);
    if (seconds < MIN_QUEUE_SECONDS || seconds > MAX_QUEUE_SECONDS) {
      failSynth(this, 'queueTimeout must be from 10 minutes to 24 hours, and cannot be a token.');
    }
    this._props = props;
    this.instanceRole = new iam.Role(this, 'InstanceRole', {
      assumedBy: new iam.ServicePrincipal('ec2.amazonaws.com'),
    });
  }
}

// What a machine itself may do. AWS's managed policy for ECS machines would let one join any cluster of the account, and
// so be handed the jobs, and the credentials, of another pipeline. This role can join only its own.
const AGENT_ACTIONS = [
  'ecs:RegisterContainerInstance',
  'ecs:DeregisterContainerInstance',
  'ecs:UpdateContainerInstancesState',
  'ecs:Poll',
  'ecs:StartTelemetrySession',
  'ecs:SubmitAttachmentStateChanges',
  'ecs:SubmitContainerStateChange',
  'ecs:SubmitTaskStateChange',
  'ecs:TagResource',
];

/** In a policy of its own, so that cdk-nag still checks what the user grants to the role. */
export function grantJoin(role: iam.IRole, environment: batch.IComputeEnvironment): void {
  const stack = Stack.of(environment);
  // The CDK's `computeEnvironmentName` is the whole ARN.
  const name = stack.splitArn(environment.computeEnvironmentArn, ArnFormat.SLASH_RESOURCE_NAME).resourceName;
  // Batch names the ECS cluster after the compute environment, with a prefix and a suffix of its own.
  const resources = ['cluster', 'container-instance'].map((resource) =>
    stack.formatArn({ service: 'ecs', resource, resourceName: `*${name}*` }),
  );
  const policy = new iam.Policy(environment, 'JoinPolicy', {
    roles: [role],
    statements: [
      new iam.PolicyStatement({ actions: AGENT_ACTIONS, resources }),
      new iam.PolicyStatement({ actions: ['ecs:DiscoverPollEndpoint'], resources: ['*'] }),
    ],
  });
  const reason = 'Batch names the cluster and its machines itself, and ecs:DiscoverPollEndpoint takes no resource.';
  Validations.of(policy).acknowledge({ id: 'AwsSolutions-IAM5', reason });
}
