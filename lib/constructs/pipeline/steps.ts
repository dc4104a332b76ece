import { CustomResource, Duration, Names, Stack, Validations } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import type { StepEnvironment } from '../../aws/settings';
import { WORK_ACCESS, type WorkAccess } from '../../records/layout';
import type { Deployment } from '../../records/plan';
import { createBundledFunction } from '../bundled-function';
import type { ComputeBackend } from '../compute/backend';
import { grantReadExecutions, PipelineLogGroup } from '../encryption';
import { acknowledgeWildcards } from '../synth';
import type { WheelPipelineProps } from '../wheel-pipeline-props';
import { deploymentAsset } from './assets';
import { executionsOf } from './base';
import { grantWork } from './buckets';

export interface StepsProps extends WheelPipelineProps {
  readonly deployment: Deployment;
  readonly workBucket: s3.IBucket;
  readonly backends: readonly ComputeBackend[];
  readonly maxConcurrency: number;
}

/** A pull-request twin has the same description, and its failures are not the pipeline's. CloudWatch takes only ASCII. */
export function metricsNameOf({ definition, untrusted }: WheelPipelineProps): string {
  const name = definition.name.replace(/[^ -~]+/gu, encodeURIComponent).slice(0, 240);
  return untrusted ? `${name} (untrusted)` : name;
}

/** The three functions of a run. They run no code of the user's. */
export class Steps extends Construct {
  readonly plan: lambda.Function;
  readonly next: lambda.Function;
  readonly conclude: lambda.Function;

  private readonly logGroup: logs.LogGroup;

  constructor(
    scope: Construct,
    id: string,
    private readonly props: StepsProps,
  ) {
    super(scope, id);
    const { backends, notificationTopic: topic } = props;
    this.logGroup = new PipelineLogGroup(this, 'Logs', props);

    const { asset, bindings } = deploymentAsset(this, 'Deployment', props.deployment);
    const file = { DEPLOYMENT_BUCKET: asset.s3BucketName, DEPLOYMENT_KEY: asset.s3ObjectKey };
    this.plan = this.addStep('Plan', WORK_ACCESS.plan, { LANES: `${props.maxConcurrency}`, ...file, ...bindings });
    asset.bucket.grantRead(this.plan, asset.s3ObjectKey);

    const TARGETS = Stack.of(this).toJsonString(
      Object.fromEntries(backends.map(({ name, targets }) => [name, targets])),
    );
    const PIPELINE_ID = Names.uniqueResourceName(this, { maxLength: 64 });
    this.next = this.addStep('Next', WORK_ACCESS.next, { TARGETS, PIPELINE_ID });
    // IAM documents no resource type for this action. Waking a lane still needs that lane's task token.
    iam.Grant.addToPrincipal({ grantee: this.next, actions: ['states:SendTaskSuccess'], resourceArns: ['*'] });
    for (const backend of backends) backend.grantExplainWaits?.(this.next);

    this.conclude = this.addStep('Conclude', WORK_ACCESS.conclude, {
      TARGETS,
      PIPELINE_ID,
      PIPELINE_NAME: metricsNameOf(props),
      ...(props.team && { TEAM: props.team }),
      ...(props.encryptionKey && { IS_ENCRYPTED: 'true' }),
      ...(topic && { TOPIC_ARN: topic.topicArn }),
      ...(props.notifyOnSuccess && { NOTIFY_ON_SUCCESS: 'true' }),
    });
    topic?.grantPublish(this.conclude);
    for (const backend of backends) backend.grantStopLeftovers(this.conclude);
  }

  /**
   * Lets the steps look at the executions of `stateMachine`, and has Conclude stop them before the stack deletes it.
   * CloudFormation would leave their builds running, with nothing left to stop them.
   */
  watch(stateMachine: sfn.StateMachine): void {
    const executions = executionsOf(stateMachine);
    const { stateMachineArn } = stateMachine;
    this.grantLater('HistoryPolicy', this.next, ['states:GetExecutionHistory'], [executions]);
    const actions = ['states:ListExecutions', 'states:DescribeExecution', 'states:StopExecution'];
    const policy = this.grantLater('EndingPolicy', this.conclude, actions, [stateMachineArn, executions]);
    const stopper = new CustomResource(this, 'StopRuns', {
      resourceType: 'Custom::StopRuns',
      serviceToken: this.conclude.functionArn,
      serviceTimeout: Duration.minutes(10),
      properties: { StateMachineArn: stateMachineArn },
    });
    stopper.node.addDependency(policy);
  }

  /**
   * This needs a policy of its own. The state machine depends on the function, and the function on its role's default
   * policy, so naming the state machine in that policy would make a cycle.
   */
  private grantLater(id: string, step: lambda.Function, actions: string[], resources: string[]): iam.Policy {
    const policy = new iam.Policy(this, id, { statements: [new iam.PolicyStatement({ actions, resources })] });
    step.role?.attachInlinePolicy(policy);
    grantReadExecutions(step, this.props.encryptionKey, Stack.of(this).region);
    Validations.of(policy).acknowledge({ id: 'AwsSolutions-IAM5', reason: 'Executions are named at run time.' });
    return policy;
  }

  private addStep(id: string, access: WorkAccess, environment: Partial<StepEnvironment>): lambda.Function {
    const { workBucket, definition } = this.props;
    const step = createBundledFunction(this, id, {
      bundle: id.toLowerCase(),
      description: `The ${id} step of ${definition.name}`.slice(0, 256),
      logGroup: this.logGroup,
      memorySize: 1024,
      timeout: Duration.minutes(15),
      environment: { WORK_STORE: workBucket.s3UrlForObject(), ...environment },
    });
    grantWork(workBucket, step, access);
    const reason =
      "Keys are named at run time, the CDK's grants on buckets and keys name families of actions, and " +
      'states:SendTaskSuccess and batch:ListJobs take no resource.';
    if (step.role) acknowledgeWildcards(step.role, reason);
    return step;
  }
}
