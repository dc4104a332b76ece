import { ArnFormat, Duration, Stack, Validations } from 'aws-cdk-lib';
import type * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as logs from 'aws-cdk-lib/aws-logs';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { LambdaInvoke } from 'aws-cdk-lib/aws-stepfunctions-tasks';
import { Construct } from 'constructs';
import {
  BAD_INPUT,
  MAX_BUILD_MINUTES,
  MAX_QUEUE_MINUTES,
  START_ERRORS,
  START_RETRIES,
  STEP_RETRIES,
  ZERO_QUOTA,
} from '../../aws/limits';
import { acknowledgeWildcards } from '../acknowledge';

/** The whole output of an execution that a repeated trigger started. */
export const DUPLICATE_OUTPUT = '"duplicate"';

export interface RunMachineProps {
  readonly steps: Readonly<Record<'plan' | 'schedule' | 'conclude', lambda.IFunction>>;
  readonly projects: readonly codebuild.IProject[];
  readonly buildLogs: logs.ILogGroup;
  readonly maxConcurrency: number;
  readonly timeout: Duration;
}

/** The loop of a run: Plan, then Schedule and a wave of builds until none is left, then Conclude. */
export class RunMachine extends Construct {
  readonly stateMachine: sfn.StateMachine;

  constructor(
    scope: Construct,
    id: string,
    private readonly props: RunMachineProps,
  ) {
    super(scope, id);
    this.stateMachine = new sfn.StateMachine(this, 'StateMachine', {
      definitionBody: sfn.DefinitionBody.fromChainable(this.plan(this.waves(this.conclude()))),
      timeout: props.timeout,
    });
    this.allowBuilds();
    Validations.of(this.stateMachine).acknowledge(
      { id: 'AwsSolutions-SF1', reason: 'Step Functions keeps the whole history of a Standard workflow for 90 days.' },
      { id: 'AwsSolutions-SF2', reason: "CodeBuild sends no traces; each run's report has the timeline of its jobs." },
    );
    acknowledgeWildcards(this.stateMachine.role, 'The CDK grants the versions of a function along with the function.');
  }

  private plan(waves: sfn.IChainable): sfn.IChainable {
    const payload = { runId: sfn.JsonPath.executionName, input: sfn.JsonPath.entirePayload };
    const duplicate = new sfn.Succeed(this, 'Already started', { outputPath: '$.status' });
    return this.call('Plan', this.props.steps.plan, payload).next(
      new sfn.Choice(this, 'New run?')
        .when(sfn.Condition.stringEquals('$.status', 'duplicate'), duplicate)
        .otherwise(waves),
    );
  }

  private waves(conclude: sfn.IChainable): sfn.IChainable {
    const runId = sfn.JsonPath.stringAt('$.runId');
    const wave = sfn.JsonPath.numberAt('$.wave');
    const executionArn = sfn.JsonPath.executionId;
    const schedule = this.call('Schedule', this.props.steps.schedule, { runId, wave, executionArn });
    const builds = new sfn.Map(this, 'Wave', {
      itemsPath: '$.jobs',
      itemSelector: { runId, wave, job: sfn.JsonPath.objectAt('$$.Map.Item.Value') },
      maxConcurrency: this.props.maxConcurrency,
      resultPath: sfn.JsonPath.DISCARD,
    }).itemProcessor(this.build());
    const nextWave = new sfn.Pass(this, 'Next wave', { parameters: { runId, wave: sfn.JsonPath.mathAdd(wave, 1) } });
    builds.next(nextWave).next(schedule);
    return schedule.next(
      new sfn.Choice(this, 'Jobs left?').when(sfn.Condition.isPresent('$.jobs[0]'), builds).otherwise(conclude),
    );
  }

