// A pipeline's side of Batch: the computes that it uses, the runner as a Batch job, and the state that submits one.

import { Annotations, ArnFormat, Duration, Size, Stack } from 'aws-cdk-lib';
import * as batch from 'aws-cdk-lib/aws-batch';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct, type IConstruct } from 'constructs';
import type { JobOrder } from '../../aws/batch';
import { batchQuotas, DEFAULT_CONCURRENCY, LOG_STREAM_PREFIX, START_RETRIES, SUBMIT_ERRORS } from '../../aws/limits';
import { targetNameOf } from '../../aws/settings';
import { memberOf } from '../../base/collections';
import { type BatchBinding, type Machine, machineOf } from '../../config/machine';
import type { Pipeline } from '../../config/pipeline';
import { BatchCompute, hardwareOf, type IBatchCompute } from '../batch-compute';
import { grantImagePull } from '../build-image';
import { acknowledgeWildcards, failSynth, isElsewhere } from '../synth';
import type { WheelPipelineProps } from '../wheel-pipeline-props';
import { type BackendProps, type ComputeBackend, grantSyncRule, type Route } from './backend';
import { defaultVpc, queueNameOf } from './batch-queue';

/** The service that assumes the roles of a Batch job. */
export const ECS_TASKS = 'ecs-tasks.amazonaws.com';

const ordered = (member: keyof JobOrder): string => `$.order.${member}`;

/** One job definition, which runs the runner, and a compute for each instance type that the props do not bind. */
export class BatchBackend extends Construct implements ComputeBackend {
  readonly name = 'batch';
  readonly targets: Record<string, string> = {};
  private readonly definition: batch.IJobDefinition;

  constructor(
    scope: Construct,
    id: string,
    private readonly props: BackendProps,
  ) {
    super(scope, id);
    this.definition = createJobDefinition(this, props);
    for (const machine of props.machines) {
      const compute = memberOf(props.batchComputes, machine.name) ?? this.ownCompute(machine);
      // A queue's name is no reference, so the CDK would not know what to deploy first.
      this.definition.node.addDependency(compute);
      // The last attempt of a spot job runs on demand.
      for (const spot of [false, machine.spot]) {
        this.targets[targetNameOf({ ...machine, spot })] = queueNameOf(compute, spot);
      }
    }
  }

  /** Written by hand, since `BatchSubmitJob` cannot read a job's resources and timeout from the state's input. */
  routes(next: sfn.IChainable): Route[] {
    const stateJson = {
      Type: 'Task',
      Resource: `arn:${Stack.of(this).partition}:states:::batch:submitJob.sync`,
      Parameters: {
        'JobName.$': ordered('name'),
        'JobQueue.$': ordered('queue'),
        // The name has no revision, since a deployment during the run would deregister that revision.
        JobDefinition: this.definition.jobDefinitionName,
        'ShareIdentifier.$': ordered('share'),
        ContainerOverrides: { 'Environment.$': ordered('variables'), 'ResourceRequirements.$': ordered('resources') },
        Timeout: { 'AttemptDurationSeconds.$': ordered('runSeconds') },
      },
      TimeoutSecondsPath: ordered('stateSeconds'),
      ResultPath: null,
    };
    const state = new sfn.CustomState(this, 'Batch job', { stateJson })
      .addRetry({
        errors: SUBMIT_ERRORS,
        maxAttempts: START_RETRIES,
        interval: Duration.seconds(2),
        maxDelay: Duration.minutes(1),
        jitterStrategy: sfn.JitterType.FULL,
      })
      .addCatch(next, { resultPath: '$.error' });
    state.next(next);
    return [{ conditions: [], state }];
  }

  grantRun(grantee: iam.IGrantable): void {
    const definition = this.arnOf('job-definition', this.definition.jobDefinitionName);
    const queues = Object.values(this.targets).map((name) => this.arnOf('job-queue', name));
    const resourceArns = [definition, `${definition}:*`, ...queues];
    iam.Grant.addToPrincipal({ grantee, actions: ['batch:SubmitJob'], resourceArns });
    this.grantOnJobs(grantee, 'batch:DescribeJobs');
    grantSyncRule(this, grantee, 'StepFunctionsGetEventsForBatchJobsRule');
  }

