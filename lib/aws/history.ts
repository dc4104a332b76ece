// Step Functions fails an execution whose history reaches 25,000 events, and the run then cannot conclude. So a run
// stops starting attempts before that. A lane is a branch of the state machine that runs one attempt after another, and
// each round of its loop is a turn.
import { GetExecutionHistoryCommand, SFNClient } from '@aws-sdk/client-sfn';
import { awsClientConfig } from '../store/aws';
import { MAX_LANES, START_RETRIES, STEP_RETRIES } from './limits';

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
