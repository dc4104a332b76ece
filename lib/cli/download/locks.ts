import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { mapConcurrently } from '../../base/concurrency';
import { oneLine } from '../../base/text';
import { constraintsFile, ignoreLost, readLock } from '../../run/triage';
import { streamFile } from '../../store';
import type { StoredFile } from '../../store/store';
import { fileName } from './file-name';

/** Writes the lock of each job as `<job>.txt`. One that has expired is left out. */
export async function saveLocks(locks: ReadonlyMap<string, StoredFile>, folder: string): Promise<void> {
  await mapConcurrently(locks, 8, async ([job, file]) => {
    const lock = await readLock(() => buffer(streamFile(file)), file).catch(ignoreLost);
    if (!lock) return;
    await mkdir(folder, { recursive: true });
    await writeFile(join(folder, `${fileName(job)}.txt`), `# ${oneLine(job, 500)}\n${constraintsFile(lock)}`);
  });
}