  grantStopLeftovers(grantee: iam.IGrantable): void {
    this.grantOnJobs(grantee, 'batch:ListJobs');
  }

  grantExplainWaits(grantee: iam.IGrantable): void {
    iam.Grant.addToPrincipal({ grantee, actions: ['batch:ListJobs'], resourceArns: ['*'] });
    const codes = new Set(this.props.machines.flatMap(batchQuotas).map(({ code }) => code));
    if (codes.size === 0) return;
    // AWS's default for a quota belongs to no account.
    const resourceArns = [...codes].flatMap((resourceName) =>
      [undefined, ''].map((account) =>
        Stack.of(this).formatArn({ service: 'servicequotas', account, resource: 'ec2', resourceName }),
      ),
    );
    const actions = ['servicequotas:GetServiceQuota', 'servicequotas:GetAWSDefaultServiceQuota'];
    iam.Grant.addToPrincipal({ grantee, actions, resourceArns });
  }

  /** No policy can limit which Batch jobs are listed or described, and a job's ARN does not name its queue. */
  private grantOnJobs(grantee: iam.IGrantable, look: string): void {
    iam.Grant.addToPrincipal({ grantee, actions: [look], resourceArns: ['*'] });
    iam.Grant.addToPrincipal({ grantee, actions: ['batch:TerminateJob'], resourceArns: [this.arnOf('job', '*')] });
  }

  private arnOf(resource: string, resourceName: string): string {
    const arnFormat = ArnFormat.SLASH_RESOURCE_NAME;
    return Stack.of(this).formatArn({ service: 'batch', resource, resourceName, arnFormat });
  }

  private ownCompute({ name, instance, architecture, gpus }: Machine): IBatchCompute {
    const made = this.node.tryFindChild(name);
    if (made instanceof BatchCompute) return made;
    const { type, vcpus, memoryGib } = instance ?? failSynth(this, `The machine ${name} has no instance type.`);
    const { machines, untrusted, encryptionKey, vpcSubnets, securityGroups } = this.props;
    const { vpc = defaultVpc(this, 'Vpc'), maxConcurrency = DEFAULT_CONCURRENCY } = this.props;
    return new BatchCompute(this, name, {
      instanceType: new ec2.InstanceType(type),
      hardware: {
        architecture,
        vcpus,
        memoryGib,
        gpus: gpus?.count,
        gpuModel: gpus?.model,
        capability: gpus?.capability,
      },
      spot: machines.some((machine) => machine.name === name && machine.spot),
      maxVcpus: vcpus * maxConcurrency,
      ...{ untrusted, encryptionKey, vpc, vpcSubnets, securityGroups },
    });
  }
}

/** What runs need to know of the machines on Batch, by the name that jobs give. A binding that cannot work ends synthesis. */
export function describeBatchComputes(
  scope: IConstruct,
  { jobs, instanceTypes }: Pipeline,
  props: WheelPipelineProps,
): Record<string, BatchBinding> | undefined {
  const glibc = props.batchRunnerImage === undefined ? RUNNER_GLIBC : undefined;
  const named = jobs.flatMap(({ compute, instanceType }): [string, BatchBinding][] =>
    instanceType ? [[compute, { ...instanceType, glibc }]] : [],
  );
  const bound = Object.entries(props.batchComputes ?? {}).map(([name, compute]): [string, BatchBinding] => {
    const hardware = hardwareOf(compute);
    if (machineOf(name).size || Object.hasOwn(props.fleets ?? {}, name)) {
      failSynth(scope, `batchComputes binds "${name}", which is a CodeBuild size or a fleet. Choose another name.`);
    }
    if (instanceTypes.has(name) && name !== hardware.type) {
      failSynth(scope, `batchComputes binds "${name}" to machines of type ${hardware.type}. Choose another name.`);
    }
    checkBinding(scope, compute, props);
    const dollarsPerHour = compute.hardware?.dollarsPerHour ?? instanceTypes.get(hardware.type)?.dollarsPerHour;
    const queueSeconds = compute.queueTimeout?.toSeconds();
    return [name, { ...hardware, dollarsPerHour, queueSeconds, onDemandOnly: !compute.spot || undefined, glibc }];
  });
  return named.length + bound.length > 0 ? Object.fromEntries([...named, ...bound]) : undefined;
}

