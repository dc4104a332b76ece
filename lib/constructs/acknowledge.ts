import { Stack, Validations } from 'aws-cdk-lib';
import type * as codebuild from 'aws-cdk-lib/aws-codebuild';
import type * as iam from 'aws-cdk-lib/aws-iam';

/** Tells cdk-nag why the policy that we gave `role` has wildcards. Policies attached later are still checked. */
export function acknowledgeWildcards(role: iam.IRole, reason: string): void {
  Validations.of(role.node.findChild('DefaultPolicy')).acknowledge({ id: 'AwsSolutions-IAM5', reason });
}

export function acknowledgeProject(project: codebuild.Project): void {
  Validations.of(project).acknowledge({ id: 'AwsSolutions-CB4', reason: 'The project has no artifacts to encrypt.' });
  const networkPolicy = project.node.tryFindChild('PolicyDocument');
  if (!networkPolicy) return;
  const reason = 'CodeBuild makes a network interface for each build in a VPC, and these actions take no resource.';
  Validations.of(networkPolicy).acknowledge({ id: 'AwsSolutions-IAM5[Resource::*]', reason });
}

/**
 * Tells cdk-nag of our own wildcards one by one. The user's grants share the policy, and their wildcards are still
 * reported.
 */
export function acknowledgeOwnWildcards(project: codebuild.Project, logsInToEcr: boolean): void {
  const stack = Stack.of(project);
  const asNagWritesIt = (value: string): string => {
    const resolved = stack.resolve(value);
    return typeof resolved === 'string' ? resolved : `<${resolved.Ref}>`;
  };
  const [partition, region, account, name] = [stack.partition, stack.region, stack.account, project.projectName].map(
    asNagWritesIt,
  );
  const reasons = {
    [`arn:${partition}:logs:${region}:${account}:log-group:/aws/codebuild/${name}:*`]:
      'Log streams are named at run time.',
    'arn:<AWS::Partition>:ec2:<AWS::Region>:<AWS::AccountId>:network-interface/*':
      'CodeBuild makes a network interface for each build in a VPC.',
    ...(logsInToEcr && { '*': 'ecr:GetAuthorizationToken takes no resource.' }),
  };
  for (const [resource, reason] of Object.entries(reasons)) {
    Validations.of(project).acknowledge({ id: `AwsSolutions-IAM5[Resource::${resource}]`, reason });
  }
}
