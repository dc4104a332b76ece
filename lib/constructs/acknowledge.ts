import { Validations } from 'aws-cdk-lib';
import type * as iam from 'aws-cdk-lib/aws-iam';

/** Tells cdk-nag why the policy that we gave `role` has wildcards. Policies attached later are still checked. */
export function acknowledgeWildcards(role: iam.IRole, reason: string): void {
  Validations.of(role.node.findChild('DefaultPolicy')).acknowledge({ id: 'AwsSolutions-IAM5', reason });
}
