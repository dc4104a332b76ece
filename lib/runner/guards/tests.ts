// Whether tests really ran, from what pytest and unittest report as they run, and from the JUnit files of other test runners.

import { basename } from 'node:path';
import { count as counted } from '../../base/text';
import type { JobSettings } from '../../config/pipeline';
import type { Tests } from '../../records/result';
import { MAX_FAILURES, MAX_REASONS, reasonsOf, skippedOf, totalOf } from '../../records/tests';
import { JobFailure } from '../context';
import type { Caution } from '../job/job';
import { isOfTests } from './shadows';
import { someOf } from './wheels';
import type { Session, Testimony } from './witness';

const MAX_MESSAGE = 500;
const HIDDEN = 'The command exited with status 0 all the same.';

/** Adds up tests as they are read. */
export class Tally {
  passed = 0;
  failed = 0;
  private readonly skips = new Map<string, number>();
  private readonly failures: Tests['failures'] = [];

  skip(reason: string, count = 1): void {
    if (count > 0) this.skips.set(reason, (this.skips.get(reason) ?? 0) + count);
  }

  fail(name: string, message: string): void {
    this.failed++;
    if (this.failures.length < MAX_FAILURES) this.failures.push({ name, message });
  }

  addSession({ summary }: Session): void {
    if (!summary) return;
    this.passed += summary.passed;
    for (const [reason, count] of summary.skips) this.skip(reason, count);
    for (const { name, message } of summary.failures) this.fail(name, message);
    this.failed += summary.failed - summary.failures.length;
  }

  total(redact: (text: string) => string): Tests {
    // Masked before it is cut, or half a secret could remain.
    const shown = (text: string): string => redact(text).slice(0, MAX_MESSAGE);
    const skips = [...this.skips].sort(([, a], [, b]) => b - a);
    const skipReasons = skips
      .filter(([reason]) => reason !== '')
      .slice(0, MAX_REASONS)
      .map(([reason, count]) => ({ reason: shown(reason), count }));
    return {
      passed: this.passed,
      failed: this.failed,
      skipped: skips.reduce((sum, [, count]) => sum + count, 0),
      failures: this.failures.map(({ name, message }) => ({ name: shown(name), message: shown(message) })),
      ...(skipReasons.length > 0 && { skipReasons }),
    };
  }
}

/**
 * Fails the job if a test failed, if a test runner stopped early, or if no test passed. `status` is the command's exit
 * status. If the command failed for another reason, the caller reports that.
 */
export function requirePassedTests(
  tests: Tests | undefined,
  status: number,
  sessions: readonly Session[] = [],
  isShard = false,
): void {
  const failure = failureAmong(tests, status === 0 ? sessions : sessions.filter(({ started }) => started));
  if (failure) throw new JobFailure('tests-failed', status === 0 ? `${failure} ${HIDDEN}` : failure);
  const pytestFoundNone = status === 5 && tests !== undefined;
  if (isShard || tests?.passed || (status !== 0 && !pytestFoundNone)) return;
  const why = !tests
    ? 'No tests ran: the command left no JUnit file in $JUNIT_DIR. Run pytest or unittest, write one there, or set results: exit-code.'
    : tests.skipped > 0
      ? `No test passed: all tests were skipped (${tests.skipped}).${reasonsOf(tests)}`
      : 'No tests ran. Check the paths, filters and options that the command gives its test runner.';
  throw new JobFailure('no-tests', why);
}

function failureAmong(tests: Tests | undefined, sessions: readonly Session[]): string | undefined {
  if (tests?.failed) {
    const names = tests.failures.slice(0, 3).map(({ name }) => name);
    const list = names.length > 0 ? `: ${names.join(', ')}${tests.failed > names.length ? ', ...' : '.'}` : '.';
    const absent = tests.failures.map(({ message }) => /No module named '[\w.]+'/.exec(message)?.[0]).find(Boolean);
    const advice = absent ? ` Python said "${absent}". If only the tests need it, add its package to "install".` : '';
    return `${tests.failed} of ${counted(totalOf(tests), 'test')} failed${list}${advice}`;
  }
  const broken = sessions.find(troubleOf);
  return broken && `"${broken.call}" ${troubleOf(broken)}, so some tests never ran.`;
}

/**
 * Finds a failure that the command's exit status of 0 hides: a failed test under `results: exit-code`, a script of
 * checks that crashed, or a doctest that failed in a script.
 */
export function hiddenFailures(tests: Tests | undefined, { sessions, crashes, failedDoctests }: Testimony): Caution[] {
  const crash = crashes.find(({ script, error }) => error === 'AssertionError' || isOfTests([basename(script)]));
  const failure = failureAmong(tests, sessions) ?? (crash && `The script ${crash.script} died of ${crash.error}.`);
  const advice = 'Look for a shell script without "set -e", or for "||", "&&" or "&" after that command.';
  if (failure) return [{ code: 'hidden-failure', message: `${failure} ${HIDDEN} ${advice}` }];
  // A suite that passes may run doctests that are meant to fail.
  if (failedDoctests.length === 0 || sessions.length > 0) return [];
  const message = `The doctests of ${someOf(failedDoctests, ', ')} failed. ${HIDDEN} The log has their output.`;
  return [{ code: 'hidden-failure', message }];
}

/** `onGpu` is whether the job had a GPU. Without one, GPU tests are expected to skip. */
export function testCautions(
  tests: Tests | undefined,
  sessions: readonly Session[],
  { minPassed, maxSkipped }: JobSettings,
  onGpu: boolean,
): Caution[] {
  const cautions: Caution[] = [];
  // With --pyargs, pytest takes the tests from the installed package, so none are left out.
  const leftOut = sessions.some(({ call }) => call.includes('--pyargs'))
    ? []
    : [...new Set(sessions.flatMap(({ summary }) => summary?.leftOut ?? []))];
  if (leftOut.length > 0) {
    const message =
      `pytest did not run the doctests or tests in ${someOf(
        leftOut.map((path) => basename(path)),
        ', ',
      )}, because the ` +
      "checkout's copy of the package is removed so that the wheel is tested. To run them on the wheel, add a line " +
      'such as: (cd ~ && python -m pytest --doctest-modules --pyargs PACKAGE)';
    cautions.push({ code: 'tests-left-out', message });
  }
  if (!tests || minPassed !== undefined) return cautions;
  if (onGpu && maxSkipped === undefined && tests.skipped > totalOf(tests) / 2) {
    const advice = 'Set "maxSkipped" or "minPassed" to say how many you expect.';
    cautions.push({ code: 'mostly-skipped', message: `${skippedOf(tests)} on a GPU.${reasonsOf(tests)} ${advice}` });
  }
  const empty = sessions.find(
    ({ summary }) => summary?.meantToRun && summary.passed + summary.failed + summary.skips.length === 0,
  );
  if (empty) {
    const message = `"${empty.call}" ran no test. Check the paths, filters and options that it is given.`;
    cautions.push({ code: 'empty-session', message });
  }
  return cautions;
}

function troubleOf({ started, summary }: Session): string | null {
  if (summary) return summary.trouble;
  return started ? 'crashed or was killed' : 'failed as it started, as when a conftest.py cannot be imported';
}
