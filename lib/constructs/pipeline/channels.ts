import { RemovalPolicy } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { suggest } from '../../base/diagnostics';
import type { Pipeline } from '../../config/pipeline';
import { refuse } from '../refuse';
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
    checkChannels(scope, pipeline, Object.keys(channels), untrusted);
    return channels;
  }
  if (untrusted) return {};
  const parent = new Construct(scope, 'Channels');
  const settings = { encryptionKey, removalPolicy, autoDeleteObjects: removalPolicy === RemovalPolicy.DESTROY };
  const names = [...pipeline.channels.keys()];
  return Object.fromEntries(names.map((name) => [name, new WheelBucket(parent, name, settings)]));
}

function checkChannels(scope: Construct, pipeline: Pipeline, bound: string[], untrusted = false): void {
  const named = [...pipeline.channels.keys()];
  for (const name of bound.filter((name) => !named.includes(name))) {
    const advice = `${suggest(name, named)} A new one needs an entry under the definition's "channels".`;
    refuse(scope, `channels binds "${name}", but the definition has no such channel. ${advice}`);
  }
  const { channel } = pipeline.publish;
  if (!untrusted && !bound.includes(channel)) {
    refuse(scope, `Runs publish to "${channel}", which channels does not bind. Bind it, or change publish.channel.`);
  }
}
