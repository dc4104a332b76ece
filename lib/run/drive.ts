import { mapConcurrently } from '../base/concurrency';
import { messageOf } from '../base/errors';
import { conclude } from './conclude';
import type { RunContext } from './context';
import type { TaskAddress } from './keys';
import type { Task } from './records';
import { recordLostTask } from './runs';
import { schedule } from './schedule';
import type { RunSummary } from './summary';

export interface Driver {
  /** Does one task, and leaves its result in the work store. */
  perform(address: TaskAddress, task: Task): Promise<unknown>;
  /** How many tasks may run at once. */
  readonly jobs: number;
  readonly signal?: AbortSignal;
}

/** The loop that the state machine runs on AWS, for a run in one process. */
export async function driveRun(context: RunContext, runId: string, driver: Driver): Promise<RunSummary> {
  for (let wave = 0; ; wave++) {
    const { tasks } = await schedule(context, { runId, wave }, { stopping: driver.signal?.aborted });
    if (tasks.length === 0) break;
    await mapConcurrently(tasks, driver.jobs, async (task) => {
      if (driver.signal?.aborted) return;
      const address = { runId, wave, ordinal: task.ordinal };
      await driver
        .perform(address, task)
        .catch((error: unknown) => recordLostTask(context, address, `The runner broke off: ${messageOf(error)}`));
    });
  }
  const ended = driver.signal?.aborted ? 'stopped' : undefined;
  for (;;) {
    const summary = await conclude(context, runId, { ended });
    if (summary) return summary;
  }
}
