// Gives back the copies of cached packages that a job has not touched. `python/gpu_wheels_spares.py` lent them.

import { existsSync, lstatSync, renameSync, statfsSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { setImmediate } from 'node:timers/promises';
import * as z from 'zod';
import { tryJson } from '../../base/json';

/** ext4, XFS, btrfs and overlayfs, by their numbers. On tmpfs, for one, a write to a mapped file leaves no trace. */
const SHOW_EVERY_EDIT = [0xef53, 0x58465342, 0x9123683e, 0x794c7630];

/** Whether a file's ctime tells, on the disk of `folder`, that a job has left it untouched. */
export function showsEdits(folder: string): boolean {
  return process.platform === 'darwin' || SHOW_EVERY_EDIT.includes(statfsSync(folder).type);
}

/** One line of the ledger. A row with no state is for bytecode that the job was not given, and names its mark. */
const Rows = z.array(z.tuple([z.string(), z.string().nullable(), z.string()]));

/** Call it once the job's processes have ended. Whatever cannot be given back is copied anew for the next job. */
export async function giveBackSpares(ledger: string): Promise<void> {
  const lines = (await readFile(ledger, 'utf8').catch(() => '')).split('\n');
  const rows = lines.flatMap((line) => Rows.safeParse(tryJson(line)).data ?? []);
  for (const [nth, [path, state, spare]] of rows.entries()) {
    // Calls that block are several times quicker, so other jobs get a turn only now and then.
    if (nth % 1000 === 0) await setImmediate();
    try {
      if (state === null && existsSync(path)) writeFileSync(spare, '', { flag: 'wx' });
      if (state !== null && stateOf(path) === state) renameSync(path, spare);
    } catch {}
  }
}

function stateOf(path: string): string {
  const { ino, size, mtimeNs, ctimeNs } = lstatSync(path, { bigint: true });
  return [ino, size, mtimeNs, ctimeNs].join(' ');
}
