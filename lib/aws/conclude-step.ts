import { conclude } from '../run';
import type { RunSummary } from '../run/summary';
import { type Invocation, runContext } from './environment';
import { renderReport, reportEnd, type StatusChange } from './run-end';

/** Publishing pauses when the function has less time left than this, which is enough to copy the largest wheel. */
const PAUSE_WITH_MILLISECONDS_LEFT = 300_000;

/** The output of the execution. */
export interface Conclusion {
  readonly runId: string;
  readonly status: RunSummary['status'] | 'paused';
  readonly reason?: string;
  /** How many wheels were published. It is 0 if the channel had them all already. */
  readonly published?: number;
  readonly indexUrl?: string;
}

/** Called by the state machine until it is no longer paused, and by the rule that sees every execution end. */
export async function concludeStep(
  event: { readonly runId: string } | StatusChange,
  invocation: Invocation,
): Promise<Conclusion | undefined> {
  if ('detail' in event) return reportEnd(runContext(), event);
  const { runId } = event;
  const shouldPause = (): boolean => invocation.getRemainingTimeInMillis() < PAUSE_WITH_MILLISECONDS_LEFT;
  const summary = await conclude(runContext(), runId, { renderReport, shouldPause });
  if (!summary) return { runId, status: 'paused' };
  const { status, published, nothingNew, indexUrl } = summary;
  const reason = summary.reason?.slice(0, 8000) ?? `The run ${status}.`;
  return { runId, status, reason, published: nothingNew ? 0 : published.length, indexUrl };
}
