import { Stack } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import type { PipelineParts } from './assemble';

/** What the CLI needs to find the pipeline, start a run, and read how it went. */
export function grantStartRun({ stateMachine, workBucket, builds }: PipelineParts, grantee: iam.IGrantable): iam.Grant {
  const resourceArns = [Stack.of(stateMachine).stackId];
  iam.Grant.addToPrincipal({ grantee, actions: ['cloudformation:DescribeStacks'], resourceArns });
  workBucket.allow(grantee, { read: ['runs/*'], write: [] });
  builds.logGroup.grantRead(grantee);
  stateMachine.grantExecution(grantee, 'states:DescribeExecution');
  return stateMachine.grantStartExecution(grantee);
}