function checkBinding(scope: IConstruct, compute: IBatchCompute, props: WheelPipelineProps): void {
  const { untrusted = false } = props;
  const subject = `The BatchCompute ${compute.node.path}`;
  if (compute.untrusted !== untrusted) {
    failSynth(
      scope,
      `${subject} serves ${compute.untrusted ? 'untrusted' : 'trusted'} pipelines, and this one is not. A pull request ` +
        `must never run on a machine that builds releases. Bind one that has untrusted: ${untrusted}.`,
    );
  }
  if (!(compute instanceof BatchCompute)) return;
  if (isElsewhere(scope, Stack.of(compute))) {
    failSynth(
      scope,
      `${subject} is in another account or region, where Batch takes no job from here. Make one in this one.`,
    );
  }
  if (props.vpc && !compute._props.vpc) {
    failSynth(
      scope,
      `${subject} has no vpc, so its jobs would run outside the pipeline's, in public subnets. Give it a vpc.`,
    );
  }
  if (props.encryptionKey && !compute._props.encryptionKey) {
    const message = `${subject} has no encryptionKey, so the pipeline's does not cover its disks. Give it one.`;
    Annotations.of(scope).addWarningV2('cdk-gpu-wheels:disk-key', message);
  }
}

/**
 * AWS's public image for building Lambda functions. It has Node, Python, git, a compiler and the AWS CLI for both
 * architectures, so `cdk deploy` has no image to build. It is Amazon Linux 2023, so the machine's Docker client runs in it.
 */
const RUNNER_IMAGE = 'public.ecr.aws/sam/build-nodejs22.x:latest';
/** Amazon Linux 2023 has glibc 2.34. */
const RUNNER_GLIBC = 34;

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
  // Lambda's images put Node's own OpenSSL on the library path, which breaks their Python. The runner drops it too.
  'plain() { case "$LD_LIBRARY_PATH" in */var/lang/lib*) LD_LIBRARY_PATH= "$@" ;; *) "$@" ;; esac; }',
  'plain aws s3 cp --only-show-errors "$GPU_WHEELS_RUNNER" runner.zip',
  'unzip -q runner.zip',
  // Amazon Linux may leave pip out, and the runner fetches uv with it.
  'plain python3 -m pip --version > /dev/null 2>&1 || plain python3 -m ensurepip > /dev/null',
  'exec node index.js',
].join('\n');

function createJobDefinition(scope: Construct, props: BackendProps): batch.EcsJobDefinition {
  const { runner, jobRole, logGroup, workBucket, batchRunnerImage: image = RUNNER_IMAGE } = props;
  runner.bucket.grantRead(jobRole, runner.s3ObjectKey);
  const executionRole = new iam.Role(scope, 'ExecutionRole', { assumedBy: new iam.ServicePrincipal(ECS_TASKS) });
  for (const role of [executionRole, jobRole]) grantImagePull(role, [image]);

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
      GPU_WHEELS_IMAGE: image,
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
    linuxParameters: new batch.LinuxParameters(scope, 'Linux', { initProcessEnabled: true }),
  });
  acknowledgeWildcards(executionRole, 'Log streams are named at run time, and the ECR login takes no resource.');
  // Batch must not retry: its second try would find the first one's result and repeat it. The run makes any new
  // attempt. A queue with fair turns refuses a job that has no priority.
  return new batch.EcsJobDefinition(scope, 'JobDefinition', { container, retryAttempts: 1, schedulingPriority: 1 });
}
