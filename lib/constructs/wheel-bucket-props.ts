import type { Duration, RemovalPolicy } from 'aws-cdk-lib';
import type * as acm from 'aws-cdk-lib/aws-certificatemanager';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as kms from 'aws-cdk-lib/aws-kms';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as secretsmanager from 'aws-cdk-lib/aws-secretsmanager';

/** How a `WheelBucket` stores and serves its wheels. */
export interface WheelBucketProps {
  /**
   * Serves the index through CloudFront. The bucket stays private.
   *
   * @default - no distribution
   */
  readonly cloudFront?: CloudFrontOptions;

  /**
   * S3 endpoints through which anyone in their VPCs may install, with no credentials.
   *
   * @default - none
   */
  readonly vpcEndpoints?: ec2.IVpcEndpoint[];

  /**
   * The age, a day or more, at which a daily prune deletes a build. A project's newest build always stays.
   *
   * @default - builds stay for ever
   */
  readonly expireAfter?: Duration;

  /**
   * How many builds of each project outlive `expireAfter`.
   *
   * @default 1
   */
  readonly keepBuilds?: number;

  /**
   * The bucket's name.
   *
   * @default - CloudFormation makes one up, or the CDK does if a stack of another account uses the bucket
   */
  readonly bucketName?: string;

  /**
   * The key that encrypts the objects, and the logs of the channel's functions.
   *
   * @default - keys that S3 manages
   */
  readonly encryptionKey?: kms.IKey;

  /**
   * Whether to keep overwritten and deleted objects for 30 days.
   *
   * @default false
   */
  readonly versioned?: boolean;

  /**
   * What becomes of the bucket and of those logs when they leave the stack.
   *
   * @default RemovalPolicy.RETAIN
   */
  readonly removalPolicy?: RemovalPolicy;

  /**
   * Whether to delete every wheel when the bucket leaves the stack. It needs `RemovalPolicy.DESTROY`.
   *
   * @default false
   */
  readonly autoDeleteObjects?: boolean;

  /**
   * Where S3 writes its access logs, under a prefix made from the construct's path.
   *
   * @default - no access logs
   */
  readonly serverAccessLogsBucket?: s3.IBucket;
}

/** Who may read an index through CloudFront. */
export enum IndexAccess {
  /** Anyone on the internet. */
  PUBLIC = 'public',
  /** Whoever sends the user name and password of the bucket's `credentials`. */
  BASIC_AUTH = 'basic-auth',
}

/** How CloudFront serves an index. */
export interface CloudFrontOptions {
  /** Who may read the index. */
  readonly access: IndexAccess;

  /**
   * The login for `BASIC_AUTH`: JSON with `username` and `password`. It is read during deployment.
   *
   * @default - a new secret, with the user `wheels` and a generated password
   */
  readonly credentials?: secretsmanager.ISecret;

  /**
   * Raise this after changing the secret's value, so that the next deployment reads it again.
   *
   * @default - the secret is read once
   */
  readonly credentialsRevision?: number;

  /**
   * A host name of yours for the index. It needs `certificate`, and a DNS record that points at the distribution.
   *
   * @default - a name under cloudfront.net
   */
  readonly domainName?: string;

  /**
   * The certificate for `domainName`, in us-east-1.
   *
   * @default - CloudFront's own
   */
  readonly certificate?: acm.ICertificate;

  /**
   * The ARN of a WAF web ACL for the distribution.
   *
   * @default - none
   */
  readonly webAclId?: string;

  /**
   * Where CloudFront writes its access logs. The bucket must allow ACLs.
   *
   * @default - no access logs
   */
  readonly logBucket?: s3.IBucket;
}

/** A channel that is defined elsewhere. */
export interface WheelBucketAttributes {
  /** The bucket. If a KMS key encrypts it, import it with that key, so that grants cover the key too. */
  readonly bucket: s3.IBucket;

  /**
   * The folder of the bucket that holds the channel.
   *
   * @default - the whole bucket
   */
  readonly prefix?: string;

  /**
   * The URL at which readers reach the index.
   *
   * @default - the index at the bucket's own endpoint
   */
  readonly indexUrl?: string;
}
