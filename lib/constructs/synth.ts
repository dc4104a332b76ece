import { Annotations, type ResourceEnvironment, Stack, Token, TokenComparison, Validations } from 'aws-cdk-lib';
import type * as codebuild from 'aws-cdk-lib/aws-codebuild';
import type * as iam from 'aws-cdk-lib/aws-iam';
import type { IConstruct } from 'constructs';
import { GPU_REGIONS } from '../aws/limits';
import { InputError } from '../base/errors';

/** Ends synthesis over props that cannot work. `message` says what is wrong and how to fix it. */
export function failSynth(scope: IConstruct, message: string): never {
  throw new InputError(`${scope.node.path}: ${message}`);
}

/** Whether `other` is known to be in another account or region than `scope`. */
export function isElsewhere(scope: IConstruct, other: ResourceEnvironment): boolean {
  const own = Stack.of(scope);
  const parts = ['account', 'region'] as const;
  return parts.some((part) => Token.compareStrings(own[part], other[part]) === TokenComparison.DIFFERENT);
}

/** How the CDK writes a token inside a string. */
export const TOKEN_PATTERN = String.raw`\$\{Token\[[\w.:-]+\]\}`;

/** Tells cdk-nag why the policy that we gave `role` has wildcards. Policies attached later are still checked. */
export function acknowledgeWildcards(role: iam.IRole, reason: string): void {
  // Under `customizeRoles` a role has no policy in the template.
  const policy = role.node.tryFindChild('DefaultPolicy');
  if (policy) Validations.of(policy).acknowledge({ id: 'AwsSolutions-IAM5', reason });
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

/** Only a warning, since AWS adds regions. */
export function warnOfRegion(scope: IConstruct, compute: string): void {
  const { region } = Stack.of(scope);
  const regions = GPU_REGIONS.get(compute);
  if (!regions || Token.isUnresolved(region) || regions.includes(region)) return;
  Annotations.of(scope).addWarningV2(
    `cdk-gpu-wheels:region-${compute}`,
    `CodeBuild is not known to offer ${compute} in ${region}. It is offered in ${regions.join(', ')}.`,
  );
}
