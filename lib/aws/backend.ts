// A backend is a service that runs attempts. This is its run-time half; lib/constructs/compute has the other.
import type { Machine } from '../config';
import type { Answer, AttemptAddress, Loss } from '../run';

/** What Step Functions hands to a catcher. */
export interface CaughtError {
  readonly Error: string;
  readonly Cause?: string;
}

/** A limit of the account, as Service Quotas knows it. */
export interface Quota {
  /** What it limits, such as `gpu-small`. */
  readonly name: string;
  readonly service: string;
  readonly code: string;
  /** The regions that are known to offer the machine, if not all do. */
  readonly regions?: readonly string[];
}

export type Start = Extract<Answer, { action: 'start' }>;

/** A target is the resource, such as a CodeBuild project, that the stack has made for one machine. */
export interface Backend {
  /** What the backend's states need in order to start an attempt on `target`. */
  order(start: Start, target: string): object;
  /** Says why an attempt left no result, from the error that its state raised. */
  explainLoss(error: CaughtError, machine: Machine, region: string): Loss;
  /** Stops whatever still runs for a run that began at `since` and has ended. */
  stopLeftovers(targets: Iterable<string>, runId: string, since: Date): Promise<void>;
  /** The log of an attempt that is under way. Each call of the reader gives what is new since the last. */
  liveLog(logGroup: string, address: AttemptAddress): () => AsyncIterable<Buffer>;
  /** The quotas that must not be 0 for an attempt to start on `machine`. */
  quotas(machine: Machine): Quota[];
}
