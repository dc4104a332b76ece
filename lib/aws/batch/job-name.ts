import { sha256 } from '../../base/hash';
import { type AttemptAddress, attemptName } from '../../run';

/**
 * The prefix that the names of one run's jobs share. It holds a hash of the run's id, because the id itself could match
 * another run: a name allows only letters, digits, "-" and "_", and Batch ignores case when it searches.
 */
export function jobPrefixOf(runId: string): string {
  return `run-${sha256(runId).slice(0, 12)}-`;
}

export function jobNameOf(address: AttemptAddress): string {
  return `${jobPrefixOf(address.runId)}${address.runId.replace(/[^\w-]/g, '_').slice(0, 80)}-${attemptName(address)}`;
}

export function attemptNameIn(jobName: string): string {
  return jobName.split('-').slice(-2).join('-');
}
