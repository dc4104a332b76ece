import { mapConcurrently, sum } from '../base/collections';
import { CodedError } from '../base/errors';
import { readPlan, readTask } from '../plan/runs';
import type { Failure } from '../records/codes';
import { REQUESTS_AT_ONCE, REUSED, type RunContext, type SealedAddress, workKeys } from '../records/layout';
import type { RunPlan } from '../records/plan';
import { endingOf, Progress } from '../records/progress';
import { Frozen } from '../records/result';
import { Task } from '../records/task';
import { createRecord, readVersioned, swapRecord, untilSwapped } from '../store/records';
import { freeze, type Loss, STOPPED } from './attempts';
import { enterOutcome, examine, type Outcome, refuseQueued, vet } from './examine';
import {
  byMachine,
  endAttempt,
  enterLane,
  laneOf,
  lastClaim,
  readyJobs,
  type Turn,
  takeTurn,
  tokensToWake,
} from './lanes';
import { type Lookups, lookupsOf } from './lookups';
import { chooseStamps } from './stamps';
import { type AnyJob, isPrepare, type JobState, RunState } from './state';
import { foreseenTask } from './tasks';

export type Instruction =
  /** `alone`: no other attempt of the run was on the task's machine when this one was claimed. */
  | { readonly action: 'start'; readonly address: SealedAddress; readonly task: Task; readonly alone: boolean }
  /** There is no work yet. The lane calls `park`, and takes its next turn when it is woken or after `seconds`. */
  | { readonly action: 'idle'; readonly seconds: number }
  | { readonly action: 'done' };

export interface ParkOptions {
  /** Wakes the lane that parked with this token. It may have been woken already, or have timed out. */
  wake(token: string): Promise<void> | void;
}

export interface NextOptions extends ParkOptions {
  /** Asked only if the lane's last attempt left no result. */
  explainLoss?(task: Task): Loss | Promise<Loss>;
  /**
   * Whether another attempt may start, given how many turns all lanes have taken. Step Functions limits its history.
   */
  hasRoom?(turns: number): Promise<boolean>;
  /** The run is being stopped: record the result of the lane's last attempt, and start no other. */
  readonly stopping?: boolean;
}

const UPGRADED =
  'cdk-gpu-wheels was upgraded while this run was under way, and the new release cannot continue it. ' +
  'Start the run again.';

const NO_ROOM: Failure = {
  code: 'infrastructure',
  message:
    "The execution's history is nearly full, so this job was not started: Step Functions allows 25,000 events. " +
    'Start the run again; the jobs that passed are cached.',
};

/**
 * How long an idle lane waits for a wake-up before it looks for work by itself. Wake-ups are seldom lost and each look
 * adds to the history, so the wait grows each time. The last length repeats.
 */
const PARK_MINUTES = [5, 20, 80, 320] as const;

/** Ends a lane's last attempt, and says what the lane does now. Asked again, it gives the same answer. */
export async function next(context: RunContext, turn: Turn, options: NextOptions): Promise<Instruction> {
  const plan = await readPlan(context.work, turn.runId);
  if (plan.earlier) throw new CodedError('upgraded', UPGRADED);
  const step = new NextStep(context, plan, turn, options);
  const isAnswered = (state: RunState): boolean => (laneOf(state, turn)?.turn ?? -1) >= turn.turn;
  let state: RunState;
  do {
    state = await changeProgress(context, plan, async (state) => {
      if (isAnswered(state)) return false;
      await step.advance(state);
      return true;
    });
  } while (!isAnswered(state));
  await mapConcurrently(tokensToWake(state), REQUESTS_AT_ONCE, async (token) => options.wake(token));
  return answerTo(context, state, turn);
}

/** Leaves the token by which a lane that was told to idle is woken. If work has come since, it is woken at once. */
export async function park(context: RunContext, turn: Turn, token: string, { wake }: ParkOptions): Promise<void> {
  const state = await changeProgress(context, await readPlan(context.work, turn.runId), async (state) => {
    const lane = laneOf(state, turn);
    if (lane?.turn !== turn.turn || lane.state !== 'idle' || lane.token === token) return false;
    lane.token = token;
    return true;
  });
  const due = laneOf(state, turn)?.token === token ? tokensToWake(state) : [token];
  await mapConcurrently(due, REQUESTS_AT_ONCE, async (token) => wake(token));
}

/**
 * Applies `change` to the newest state, again if another lane wrote first. `change` gives false if it changed nothing.
 */
function changeProgress(
  { work }: RunContext,
  plan: RunPlan,
  change: (state: RunState) => Promise<boolean>,
): Promise<RunState> {
  const key = workKeys.progress(plan.id);
  return untilSwapped(`${work.location}/${key}`, async () => {
    const { record, version } = await readVersioned(work, key, Progress);
    const state = new RunState(plan, record);
    const stands = !(await change(state)) || (await swapRecord(work, key, Progress, version, state.progress));
    return stands ? { value: state } : undefined;
  });
}

