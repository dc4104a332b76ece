// sccache's folder and its log: which entries a build used, what each cost, and which of them go into its pack.

import { createReadStream, existsSync, statSync } from 'node:fs';
import { open, readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { createInterface } from 'node:readline';
import * as z from 'zod';
import { remembered } from '../../base/collections';
import { CodedError } from '../../base/errors';
import type { CompilerUse } from '../../records/caches';
import { walk } from '../../system/walk';
import { joined, ZipReader } from '../../wheels/zip-reader';

export const MAX_PACK_BYTES = 2 * 2 ** 30;
/** The member of a pack that says for how many seconds a compiler worked on each entry. */
export const COSTS = 'costs.json';
/** The name of the kernel that the launcher tries a toolkit with. */
const PROBE = 'gpu_wheels_probe';
const ENTRY = /^[0-9a-f]\/[0-9a-f]\/[0-9a-f]{64}$/;
const EVENT = /\] \[(.+?)\]: (?:Hash key: ([0-9a-f]{64})|(Cache hit) in|Compiled in ([\d.]+) s, storing in cache)/;

export type Costs = Map<string, number>;

export async function readCosts(folder: string): Promise<Costs> {
  const costs = z.record(z.string(), z.number().min(0)).parse(JSON.parse(await readFile(join(folder, COSTS), 'utf8')));
  return new Map(Object.entries(costs));
}

/**
 * Counts the steps in the server's log, which outlasts a build that was killed, and adds the new ones to `costs`. A line
 * names only the step's output, so two files of one name that compile at once may swap their costs.
 */
export async function readUse(log: string, costs: Costs): Promise<CompilerUse> {
  const use = { kernels: { compiled: 0, reused: 0 }, objects: { compiled: 0, reused: 0 } };
  const seconds = { compiledSeconds: 0, savedSeconds: 0 };
  const pending = new Map<string, string[]>();
  for await (const line of createInterface(createReadStream(log))) {
    const [, output = PROBE, key, hit, took] = EVENT.exec(line) ?? [];
    if (output.includes(PROBE)) continue;
    const keys = remembered(pending, output, () => []);
    if (key) {
      keys.push(key);
      continue;
    }
    const own = keys.pop() ?? '';
    const tally = /\.(?:ptx|ltoir)$/.test(output) ? use.kernels : /\.(?:cubin|module_id)$/.test(output) || use.objects;
    if (tally !== true) tally[hit ? 'reused' : 'compiled']++;
    if (hit) seconds.savedSeconds += costs.get(own) ?? 0;
    else {
      costs.set(own, Number(took));
      seconds.compiledSeconds += Number(took);
    }
  }
  const round = (value: number): number => Math.round(value * 1000) / 1000;
  return { ...use, compiledSeconds: round(seconds.compiledSeconds), savedSeconds: round(seconds.savedSeconds) };
}

/** sccache dates an entry when it writes or reads it, and one that came from a pack has a date of long ago. */
const USED_AFTER = Date.parse('1990-01-01');

/**
 * The paths that a pack holds. After a whole build these are the entries that it used, so old kernels drop out. A build
 * that broke off has not come to all that it needs, and keeps the rest too. Past `limit`, those that saved least go.
 */
export function choosePack(folder: string, costs: Costs, isWhole: boolean, limit = MAX_PACK_BYTES): string[] {
  const entries = (existsSync(folder) ? walk(folder) : [])
    .filter(({ path, type }) => type === 'file' && ENTRY.test(path))
    .map(({ path }) => {
      const { size, mtimeMs } = statSync(join(folder, path));
      return { path, size, used: mtimeMs > USED_AFTER, worth: (costs.get(posix.basename(path)) ?? 0) / (size + 1) };
    })
    .filter(({ used }) => used || !isWhole)
    .sort((a, b) => Number(b.used) - Number(a.used) || b.worth - a.worth);
  let room = limit;
  return entries.flatMap(({ path, size }) => {
    if (size > room) return [];
    room -= size;
    return path;
  });
}

/** With this level of zstd, sccache compresses nothing, so its entries can be searched for secrets. */
export const UNCOMPRESSED = '-131072';

/** The files in an entry, which is a zip archive of zstd frames. Throws if one of them is compressed. */
export async function filesOfEntry(path: string): Promise<Buffer[]> {
  const file = await open(path);
  try {
    const zip = await ZipReader.open(file);
    const files: Buffer[] = [];
    for (const entry of zip.entries.values()) files.push(plainFrame(await joined(zip.content(entry))));
    return files;
  } finally {
    await file.close();
  }
}

/** RFC 8878, section 3.1.1, for a frame with no stated size and no dictionary, whose blocks are raw or one byte. */
function plainFrame(frame: Buffer): Buffer {
  const unreadable = new CodedError('compressed', 'it is compressed');
  if (frame.readUInt32LE(0) !== 0xfd2fb528 || frame.readUInt8(4) & 0xc3) throw unreadable;
  const blocks: Buffer[] = [];
  for (let at = 6, isLast = false; !isLast; ) {
    const header = frame.readUIntLE(at, 3);
    const [type, size] = [(header >> 1) & 3, header >> 3];
    if (type > 1) throw unreadable;
    blocks.push(type === 0 ? frame.subarray(at + 3, at + 3 + size) : Buffer.alloc(size, frame.readUInt8(at + 3)));
    at += 3 + (type === 0 ? size : 1);
    isLast = (header & 1) === 1;
  }
  return Buffer.concat(blocks);
}
