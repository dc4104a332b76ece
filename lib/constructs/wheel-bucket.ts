import { Duration, PhysicalName, RemovalPolicy, Token, Tokenization, Validations } from 'aws-cdk-lib';
import type * as cloudfront from 'aws-cdk-lib/aws-cloudfront';
import * as events from 'aws-cdk-lib/aws-events';
import * as targets from 'aws-cdk-lib/aws-events-targets';
import type * as iam from 'aws-cdk-lib/aws-iam';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import * as s3 from 'aws-cdk-lib/aws-s3';
import type * as secretsmanager from 'aws-cdk-lib/aws-secretsmanager';
import { Construct, type IConstruct } from 'constructs';
import { allowEndpoints, checkPolicySize, grantChannel, PRUNE, PUBLISH, READ } from './bucket/grants';
import { IndexDistribution } from './bucket/index-distribution';
import { createBundledFunction } from './bundled-function';
import { PipelineLogGroup } from './encryption';
import { acknowledgeWildcards, failSynth } from './synth';
import type { WheelBucketAttributes, WheelBucketProps } from './wheel-bucket-props';

/** A channel: an S3 bucket, or a folder of one, that is a pip index. */
export interface IWheelBucket extends IConstruct {
  /** The bucket that holds the channel. */
  readonly bucket: s3.IBucket;

  /** `s3://bucket[/prefix]`, as the `gpu-wheels` commands take it. */
  readonly location: string;

  /** What to give pip or uv as the index URL. It never holds a password. */
  readonly indexUrl: string;

  /** Allows reading the channel with AWS credentials, as `gpu-wheels serve`, `list` and `verify` do. */
  grantRead(grantee: iam.IGrantable): iam.Grant;

  /** Allows reading, publishing, promoting into the channel and yanking, but no deleting. */
  grantPublish(grantee: iam.IGrantable): iam.Grant;

  /** Allows all that `grantPublish` does, and deleting wheels, fixtures and dated folders. */
  grantPrune(grantee: iam.IGrantable): iam.Grant;
}

/**
 * A private, encrypted S3 bucket that is a pip index, and that outlives its stack.
 *
 * @example
 * const wheels = new WheelBucket(this, 'Wheels', {
 *   cloudFront: { access: IndexAccess.BASIC_AUTH },
 *   expireAfter: Duration.days(30),
 * });
 * wheels.grantPublish(role);
 */
export class WheelBucket extends Construct implements IWheelBucket {
  /** Refers to a channel that fills an existing bucket. */
  static fromBucketName(scope: Construct, id: string, bucketName: string): IWheelBucket {
    return new ImportedWheelBucket(scope, id, (self) => ({
      bucket: s3.Bucket.fromBucketName(self, 'Bucket', bucketName),
    }));
  }

  /** Refers to a channel in an existing bucket. The bucket's own settings stay as they are. */
  static fromWheelBucketAttributes(scope: Construct, id: string, attrs: WheelBucketAttributes): IWheelBucket {
    return new ImportedWheelBucket(scope, id, () => attrs);
  }

  readonly bucket: s3.IBucket;
  readonly location: string;
  readonly indexUrl: string;
  /** The distribution, if `cloudFront` is set. */
  readonly distribution?: cloudfront.IDistribution;
  /** The login of an index behind basic authentication: JSON with `username` and `password`. */
  readonly credentials?: secretsmanager.ISecret;
  /** The function that prunes, if `expireAfter` is set. Its errors metric shows a prune that failed. */
  readonly pruneFunction?: lambda.IFunction;

  constructor(scope: Construct, id: string, props: WheelBucketProps = {}) {
    super(scope, id);
    const { cloudFront, vpcEndpoints = [], expireAfter, keepBuilds } = props;
    if (keepBuilds !== undefined && !expireAfter)
      failSynth(this, 'keepBuilds needs expireAfter, since no build is deleted without it.');
    if (vpcEndpoints.length > 0 && props.encryptionKey) {
      failSynth(
        this,
        'pip cannot read a bucket through vpcEndpoints if encryptionKey encrypts it. Drop the key, or use cloudFront.',
      );
    }

    this.bucket = createBucket(this, props);
    this.node.defaultChild = this.bucket.node.defaultChild;
    this.location = this.bucket.s3UrlForObject();
    if (vpcEndpoints.length > 0) allowEndpoints(this.bucket, vpcEndpoints);
    const cdn = cloudFront && new IndexDistribution(this, 'CloudFront', this.bucket, cloudFront, props);
    this.distribution = cdn?.distribution;
    this.credentials = cdn?.credentials;
    this.indexUrl = cdn?.indexUrl ?? s3IndexUrl(this.bucket, '', props.bucketName);
    this.pruneFunction = expireAfter && new Expiry(this, 'Expiry', this.bucket, expireAfter, props).handler;
    this.node.addValidation({ validate: () => checkPolicySize(this.bucket) });
  }

  grantRead(grantee: iam.IGrantable): iam.Grant {
    return grantChannel(grantee, READ, this.bucket);
  }

  grantPublish(grantee: iam.IGrantable): iam.Grant {
    return grantChannel(grantee, PUBLISH, this.bucket);
  }

  grantPrune(grantee: iam.IGrantable): iam.Grant {
    return grantChannel(grantee, PRUNE, this.bucket);
  }
}

