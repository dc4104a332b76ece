import { once } from 'node:events';
import { stat } from 'node:fs/promises';
import { Worker } from 'node:worker_threads';
import { type Digest, digestFile } from '../base/hash';

/** For a smaller file, starting a thread takes longer than it saves. */
const LEAST_BYTES = 16 * 2 ** 20;

const THREAD = `
const { openSync, readSync } = require('node:fs');
const { parentPort, workerData } = require('node:worker_threads');
const [file, hash, chunk] = [openSync(workerData), require('node:crypto').createHash('sha256'), Buffer.alloc(1 << 20)];
let size = 0;
for (let read; (read = readSync(file, chunk)) > 0; size += read) hash.update(chunk.subarray(0, read));
parentPort.postMessage({ sha256: hash.digest('hex'), size });`;

/** Hashes a file on another thread while `work` goes on, since hashing a wheel's members keeps this one busy. */
export async function digestAside<T>(path: string, work: () => Promise<T>): Promise<[Digest, T]> {
  if ((await stat(path)).size < LEAST_BYTES) return [await digestFile(path), await work()];
  const thread = new Worker(THREAD, { eval: true, workerData: path, execArgv: [] });
  try {
    return await Promise.all([once(thread, 'message').then(([digest]): Digest => digest), work()]);
  } finally {
    await thread.terminate();
  }
}
