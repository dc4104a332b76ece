// What keeps a local store from growing without end. `--store` may name a folder that holds other things too, so only
// names of the forms that a run creates are removed. Channels are never touched.

import { readdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { sum } from '../base/collections';
import { InputError } from '../base/errors';
import { fileSize } from '../base/text';
import { listRuns } from '../plan/runs';
import { type RunContext, WORK_LIFETIME, workKeys } from '../records/layout';
import { PRIVATE_FOLDER } from '../store/store';
import { note } from './output';
import { livingProcess } from './run-process';

const NAMES = {
  runs: /^\d{8}-\d{6}-[0-9a-f]{6}$/,
  started: /^\d{17}-/,
  blobs: /^[0-9a-f]{64}$/,
};
const LIMIT_VARIABLE = 'GPU_WHEELS_MAX_STORE_GB';
const DEFAULT_LIMIT_GB = 20;
/** Locks and lists of commits are smaller than this. They free little, and replays need them, so they go last. */
const SMALL = 256 << 10;

interface Item {
  readonly name: string;
  readonly path: string;
  readonly size: number;
  readonly modified: number;
}

/** Does for a folder what the lifecycle rule does for the work bucket. */
export async function expireOldWork({ work, now }: RunContext): Promise<void> {
  for (const folder of ['runs', 'started', 'blobs'] as const) {
    for (const { name, path, modified } of await itemsIn(work.location, folder)) {
      if (now().getTime() - modified <= WORK_LIFETIME) continue;
      await rm(path, { recursive: true, force: true });
      if (folder === 'runs') await forgetVersions(work.location, name);
    }
  }
}

/** A store keeps the version of each record that it has replaced. Those of a run that has ended only take up room. */
export function forgetVersions(store: string, runId: string): Promise<void> {
  return rm(join(store, PRIVATE_FOLDER, 'runs', runId), { recursive: true, force: true });
}

/** The most bytes that the blobs of a store may take. */
export function storeLimit(env: NodeJS.ProcessEnv = process.env): number {
  const written = env[LIMIT_VARIABLE]?.trim();
  const gigabytes = written ? Number(written) : DEFAULT_LIMIT_GB;
  if (gigabytes > 0) return gigabytes * 2 ** 30;
  throw new InputError(`${LIMIT_VARIABLE} is "${written}". Give a number of gigabytes above 0, such as 50.`);
}

/**
 * Removes the blobs that have gone unused for longest, until the rest fit the limit. Those of the newest run stay. A
 * run that is under way may need any blob, so the work is then left to the run that ends last.
 */
export async function trimStore(context: RunContext, limit = storeLimit()): Promise<void> {
  const store = context.work.location;
  const blobs = await itemsIn(store, 'blobs');
  const excess = sum(blobs, ({ size }) => size) - limit;
  if (excess <= 0) return;
  const { lastUse, newest } = await usesOfBlobs(context);
  for (const { name } of await itemsIn(store, 'runs')) if (await livingProcess(store, name)) return;

  const usedAt = ({ name, modified }: Item): number => Math.max(modified, lastUse.get(name) ?? 0);
  const spare = blobs
    .filter(({ name }) => !newest.has(name))
    .sort((a, b) => Number(a.size < SMALL) - Number(b.size < SMALL) || usedAt(a) - usedAt(b));
  let freed = 0;
  for (const { path, size } of spare) {
    if (freed >= excess) break;
    await rm(path, { force: true });
    freed += size;
  }
  if (freed === 0) return;
  note(`Removed ${fileSize(freed)} of old outputs from ${store}. ${LIMIT_VARIABLE} sets how much it keeps.`);
}

/** A run that takes a blob from the cache does not write it, but its summary names it. */
async function usesOfBlobs(context: RunContext): Promise<{ lastUse: Map<string, number>; newest: Set<string> }> {
  const lastUse = new Map<string, number>();
  let newest = new Set<string>();
  for (const runId of (await listRuns(context, Number.POSITIVE_INFINITY)).reverse()) {
    const key = workKeys.summary(runId);
    const summary = await context.work.head(key);
    if (!summary) continue;
    newest = new Set(String((await context.work.get(key))?.body).match(/\b[0-9a-f]{64}\b/g));
    for (const hash of newest) lastUse.set(hash, summary.modified.getTime());
  }
  return { lastUse, newest };
}

async function itemsIn(store: string, folder: keyof typeof NAMES): Promise<Item[]> {
  const names = await readdir(join(store, folder)).catch(() => []);
  const items: Item[] = [];
  for (const name of names.filter((each) => NAMES[folder].test(each))) {
    const path = join(store, folder, name);
    // Another run may be removing the same things.
    const stats = await stat(path).catch(() => undefined);
    if (stats) items.push({ name, path, size: stats.size, modified: stats.mtimeMs });
  }
  return items;
}
