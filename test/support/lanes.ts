// A run's lanes as Step Functions drives them, side by side and with parks that time out, on a clock that is made up.

import { setImmediate as tick } from 'node:timers';
import type { Loss } from '../../lib/engine/attempts';
import { type Instruction, next, park } from '../../lib/engine/next';
import type { RunContext, SealedAddress } from '../../lib/records/layout';
import type { Task } from '../../lib/records/task';

/** Time passes only when everything that could go on without it has. */
export class Clock {
  seconds = 0;
  private readonly alarms: { at: number; ring(): void }[] = [];

  sleep(seconds: number): Promise<void> {
    const at = this.seconds + seconds;
    return new Promise((ring) => {
      this.alarms.splice(this.alarms.findLastIndex((alarm) => alarm.at <= at) + 1, 0, { at, ring });
    });
  }

  /** Lets time pass until `work` has ended. */
  async until<T>(work: Promise<T>): Promise<T> {
    let ended = false;
    const end = () => {
      ended = true;
    };
    work.then(end, end);
    for (;;) {
      await new Promise((resolve) => tick(resolve));
      if (ended) return work;
      const alarm = this.alarms.shift();
      this.seconds = alarm?.at ?? this.seconds;
      alarm?.ring();
    }
  }
}

export interface LaneOptions {
  readonly lanes: number;
  readonly clock: Clock;
  /** Does an attempt, taking its time on the clock, and says why if it left no result. */
  build(address: SealedAddress, task: Task): Promise<Loss | undefined>;
  /** Calls a step, once or as often as it likes, and gives one of the answers. */
  deliver<T>(step: (context: RunContext) => Promise<T>): Promise<T>;
  losesWakeUp?(): boolean;
  hasRoom?(turns: number): Promise<boolean>;
}

/** More turns than any lane needs, so that a run which would never end fails instead. */
const MAX_TURNS = 5000;

export async function runLanes(runId: string, options: LaneOptions) {
  const { lanes, clock, deliver, hasRoom } = options;
  const count = { starts: 0, parks: 0, parksTimedOut: 0 };
  const parked = new Map<string, () => void>();
  const wake = (token: string) => (options.losesWakeUp?.() ? undefined : parked.get(token)?.());

  async function runLane(lane: number) {
    let loss: Loss | undefined;
    for (let number = 0; number < MAX_TURNS; number++) {
      const [turn, known] = [{ runId, lane, turn: number }, loss];
      const explainLoss = known && (() => known);
      const answer: Instruction = await deliver((context) => next(context, turn, { wake, explainLoss, hasRoom }));
      if (answer.action === 'done') return;
      if (answer.action === 'start') {
        count.starts++;
        loss = await options.build(answer.address, answer.task);
        continue;
      }
      count.parks++;
      const token = `${lane}/${number}`;
      const woken = new Promise<boolean>((resolve) => parked.set(token, () => resolve(true)));
      const parking = deliver((context) => park(context, turn, token, { wake }));
      const timedOut = parking.then(() => clock.sleep(answer.seconds));
      if (!(await Promise.race([woken, timedOut]))) count.parksTimedOut++;
    }
    throw new Error(`Lane ${lane} has taken ${MAX_TURNS} turns, and the run has not ended.`);
  }

  const began = clock.seconds;
  await clock.until(Promise.all(Array.from({ length: lanes }, (_, lane) => runLane(lane))));
  return { ...count, seconds: clock.seconds - began };
}
