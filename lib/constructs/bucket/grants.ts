import { Stack } from 'aws-cdk-lib';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as s3 from 'aws-cdk-lib/aws-s3';

interface Access {
  readonly objectActions: string[];
  readonly keyActions: string[];
  /** Patterns of the keys that may be deleted. */
  readonly deletable: string[];
}

export const READ: Access = { objectActions: ['s3:GetObject'], keyActions: ['kms:Decrypt'], deletable: [] };

export const PUBLISH: Access = {
  objectActions: ['s3:GetObject', 's3:PutObject', 's3:AbortMultipartUpload'],
  keyActions: ['kms:Decrypt', 'kms:GenerateDataKey'],
  deletable: [],
};

/** Records, name claims and pages are never deleted. */
export const PRUNE: Access = { ...PUBLISH, deletable: ['files/*', '*/files/*', 'fixtures/*', '????-??-??*'] };

export function grantChannel(grantee: iam.IGrantable, access: Access, bucket: s3.IBucket, folder = ''): iam.Grant {
  const grant = (actions: string[], resourceArns: string[]): iam.Grant =>
    iam.Grant.addToPrincipalOrResource({ grantee, actions, resourceArns, resource: bucket });
  const objects = (patterns: string[]): string[] => patterns.map((pattern) => bucket.arnForObjects(folder + pattern));

  // Without the right to list, S3 answers 403 for a missing key, and that cannot be told from a refusal. It shares the
  // statement, so that the bucket's policy names each role of another account only once.
  const grants = [grant([...access.objectActions, 's3:ListBucket'], [...objects(['*']), bucket.bucketArn])];
  if (access.deletable.length > 0) grants.push(grant(['s3:DeleteObject'], objects(access.deletable)));
  if (bucket.encryptionKey) grants.push(bucket.encryptionKey.grant(grantee, ...access.keyActions));
  return grants.reduce((all, next) => all.combine(next));
}

/** Lets unsigned requests that come through the endpoints read the pages and wheels. */
export function allowEndpoints(bucket: s3.IBucket, endpoints: readonly ec2.IVpcEndpoint[]): void {
  const allow = (action: string, resources: string[]): unknown =>
    bucket.addToResourcePolicy(
      new iam.PolicyStatement({
        principals: [new iam.AnyPrincipal()],
        actions: [action],
        resources,
        conditions: { StringEquals: { 'aws:SourceVpce': endpoints.map(({ vpcEndpointId }) => vpcEndpointId) } },
      }),
    );
  allow(
    's3:GetObject',
    ['index.html', 'simple/*', 'files/*', '*/simple/*', '*/files/*'].map((keys) => bucket.arnForObjects(keys)),
  );
  // With the right to list, a missing project gives 404, which uv passes over. A 403 would end uv's whole install.
  allow('s3:ListBucket', [bucket.bucketArn]);
}

const MAX_POLICY_BYTES = 20 * 1024;

/** S3 would refuse a policy that is too long only during the deployment, after the other accounts' stacks are up. */
export function checkPolicySize(bucket: s3.IBucket): string[] {
  const stack = Stack.of(bucket);
  // A bucket that another account uses has a name. Of the other values that only the deployment knows, most are ids.
  const name: unknown = stack.resolve((bucket.node.defaultChild as s3.CfnBucket).bucketName);
  const arn = `arn:aws:s3:::${typeof name === 'string' ? name : 'x'.repeat(63)}`;
  const deployed = (_: string, value: unknown): unknown => {
    const { Ref, 'Fn::GetAtt': attribute, 'Fn::Join': join } = Object(value);
    if (join) return JSON.parse(JSON.stringify(join[1], deployed)).join(join[0]);
    if (Ref) return Ref === 'AWS::Partition' ? 'aws' : '123456789012';
    return attribute ? arn : value;
  };
  const { length } = JSON.stringify(stack.resolve(bucket.policy?.document) ?? {}, deployed);
  if (length <= MAX_POLICY_BYTES) return [];
  return [
    `The bucket's policy would take about ${length} bytes, and S3 allows ${MAX_POLICY_BYTES}. It names four roles of ` +
      'each pipeline in another account. Turn on the feature flag @aws-cdk/aws-iam:minimizePolicies, or allow that ' +
      'whole account with grantPublish(new AccountPrincipal(...)) and bind WheelBucket.fromBucketName in its pipelines.',
  ];
}
