// A test that a person runs with arguments of their own is soon run again, and to compile the tests and the wheel anew
// would take much of its time. So its bytecode is kept. Bytecode that a job wrote could mislead a later one,
// so no job whose result counts gets any.

import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { sha256 } from '../../base/hash';
import { handOver, userCache } from '../programs';
import type { JobContext } from './job';

/** By the path of a `.pyc` file: the hash of the source that it was made from, and its bytes. */
type Kept = Map<string, { source: string; bytes: Buffer }>;

/** Where a `.pyc` file has the time and size by which Python knows that its source is unchanged. */
const [STAMP, CODE] = [8, 16];

/** Bytecode of this kind, which a recent pytest writes, has the hash of its source in place of a stamp. */
const checksHash = (bytes: Buffer): boolean => bytes[4] === 0b11;

/** The source of `a.b.cpython-311.pyc` is not `a.py`, so a name with more dots is left out. */
const OF_A_MODULE = /^[^.]+\.(?:cpython-|pypy)\d.*\.pyc$/;

/** Runs the command with the bytecode of its last run, for each source whose content is the same. */
export async function withKeptBytecode<T>(job: JobContext, command: () => Promise<T>): Promise<T> {
  const { task, run, folders, env } = job;
  if (!task.args?.length || task.settings.image || Object.keys(task.secrets).length > 0) return command();
  const file = join(userCache(env), 'gpu-wheels', 'bytecode', sha256(`${run.pipeline}/${task.id}`));
  const kept = await readFile(file)
    .then((bytes): Kept => restore(deserialize(bytes), folders.root))
    .catch((): Kept => new Map());
  const began = Date.now();
  const result = await command();
  // If this fails, the next run compiles again.
  await save(kept, folders.root, began, file).catch(() => {});
  return result;
}

async function save(kept: Kept, root: string, began: number, file: string): Promise<void> {
  const known = kept.size;
  for (const path of bytecodeUnder(root)) if (!kept.has(path)) add(kept, path, began);
  if (kept.size === known) return;
  await mkdir(dirname(file), { recursive: true });
  await handOver(file, (draft) => writeFile(draft, serialize(kept), { mode: 0o600 }));
}

/** Gives what it has restored. */
function restore(kept: Kept, root: string): Kept {
  for (const [path, { source, bytes }] of kept) {
    // An older pytest's bytecode names its source by the whole path, so it serves only in the same place.
    const found = path.startsWith(`${root}/`) && !existsSync(path) ? sourceOf(path) : undefined;
    if (found?.hash === source) {
      if (!checksHash(bytes)) found.stamp.copy(bytes, STAMP);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, bytes);
    } else kept.delete(path);
  }
  return kept;
}

/** Takes only what the command compiled, from a source that has not changed since it `began`. */
function add(kept: Kept, path: string, began: number): void {
  if (statSync(path).ctimeMs < began) return;
  const [bytes, found] = [readFileSync(path), sourceOf(path)];
  if (!found || found.changed >= began) return;
  if (checksHash(bytes) || found.stamp.equals(bytes.subarray(STAMP, CODE)))
    kept.set(path, { source: found.hash, bytes });
}

function sourceOf(bytecode: string): { hash: string; stamp: Buffer; changed: number } | undefined {
  const path = join(dirname(bytecode), '..', basename(bytecode).replace(/\..*/, '.py'));
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile()) return undefined;
  const stamp = Buffer.alloc(CODE - STAMP);
  stamp.writeUInt32LE(Math.floor(stats.mtimeMs / 1000) >>> 0);
  stamp.writeUInt32LE(stats.size >>> 0, 4);
  return { hash: sha256(readFileSync(path)), stamp, changed: stats.ctimeMs };
}

/** `walk` would look at every file, and torch alone has 15,000. */
function* bytecodeUnder(folder: string): Iterable<string> {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) yield* bytecodeUnder(path);
    else if (entry.isFile() && OF_A_MODULE.test(entry.name) && basename(folder) === '__pycache__') yield path;
  }
}
