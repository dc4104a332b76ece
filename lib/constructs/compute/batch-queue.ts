// The queues of a `BatchCompute`, and the machines behind them: how they are launched, how many there may be, and how
// long a job waits for one.

import { ArnFormat, Duration, Fn, Size, SizeRoundingBehavior, Stack, Token, Validations } from 'aws-cdk-lib';
import * as batch from 'aws-cdk-lib/aws-batch';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as kms from 'aws-cdk-lib/aws-kms';
import { Construct } from 'constructs';
import { BLOCKED, DEFAULT_QUEUE_SECONDS, MARGIN_MINUTES, MAX_BUILD_MINUTES, MIN_QUEUE_SECONDS } from '../../aws/limits';
import type { InstanceType } from '../../config/instance-types';
import { allowDisks } from '../encryption';

/** A framework image unpacks to about 25 GB, and Batch's own disk has 30. */
const DEFAULT_DISK = Size.gibibytes(200);
/** In MiB a second. At the default of 125, unpacking such an image takes minutes of a GPU's time. */
const DISK_THROUGHPUT = 500;
/** For how long a pipeline's use of the machines counts against it. Batch's ten minutes are shorter than most jobs. */
const SHARE_DECAY = Duration.hours(6);

interface Naming {
  readonly computeName: string;
  readonly untrusted: boolean;
}

/**
 * The name holds the trust, and a pipeline may submit only to names that hold its own. So even an import that misstates
 * the trust, in an app that can see nothing of the original, reaches no machine of the other kind.
 */
export function queueNameOf({ computeName, untrusted }: Naming, spot: boolean): string {
  return `${computeName}-${untrusted ? 'untrusted' : 'trusted'}${spot ? '-spot' : ''}`;
}

/** The props of a `BatchCompute`, with its defaults filled in. */
export interface QueueProps extends Naming {
  /** The type that jobs ask for, and those that may stand in for it. */
  readonly types: readonly [InstanceType, ...InstanceType[]];
  readonly spot: boolean;
  readonly maxVcpus: number;
  readonly queueTimeout?: Duration;
  readonly vpc: ec2.IVpc;
  readonly vpcSubnets?: ec2.SubnetSelection;
  readonly securityGroups?: ec2.ISecurityGroup[];
  readonly machineImage?: ec2.IMachineImage;
  readonly diskSize?: Size;
  readonly rootDeviceName?: string;
  readonly encryptionKey?: kms.IKey;
  readonly capacityReservation?: string;
}

/**
 * Makes a queue of on-demand machines and perhaps one of spot machines. Neither has a machine while it is empty. Gives
 * the role of the machines.
 */
export function createQueues(scope: Construct, props: QueueProps): iam.IRole {
  const instanceRole = new iam.Role(scope, 'InstanceRole', {
    assumedBy: new iam.ServicePrincipal('ec2.amazonaws.com'),
  });
  const turns = new batch.FairshareSchedulingPolicy(scope, 'Turns', { shareDecay: SHARE_DECAY });
  if (props.encryptionKey) allowDisks(scope, props.encryptionKey);
  for (const spot of new Set([false, props.spot])) {
    createQueue(new Construct(scope, spot ? 'Spot' : 'OnDemand'), { ...props, spot }, instanceRole, turns);
  }
  return instanceRole;
}

function createQueue(
  scope: Construct,
  props: QueueProps,
  instanceRole: iam.IRole,
  turns: batch.ISchedulingPolicy,
): void {
  const { types, spot, vpc, vpcSubnets, securityGroups, machineImage, queueTimeout } = props;
  const launchTemplate = createLaunchTemplate(scope, props);
  const { ECS_AL2023, ECS_AL2023_NVIDIA } = batch.EcsMachineImageType;
  const environment = new batch.ManagedEc2EcsComputeEnvironment(scope, 'Machines', {
    instanceTypes: types.map(({ type }) => new ec2.InstanceType(type)),
    useOptimalInstanceClasses: false,
    images: [{ imageType: types[0].gpus ? ECS_AL2023_NVIDIA : ECS_AL2023, image: machineImage }],
    updateToLatestImageVersion: !machineImage,
    // A deployment that replaces the machines would give their jobs only 30 minutes. This covers the longest.
    updateTimeout: Duration.minutes(MAX_BUILD_MINUTES + MARGIN_MINUTES),
    terminateOnUpdate: false,
    minvCpus: 0,
    maxvCpus: props.maxVcpus,
    ...{ instanceRole, spot, launchTemplate, vpc, vpcSubnets, securityGroups },
  });
  // The CDK names no version of the launch template, so Batch would keep the first and miss a later change to the disk.
  (environment.node.defaultChild as batch.CfnComputeEnvironment).addPropertyOverride(
    'ComputeResources.LaunchTemplate.Version',
    launchTemplate.latestVersionNumber,
  );
  grantJoin(instanceRole, environment);

  // Only a lack of on-demand capacity is worth a longer wait: a job that finds no spot machine has another choice.
  const patienceFor = (reason: string): number =>
    reason === BLOCKED.capacity && !spot ? (queueTimeout?.toSeconds() ?? DEFAULT_QUEUE_SECONDS) : MIN_QUEUE_SECONDS;
  // Batch cannot give fair turns to a queue that was made without, so this id is not that of the earlier queues.
  new batch.JobQueue(scope, 'FairQueue', {
    jobQueueName: queueNameOf(props, spot),
    schedulingPolicy: turns,
    computeEnvironments: [{ computeEnvironment: environment, order: 1 }],
    jobStateTimeLimitActions: Object.values(BLOCKED).map((reason) => ({
      reason: reason as batch.JobStateTimeLimitActionsReason,
      maxTime: Duration.seconds(patienceFor(reason)),
    })),
  });
}

