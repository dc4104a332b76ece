// The runner as a Batch job. It is the same for every machine and job: a submission adds the attempt and the resources.
import { Size, Stack } from 'aws-cdk-lib';
import * as batch from 'aws-cdk-lib/aws-batch';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import * as iam from 'aws-cdk-lib/aws-iam';
import type { Construct } from 'constructs';
import { LOG_STREAM_PREFIX } from '../../aws/batch/limits';
import { acknowledgeWildcards } from '../acknowledge';
import { grantImagePull } from '../build-image';
import type { BackendProps } from './backend';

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
