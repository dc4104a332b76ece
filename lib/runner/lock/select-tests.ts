import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Environment } from '../environments/environment';
import type { JobContext } from '../job/job';
import PLUGIN from './gpu_wheels_select.py';

/** If the task's pins name some tests, makes pytest run only those. Other test runners still run all of their tests. */
export async function selectTests({ task, folders }: JobContext, environment: Environment): Promise<void> {
  if (!task.pins?.tests) return;
  await writeFile(join(folders.helpers, 'gpu_wheels_select.py'), PLUGIN);
  await writeFile(join(folders.helpers, 'selected-tests.json'), JSON.stringify(task.pins.tests));
  await environment.prepend('PYTEST_PLUGINS', 'gpu_wheels_select', ',');
}
