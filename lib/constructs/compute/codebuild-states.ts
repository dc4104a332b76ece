import { Duration, Stack } from 'aws-cdk-lib';
import type * as logs from 'aws-cdk-lib/aws-logs';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import type { Construct } from 'constructs';
import {
  MAX_BUILD_MINUTES,
  MAX_QUEUE_MINUTES,
  QUOTA_ERROR,
  START_ERRORS,
  ZERO_QUOTA,
} from '../../aws/codebuild/limits';
import type { BuildOrder } from '../../aws/codebuild/order';
import { START_RETRIES } from '../../aws/limits';

const { Condition } = sfn;

export const ordered = (member: keyof BuildOrder): string => `$.order.${member}`;

interface BuildStatesProps {
  readonly logGroup: logs.ILogGroup;
  readonly next: sfn.IChainable;
  /**
   * Whether the order names versions of sources. A state cannot omit a parameter at run time, so such orders get their
   * own states.
   */
  readonly withSources: boolean;
}

/** Starts a build and waits for it. Its result travels through the work store. */
export function buildStates(scope: Construct, name: string, props: BuildStatesProps): sfn.IChainable {
  const { next } = props;
  const stateJson = startBuild(scope, props);
  const caught = { resultPath: '$.error' };
  const again = new sfn.CustomState(scope, `${name} when there is room`, { stateJson })
    .addRetry({
      errors: START_ERRORS,
      maxAttempts: START_RETRIES - 1,
      interval: Duration.seconds(30),
      maxDelay: Duration.hours(1),
      jitterStrategy: sfn.JitterType.FULL,
    })
    .addCatch(next, caught);
  again.next(next);

  const cause = '$.error.Cause';
  const quotaIsZero = Condition.and(
    Condition.isPresent(cause),
    Condition.isString(cause),
    Condition.stringMatches(cause, `*${ZERO_QUOTA}*`),
  );
  // If the run's own builds fill the quota, the start is not retried here. The job waits for one of them to end,
  // however long that takes, and the lane does other work.
  const behindOwnBuilds = Condition.and(
    Condition.stringEquals('$.error.Error', QUOTA_ERROR),
    Condition.booleanEquals(ordered('alone'), false),
  );
  const refused = new sfn.Choice(scope, `${name} refused`)
    .when(Condition.or(quotaIsZero, behindOwnBuilds), next)
    .otherwise(again);

  // A retrier cannot see the cause of a refusal, so the first try has no retrier and passes a refusal to the choice
  // above.
  const first = new sfn.CustomState(scope, name, { stateJson })
    .addCatch(refused, { ...caught, errors: START_ERRORS })
    .addCatch(next, caught);
  first.next(next);
  return first;
}

/** Written by hand, since `CodeBuildStartBuild` has one fixed project and overrides nothing but variables. */
function startBuild(scope: Construct, { logGroup, withSources }: BuildStatesProps): Record<string, unknown> {
  return {
    Type: 'Task',
    Resource: `arn:${Stack.of(scope).partition}:states:::codebuild:startBuild.sync`,
    Parameters: {
      'ProjectName.$': ordered('project'),
      'TimeoutInMinutesOverride.$': ordered('timeoutMinutes'),
      'EnvironmentVariablesOverride.$': ordered('variables'),
      ...(withSources && { 'SecondarySourcesVersionOverride.$': ordered('sourceVersions') }),
      LogsConfigOverride: {
        CloudWatchLogs: { Status: 'ENABLED', GroupName: logGroup.logGroupName, 'StreamName.$': ordered('logStream') },
      },
    },
    // CodeBuild ends the build well before this.
    TimeoutSeconds: Duration.minutes(MAX_QUEUE_MINUTES + MAX_BUILD_MINUTES + 60).toSeconds(),
    ResultPath: null,
  };
}
