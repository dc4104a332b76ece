// The machines behind one queue: how they are launched, how many there may be, and how long a job waits for one.
import { Duration, Size, SizeRoundingBehavior } from 'aws-cdk-lib';
import * as batch from 'aws-cdk-lib/aws-batch';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as iam from 'aws-cdk-lib/aws-iam';
import { Construct } from 'constructs';
import { BLOCKED, MIN_QUEUE_SECONDS, queueSecondsOf } from '../../aws/batch/limits';
import type { Machine } from '../../config';
import type { BatchComputeProps } from '../batch-compute';
import { grantJoin } from './batch-role';

/** A framework image unpacks to about 25 GB, and Batch's own disk has 30. */
const DEFAULT_DISK = Size.gibibytes(200);
/** In MiB a second. At the default of 125, unpacking such an image takes minutes of a GPU's time. */
const DISK_THROUGHPUT = 500;

export interface BatchQueueProps extends BatchComputeProps {
  readonly machine: Machine;
  readonly instanceRole: iam.IRole;
  readonly vpc: ec2.IVpc;
  readonly maxVcpus: number;
}

/** Makes a queue with a compute environment of its own, which has no machine while the queue is empty. */
export function createQueue(parent: Construct, props: BatchQueueProps): batch.IJobQueue {
  const { machine, instanceRole, vpc, vpcSubnets, securityGroups } = props;
  const scope = new Construct(parent, machine.spot ? 'Spot' : 'OnDemand');
  const launchTemplate = createLaunchTemplate(scope, props);
  const { ECS_AL2023, ECS_AL2023_NVIDIA } = batch.EcsMachineImageType;
  const environment = new batch.ManagedEc2EcsComputeEnvironment(scope, 'Machines', {
    instanceTypes: [props.instanceType],
    useOptimalInstanceClasses: false,
    images: [{ imageType: machine.gpus ? ECS_AL2023_NVIDIA : ECS_AL2023, image: props.machineImage }],
    updateToLatestImageVersion: !props.machineImage,
    spot: machine.spot,
    minvCpus: 0,
    maxvCpus: props.maxVcpus,
    ...{ instanceRole, launchTemplate, vpc, vpcSubnets, securityGroups },
  });
  // The CDK names no version of the launch template, so Batch would keep the first and miss a later change to the disk.
  (environment.node.defaultChild as batch.CfnComputeEnvironment).addPropertyOverride(
    'ComputeResources.LaunchTemplate.Version',
    launchTemplate.latestVersionNumber,
  );
  grantJoin(instanceRole, environment);

  // Only a lack of on-demand capacity is worth a longer wait: a job that finds no spot machine has another choice.
  const patienceFor = (reason: string): number =>
    reason === BLOCKED.capacity && !machine.spot ? queueSecondsOf(machine) : MIN_QUEUE_SECONDS;
  return new batch.JobQueue(scope, 'Queue', {
    computeEnvironments: [{ computeEnvironment: environment, order: 1 }],
    jobStateTimeLimitActions: Object.values(BLOCKED).map((reason) => ({
      reason: reason as batch.JobStateTimeLimitActionsReason,
      maxTime: Duration.seconds(patienceFor(reason)),
    })),
  });
}

function createLaunchTemplate(scope: Construct, props: BatchQueueProps): ec2.LaunchTemplate {
  const { diskSize = DEFAULT_DISK, rootDeviceName = '/dev/xvda', capacityReservation, machine } = props;
  const gibibytes = diskSize.toGibibytes({ rounding: SizeRoundingBehavior.FLOOR });
  const disk = { volumeType: ec2.EbsDeviceVolumeType.GP3, throughput: DISK_THROUGHPUT, encrypted: true };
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
  if (capacityReservation !== undefined && !machine.spot) {
    const isGroup = capacityReservation.startsWith('arn:');
    (template.node.defaultChild as ec2.CfnLaunchTemplate).addPropertyOverride(
      'LaunchTemplateData.CapacityReservationSpecification.CapacityReservationTarget',
      { [isGroup ? 'CapacityReservationResourceGroupArn' : 'CapacityReservationId']: capacityReservation },
    );
  }
  return template;
}
