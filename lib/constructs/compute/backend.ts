// A backend is a service that runs attempts: CodeBuild or Batch. This is the interface to its resources in the stack.
// The code that uses them during a run is in lib/aws.
import { ArnFormat, Stack } from 'aws-cdk-lib';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type { Asset } from 'aws-cdk-lib/aws-s3-assets';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import type { IConstruct } from 'constructs';
import type { BackendName } from '../../aws/settings';
import type { Machine } from '../../config/machine';
import type { Pipeline } from '../../config/pipeline';
import type { WheelPipelineProps } from '../wheel-pipeline-props';

/** What every backend of a pipeline is given. */
export interface BackendProps extends WheelPipelineProps {
  readonly pipeline: Pipeline;
  /** The machines that this backend is to provide. */
  readonly machines: readonly Machine[];
  /** The program that runs an attempt. */
  readonly runner: Asset;
  readonly jobRole: iam.IRole;
  readonly workBucket: s3.IBucket;
  readonly logGroup: logs.ILogGroup;
  readonly securityGroups?: ec2.ISecurityGroup[];
}

/** A way into a backend's states, for the lanes whose `order` meets all of `conditions`. */
export interface Route {
  readonly conditions: readonly sfn.Condition[];
  readonly state: sfn.IChainable;
}

export interface ComputeBackend {
  readonly name: BackendName;
  /** The resource that runs each machine's attempts, by `targetNameOf` the machine. */
  readonly targets: Readonly<Record<string, string>>;

  /**
   * The states that start a lane's `order` and wait for its end. However that goes, they lead to `next` with the lane's
   * state as it was, and with any error under `error`. An error that left the lane would abort all the others.
   */
  routes(next: sfn.IChainable): Route[];
  /** Allows what those states do. */
  grantRun(stateMachine: iam.IGrantable): void;
  /** Allows finding and stopping what an ended run left running. */
  grantStopLeftovers(grantee: iam.IGrantable): void;
  /** Allows reading the quotas and queues that keep an attempt waiting, for a backend that does not tell of them itself. */
  grantExplainWaits?(grantee: iam.IGrantable): void;
}

/** A state that waits for a build or a job learns of its end through a rule that Step Functions keeps in EventBridge. */
export function grantSyncRule(scope: IConstruct, stateMachine: iam.IGrantable, resourceName: string): void {
  const arnFormat = ArnFormat.SLASH_RESOURCE_NAME;
  iam.Grant.addToPrincipal({
    grantee: stateMachine,
    actions: ['events:PutRule', 'events:PutTargets', 'events:DescribeRule'],
    resourceArns: [Stack.of(scope).formatArn({ service: 'events', resource: 'rule', resourceName, arnFormat })],
  });
}
