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
  if (!last?.failure || last.final || !RETRIED.includes(last.failure)) return false;
  const lost = attempts.filter(({ ending }) => ending?.failure === 'infrastructure').length;
  return attempts.length - Math.min(lost, FREE_ATTEMPTS) <= retries;
}
