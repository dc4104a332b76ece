// Step Functions fails an execution at 25,000 events, with no chance to conclude. So Schedule keeps count.
import { GetExecutionHistoryCommand, SFNClient } from '@aws-sdk/client-sfn';
import { MAX_WAVE } from '../run/next-wave';
import { awsClientConfig } from '../store/aws';
import { START_RETRIES, STEP_RETRIES } from './limits';

const HISTORY_LIMIT = 25_000;
/** For Plan and for Conclude, which may take many calls. */
const RESERVE = 1000;

const STEP_EVENTS = 5 + 3 * STEP_RETRIES;
/** One try, the way from the first refusal to the state that retries, and the retries. */
const BUILD_EVENTS = 8 + 4 + 4 * START_RETRIES;
/** At worst a build has a wave to itself (Schedule, a choice and the Map), and ends in the step that explains it. */
const WORST_EVENTS_PER_BUILD = STEP_EVENTS + 6 + BUILD_EVENTS + STEP_EVENTS + 2;

/** How many more builds the history is sure to hold. It asks only when the worst case could cut a wave short. */
export async function roomInHistory(executionArn: string, tasksStarted: number): Promise<number> {
  const atLeast = roomAfter(tasksStarted * WORST_EVENTS_PER_BUILD);
  return atLeast >= MAX_WAVE ? atLeast : roomAfter(await countEvents(executionArn));
}

function roomAfter(events: number): number {
  return Math.max(0, Math.floor((HISTORY_LIMIT - RESERVE - events) / WORST_EVENTS_PER_BUILD));
}

async function countEvents(executionArn: string): Promise<number> {
  const newest = { executionArn, reverseOrder: true, maxResults: 1, includeExecutionData: false };
  const { events } = await new SFNClient(awsClientConfig()).send(new GetExecutionHistoryCommand(newest));
  return events?.[0]?.id ?? 0;
}
