import type { Duration, RemovalPolicy } from 'aws-cdk-lib';
import type * as codebuild from 'aws-cdk-lib/aws-codebuild';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as ecr from 'aws-cdk-lib/aws-ecr';
import type * as iam from 'aws-cdk-lib/aws-iam';
import type * as kms from 'aws-cdk-lib/aws-kms';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as secretsmanager from 'aws-cdk-lib/aws-secretsmanager';
import type * as sns from 'aws-cdk-lib/aws-sns';
import type { IBatchCompute } from './batch-compute';
import type { PipelineDefinition } from './pipeline-definition';
import type { IWheelBucket } from './wheel-bucket';

/** Properties of a `WheelPipeline`. */
export interface WheelPipelineProps {
  /** The sources, wheels, fixtures and tests. */
  readonly definition: PipelineDefinition;

  /**
   * The bucket of each channel. When given, these are the only channels.
   *
   * @default - a new private bucket for `nightly`, `stable` and every other channel that the definition names; none
   * for an untrusted pipeline
   */
  readonly channels?: Record<string, IWheelBucket>;

  /**
   * The secrets that the definition names. Bind those that live in another account or have a key of their own.
   *
   * @default - each is looked up by its name in the stack's account and region
   */
  readonly secrets?: Record<string, secretsmanager.ISecret>;

  /**
   * Variables for every job and for `prepare`, which win over those of the definition. Use them to name a mirror, a proxy
   * or certificates. The pipeline is granted the CodeArtifact indexes in `PIP_INDEX_URL` and `PIP_EXTRA_INDEX_URL`.
   *
   * @default - only those of the definition
   */
  readonly env?: Record<string, string>;

  /**
   * The ARN of each CodeConnections connection that a source names.
   *
   * @default - each source's `connection` is an ARN itself
   */
  readonly connections?: Record<string, string>;

  /**
   * The reserved fleets that jobs name as their `compute`.
   *
   * @default - all jobs run on demand
   */
  readonly fleets?: Record<string, ReservedFleet>;

  /**
   * EC2 machines that have settings of your own or that several pipelines share, by the name that jobs give as their
   * `compute`. The name may be the instance type itself.
   *
   * @default - each instance type that a job names gets a `BatchCompute` with the defaults
   */
  readonly batchComputes?: Record<string, IBatchCompute>;

  /**
   * The image in which the runner starts on EC2 machines, and in which their jobs run if they have no `image`. It needs
   * Node 20 or later, Python, git, unzip and the AWS CLI, and no entrypoint. The machine's Docker client must run in it.
   *
   * @default 'public.ecr.aws/sam/build-nodejs22.x:latest'
   */
  readonly batchRunnerImage?: string;

  /**
   * Repositories that jobs may pull from. Needed for an `image` whose repository is a token or a free parameter.
   *
   * @default - only those whose URI the definition spells out
   */
  readonly repositories?: ecr.IRepository[];

  /**
   * Buckets whose dated folders of wheels a run may test, with `from`.
   *
   * @default - only the channels
   */
  readonly fromBuckets?: s3.IBucket[];

  /**
   * Whether this pipeline runs other people's code, such as pull requests. Its jobs get no secrets, and none of its
   * roles may write to a channel.
   *
   * @default false
   */
  readonly untrusted?: boolean;

  /**
   * How many builds a run may have under way or queued, from 1 to 40. It may be higher than the account's quota:
   * a job that CodeBuild has no room for waits for one of the run's builds to end.
   *
   * @default 5
   */
  readonly maxConcurrency?: number;

  /**
   * The GPU minutes that one run may use. No job starts whose timeout could take the run past it. Where the
   * definition sets a limit too, the lower one holds.
   *
   * @default - the definition's `maxGpuMinutes`, or no limit
   */
  readonly maxGpuMinutes?: number;

  /**
   * How long a whole run may take, queueing included. At most 14 days.
   *
   * @default Duration.days(3)
   */
  readonly timeout?: Duration;

