import { sha256 } from '../../base/hash';
import { type AttemptAddress, attemptName } from '../../run';

/**
 * What the names of all of a run's jobs start with, and those of no other run. A name holds only letters, digits, "-"
 * and "_", and Batch ignores case when it searches, so the run's id alone would not tell two runs apart.
 */
export function jobPrefixOf(runId: string): string {
  return `run-${sha256(runId).slice(0, 12)}-`;
}

export function jobNameOf(address: AttemptAddress): string {
  return `${jobPrefixOf(address.runId)}${address.runId.replace(/[^\w-]/g, '_').slice(0, 80)}-${attemptName(address)}`;
}
