import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Environment } from '../environments/environment';
import type { JobContext } from '../job/job';
import type { NeededWheel } from '../job/needed-wheels';
import FORWARD from '../python/gpu_wheels_forward.py';
import PLUGIN from '../python/gpu_wheels_pytest.py';
import type { Forwarded } from './shadows';
import { absentNamesake, notFromWheel } from './wheels';

/** Makes each pytest call write a JUnit file, and watch where the modules of the `guarded` wheels come from. */
export async function enlistPytest(
  { folders }: JobContext,
  environment: Environment,
  guarded: readonly NeededWheel[],
  forwarded: readonly Forwarded[],
): Promise<void> {
  const settings = {
    junit: environment.inside(folders.junit),
    roots: guarded.flatMap((wheel) =>
      wheel.roots.concat(absentNamesake(wheel) ?? []).map((root) => [root, wheel.distInfo]),
    ),
    forwarded: forwarded.map(([name, folder]) => [name, environment.inside(folder)]),
  };
  await writeFile(join(folders.helpers, 'settings.json'), JSON.stringify(settings));
  await writeFile(join(folders.helpers, 'gpu_wheels_forward.py'), FORWARD);
  await writeFile(join(folders.helpers, 'gpu_wheels_pytest.py'), PLUGIN);
  // For a Python that the command brings itself. The job's own also has a .pth file.
  await environment.prepend('PYTHONPATH', environment.inside(folders.helpers));
  await environment.prepend('PYTEST_PLUGINS', 'gpu_wheels_pytest', ',');
}

/** Fails the job if pytest imported a wheel's module from somewhere else, as a command's own PYTHONPATH can make it. */
export async function requireNoForeignImport({ folders }: JobContext): Promise<void> {
  const notes = join(folders.helpers, 'foreign.txt');
  if (existsSync(notes)) throw notFromWheel(`pytest imported ${(await readFile(notes, 'utf8')).split('\n')[0]}`);
}