function createLaunchTemplate(scope: Construct, props: QueueProps): ec2.LaunchTemplate {
  const { diskSize = DEFAULT_DISK, rootDeviceName = '/dev/xvda', capacityReservation, encryptionKey: kmsKey } = props;
  const gibibytes = diskSize.toGibibytes({ rounding: SizeRoundingBehavior.FLOOR });
  const disk = { volumeType: ec2.EbsDeviceVolumeType.GP3, throughput: DISK_THROUGHPUT, encrypted: true, kmsKey };
  const commands = ec2.UserData.forLinux();
  // ECS would kill a stopped job after 30 seconds, which may be too soon for it to store its log and its cacheDirs.
  commands.addCommands('echo ECS_CONTAINER_STOP_TIMEOUT=2m >> /etc/ecs/ecs.config');
  // Batch adds user data of its own, and so accepts only the multipart form.
  const userData = new ec2.MultipartUserData();
  userData.addUserDataPart(commands);
  const template = new ec2.LaunchTemplate(scope, 'LaunchTemplate', {
    blockDevices: [{ deviceName: rootDeviceName, volume: ec2.BlockDeviceVolume.ebs(gibibytes, disk) }],
    userData,
    // The runner shares the machine's network, and so reaches the metadata service. The hop limit keeps a job's
    // container out.
    requireImdsv2: true,
    httpPutResponseHopLimit: 1,
  });
  if (capacityReservation !== undefined && !props.spot) {
    const isGroup = capacityReservation.startsWith('arn:');
    (template.node.defaultChild as ec2.CfnLaunchTemplate).addPropertyOverride(
      'LaunchTemplateData.CapacityReservationSpecification.CapacityReservationTarget',
      { [isGroup ? 'CapacityReservationResourceGroupArn' : 'CapacityReservationId']: capacityReservation },
    );
  }
  return template;
}

// What a machine itself may do. AWS's managed policy for ECS machines would let one join any cluster of the account, and
// so be handed the jobs, and the credentials, of a pipeline of the other trust. This role can join only its own.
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
function grantJoin(role: iam.IRole, environment: batch.IComputeEnvironment): void {
  const stack = Stack.of(environment);
  // The CDK's `computeEnvironmentName` is the whole ARN.
  const name = stack.splitArn(environment.computeEnvironmentArn, ArnFormat.SLASH_RESOURCE_NAME).resourceName;
  // Batch names the ECS cluster after the compute environment, with a prefix and a suffix of its own.
  const resources = ['cluster', 'container-instance'].map((resource) =>
    stack.formatArn({ service: 'ecs', resource, resourceName: `*${name}*` }),
  );
  const policy = new iam.Policy(environment, 'JoinPolicy', {
    statements: [
      new iam.PolicyStatement({ actions: AGENT_ACTIONS, resources }),
      new iam.PolicyStatement({ actions: ['ecs:DiscoverPollEndpoint'], resources: ['*'] }),
    ],
  });
  // Unlike the policy's prop `roles`, this leaves a role that was made centrally alone.
  role.attachInlinePolicy(policy);
  const reason = 'Batch names the cluster and its machines itself, and ecs:DiscoverPollEndpoint takes no resource.';
  Validations.of(policy).acknowledge({ id: 'AwsSolutions-IAM5', reason });
}

/**
 * A network that costs nothing while no machine runs, made once in its scope. A NAT gateway is billed by the hour, so
 * the subnets are public, and the machines' security group lets nothing in.
 */
export function defaultVpc(scope: Construct, id: string): ec2.IVpc {
  const made = scope.node.tryFindChild(id);
  if (made instanceof ec2.Vpc) return made;
  const vpc = new ec2.Vpc(scope, id, {
    availabilityZones: everyZone(Stack.of(scope)),
    natGateways: 0,
    subnetConfiguration: [{ name: 'Public', subnetType: ec2.SubnetType.PUBLIC, cidrMask: 20 }],
    // No machine is in the default security group, and restricting it takes a function of its own.
    restrictDefaultSecurityGroup: false,
  });
  const reason = 'The VPC holds only machines that accept no connection. For flow logs, give your own vpc.';
  Validations.of(vpc).acknowledge({ id: 'AwsSolutions-VPC7', reason });
  return vpc;
}

/** No region has more zones than this, or fewer than two. */
const MAX_ZONES = 6;

/**
 * A scarce GPU may be in any zone, and the CDK gives a stack with no `env` only the first two. A template cannot count
 * its region's zones, so this goes round their list, and a small region gets several subnets in one zone.
 */
function everyZone({ availabilityZones: known }: Stack): string[] {
  if (!known.some(Token.isUnresolved)) return known.slice(0, MAX_ZONES);
  const zones = Fn.join(',', Fn.getAzs());
  const round = Fn.split(',', [zones, zones, zones].join(','));
  return Array.from({ length: MAX_ZONES }, (_, at) => known[at] ?? Fn.select(at, round));
}