  /**
   * The image of the x86 machines, GPU or not, on which the runner starts each job's own image.
   * It needs Docker, git, Python and Node 22.
   *
   * @default 'aws/codebuild/standard:8.0'
   */
  readonly buildImage?: string;

  /**
   * The VPC that on-demand builds and EC2 machines run in. A fleet and a `BatchCompute` each have their own.
   *
   * @default - builds need none, and EC2 machines get a new one that has only public subnets and no standing cost
   */
  readonly vpc?: ec2.IVpc;

  /**
   * Where in `vpc` builds run. Builds get no public address, so public subnets are refused.
   *
   * @default - the private subnets with egress
   */
  readonly vpcSubnets?: ec2.SubnetSelection;

  /**
   * The security groups of builds in `vpc`.
   *
   * @default - a new one that allows all outbound traffic
   */
  readonly securityGroups?: ec2.ISecurityGroup[];

  /**
   * The role of the jobs, from any stack. CodeBuild must be able to assume it, and for jobs on EC2 machines so must
   * `ecs-tasks.amazonaws.com`. The pipeline adds what jobs need to its policy.
   *
   * @default - a new role
   */
  readonly role?: iam.IRole;

  /**
   * A bucket, in the pipeline's account, for runs, their outputs and the cache. Jobs write to it, so keep nothing else
   * there. The pipeline deletes nothing from it: give it a rule that expires objects after 30 days or more.
   *
   * @default - a new private bucket whose objects expire after 30 days
   */
  readonly workBucket?: s3.IBucket;

  /**
   * Encrypts the logs, the buckets, the state machine and the disks of the EC2 machines that the pipeline makes.
   *
   * @default - keys that AWS manages
   */
  readonly encryptionKey?: kms.IKey;

  /**
   * How long CloudWatch keeps the logs of builds and functions.
   *
   * @default logs.RetentionDays.ONE_MONTH
   */
  readonly logRetention?: logs.RetentionDays;

  /**
   * What becomes of the logs and the buckets that the pipeline makes when they leave the stack.
   * `DESTROY` empties the buckets first.
   *
   * @default RemovalPolicy.RETAIN
   */
  readonly removalPolicy?: RemovalPolicy;

  /**
   * Gets one message for each run that failed, timed out or was stopped, naming the failed cells with links.
   *
   * @default - no messages
   */
  readonly notificationTopic?: sns.ITopic;

  /**
   * Whether `notificationTopic` also hears of runs that passed.
   *
   * @default false
   */
  readonly notifyOnSuccess?: boolean;

  /**
   * Whether to make a CloudWatch dashboard of runs, GPU minutes, cache hits and cost.
   *
   * @default false
   */
  readonly dashboard?: boolean;

  /**
   * Adds the pipeline's metrics to those of a team, which `WheelPipeline.metricOfTeam` gives.
   *
   * @default - no team
   */
  readonly team?: string;

  /**
   * Whether to add the pipeline's outputs to the stack. Without them, `gpu-wheels --stack` cannot find the pipeline.
   *
   * @default true
   */
  readonly outputs?: boolean;
}

/** A CodeBuild fleet of your own. The pipeline never makes one, since a fleet bills for as long as it exists. */
export interface ReservedFleet {
  /** A Linux fleet. */
  readonly fleet: codebuild.IFleet;

  /** Whether its machines have GPUs. If so its jobs must find one, and their time counts as GPU minutes. */
  readonly gpu: boolean;

  /**
   * The fleet's environment type. An imported fleet needs it.
   *
   * @default - as the fleet has it
   */
  readonly environmentType?: codebuild.EnvironmentType;

  /**
   * The fleet's compute type. An imported fleet needs it.
   *
   * @default - as the fleet has it
   */
  readonly computeType?: codebuild.FleetComputeType;

  /**
   * The image on which the runner starts. A fleet of type `LINUX_EC2` or `ARM_EC2` needs it, and so does an ARM fleet
   * with GPUs.
   *
   * @default - as for on-demand machines of the same architecture
   */
  readonly buildImage?: string;
}
