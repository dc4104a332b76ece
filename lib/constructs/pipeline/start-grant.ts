import { Stack } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import type { PipelineParts } from './assemble';

/** What the CLI needs to find the pipeline, start a run, and read how it went. */
export function grantStartRun(parts: PipelineParts, grantee: iam.IGrantable): iam.Grant {
  const { stateMachine, steps, workBucket, builds } = parts;
  const resourceArns = [Stack.of(stateMachine).stackId];
  iam.Grant.addToPrincipal({ grantee, actions: ['cloudformation:DescribeStacks'], resourceArns });
  workBucket.allow(grantee, { read: ['runs/*'], write: [] });
  builds.logGroup.grantRead(grantee);
  iam.Grant.addToPrincipal({ grantee, actions: ['lambda:InvokeFunction'], resourceArns: [steps.plan.functionArn] });
  stateMachine.grant(grantee, 'states:ListExecutions');
  stateMachine.grantExecution(grantee, 'states:DescribeExecution');
  return stateMachine.grantStartExecution(grantee);
}
