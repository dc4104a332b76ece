// What the `gpu-wheels` commands need in order to work with a deployed pipeline's runs.
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { workKeys } from '../../run/keys';
import { grantWork } from './work-bucket';

/** Of an imported pipeline, only the state machine is sure to be known. */
export interface RunResources {
  readonly stateMachine: sfn.IStateMachine;
  readonly stackArn?: string;
  readonly workBucket?: s3.IBucket;
  readonly logGroup?: logs.ILogGroup;
  readonly planFunction?: lambda.IFunction;
}

export function grantStartRun(resources: RunResources, grantee: iam.IGrantable): iam.Grant {
  grantFollow(resources, grantee);
  if (resources.planFunction) {
    const resourceArns = [resources.planFunction.functionArn];
    iam.Grant.addToPrincipal({ grantee, actions: ['lambda:InvokeFunction'], resourceArns });
  }
  return resources.stateMachine.grantStartExecution(grantee);
}

export function grantStopRun(resources: RunResources, grantee: iam.IGrantable): iam.Grant {
  grantFollow(resources, grantee);
  return resources.stateMachine.grantExecution(grantee, 'states:StopExecution');
}

export function grantReadRuns(resources: RunResources, grantee: iam.IGrantable): iam.Grant {
  if (resources.workBucket) grantWork(resources.workBucket, grantee, { read: [workKeys.blob('*')] });
  return grantFollow(resources, grantee);
}

/** Finding the pipeline, and reading how a run is going. */
function grantFollow(resources: RunResources, grantee: iam.IGrantable): iam.Grant {
  const { stateMachine, stackArn, workBucket, logGroup } = resources;
  if (stackArn) {
    iam.Grant.addToPrincipal({ grantee, actions: ['cloudformation:DescribeStacks'], resourceArns: [stackArn] });
  }
  if (workBucket) grantWork(workBucket, grantee, { read: ['runs/*'] });
  logGroup?.grantRead(grantee);
  stateMachine.grant(grantee, 'states:ListExecutions');
  return stateMachine.grantExecution(grantee, 'states:DescribeExecution');
}
