import { ArnFormat, Duration, Stack, Token } from 'aws-cdk-lib';
import type * as batch from 'aws-cdk-lib/aws-batch';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import { SUBMIT_ERRORS } from '../../aws/batch/limits';
import type { JobOrder } from '../../aws/batch/order';
import { quotasOf } from '../../aws/batch/quotas';
import { START_RETRIES } from '../../aws/limits';
import { targetNameOf } from '../../aws/settings';
import type { Machine } from '../../config';
import { BatchCompute, type BatchComputeProps } from '../batch-compute';
import { failSynth } from '../fail-synth';
import { DEFAULT_CONCURRENCY } from '../pipeline/checks';
import { type BackendProps, type ComputeBackend, grantSyncRule, type Route } from './backend';
import { createJobDefinition } from './batch-job-definition';
import { createIdleFreeVpc } from './batch-network';
import { createQueue } from './batch-queue';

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
    const codes = new Set(this.props.machines.flatMap(quotasOf).map(({ code }) => code));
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