async function answerTo({ work }: RunContext, state: RunState, turn: Turn): Promise<Instruction> {
  const last = lastClaim(state, turn);
  if (last?.claim.turn === turn.turn) {
    const address = state.addressOf(last.current, last.claim.attempt);
    const task = await readTask(work, state.plan, address);
    return { action: 'start', address, task, alone: last.claim.alone ?? false };
  }
  const lane = laneOf(state, turn);
  if (lane?.state === 'done' && lane.turn === turn.turn) return { action: 'done' };
  const parksInARow = turn.turn - (last?.claim.turn ?? -1);
  return { action: 'idle', seconds: 60 * Math.max(...PARK_MINUTES.slice(0, parksInARow)) };
}

/** One turn of one lane. It remembers what it has read, since it starts over whenever another lane writes first. */
class NextStep {
  private readonly lookups: Lookups;
  private frozen?: Promise<Frozen>;
  private room?: Promise<boolean>;

  constructor(
    private readonly context: RunContext,
    plan: RunPlan,
    private readonly turn: Turn,
    private readonly options: NextOptions,
  ) {
    this.lookups = lookupsOf(context, plan);
  }

  /** Takes the turn, or goes as far towards that as it can before the progress has to be written. */
  async advance(state: RunState): Promise<void> {
    const { lane, turn } = this.turn;
    const recorded = new Set(state.all.flatMap(({ job, settled }) => (settled ? job.id : [])));
    await this.endLastAttempt(state);
    if (this.options.stopping) return enterLane(state, { lane, turn, state: 'done' });
    if (await this.fillQueues(state, recorded)) takeTurn(state, this.turn);
  }

  private async endLastAttempt(state: RunState): Promise<void> {
    const last = lastClaim(state, this.turn);
    if (!last || last.claim.ending) return;
    const { current, claim } = last;
    const { stopping, explainLoss } = this.options;
    const explain = stopping ? () => STOPPED : explainLoss;
    const address = state.addressOf(current, claim.attempt);
    this.frozen ??= freeze(this.context, state.plan, address, this.lookups.reuse, explain);
    const frozen = await this.frozen;
    endAttempt(state, last, endingOf(frozen), frozen.loss === 'crowded');
    state.handOver(current, frozen);
    if (isPrepare(current)) {
      await chooseStamps(state, this.lookups);
      await this.lookups.compilers.chooseTurns(state, (cell) => foreseenTask(state, cell, this.lookups.readBlob));
    }
    await vet(state, current, this.lookups);
  }

  /**
   * Examines ready jobs, a batch at a time, until every machine has enough queued jobs to fill the free lanes. A job
   * that ends without running, such as a cached one, can make others ready, which is why this is a loop.
   *
   * `recorded` holds the jobs that the stored progress shows as ended. If a job needs any other, this gives false, and
   * the progress must be written first: a task can never be rewritten, and until then another lane may decide
   * otherwise.
   */
  private async fillQueues(state: RunState, recorded: ReadonlySet<string>): Promise<boolean> {
    const { lanes } = state.progress;
    const free = 1 + lanes.filter(({ lane, state }) => state === 'idle' && lane !== this.turn.lane).length;
    this.room ??= this.options.hasRoom?.(sum(lanes, ({ turn }) => turn + 1)) ?? Promise.resolve(true);
    const obstacle = (await this.room) ? undefined : NO_ROOM;
    const unexamined = (jobs: readonly JobState<AnyJob>[], count: number): JobState<AnyJob>[] =>
      jobs.slice(0, count).filter(({ progress }) => !progress.queued);

    for (let changed = true; changed; ) {
      const batch = [...byMachine(readyJobs(state)).values()].flatMap((jobs) =>
        unexamined(jobs, free).length > 0 ? unexamined(jobs, free + REQUESTS_AT_ONCE) : [],
      );
      const needs = batch.flatMap((ready) => (isPrepare(ready) ? [] : [state.prepare.job.id, ...ready.job.needs]));
      if (!needs.every((id) => recorded.has(id))) return false;
      const examined = await mapConcurrently(batch, REQUESTS_AT_ONCE, async (job) => ({
        job,
        outcome: await this.outcomeOf(state, job),
      }));
      for (const { job, outcome } of examined) await enterOutcome(state, job, outcome, this.lookups);
      changed = refuseQueued(state, obstacle) || batch.length > 0;
    }
    return true;
  }

  /** Examines a job, and stores the outcome. Runners can read only the work store, so reused files are copied there. */
  private async outcomeOf(state: RunState, current: JobState<AnyJob>): Promise<Outcome> {
    const { work } = this.context;
    const outcome = await examine(state, current, this.lookups);
    if ('decision' in outcome) return outcome;
    await this.lookups.reuse.secure(current.ordinal, outcome);
    if ('task' in outcome) {
      const key = workKeys.task(state.addressOf(current, current.nextAttempt));
      return { task: await createRecord(work, key, Task, outcome.task) };
    }
    const key = workKeys.frozen(state.addressOf(current, REUSED));
    return { standIn: await createRecord(work, key, Frozen, outcome.standIn) };
  }
}
