import { Duration, Validations } from 'aws-cdk-lib';
import type * as kms from 'aws-cdk-lib/aws-kms';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { LambdaInvoke } from 'aws-cdk-lib/aws-stepfunctions-tasks';
import { Construct } from 'constructs';
import { BAD_INPUT, STEP_RETRIES } from '../../aws/limits';
import type { ComputeBackend } from '../compute/backend';
import { PipelineStateMachine } from '../encryption';
import { acknowledgeWildcards } from '../synth';

/** Every step is safe to repeat, so any error is retried. The jitter spreads out lanes that collided. */
const STEP_RETRY: sfn.RetryProps = {
  maxAttempts: STEP_RETRIES,
  interval: Duration.seconds(4),
  backoffRate: 4,
  jitterStrategy: sfn.JitterType.FULL,
};

/** The whole output of an execution that a repeated trigger started. */
export const DUPLICATE_OUTPUT = '"duplicate"';

export interface RunMachineProps {
  readonly steps: Readonly<Record<'plan' | 'next' | 'conclude', lambda.IFunction>>;
  readonly backends: readonly ComputeBackend[];
  readonly maxConcurrency: number;
  readonly timeout: Duration;
  readonly encryptionKey?: kms.IKey;
}

/** A run: Plan, then lanes side by side that each run one attempt after another, then Conclude. */
export class RunMachine extends Construct {
  readonly stateMachine: sfn.StateMachine;

  constructor(
    scope: Construct,
    id: string,
    private readonly props: RunMachineProps,
  ) {
    super(scope, id);
    this.stateMachine = new PipelineStateMachine(
      this,
      'StateMachine',
      {
        definitionBody: sfn.DefinitionBody.fromChainable(this.plan(this.run())),
        timeout: props.timeout,
      },
      props.encryptionKey,
    );
    for (const backend of props.backends) backend.grantRun(this.stateMachine);
    Validations.of(this.stateMachine).acknowledge(
      { id: 'AwsSolutions-SF1', reason: 'Step Functions keeps the whole history of a Standard workflow for 90 days.' },
      { id: 'AwsSolutions-SF2', reason: "CodeBuild sends no traces; each run's report has the timeline of its jobs." },
    );
    acknowledgeWildcards(
      this.stateMachine.role,
      'The CDK grants the versions of a function along with the function, Batch jobs are named at run time, and ' +
        'batch:DescribeJobs takes no resource.',
    );
  }

  private plan(lanes: sfn.IChainable): sfn.IChainable {
    const payload = { runId: sfn.JsonPath.executionName, input: sfn.JsonPath.entirePayload };
    const duplicate = new sfn.Succeed(this, 'Already started', { outputPath: '$.status' });
    return this.call('Plan', this.props.steps.plan, payload).next(
      new sfn.Choice(this, 'New run?')
        .when(sfn.Condition.stringEquals('$.status', 'duplicate'), duplicate)
        .otherwise(lanes),
    );
  }

  /** The lanes of a provisional plan only read the description. They start again once Plan has compiled that. */
  private run(): sfn.IChainable {
    const lanes = this.lanes();
    const complete = this.call('Plan again', this.props.steps.plan, { complete: sfn.JsonPath.stringAt('$.runId') });
    return lanes.next(
      new sfn.Choice(this, 'Whole plan?')
        .when(sfn.Condition.stringEquals('$.status', 'provisional'), complete.next(lanes))
        .otherwise(this.conclude()),
    );
  }

  private lanes(): sfn.Map {
    return new sfn.Map(this, 'Lanes', {
      itemsPath: '$.lanes',
      itemSelector: { runId: sfn.JsonPath.stringAt('$.runId'), lane: sfn.JsonPath.numberAt('$$.Map.Item.Value') },
      maxConcurrency: this.props.maxConcurrency,
      resultPath: sfn.JsonPath.DISCARD,
    }).itemProcessor(this.lane());
  }

  /** A lane asks Next what to do, does it, and asks again. Its state is the `LaneState` that Next last gave. */
  private lane(): sfn.IChainable {
    const payload = { last: sfn.JsonPath.entirePayload, executionArn: sfn.JsonPath.executionId };
    const next = this.call('Next turn', this.props.steps.next, payload);
    const is = (action: string): sfn.Condition => sfn.Condition.stringEquals('$.action', action);
    const choice = new sfn.Choice(this, 'What now?').when(is('idle'), this.park(next));
    for (const backend of this.props.backends) {
      for (const { conditions, state } of backend.routes(next)) {
        choice.when(sfn.Condition.and(is(backend.name), ...conditions), state);
      }
    }
    return next.next(choice.when(is('done'), new sfn.Succeed(this, 'Lane done')));
  }

  /** Waits, at no cost, until another lane's turn wakes this one. The timeout makes up for a wake-up that was lost. */
  private park(next: sfn.IChainable): sfn.IChainable {
    const park = new LambdaInvoke(this, 'Park', {
      lambdaFunction: this.props.steps.next,
      integrationPattern: sfn.IntegrationPattern.WAIT_FOR_TASK_TOKEN,
      payload: sfn.TaskInput.fromObject({ idle: sfn.JsonPath.entirePayload, token: sfn.JsonPath.taskToken }),
      retryOnServiceExceptions: false,
      taskTimeout: sfn.Timeout.at('$.seconds'),
      resultPath: sfn.JsonPath.DISCARD,
    });
    park.addRetry({ errors: [sfn.Errors.TIMEOUT], maxAttempts: 0 }).addRetry(STEP_RETRY);
    park.addCatch(next, { errors: [sfn.Errors.TIMEOUT], resultPath: sfn.JsonPath.DISCARD });
    park.next(next);
    return park;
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

  private call(name: string, lambdaFunction: lambda.IFunction, payload: Record<string, unknown>): sfn.TaskStateBase {
    return new LambdaInvoke(this, name, {
      lambdaFunction,
      payload: sfn.TaskInput.fromObject(payload),
      payloadResponseOnly: true,
      retryOnServiceExceptions: false,
      taskTimeout: sfn.Timeout.duration(Duration.minutes(16)),
    })
      .addRetry({ errors: [BAD_INPUT], maxAttempts: 0 })
      .addRetry(STEP_RETRY);
  }
}
