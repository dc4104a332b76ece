import * as events from 'aws-cdk-lib/aws-events';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import type { Construct } from 'constructs';
import { DUPLICATE_OUTPUT } from './run-machine';

const NOT_PASSED = ['FAILED', 'TIMED_OUT', 'ABORTED'];

export const RUN_EVENTS = {
  succeeded: { status: ['SUCCEEDED'], output: [{ 'anything-but': [DUPLICATE_OUTPUT] }] },
  failed: { status: NOT_PASSED },
  ended: { status: ['SUCCEEDED', ...NOT_PASSED] },
};

export function onRunEvent(
  scope: Construct,
  id: string,
  stateMachine: sfn.IStateMachine,
  detail: object,
  { target, ...options }: events.OnEventOptions,
): events.Rule {
  const rule = new events.Rule(scope, id, options);
  rule.addEventPattern({
    source: ['aws.states'],
    detailType: ['Step Functions Execution Status Change'],
    detail: { stateMachineArn: [stateMachine.stateMachineArn], ...detail },
  });
  rule.addTarget(target);
  return rule;
}
