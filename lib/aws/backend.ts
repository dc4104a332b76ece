// A backend is a service that runs attempts: CodeBuild or Batch. This is the interface that the Lambda functions and
// the CLI use. The backend's resources in the stack are made in lib/constructs/compute.
import type { Machine } from '../config';
import type { Answer, AttemptAddress, Loss } from '../run';
import type { MachineTime } from '../run/account';
import type { Quota } from './quotas';

/** What Step Functions hands to a catcher. */
export interface CaughtError {
  readonly Error: string;
  readonly Cause?: string;
}

export type Start = Extract<Answer, { action: 'start' }>;

/** A target is the resource, a CodeBuild project or a Batch queue, that the stack has made for one machine. */
export interface Backend {
  /** Why no attempt can start on `machine`, if that is so. Needed by a backend that would otherwise wait in silence. */
  refusal?(machine: Machine, region: string): Promise<Loss | undefined>;
  /** What the backend's states need in order to start an attempt on `target`. */
  order(start: Start, target: string): object;
  /** Says why an attempt left no result, from the error that its state raised. */
  explainLoss(error: CaughtError, machine: Machine, region: string): Loss | Promise<Loss>;
  /** Stops whatever still runs for a run that began at `since` and has ended. Tells how long each attempt ran. */
  stopLeftovers(targets: Iterable<string>, runId: string, since: Date): Promise<MachineTime[]>;
  /** The log of an attempt that is under way. Each call of the reader gives what is new since the last. */
  liveLog(logGroup: string, address: AttemptAddress, runStart: Date): () => AsyncIterable<Buffer>;
  /** The quotas that a job on `machine` counts against. */
  quotas(machine: Machine): Quota[];
}

/** The variables that tell a runner which attempt it is to make. */
export function runnerVariables({ runId, ordinal, attempt }: AttemptAddress): Record<string, string> {
  return { GPU_WHEELS_RUN: runId, GPU_WHEELS_ORDINAL: `${ordinal}`, GPU_WHEELS_ATTEMPT: `${attempt}` };
}
