import { createHash } from 'node:crypto';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';

/**
 * Does `work` unless it was last done with the same contents of `inputs`.
 * @param {string} stamp A file inside what `work` makes, so that deleting the product also forgets that it was made.
 * @param {string[]} inputs
 * @param {() => void | Promise<void>} work
 */
export async function unlessFresh(stamp, inputs, work) {
  const hash = createHash('sha256');
  for (const file of inputs) hash.update(`${file}\0`).update(readFileSync(file));
  const fingerprint = hash.digest('hex');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === fingerprint) return;
  rmSync(stamp, { force: true });
  await work();
  writeFileSync(stamp, fingerprint);
}
