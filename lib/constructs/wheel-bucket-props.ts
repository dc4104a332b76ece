import type { RemovalPolicy } from 'aws-cdk-lib';
import type * as kms from 'aws-cdk-lib/aws-kms';
import type * as s3 from 'aws-cdk-lib/aws-s3';

/** How a `WheelBucket` stores and serves its wheels. */
export interface WheelBucketProps {
  /**
   * The bucket's name.
   *
   * @default - CloudFormation makes one up
   */
  readonly bucketName?: string;

  /**
   * The key that encrypts the objects.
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
   * What becomes of the bucket when it leaves the stack.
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
