// What a machine itself may do. AWS's managed policy for ECS machines would let one join any cluster of the account, and
// so be handed the jobs, and the credentials, of another pipeline. This role can join only its own.
import { ArnFormat, Stack, Validations } from 'aws-cdk-lib';
import type * as batch from 'aws-cdk-lib/aws-batch';
import * as iam from 'aws-cdk-lib/aws-iam';
import type { Construct } from 'constructs';

const AGENT_ACTIONS = [
  'ecs:RegisterContainerInstance',
  'ecs:DeregisterContainerInstance',
  'ecs:UpdateContainerInstancesState',
  'ecs:Poll',
  'ecs:StartTelemetrySession',
  'ecs:SubmitAttachmentStateChanges',
  'ecs:SubmitContainerStateChange',
  'ecs:SubmitTaskStateChange',
  'ecs:TagResource',
];

export function createInstanceRole(scope: Construct, id: string): iam.Role {
  return new iam.Role(scope, id, { assumedBy: new iam.ServicePrincipal('ec2.amazonaws.com') });
}

/** In a policy of its own, so that cdk-nag still checks what the user grants to the role. */
export function grantJoin(role: iam.IRole, environment: batch.IComputeEnvironment): void {
  const stack = Stack.of(environment);
  // The CDK's `computeEnvironmentName` is the whole ARN.
  const name = stack.splitArn(environment.computeEnvironmentArn, ArnFormat.SLASH_RESOURCE_NAME).resourceName;
  // Batch names the ECS cluster after the compute environment, with a prefix and a suffix of its own.
  const resources = ['cluster', 'container-instance'].map((resource) =>
    stack.formatArn({ service: 'ecs', resource, resourceName: `*${name}*` }),
  );
  const policy = new iam.Policy(environment, 'JoinPolicy', {
    roles: [role],
    statements: [
      new iam.PolicyStatement({ actions: AGENT_ACTIONS, resources }),
      new iam.PolicyStatement({ actions: ['ecs:DiscoverPollEndpoint'], resources: ['*'] }),
    ],
  });
  const reason = 'Batch names the cluster and its machines itself, and ecs:DiscoverPollEndpoint takes no resource.';
  Validations.of(policy).acknowledge({ id: 'AwsSolutions-IAM5', reason });
}
