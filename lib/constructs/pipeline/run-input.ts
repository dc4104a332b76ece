import { Token } from 'aws-cdk-lib';
import type { IConstruct } from 'constructs';
import { suggest } from '../../base/diagnostics';
import { messageOf } from '../../base/errors';
import { bindParameters } from '../../config';
import type { Pipeline } from '../../config/pipeline';
import type { RunInput } from '../../run/input';
import { failSynth } from '../fail-synth';
import type { RunOptions } from '../trigger-options';

/** The facts about a pipeline that a trigger's options are checked against. */
export interface RunTarget {
  readonly pipeline: Pipeline;
  readonly connections?: Readonly<Record<string, string>>;
  readonly untrusted: boolean;
  /** The channels that have a bucket. */
  readonly channels: readonly string[];
}

/** The input of a trigger's runs. It is checked at synthesis, so that a mistake does not make every run fail later. */
export function runInputOf(scope: IConstruct, target: RunTarget, options: RunOptions): RunInput {
  const { pipeline, untrusted } = target;
  const { parameters, refs, channel, publish, noCache } = options;
  if (untrusted && publish) failSynth(scope, 'An untrusted pipeline cannot publish. Leave publish out.');
  const channels = untrusted ? [...pipeline.channels.keys()] : target.channels;
  if (channel !== undefined && !channels.includes(channel)) {
    failSynth(scope, `There is no channel "${channel}". ${suggest(channel, channels)}`);
  }
  for (const name of Object.keys(refs ?? {})) gitSource(scope, pipeline, name);
  try {
    const knownNow = !Object.values(parameters ?? {}).some(Token.isUnresolved);
    if (knownNow) bindParameters(pipeline, channel ?? pipeline.publish.channel, parameters ?? {});
  } catch (error) {
    failSynth(scope, messageOf(error));
  }
  return { parameters, refs, channel, publish, noCache };
}

export function gitSource(scope: IConstruct, pipeline: Pipeline, name: string): { url: string; connection?: string } {
  const source = pipeline.sources.get(name);
  if (source?.kind === 'git') return source;
  const names = [...pipeline.sources].flatMap(([other, { kind }]) => (kind === 'git' ? [other] : []));
  return failSynth(scope, `There is no git source "${name}". ${suggest(name, names)}`);
}
