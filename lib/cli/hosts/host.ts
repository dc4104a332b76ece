import type { EngineContext } from '../../engine';
import type { TaskAddress } from '../../engine/keys';
import { readPlan } from '../../engine/runs';
import { readLiveState, summarise } from '../../engine/summarise';
import type { RunSummary } from '../../engine/summary';

/** Where runs happen: this machine, or a deployed stack. The commands that operate on runs see only this. */
export interface Host {
  readonly context: EngineContext;
  /** For messages: `.gpu-wheels`, `the stack Wheels`. */
  readonly name: string;
  /** The folder of the logs and reports, if they are on this machine. */
  readonly store?: string;
  /** How long to wait before asking again. */
  readonly pollMilliseconds: number;

  /** Newest first. */
  runs(limit: number): Promise<RunSummary[]>;
  /** A run that is no longer going on never shows as running, whatever its records say. */
  summary(runId: string): Promise<RunSummary | undefined>;
  stop(runId: string): Promise<void>;
  /** The log of an attempt that has not stored one. */
  liveLog(address: TaskAddress): LogReader;
  channelLocation(name: string): string;
}

/** Each call gives what is new since the last. */
export type LogReader = () => AsyncIterable<Buffer>;

/** A run that ended without writing its summary, as far as its records go. */
export async function unconcluded(
  context: EngineContext,
  runId: string,
  status: RunSummary['status'],
  reason: string,
): Promise<RunSummary> {
  const state = await readLiveState(context, await readPlan(context.work, runId));
  return { ...summarise(state, status), reason };
}