class ImportedWheelBucket extends Construct implements IWheelBucket {
  readonly bucket: s3.IBucket;
  readonly location: string;
  readonly indexUrl: string;
  /** Empty, or ending in `/`. */
  private readonly folder: string;

  constructor(scope: Construct, id: string, attributes: (self: Construct) => WheelBucketAttributes) {
    super(scope, id);
    const { bucket, prefix: given = '', indexUrl } = attributes(this);
    const prefix = given.replace(/^\/+|\/+$/g, '');
    if (/[*?]/.test(prefix)) failSynth(this, `prefix is a folder, not a pattern; got "${given}".`);
    this.folder = prefix && `${prefix}/`;
    this.bucket = bucket;
    this.location = bucket.s3UrlForObject(prefix || undefined);
    this.indexUrl = indexUrl ?? s3IndexUrl(bucket, this.folder, bucket.bucketName);
  }

  grantRead(grantee: iam.IGrantable): iam.Grant {
    return grantChannel(grantee, READ, this.bucket, this.folder);
  }

  grantPublish(grantee: iam.IGrantable): iam.Grant {
    return grantChannel(grantee, PUBLISH, this.bucket, this.folder);
  }

  grantPrune(grantee: iam.IGrantable): iam.Grant {
    return grantChannel(grantee, PRUNE, this.bucket, this.folder);
  }
}

function createBucket(scope: Construct, props: WheelBucketProps): s3.Bucket {
  const { encryptionKey, versioned, serverAccessLogsBucket } = props;
  // Do not change this construct id: deployed buckets would be replaced.
  const bucket = new s3.Bucket(scope, 'Bucket', {
    bucketName: props.bucketName ?? PhysicalName.GENERATE_IF_NEEDED,
    blockPublicAccess: s3.BlockPublicAccess.BLOCK_ALL,
    objectOwnership: s3.ObjectOwnership.BUCKET_OWNER_ENFORCED,
    enforceSSL: true,
    encryption: encryptionKey ? s3.BucketEncryption.KMS : s3.BucketEncryption.S3_MANAGED,
    encryptionKey,
    bucketKeyEnabled: encryptionKey && true,
    versioned,
    removalPolicy: props.removalPolicy ?? RemovalPolicy.RETAIN,
    autoDeleteObjects: props.autoDeleteObjects,
    serverAccessLogsBucket,
    serverAccessLogsPrefix: serverAccessLogsBucket && `${scope.node.path}/`,
    // No rule may expire a current object: that would leave dead links on the pages.
    lifecycleRules: [
      {
        abortIncompleteMultipartUploadAfter: Duration.days(1),
        ...(versioned && { noncurrentVersionExpiration: Duration.days(30), expiredObjectDeleteMarker: true }),
      },
    ],
  });
  if (!serverAccessLogsBucket) {
    const reason = 'Access logs need a bucket of their own; set serverAccessLogsBucket to have them.';
    Validations.of(bucket).acknowledge({ id: 'AwsSolutions-S1', reason });
  }
  return bucket;
}

function s3IndexUrl(bucket: s3.IBucket, folder: string, bucketName = ''): string {
  const page = `${Token.isUnresolved(folder) ? folder : folder.split('/').map(encodeURIComponent).join('/')}simple/`;
  // S3's certificate does not cover the host name of a bucket that has dots in its name.
  const hasDots = !Token.isUnresolved(bucketName) && bucketName.includes('.');
  return hasDots ? bucket.urlForObject(page) : `https://${bucket.bucketRegionalDomainName}/${page}`;
}

/** Runs `gpu-wheels prune` once a day. It takes links off the pages before their files, which no lifecycle rule can. */
class Expiry extends Construct {
  readonly handler: lambda.Function;

  constructor(scope: Construct, id: string, bucket: s3.IBucket, expireAfter: Duration, props: WheelBucketProps) {
    super(scope, id);
    const { keepBuilds = 1 } = props;
    const days = expireAfter.toDays({ integral: false });
    if (!Token.isUnresolved(days) && days < 1) {
      failSynth(
        scope,
        `expireAfter must be a day or more, since pruning is daily; got ${expireAfter.toHumanString()}.`,
      );
    }
    if (!Token.isUnresolved(keepBuilds) && !(Number.isInteger(keepBuilds) && keepBuilds >= 1)) {
      failSynth(scope, `keepBuilds must be a whole number, 1 or more; got ${keepBuilds}.`);
    }
    this.handler = createBundledFunction(this, 'Prune', {
      bundle: 'prune',
      description: 'Deletes the expired builds of a wheel index',
      timeout: Duration.minutes(15),
      memorySize: 1024,
      logGroup: new PipelineLogGroup(this, 'Logs', props),
      environment: {
        GPU_WHEELS_CHANNEL: bucket.s3UrlForObject(),
        GPU_WHEELS_EXPIRE_DAYS: Tokenization.stringifyNumber(days),
        GPU_WHEELS_KEEP: Tokenization.stringifyNumber(keepBuilds),
      },
    });
    grantChannel(this.handler, PRUNE, bucket);
    if (this.handler.role)
      acknowledgeWildcards(this.handler.role, "The keys of the channel's one bucket are named at run time.");
    new events.Rule(this, 'Daily', {
      schedule: events.Schedule.rate(Duration.days(1)),
      targets: [new targets.LambdaFunction(this.handler)],
    });
  }
}
