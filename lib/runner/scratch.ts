import { rm } from 'node:fs/promises';
import { runProgram } from './processes';

/** Removes a folder, even one in which a job left read-only folders, as Go's module cache does. */
export async function removeFolder(folder: string): Promise<void> {
  // The program is several times faster than Node on the thousands of files of a virtual environment.
  const script = 'rm -rf "$0" 2>/dev/null || chmod -R u+rwX "$0"';
  await runProgram('/bin/sh', ['-c', script, folder], { env: { PATH: '/usr/bin:/bin' } });
  await rm(folder, { recursive: true, force: true });
}
