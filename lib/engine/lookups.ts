import { remembered } from '../base/collections';
import type { Channel } from '../channel/channel';
import { channelOf } from '../plan/runs';
import type { ReadBlob, RunContext } from '../records/layout';
import type { RunPlan } from '../records/plan';
import { readBlob } from '../store/blobs';
import { CompilerCaches } from './cache/compilers';
import { Reuse } from './cache/reuse';
import { Gates } from './gates';

/** All that deciding on a job may ask of the world. */
export interface Lookups {
  readonly reuse: Reuse;
  readonly compilers: CompilerCaches;
  readonly gates: Gates;
  readonly channel?: Channel;
  readonly readBlob: ReadBlob;
}

export function lookupsOf(context: RunContext, plan: RunPlan): Lookups {
  const channel = channelOf(context, plan);
  // Every cell of a matrix reads the same manifests and results.
  const blobs = new Map<string, Promise<Buffer>>();
  return {
    reuse: new Reuse(context, plan, channel),
    compilers: new CompilerCaches(context, plan),
    gates: new Gates(context, plan, channel),
    channel,
    readBlob: (blob) => remembered(blobs, blob.sha256, () => readBlob(context.work, blob)),
  };
}