  /** No error leaves an iteration, where it would abort its siblings. Results travel through the work store. */
  private build(): sfn.IChainable {
    const explain = this.call('Explain failure', this.props.steps.schedule, {
      runId: sfn.JsonPath.stringAt('$.runId'),
      wave: sfn.JsonPath.numberAt('$.wave'),
      ordinal: sfn.JsonPath.numberAt('$.job.ordinal'),
      error: sfn.JsonPath.objectAt('$.error'),
    }).addCatch(new sfn.Pass(this, 'Leave unexplained', { outputPath: '$.wave' }), {
      resultPath: sfn.JsonPath.DISCARD,
    });
    const caught = { resultPath: '$.error' };
    // A retrier cannot see the cause, so the first try has none. Waiting is for a queue that is full, not for one of size 0.
    const again = new sfn.CustomState(this, 'Build when there is room', { stateJson: this.startBuild() })
      .addRetry({
        errors: START_ERRORS,
        maxAttempts: START_RETRIES - 1,
        interval: Duration.seconds(30),
        maxDelay: Duration.hours(1),
        jitterStrategy: sfn.JitterType.FULL,
      })
      .addCatch(explain, caught);
    const cause = '$.error.Cause';
    const hopeless = sfn.Condition.and(
      sfn.Condition.isPresent(cause),
      sfn.Condition.isString(cause),
      sfn.Condition.stringMatches(cause, `*${ZERO_QUOTA}*`),
    );
    const refused = new sfn.Choice(this, 'Quota of 0?').when(hopeless, explain).otherwise(again);
    return new sfn.CustomState(this, 'Build', { stateJson: this.startBuild() })
      .addCatch(refused, { ...caught, errors: START_ERRORS })
      .addCatch(explain, caught);
  }

  /** Written by hand, since `CodeBuildStartBuild` has one fixed project and overrides nothing but variables. */
  private startBuild(): Record<string, unknown> {
    const variables = { GPU_WHEELS_RUN: '$.runId', GPU_WHEELS_WAVE: '$.wave', GPU_WHEELS_ORDINAL: '$.job.ordinal' };
    return {
      Type: 'Task',
      Resource: `arn:${Stack.of(this).partition}:states:::codebuild:startBuild.sync`,
      Parameters: {
        'ProjectName.$': '$.job.project',
        'TimeoutInMinutesOverride.$': '$.job.timeoutMinutes',
        'SecondarySourcesVersionOverride.$': '$.job.sourceVersions',
        EnvironmentVariablesOverride: Object.entries(variables).map(([Name, path]) => ({
          Name,
          Type: 'PLAINTEXT',
          'Value.$': `States.Format('{}', ${path})`,
        })),
        LogsConfigOverride: {
          CloudWatchLogs: {
            Status: 'ENABLED',
            GroupName: this.props.buildLogs.logGroupName,
            'StreamName.$': "States.Format('{}/{}-{}', $.runId, $.wave, $.job.ordinal)",
          },
        },
      },
      // CodeBuild ends the build well before this.
      TimeoutSeconds: Duration.minutes(MAX_QUEUE_MINUTES + MAX_BUILD_MINUTES + 60).toSeconds(),
      ResultPath: null,
    };
  }

  private conclude(): sfn.IChainable {
    const conclude = this.call('Conclude', this.props.steps.conclude, { runId: sfn.JsonPath.stringAt('$.runId') });
    return conclude.next(
      new sfn.Choice(this, 'Verdict')
        .when(sfn.Condition.stringEquals('$.status', 'paused'), conclude)
        .when(sfn.Condition.stringEquals('$.status', 'passed'), new sfn.Succeed(this, 'Passed'))
        .otherwise(new sfn.Fail(this, 'Failed', { error: 'RunFailed', causePath: '$.reason' })),
    );
  }

  /** Every step may be delivered twice, so whatever went wrong is worth another try. */
  private call(name: string, lambdaFunction: lambda.IFunction, payload: Record<string, unknown>): sfn.TaskStateBase {
    return new LambdaInvoke(this, name, {
      lambdaFunction,
      payload: sfn.TaskInput.fromObject(payload),
      payloadResponseOnly: true,
      retryOnServiceExceptions: false,
      taskTimeout: sfn.Timeout.duration(Duration.minutes(16)),
    })
      .addRetry({ errors: [BAD_INPUT], maxAttempts: 0 })
      .addRetry({ maxAttempts: STEP_RETRIES, interval: Duration.seconds(2), backoffRate: 4 });
  }

  private allowBuilds(): void {
    const managedRule = Stack.of(this).formatArn({
      service: 'events',
      resource: 'rule',
      resourceName: 'StepFunctionsGetEventForCodeBuildStartBuildRule',
      arnFormat: ArnFormat.SLASH_RESOURCE_NAME,
    });
    iam.Grant.addToPrincipal({
      grantee: this.stateMachine,
      actions: ['codebuild:StartBuild', 'codebuild:StopBuild', 'codebuild:BatchGetBuilds'],
      resourceArns: this.props.projects.map(({ projectArn }) => projectArn),
    });
    iam.Grant.addToPrincipal({
      grantee: this.stateMachine,
      actions: ['events:PutRule', 'events:PutTargets', 'events:DescribeRule'],
      resourceArns: [managedRule],
    });
  }
}
