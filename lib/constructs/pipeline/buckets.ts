// A pipeline's buckets: one for each channel, and the work bucket.

import {
  Annotations,
  Aws,
  Duration,
  RemovalPolicy,
  Resource,
  Stack,
  Token,
  TokenComparison,
  Validations,
} from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as kms from 'aws-cdk-lib/aws-kms';
import * as s3 from 'aws-cdk-lib/aws-s3';
import { Construct } from 'constructs';
import { suggest } from '../../base/errors';
import type { Pipeline } from '../../config/pipeline';
import type { WorkAccess } from '../../records/layout';
import { failSynth } from '../synth';
import { type IWheelBucket, WheelBucket } from '../wheel-bucket';
import type { WheelPipelineProps } from '../wheel-pipeline-props';

/** The channels that props bind, or else a new bucket for each that the pipeline names. */
export function channelsOf(
  scope: Construct,
  pipeline: Pipeline,
  props: WheelPipelineProps,
): Record<string, IWheelBucket> {
  const { channels, untrusted, encryptionKey, removalPolicy } = props;
  if (channels) {
    // A file in a repository is checked against the channels when it is read.
    if (!props.definition._limits) checkChannels(scope, pipeline, Object.keys(channels), untrusted);
    for (const { bucket } of Object.values(channels)) {
      // The bucket's policy will name our roles, and S3 refuses one that names a role which does not exist yet.
      if (isForeign(scope, bucket)) Stack.of(bucket).node.addDependency(Stack.of(scope));
    }
    return channels;
  }
  if (untrusted) return {};
  const parent = new Construct(scope, 'Channels');
  const settings = { encryptionKey, removalPolicy, autoDeleteObjects: removalPolicy === RemovalPolicy.DESTROY };
  const names = [...pipeline.channels.keys()];
  return Object.fromEntries(names.map((name) => [name, new WheelBucket(parent, name, settings)]));
}

/** Where a channel is, in terms that the pipeline's stack can resolve. */
export function addressOf(scope: Construct, channel: IWheelBucket): { location: string; indexUrl: string } {
  const { bucket, location, indexUrl } = channel;
  if (!isForeign(scope, bucket)) return { location, indexUrl };

  // A stack can use the name of another account's bucket, but none of its attributes.
  const warn = (id: string, message: string): void =>
    Annotations.of(scope).addWarningV2(
      `cdk-gpu-wheels:${id}`,
      `The channel ${channel.node.path} is in another account${message}`,
    );
  if (hasNoName(bucket)) {
    warn(
      'foreign-channel-name',
      ', so the CDK gives its bucket a name. If the bucket is deployed already, that replaces it with an empty one. ' +
        'Give a new bucket a bucketName, and refer to a deployed one with WheelBucket.fromBucketName.',
    );
  }
  if (!Token.isUnresolved(indexUrl) || !(channel instanceof WheelBucket)) return { location, indexUrl };
  if (channel.distribution) {
    warn(
      'foreign-channel-url',
      ", so runs cannot learn its CloudFront address and will print the bucket's own. " +
        'Give the channel a domainName, or bind WheelBucket.fromWheelBucketAttributes with its bucket and indexUrl.',
    );
  }
  return { location, indexUrl: `https://${bucket.bucketName}.s3.${bucket.env.region}.${Aws.URL_SUFFIX}/simple/` };
}

/** Whether this app makes the bucket in a stack of another account. */
function isForeign(scope: Construct, bucket: s3.IBucket): boolean {
  const accounts = Token.compareStrings(Stack.of(bucket).account, Stack.of(scope).account);
  return accounts === TokenComparison.DIFFERENT && Resource.isOwnedResource(bucket);
}

function hasNoName({ node }: s3.IBucket): boolean {
  const resource = node.defaultChild as s3.CfnBucket | undefined;
  return resource !== undefined && Token.isUnresolved(resource.bucketName);
}

function checkChannels(scope: Construct, pipeline: Pipeline, bound: string[], untrusted = false): void {
  const named = [...pipeline.channels.keys()];
  for (const name of bound.filter((name) => !named.includes(name))) {
    const advice = `${suggest(name, named)} A new one needs an entry under the definition's "channels".`;
    failSynth(scope, `channels binds "${name}", but the definition has no such channel. ${advice}`);
  }
  const { channel } = pipeline.publish;
  if (!untrusted && !bound.includes(channel)) {
    failSynth(scope, `Runs publish to "${channel}", which channels does not bind. Bind it, or change publish.channel.`);
  }
}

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
