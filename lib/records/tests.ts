// What the counts of a job's tests say. A runner asks of one attempt, and Next of a cell's shards together.

import { groupBy, sum } from '../base/collections';
import { count } from '../base/text';
import type { Share, Tests } from './result';

export const MAX_FAILURES = 10;
export const MAX_REASONS = 5;

export function addTests(all: readonly Tests[]): Tests {
  const reasons = groupBy(
    all.flatMap(({ skipReasons = [] }) => skipReasons),
    ({ reason }) => reason,
  );
  const skipReasons = [...reasons].map(([reason, same]) => ({ reason, count: sum(same, (skip) => skip.count) }));
  return {
    passed: sum(all, ({ passed }) => passed),
    failed: sum(all, ({ failed }) => failed),
    skipped: sum(all, ({ skipped }) => skipped),
    failures: all.flatMap(({ failures }) => failures).slice(0, MAX_FAILURES),
    ...(skipReasons.length > 0 && { skipReasons: skipReasons.sort((a, b) => b.count - a.count).slice(0, MAX_REASONS) }),
  };
}

/** Why these tests fall short of `minPassed` or `maxSkipped`, if they do. */
export function tooFewTests(
  tests: Tests,
  { minPassed, maxSkipped }: Pick<Share, 'minPassed' | 'maxSkipped'>,
): string | undefined {
  if (minPassed !== undefined && tests.passed < minPassed) {
    return `${count(tests.passed, 'test')} passed, and "minPassed" asks for ${minPassed}.${describeSkips(tests)}`;
  }
  if (maxSkipped === undefined) return undefined;
  const skipped = maxSkipped.endsWith('%') ? (tests.skipped * 100) / totalOf(tests) : tests.skipped;
  return skipped > Number.parseFloat(maxSkipped)
    ? `${skippedOf(tests)}, and "maxSkipped" allows ${maxSkipped}.${reasonsOf(tests)}`
    : undefined;
}

/** Sentences to append to a message, or nothing if no test was skipped. */
export function describeSkips(tests: Tests | undefined): string {
  return tests?.skipped ? ` ${skippedOf(tests)}.${reasonsOf(tests)}` : '';
}

export function totalOf({ passed, failed, skipped }: Tests): number {
  return passed + failed + skipped;
}

export function skippedOf(tests: Tests): string {
  return `${tests.skipped} of ${count(totalOf(tests), 'test')} ${tests.skipped === 1 ? 'was' : 'were'} skipped`;
}

export function reasonsOf({ skipReasons = [] }: Tests): string {
  const reasons = skipReasons.slice(0, 3).map((skip) => `${skip.reason.replace(/\s+/g, ' ')} (${skip.count})`);
  return reasons.length > 0 ? ` The commonest reasons: ${reasons.join('; ')}.` : '';
}
