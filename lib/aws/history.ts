// Step Functions fails an execution at 25,000 events, with no chance to conclude. So the lanes keep count.
import { GetExecutionHistoryCommand, SFNClient } from '@aws-sdk/client-sfn';
import { awsClientConfig } from '../store/aws';
import { MAX_LANES, START_RETRIES, STEP_RETRIES } from './limits';

export const HISTORY_LIMIT = 25_000;

/** Entered, scheduled, started, ended and exited. A task that goes on after its call is also submitted. */
const CALL_EVENTS = 5;
const TASK_EVENTS = 6;
const CHOICE_EVENTS = 2;
/** Next, the choice, and a build or a park. */
const TURN_EVENTS = CALL_EVENTS + CHOICE_EVENTS + TASK_EVENTS;
/** Next is retried to its limit, and the build is refused, then tried by a second state to the limit of that. */
const WORST_TURN_EVENTS = TURN_EVENTS + 3 * STEP_RETRIES + CHOICE_EVENTS + TASK_EVENTS + 3 * START_RETRIES;
/** A lane's iteration of the Map, and the turn in which it ends. */
const LANE_EVENTS = 2 + CALL_EVENTS + 2 * CHOICE_EVENTS;
/** For Plan and for Conclude, which may take many calls. */
const OUTSIDE_LANES = 500;

/** Past this no attempt starts, which leaves every lane room to finish its turn and to end. */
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
