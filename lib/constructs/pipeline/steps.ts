import { ArnFormat, Duration, Stack, Validations } from 'aws-cdk-lib';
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
import { acknowledgeWildcards } from '../synth';
import type { WheelPipelineProps } from '../wheel-pipeline-props';
import { deploymentAsset } from './assets';
import { PipelineLogGroup } from './log-group';
import { grantWork } from './work-bucket';

export interface StepsProps extends WheelPipelineProps {
  readonly deployment: Deployment;
  readonly workBucket: s3.IBucket;
  readonly backends: readonly ComputeBackend[];
  readonly maxConcurrency: number;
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
    this.next = this.addStep('Next', WORK_ACCESS.next, { TARGETS });
    // IAM documents no resource type for this action. Waking a lane still needs that lane's task token.
    iam.Grant.addToPrincipal({ grantee: this.next, actions: ['states:SendTaskSuccess'], resourceArns: ['*'] });
    for (const backend of backends) backend.grantReadQuotas?.(this.next);

    this.conclude = this.addStep('Conclude', WORK_ACCESS.conclude, {
      TARGETS,
      ...(topic && { TOPIC_ARN: topic.topicArn }),
      ...(props.notifyOnSuccess && { NOTIFY_ON_SUCCESS: 'true' }),
    });
    topic?.grantPublish(this.conclude);
    for (const backend of backends) backend.grantStopLeftovers(this.conclude);
  }

  /**
   * This needs a policy of its own. The state machine depends on the function, and the function on its role's default
   * policy, so naming the state machine in that policy would make a cycle.
   */
  grantReadHistory(stateMachine: sfn.StateMachine): void {
    const executions = Stack.of(this).formatArn({
      service: 'states',
      resource: 'execution',
      resourceName: `${stateMachine.stateMachineName}:*`,
      arnFormat: ArnFormat.COLON_RESOURCE_NAME,
    });
    const policy = new iam.Policy(this, 'HistoryPolicy', {
      statements: [new iam.PolicyStatement({ actions: ['states:GetExecutionHistory'], resources: [executions] })],
    });
    this.next.role?.attachInlinePolicy(policy);
    Validations.of(policy).acknowledge({ id: 'AwsSolutions-IAM5', reason: 'Executions are named at run time.' });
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
