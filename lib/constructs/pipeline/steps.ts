import { ArnFormat, Duration, Stack, Validations } from 'aws-cdk-lib';
import type * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import type { StepEnvironment } from '../../aws/settings';
import type { Deployment } from '../../run/records';
import { acknowledgeWildcards } from '../acknowledge';
import { createBundledFunction } from '../bundled-function';
import type { WheelPipelineProps } from '../wheel-pipeline-props';
import { deploymentAsset } from './assets';
import { PipelineLogGroup } from './log-group';
import { grantWork, type WorkAccess } from './work-bucket';

type StepName = 'plan' | 'schedule' | 'conclude';

const WORK_ACCESS: Record<StepName, WorkAccess> = {
  plan: { read: ['runs/*', 'triggers/*'], write: ['runs/*/plan.json', 'triggers/*', 'started/*'] },
  schedule: {
    read: ['runs/*', 'blobs/*', 'cache/*'],
    write: ['runs/*/waves/*', 'runs/*/results/*', 'blobs/*', 'cache/*'],
  },
  conclude: {
    read: ['runs/*', 'blobs/*'],
    write: ['runs/*/verdict.json', 'runs/*/summary.json', 'runs/*/report.html', 'runs/*/announced'],
    remove: ['runs/*/announced'],
  },
};

export interface StepsProps extends WheelPipelineProps {
  readonly deployment: Deployment;
  readonly workBucket: s3.IBucket;
  readonly projects: ReadonlyMap<string, codebuild.IProject>;
}

/** The three functions of a run. They run no code of the user's. */
export class Steps extends Construct {
  readonly plan: lambda.Function;
  readonly schedule: lambda.Function;
  readonly conclude: lambda.Function;

  private readonly logGroup: logs.LogGroup;

  constructor(
    scope: Construct,
    id: string,
    private readonly props: StepsProps,
  ) {
    super(scope, id);
    const { projects, notificationTopic: topic } = props;
    this.logGroup = new PipelineLogGroup(this, 'Logs', props);

    const { asset, bindings } = deploymentAsset(this, 'Deployment', props.deployment);
    const file = { DEPLOYMENT_BUCKET: asset.s3BucketName, DEPLOYMENT_KEY: asset.s3ObjectKey };
    this.plan = this.addStep('Plan', 'plan', { ...file, ...bindings });
    asset.bucket.grantRead(this.plan, asset.s3ObjectKey);

    const names = [...projects].map(([compute, { projectName }]) => [compute, projectName]);
    const PROJECTS = Stack.of(this).toJsonString(Object.fromEntries(names));
    this.schedule = this.addStep('Schedule', 'schedule', { PROJECTS });

    this.conclude = this.addStep('Conclude', 'conclude', {
      PROJECTS,
      ...(topic && { TOPIC_ARN: topic.topicArn }),
      ...(props.notifyOnSuccess && { NOTIFY_ON_SUCCESS: 'true' }),
    });
    topic?.grantPublish(this.conclude);
    iam.Grant.addToPrincipal({
      grantee: this.conclude,
      actions: ['codebuild:ListBuildsForProject', 'codebuild:BatchGetBuilds', 'codebuild:StopBuild'],
      resourceArns: [...projects.values()].map(({ projectArn }) => projectArn),
    });
  }

  /** In a policy of its own: the machine waits for the function, and the function for its role's default policy. */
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
    this.schedule.role?.attachInlinePolicy(policy);
    Validations.of(policy).acknowledge({ id: 'AwsSolutions-IAM5', reason: 'Executions are named at run time.' });
  }

  private addStep(id: string, bundle: StepName, environment: Partial<StepEnvironment>): lambda.Function {
    const { workBucket, definition } = this.props;
    const step = createBundledFunction(this, id, {
      bundle,
      description: `The ${id} step of ${definition.name}`.slice(0, 256),
      logGroup: this.logGroup,
      memorySize: 1024,
      timeout: Duration.minutes(15),
      environment: { WORK_STORE: workBucket.s3UrlForObject(), ...environment },
    });
    grantWork(workBucket, step, WORK_ACCESS[bundle]);
    const reason = "Keys are named at run time, and the CDK's grants on buckets and keys name families of actions.";
    if (step.role) acknowledgeWildcards(step.role, reason);
    return step;
  }
}
