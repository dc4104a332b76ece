// The Lambda function behind two states of a lane, which is a branch of the state machine that runs one attempt after
// another. Next decides what the lane does now. Park stores a task token, with which another lane can wake an idle one.
// Each round of a lane's loop is a turn.

import { GetExecutionHistoryCommand, SendTaskSuccessCommand, SFNClient } from '@aws-sdk/client-sfn';
import type { Machine } from '../config/machine';
import type { Loss } from '../engine/attempts';
import type { Turn } from '../engine/lanes';
import { type NextOptions, next, park } from '../engine/next';
import type { Task } from '../records/task';
import { awsClientConfig } from '../store/aws';
import type { CaughtError } from './backend';
import { backendOf } from './backends';
import { runContext, targets, variable } from './environment';
import { MAX_LANES, START_RETRIES, STEP_RETRIES } from './limits';
import { targetNameOf } from './settings';

/**
 * The errors from waking a lane that is no longer parked: it was woken already, it timed out, or its execution has
 * ended.
 */
const NOT_PARKED = ['TaskTimedOut', 'TaskDoesNotExist', 'InvalidToken'];

/**
 * Each turn adds events to the history. Once that is nearly full, an idle lane waits longer than any attempt can take.
 */
const LAST_PARK_SECONDS = 2 * 24 * 3600;

/** What a lane carries from state to state: the answer to its last turn. */
export interface LaneState extends Turn {
  /** `idle`, `done`, or the name of the backend that is to start `order`. */
  readonly action: string;
  readonly order?: object;
  /** The timeout of an idle lane's park. */
  readonly seconds?: number;
  /** The state machine adds this if the attempt's state failed. */
  readonly error?: CaughtError;
}

interface NextEvent {
  /** Before its first turn, a lane has only `runId` and `lane`. */
  readonly last: Pick<LaneState, 'runId' | 'lane'> & Partial<LaneState>;
  readonly executionArn: string;
}

interface ParkEvent {
  readonly idle: LaneState;
  readonly token: string;
}

export async function nextStep(event: NextEvent | ParkEvent): Promise<LaneState | undefined> {
  if ('token' in event) return void (await park(runContext(), event.idle, event.token, { wake }));
  const { runId, lane, turn = -1, error } = event.last;
  const explainLoss =
    error && (({ machine }: Task) => backendOf(machine).explainLoss(error, machine, variable('AWS_REGION')));
  return takeTurn({ runId, lane, turn: turn + 1 }, event.executionArn, explainLoss);
}

async function takeTurn(turn: Turn, executionArn: string, explainLoss: NextOptions['explainLoss']): Promise<LaneState> {
  let room = true;
  const hasRoom = async (turns: number): Promise<boolean> => {
    room = await historyHasRoom(executionArn, turns);
    return room;
  };
  const answer = await next(runContext(), turn, { wake, explainLoss, hasRoom });
  if (answer.action === 'done') return { ...turn, action: 'done' };
  if (answer.action === 'idle') return { ...turn, action: 'idle', seconds: room ? answer.seconds : LAST_PARK_SECONDS };

  const { machine } = answer.task;
  const backend = backendOf(machine);
  const target = targets(machine.backend).get(targetNameOf(machine));
  const giveUp = (loss: Loss): Promise<LaneState> =>
    takeTurn({ ...turn, turn: turn.turn + 1 }, executionArn, () => loss);
  if (target === undefined) return giveUp(targetGone(machine));
  const refusal = await backend.refusal?.(machine, variable('AWS_REGION'));
  if (refusal) return giveUp(refusal);
  return { ...turn, action: machine.backend, order: backend.order(answer, target) };
}

function targetGone({ name, spot }: Machine): Loss {
  const message = `The stack was updated during the run, and can no longer run jobs on ${name}. Start a new run.`;
  return { message, seconds: 0, kind: spot ? 'no-spot' : 'no-quota' };
}

async function wake(taskToken: string): Promise<void> {
  try {
    await new SFNClient(awsClientConfig()).send(new SendTaskSuccessCommand({ taskToken, output: '{}' }));
  } catch (error) {
    if (!NOT_PARKED.includes(Object(error).name)) throw error;
  }
}

/** Step Functions fails an execution with this many events, so a run stops starting attempts in time to conclude. */
export const HISTORY_LIMIT = 25_000;

/**
 * A call adds five events: entered, scheduled, started, ended and exited. A task that then waits also adds "submitted".
 */
const CALL_EVENTS = 5;
const TASK_EVENTS = 6;
const CHOICE_EVENTS = 2;
/** A turn calls the Next step, makes a choice, and then either runs a build or parks the lane until there is work. */
const TURN_EVENTS = CALL_EVENTS + CHOICE_EVENTS + TASK_EVENTS;
/**
 * In the worst turn, Next uses all its retries, the build is refused, and the state that tries again uses all of its
 * own.
 */
const WORST_TURN_EVENTS = TURN_EVENTS + 3 * STEP_RETRIES + CHOICE_EVENTS + TASK_EVENTS + 3 * START_RETRIES;
/** A lane's iteration of the Map, and the turn in which it ends. */
const LANE_EVENTS = 2 + CALL_EVENTS + 2 * CHOICE_EVENTS;
/** For Plan and for Conclude, which may take many calls. */
const OUTSIDE_LANES = 500;

/**
 * No attempt starts once the history has this many events, so that every lane has room to finish its turn and to end.
 */
export const USABLE_EVENTS = HISTORY_LIMIT - OUTSIDE_LANES - MAX_LANES * (WORST_TURN_EVENTS + LANE_EVENTS);

/** The events of a run's turns, if no call has to be retried. */
export function eventsOf({ starts, parks }: { starts: number; parks: number }): number {
  return (starts + parks) * TURN_EVENTS;
}

/** Whether another attempt may start. It asks Step Functions only once the worst case could have filled the history. */
export async function historyHasRoom(executionArn: string, turns: number): Promise<boolean> {
  if (turns * WORST_TURN_EVENTS < USABLE_EVENTS) return true;
  const newest = { executionArn, reverseOrder: true, maxResults: 1, includeExecutionData: false };
  const { events } = await new SFNClient(awsClientConfig()).send(new GetExecutionHistoryCommand(newest));
  return (events?.[0]?.id ?? 0) < USABLE_EVENTS;
}
