import pLimit from 'p-limit';
import { mapConcurrently } from '../base/collections';
import { messageOf } from '../base/errors';
import { readPlan } from '../plan/runs';
import type { RunContext, SealedAddress } from '../records/layout';
import type { RunSummary } from '../records/summary';
import type { Task } from '../records/task';
import type { Loss } from './attempts';
import { type Chronicler, conclude } from './conclude';
import { next, park } from './next';

export interface Driver extends Chronicler {
  /** Does one attempt, and leaves its result in the work store. */
  perform(address: SealedAddress, task: Task): Promise<unknown>;
  /** How many attempts may run at once. */
  readonly lanes: number;
  readonly signal?: AbortSignal;
}

export async function driveRun(context: RunContext, runId: string, driver: Driver): Promise<RunSummary> {
  const { jobs } = (await readPlan(context.work, runId)).graph;
  await new LocalLanes(context, runId, driver).run(Math.max(1, Math.min(driver.lanes, jobs.length)));
  const ended = driver.signal?.aborted ? 'stopped' : undefined;
  for (;;) {
    const summary = await conclude(context, runId, { ...driver, ended });
    if (summary) return summary;
  }
}

class LocalLanes {
  /** Lanes may race, but in one process it is quicker that they take turns. */
  private readonly inTurn = pLimit(1);
  private readonly parked = new Map<string, () => void>();
  private broken = false;

  constructor(
    private readonly context: RunContext,
    private readonly runId: string,
    private readonly driver: Driver,
  ) {}

  /** If a step fails, the attempts under way still end before its error is thrown. */
  async run(lanes: number): Promise<void> {
    await mapConcurrently(Array(lanes).keys(), lanes, async (lane) => {
      try {
        await this.runLane(lane);
      } catch (error) {
        this.broken = true;
        throw error;
      } finally {
        if (this.isOver) for (const token of this.parked.keys()) this.wake(token);
      }
    });
  }

  private get isOver(): boolean {
    return this.broken || (this.driver.signal?.aborted ?? false);
  }

  private readonly wake = (token: string): void => this.parked.get(token)?.();

  private async runLane(lane: number): Promise<void> {
    const { context, runId, driver, wake } = this;
    let loss: Loss | undefined;
    for (let number = 0; !this.broken; number++) {
      const turn = { runId, lane, turn: number };
      const known = loss;
      const answer = await this.inTurn(() =>
        next(context, turn, { wake, explainLoss: known && (() => known), stopping: driver.signal?.aborted }),
      );
      if (answer.action === 'done') return;
      if (this.isOver) continue;
      if (answer.action === 'start') {
        loss = await driver.perform(answer.address, answer.task).then(
          () => undefined,
          (error: unknown) => ({ message: `The runner broke off: ${messageOf(error)}` }),
        );
      } else {
        // No wake-up is lost within a process, so this park needs no timeout.
        const token = `${lane}-${number}`;
        const woken = new Promise<void>((resolve) => this.parked.set(token, resolve));
        await this.inTurn(() => park(context, turn, token, { wake }));
        await woken;
        this.parked.delete(token);
      }
    }
  }
}
