import { setTimeout as sleep } from 'node:timers/promises';

/** Waits for something that another process does. The test's own timeout ends a wait in vain. */
export async function until(condition: () => unknown) {
  while (!(await condition())) await sleep(50, undefined, { ref: false });
}
