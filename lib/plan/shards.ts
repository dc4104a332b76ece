// Gives each shard of a cell a node of its own, and fixes the times by which its tests are divided.
import * as z from 'zod';
import { mapConcurrently, memberOf } from '../base/collections';
import { Digest } from '../base/digest';
import { sha256 } from '../base/hash';
import type { Job, Pipeline } from '../config/pipeline';
import { holdsBlob, ignoreLost, REQUESTS_AT_ONCE, workKeys } from '../records/layout';
import type { Choices, JobNode } from '../records/plan';
import { Shard } from '../records/task';
import { readRecord } from '../store/records';
import type { Store } from '../store/store';

/** `cache/timings/<hash>.json` */
export const Timings = z.object({
  /** By shard: what its last pass measured. */
  latest: z.array(Digest.nullable()),
  /** The times by which recent runs divided the tests, newest first. */
  used: z.array(Shard.shape.durations),
});

export function timingsKey(pipeline: string, cellId: string): string {
  return workKeys.timings(sha256(JSON.stringify([pipeline, cellId])));
}

/** For each cell with shards, its `partitions`, but for those whose times have expired. */
export async function findPartitions(
  work: Store,
  { name }: Pipeline,
  jobs: readonly Job[],
): Promise<Choices['partitions']> {
  const sharded = jobs.filter(({ shards }) => shards > 1);
  const found = await mapConcurrently(sharded, REQUESTS_AT_ONCE, async ({ id }) => {
    const { latest = [], used = [] } = (await readRecord(work, timingsKey(name, id), Timings).catch(ignoreLost)) ?? {};
    const held = new Set<string>();
    for (const blob of [...latest, ...used.flat()]) if (blob && (await holdsBlob(work, blob))) held.add(blob.sha256);
    const isHeld = (blob: Digest | null): blob is Digest => blob !== null && held.has(blob.sha256);
    return [id, [latest.filter(isHeld), ...used.filter((partition) => partition.every(isHeld))]];
  });
  return Object.fromEntries(found);
}

/** No job can need a test, so the other nodes need not know. */
export function asShards(node: JobNode, count: number, { partitions }: Choices): JobNode[] {
  return Array.from({ length: count }, (_, at) => ({
    ...node,
    id: `${node.id}#${at + 1}`,
    sortedId: `${node.sortedId}#${at + 1}`,
    shard: { of: node.id, number: at + 1, count, partitions: memberOf(partitions, node.id) ?? [[]] },
  }));
}
