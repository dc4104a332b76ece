import { ArnFormat, Duration, Stack, Token, Validations } from 'aws-cdk-lib';
import type * as batch from 'aws-cdk-lib/aws-batch';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct, type IConstruct } from 'constructs';
import type { JobOrder } from '../../aws/batch';
import { batchQuotas, START_RETRIES, SUBMIT_ERRORS } from '../../aws/limits';
import { targetNameOf } from '../../aws/settings';
import { unknownInstanceType } from '../../config/check/cell';
import { type BatchBinding, type Machine, machineOf } from '../../config/machine';
import type { Pipeline } from '../../config/pipeline';
import { BatchCompute, type BatchComputeProps } from '../batch-compute';
import { DEFAULT_CONCURRENCY } from '../pipeline/checks';
import { failSynth } from '../synth';
import type { WheelPipelineProps } from '../wheel-pipeline-props';
import { type BackendProps, type ComputeBackend, grantSyncRule, type Route } from './backend';
import { createJobDefinition, createQueue } from './batch-queue';

const ordered = (member: keyof JobOrder): string => `$.order.${member}`;

type Network = Pick<BatchComputeProps, 'vpcSubnets' | 'securityGroups'> & { readonly vpc: ec2.IVpc };

/** A queue for each kind of EC2 machine in use, and one job definition, which runs the runner. */
export class BatchBackend extends Construct implements ComputeBackend {
  readonly name = 'batch';
  /** By the name of the target. */
  private readonly queues = new Map<string, batch.IJobQueue>();
  private readonly computes: Map<string, BatchCompute>;
  private readonly definition: batch.IJobDefinition;
  private ownVpc?: ec2.IVpc;

  constructor(
    scope: Construct,
    id: string,
    private readonly props: BackendProps,
  ) {
    super(scope, id);
    this.computes = new Map(Object.entries(props.batchComputes ?? {}));
    this.definition = createJobDefinition(this, props);
    for (const machine of props.machines) {
      // The last attempt of a spot job runs on demand.
      for (const spot of [false, machine.spot]) this.addQueue({ ...machine, spot });
    }
  }

  get targets(): Record<string, string> {
    return Object.fromEntries([...this.queues].map(([target, { jobQueueName }]) => [target, jobQueueName]));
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
    const queues = [...this.queues.values()].map(({ jobQueueArn }) => jobQueueArn);
    const resourceArns = [definition, `${definition}:*`, ...queues];
    iam.Grant.addToPrincipal({ grantee, actions: ['batch:SubmitJob'], resourceArns });
    this.grantOnJobs(grantee, 'batch:DescribeJobs');
    grantSyncRule(this, grantee, 'StepFunctionsGetEventsForBatchJobsRule');
  }

  grantStopLeftovers(grantee: iam.IGrantable): void {
    this.grantOnJobs(grantee, 'batch:ListJobs');
  }

  grantReadQuotas(grantee: iam.IGrantable): void {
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

  private addQueue(machine: Machine): void {
    const { name, instance, gpus, architecture } = machine;
    if (!instance || this.queues.has(targetNameOf(machine))) return;
    const compute =
      this.computes.get(name) ?? new BatchCompute(this, name, { instanceType: new ec2.InstanceType(instance.type) });
    this.computes.set(name, compute);
    const { _props: given, instanceRole } = compute;
    const { maxVcpus = instance.vcpus * (this.props.maxConcurrency ?? DEFAULT_CONCURRENCY) } = given;
    if (!Token.isUnresolved(maxVcpus) && !(Number.isInteger(maxVcpus) && maxVcpus >= instance.vcpus)) {
      failSynth(
        compute,
        `maxVcpus is ${maxVcpus}. Give at least ${instance.vcpus}, the vCPUs of one ${instance.type}.`,
      );
    }
    if (gpus && architecture === 'aarch64' && !given.machineImage) {
      failSynth(
        compute,
        `Batch has no machine image for ${instance.type}, a Graviton machine with GPUs. Make a BatchCompute with a ` +
          `machineImage of your own, and bind it in batchComputes as "${name}".`,
      );
    }
    const queue = createQueue(compute, { ...given, ...this.networkOf(compute), machine, instanceRole, maxVcpus });
    this.queues.set(targetNameOf(machine), queue);
  }

  private networkOf(compute: BatchCompute): Network {
    const { vpc = this.props.vpc, vpcSubnets, securityGroups } = compute._props;
    if (!vpc) {
      if (securityGroups) failSynth(compute, 'securityGroups need a VPC. Give vpc as well, or leave them out.');
      this.ownVpc ??= createIdleFreeVpc(this, 'Vpc');
      return { vpc: this.ownVpc, vpcSubnets };
    }
    const inherited = vpc === this.props.vpc ? this.props : undefined;
    return {
      vpc,
      vpcSubnets: vpcSubnets ?? inherited?.vpcSubnets,
      securityGroups: securityGroups ?? inherited?.securityGroups,
    };
  }
}

/** No region has more zones than this, so a scarce GPU is looked for in every zone that the stack knows of. */
const MAX_ZONES = 6;

/**
 * A network that costs nothing while no machine runs. A NAT gateway is billed by the hour, so the subnets are public,
 * and the machines' security group lets nothing in.
 */
function createIdleFreeVpc(scope: Construct, id: string): ec2.Vpc {
  const vpc = new ec2.Vpc(scope, id, {
    maxAzs: MAX_ZONES,
    natGateways: 0,
    subnetConfiguration: [{ name: 'Public', subnetType: ec2.SubnetType.PUBLIC, cidrMask: 20 }],
    // No machine is in the default security group, and restricting it takes a function of its own.
    restrictDefaultSecurityGroup: false,
  });
  const reason =
    'The VPC holds only machines that accept no connection. For flow logs, give the pipeline your own vpc.';
  Validations.of(vpc).acknowledge({ id: 'AwsSolutions-VPC7', reason });
  return vpc;
}

const alreadyBound = new WeakSet<BatchCompute>();

/** What runs need to know of each `BatchCompute` that a pipeline binds. One that cannot work ends synthesis. */
export function describeBatchComputes(
  scope: IConstruct,
  { instanceTypes }: Pipeline,
  { batchComputes, fleets = {} }: WheelPipelineProps,
): Record<string, BatchBinding> | undefined {
  const describe = ([name, compute]: [string, BatchCompute]): [string, BatchBinding] => {
    if (alreadyBound.has(compute)) {
      failSynth(
        scope,
        `The BatchCompute ${compute.node.path} is bound twice. A job can read whatever earlier jobs left on its ` +
          'machine, so pipelines share no machines. Make one BatchCompute for each name in each pipeline.',
      );
    }
    alreadyBound.add(compute);
    if (machineOf(name).size || Object.hasOwn(fleets, name)) {
      failSynth(scope, `batchComputes binds "${name}", which is a CodeBuild size or a fleet. Choose another name.`);
    }
    const type = `${compute._props.instanceType}`;
    if (Token.isUnresolved(type)) failSynth(compute, 'instanceType is a token. Give the type itself.');
    if (instanceTypes.has(name) && name !== type) {
      failSynth(scope, `batchComputes binds "${name}" to machines of type ${type}. Choose another name.`);
    }
    const known = instanceTypes.get(type) ?? failSynth(compute, unknownInstanceType(type, instanceTypes));
    return [name, { ...known, queueSeconds: compute._props.queueTimeout?.toSeconds() }];
  };
  return batchComputes && Object.fromEntries(Object.entries(batchComputes).map(describe));
}
