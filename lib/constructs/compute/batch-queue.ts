// The machines behind one queue: how they are launched, how many there may be, and how long a job waits for one.
// Also the runner as a Batch job, which is the same for all: a submission adds the attempt and the resources.

import { Duration, Size, SizeRoundingBehavior, Stack } from 'aws-cdk-lib';
import * as batch from 'aws-cdk-lib/aws-batch';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import * as iam from 'aws-cdk-lib/aws-iam';
import { Construct } from 'constructs';
import { BLOCKED, LOG_STREAM_PREFIX, MIN_QUEUE_SECONDS, queueSecondsOf } from '../../aws/limits';
import type { Machine } from '../../config/machine';
import { type BatchComputeProps, grantJoin } from '../batch-compute';
import { grantImagePull } from '../build-image';
import { acknowledgeWildcards } from '../synth';
import type { BackendProps } from './backend';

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

/**
 * AWS's public image for building Lambda functions. It has Node, Python, git, a compiler and the AWS CLI for both
 * architectures, so `cdk deploy` has no image to build. It is Amazon Linux 2023, so the machine's Docker client runs in it.
 */
const RUNNER_IMAGE = 'public.ecr.aws/sam/build-nodejs22.x:latest';

/**
 * Docker looks up a mount's source on the machine, so this folder has the same path there and in the runner's
 * container.
 */
const WORK_FOLDER = '/var/lib/gpu-wheels';
const SOCKET = '/run/machine-docker.sock';

const START_RUNNER = [
  // `gpu-wheels logs` finds the job's log stream by this line.
  'echo "Batch job $GPU_WHEELS_JOB_NAME starts"',
  'cd "$(mktemp -d)"',
  'aws s3 cp --only-show-errors "$GPU_WHEELS_RUNNER" runner.zip',
  'unzip -q runner.zip',
  // Amazon Linux may leave pip out, and the runner fetches uv with it.
  'python3 -m pip --version > /dev/null 2>&1 || python3 -m ensurepip > /dev/null',
  'exec node index.js',
].join('\n');

export function createJobDefinition(scope: Construct, props: BackendProps): batch.EcsJobDefinition {
  const { runner, jobRole, logGroup, workBucket, batchRunnerImage: image = RUNNER_IMAGE } = props;
  const ecsTasks = new iam.ServicePrincipal('ecs-tasks.amazonaws.com');
  if (iam.Role.isRole(jobRole)) {
    jobRole.assumeRolePolicy?.addStatements(
      new iam.PolicyStatement({ actions: ['sts:AssumeRole'], principals: [ecsTasks] }),
    );
  }
  runner.bucket.grantRead(jobRole, runner.s3ObjectKey);
  const executionRole = new iam.Role(scope, 'ExecutionRole', { assumedBy: ecsTasks });
  grantImagePull(executionRole, [image]);

  const container = new batch.EcsEc2ContainerDefinition(scope, 'Runner', {
    image: ecs.ContainerImage.fromRegistry(image),
    command: ['sh', '-ec', START_RUNNER],
    cpu: 1,
    memory: Size.mebibytes(512),
    jobRole,
    executionRole,
    logging: ecs.LogDriver.awsLogs({ logGroup, streamPrefix: LOG_STREAM_PREFIX }),
    environment: {
      AWS_REGION: Stack.of(scope).region,
      AWS_DEFAULT_REGION: Stack.of(scope).region,
      DOCKER_HOST: `unix://${SOCKET}`,
      GPU_WHEELS_ENGINE: 'docker',
      GPU_WHEELS_METADATA_URL: 'http://169.254.169.254',
      GPU_WHEELS_RUNNER: runner.s3ObjectUrl,
      GPU_WHEELS_STORE: workBucket.s3UrlForObject(),
      GPU_WHEELS_WORK_FOLDER: WORK_FOLDER,
      NVIDIA_DRIVER_CAPABILITIES: 'compute,utility',
    },
    volumes: [
      batch.EcsVolume.host({ name: 'work', hostPath: WORK_FOLDER, containerPath: WORK_FOLDER }),
      batch.EcsVolume.host({ name: 'socket', hostPath: '/var/run/docker.sock', containerPath: SOCKET }),
      batch.EcsVolume.host({
        name: 'docker',
        hostPath: '/usr/bin/docker',
        containerPath: '/usr/local/bin/docker',
        readonly: true,
      }),
    ],
    // A job with no image runs in this container, and may need much shared memory. The size is only an upper limit.
    linuxParameters: new batch.LinuxParameters(scope, 'Linux', {
      initProcessEnabled: true,
      sharedMemorySize: Size.gibibytes(64),
    }),
  });
  acknowledgeWildcards(executionRole, 'Log streams are named at run time, and the ECR login takes no resource.');
  // Batch must not retry: its second try would find the first one's result and repeat it. The run makes any new
  // attempt.
  return new batch.EcsJobDefinition(scope, 'JobDefinition', { container, retryAttempts: 1 });
}
