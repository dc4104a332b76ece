import type { Claim } from './progress';
import type { Failure } from './records';

/** How many attempts a job may lose to its machine, a registry or the store, before that uses up its `retries`. */
const FREE_ATTEMPTS = 2;

/** Failures that another attempt might not meet. */
const RETRIED: readonly Failure['code'][] = [
  'infrastructure',
  'timeout',
  'setup',
  'install',
  'command',
  'no-gpu',
  'gpu-unusable',
  'tests-failed',
];

/** Whether a job whose attempts have all failed gets another. */
export function mayRetry(attempts: readonly Claim[], retries: number): boolean {
  const last = attempts.at(-1)?.ending;
  const slow = attempts.filter(({ ending }) => ending?.failure === 'slowdown').length;
  // A slowdown counts only once a second attempt has confirmed it, and that attempt is free too.
  if (last?.failure === 'slowdown') return slow === 1;
  if (!last?.failure || last.final || !RETRIED.includes(last.failure)) return false;
  return attempts.length - slow - Math.min(countLost(attempts), FREE_ATTEMPTS) <= retries;
}

/** Whether a job can still afford a spot machine: if AWS took it back, that would cost none of the job's `retries`. */
export function mayUseSpot(attempts: readonly Claim[]): boolean {
  return countLost(attempts) < FREE_ATTEMPTS && !attempts.some(({ ending }) => ending?.noSpot);
}

function countLost(attempts: readonly Claim[]): number {
  return attempts.filter(({ ending }) => ending?.failure === 'infrastructure').length;
}
