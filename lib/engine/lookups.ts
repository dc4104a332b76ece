import { remembered } from '../base/collections';
import { Channel } from '../channel/channel';
import type { RunContext } from '../records/keys';
import type { Blob, RunPlan } from '../records/run';
import { readBlob } from '../store/blobs';
import type { WheelInfo } from '../wheels/wheel-info';
import { Reuse } from './cache/reuse';
import { Gates } from './gates';
import type { RunState } from './state';

/** All that deciding on a job may ask of the world. */
export interface Lookups {
  readonly reuse: Reuse;
  readonly gates: Gates;
  /** Why the channel would not take this wheel. */
  refusal(wheel: WheelInfo & { index?: string }): Promise<string | undefined>;
  /** The files of this wheel's project that installers choose among in the channel. */
  installable(wheel: WheelInfo & { index?: string }): Promise<string[]>;
  readBlob(blob: Blob): Promise<Buffer>;
}

/** The channel of a run. An untrusted pipeline may have none. */
export function channelOf(context: RunContext, plan: RunPlan): Channel | undefined {
  const location = plan.deployment.channels[plan.channel]?.location;
  return location === undefined ? undefined : new Channel(context.openStore(location));
}

export function lookupsOf(context: RunContext, { plan, pipeline }: Pick<RunState, 'plan' | 'pipeline'>): Lookups {
  const channel = plan.deployment.untrusted ? undefined : channelOf(context, plan);
  // Every cell of a matrix reads the same manifests and results.
  const blobs = new Map<string, Promise<Buffer>>();
  return {
    reuse: new Reuse(context, plan, pipeline),
    gates: new Gates(context, plan),
    refusal: async (wheel) => channel?.refusal(wheel),
    installable: async (wheel) => (await channel?.installable(wheel)) ?? [],
    readBlob: (blob) => remembered(blobs, blob.sha256, () => readBlob(context.work, blob)),
  };
}
