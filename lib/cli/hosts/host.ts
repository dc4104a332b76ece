import type { StoreLinks } from '../../report';
import type { AttemptAddress, RunContext } from '../../run';
import type { RunSummary } from '../../run/summary';

/** Where runs happen: this machine, or a deployed stack. The commands that operate on runs see only this. */
export interface Host {
  readonly context: RunContext;
  /** For messages: `.gpu-wheels`, `the stack Wheels`. */
  readonly name: string;
  /** The folder of the logs and reports, if they are on this machine. */
  readonly store?: string;
  /** Where the logs and reports are in the AWS console, if they are in a bucket. */
  readonly links?: StoreLinks;
  /** How long to wait before asking again. */
  readonly pollMilliseconds: number;

  /** Newest first. */
  runs(limit: number): Promise<RunSummary[]>;
  /** A run that is no longer going on never shows as running, whatever its records say. */
  summary(runId: string): Promise<RunSummary | undefined>;
  stop(runId: string): Promise<void>;
  /** The log of an attempt that has not stored one. */
  liveLog(address: AttemptAddress): LogReader;
  channelLocation(name: string): string;
}

/** Each call gives what is new since the last. */
export type LogReader = () => AsyncIterable<Buffer>;
