import { Annotations, Aws, RemovalPolicy, Resource, Stack, Token, TokenComparison } from 'aws-cdk-lib';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import { Construct } from 'constructs';
import { suggest } from '../../base/errors';
import type { Pipeline } from '../../config/pipeline';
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
