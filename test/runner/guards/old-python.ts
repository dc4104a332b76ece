import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { ROOT } from '../../support/paths';
import { mustRun } from '../../support/programs';

const FOLDER = join(ROOT, '.cache', 'tools', 'python3.6');

export const hasOldPython = existsSync(FOLDER) || spawnSync('micromamba', ['--version']).status === 0;
if (!hasOldPython) process.stderr.write('Skipping the tests in Python 3.6: they need micromamba to install it.\n');

/** Python 3.6, the oldest that jobs may have. It comes from conda-forge, once, and is kept under `.cache`. */
export async function oldPython() {
  if (!existsSync(FOLDER)) {
    // Two test files may ask at once, so each fills a folder of its own, and the first to finish is linked.
    const own = `${FOLDER}-${randomUUID()}`;
    await mustRun('micromamba', [
      'create',
      '--quiet',
      '--yes',
      '--prefix',
      own,
      '--channel',
      'conda-forge',
      'python=3.6',
      'pip',
    ]);
    await symlink(own, FOLDER).catch(() => rm(own, { recursive: true }));
  }
  return join(FOLDER, 'bin', 'python3.6');
}
