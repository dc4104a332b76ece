import { buffer } from 'node:stream/consumers';
import { remembered } from '../base/collections';
import { CodedError } from '../base/errors';
import { sha256 } from '../base/hash';
import { Channel } from '../channel';
import type { Job } from '../config/pipeline';
import type { WheelInfo } from '../wheels/wheel-info';
import type { RunContext } from './context';
import { workKeys } from './keys';
import type { Blob, JobResult, RunPlan } from './records';
import { Cache } from './reuse/cache';

/** All that `nextWave` may ask of the world. Nothing here writes. */
export interface Lookups {
  cachedPass(cacheKey: string): Promise<JobResult | undefined>;
  savedCacheDirs(job: Job): Promise<Blob | undefined>;
  publishedBuild(buildKey: string): Promise<WheelInfo[] | undefined>;
  /** The file names that the channel offers for a project. */
  installable(project: string, index: string | undefined): Promise<string[]>;
  /** Why the channel would not take this wheel. */
  refusal(wheel: WheelInfo & { index?: string }): Promise<string | undefined>;
  readBlob(blob: Blob): Promise<Buffer>;
}

/** The channel of a run. An untrusted pipeline may have none. */
export function channelOf(context: RunContext, plan: RunPlan): Channel | undefined {
  const location = plan.deployment.channels[plan.channel]?.location;
  return location === undefined ? undefined : new Channel(context.openStore(location));
}

export function lookupsOf(context: RunContext, plan: RunPlan): Lookups {
  const cache = new Cache(context, plan.pipeline);
  const channel = plan.deployment.untrusted ? undefined : channelOf(context, plan);
  // Every cell of a matrix reads the same manifests, results and projects.
  const projects = new Map<string, Promise<string[]>>();
  const blobs = new Map<string, Promise<Buffer>>();
  return {
    cachedPass: (key) => cache.pass(key),
    savedCacheDirs: async (job) => (await cache.lastRun(job))?.cacheDirs,
    publishedBuild: async (key) => channel?.findBuild(key),
    installable: (project, index) =>
      remembered(projects, `${index}/${project}`, async () => (await channel?.installable({ project, index })) ?? []),
    refusal: async (wheel) => channel?.refusal(wheel),
    readBlob: (blob) => remembered(blobs, blob.sha256, () => readBlob(context, blob)),
  };
}

export async function readBlob({ work }: RunContext, blob: Blob): Promise<Buffer> {
  const key = workKeys.blob(blob.sha256);
  const stream = await work.read(key);
  const body = stream && (await buffer(stream));
  if (body && sha256(body) === blob.sha256) return body;
  throw new CodedError('bad-record', `${work.location}/${key} is missing or damaged. Run again without the cache.`);
}
