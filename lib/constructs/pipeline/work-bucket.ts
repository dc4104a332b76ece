import { Duration, RemovalPolicy, Validations } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as kms from 'aws-cdk-lib/aws-kms';
import * as s3 from 'aws-cdk-lib/aws-s3';
import type { Construct } from 'constructs';
import type { WorkAccess } from '../../records/layout';

/** Longer than a cache entry's 7 days and the longest run together, so that no blob expires while it is needed. */
const KEEP = Duration.days(30);

/** The bucket that holds runs, blobs and the cache. */
export function createWorkBucket(
  scope: Construct,
  id: string,
  { encryptionKey, removalPolicy }: { encryptionKey?: kms.IKey; removalPolicy?: RemovalPolicy },
): s3.IBucket {
  const bucket = new s3.Bucket(scope, id, {
    blockPublicAccess: s3.BlockPublicAccess.BLOCK_ALL,
    enforceSSL: true,
    encryption: encryptionKey ? s3.BucketEncryption.KMS : s3.BucketEncryption.S3_MANAGED,
    encryptionKey,
    bucketKeyEnabled: encryptionKey && true,
    lifecycleRules: [{ expiration: KEEP, abortIncompleteMultipartUploadAfter: Duration.days(1) }],
    removalPolicy,
    autoDeleteObjects: removalPolicy === RemovalPolicy.DESTROY,
  });
  Validations.of(bucket).acknowledge({
    id: 'AwsSolutions-S1',
    reason: "Scratch space that expires and serves no one but the pipeline's own roles; CloudTrail can audit it.",
  });
  return bucket;
}

export function grantWork(bucket: s3.IBucket, grantee: iam.IGrantable, access: WorkAccess): void {
  const { read, write = [], remove = [], isBlind } = access;
  const grant = (actions: string[], resourceArns: string[]): void => {
    if (resourceArns.length > 0) iam.Grant.addToPrincipal({ grantee, actions, resourceArns });
  };
  const objects = (patterns: readonly string[]): string[] => patterns.map((keys) => bucket.arnForObjects(keys));
  if (!isBlind) grant(['s3:ListBucket'], [bucket.bucketArn]);
  grant(['s3:GetObject'], objects(read));
  grant(['s3:PutObject', 's3:AbortMultipartUpload'], objects(write));
  grant(['s3:DeleteObject'], objects(remove));
  bucket.encryptionKey?.grant(grantee, 'kms:Decrypt', ...(write.length > 0 ? ['kms:GenerateDataKey'] : []));
}
