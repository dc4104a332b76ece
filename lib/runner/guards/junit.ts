import { createReadStream, existsSync } from 'node:fs';
import { join } from 'node:path';
import { SaxesParser } from 'saxes';
import { messageOf } from '../../base/errors';
import { digestFile } from '../../base/hash';
import type { JobResult } from '../../run/records';
import { type TreeEntry, walk } from '../archives/walk';
import { JobFailure } from '../failure';

export type Tests = NonNullable<JobResult['tests']>;
type Outcome = 'passed' | 'failed' | 'skipped';
type Attributes = Record<string, string | undefined>;

const MAX_FAILURES = 10;
const MAX_MESSAGE = 500;
const PLUGIN_FILE = /^pytest-[0-9a-f]{32}\.xml$/;

/** The JUnit files in a folder, less the plugin's copies of those that pytest was told to write there. */
export async function junitFiles(folder: string): Promise<TreeEntry[]> {
  const all = existsSync(folder) ? walk(folder) : [];
  const files = all.filter(({ path, type }) => type === 'file' && /\.xml$/i.test(path));
  const hashOf = async ({ path }: TreeEntry): Promise<string> => (await digestFile(join(folder, path))).sha256;
  const asked = files.filter(({ path }) => !PLUGIN_FILE.test(path));
  const hashes = new Set<string>();
  for (const file of asked) hashes.add(await hashOf(file));
  const distinct = [...asked];
  for (const file of files) if (PLUGIN_FILE.test(file.path) && !hashes.has(await hashOf(file))) distinct.push(file);
  return distinct.sort((a, b) => (a.path < b.path ? -1 : 1));
}

/** Sums the JUnit files in a folder. Undefined if there are none. */
export async function sumJunit(folder: string, redact: (text: string) => string): Promise<Tests | undefined> {
  const files = await junitFiles(folder);
  const tests: Tests = { passed: 0, failed: 0, skipped: 0, failures: [] };
  for (const { path } of files) {
    try {
      await addFile(join(folder, path), tests);
    } catch (error) {
      throw new JobFailure('bad-output', `$JUNIT_DIR/${path} is not a JUnit XML file: ${messageOf(error)}`);
    }
  }
  // Masked before it is cut, or half a secret could remain.
  const failures = tests.failures.map(({ name, message }) => ({
    name: redact(name).slice(0, MAX_MESSAGE),
    message: redact(message).slice(0, MAX_MESSAGE),
  }));
  return files.length > 0 ? { ...tests, failures } : undefined;
}

async function addFile(path: string, tests: Tests): Promise<void> {
  const parser = new SaxesParser();
  const suites: { attributes: Attributes; failedBefore: number; empty: boolean }[] = [];
  let test: { name: string; outcome: Outcome } | undefined;
  let explaining: { message: string } | undefined;

  const fail = (name: string, { message = '' }: Attributes): void => {
    const failure = { name, message };
    if (tests.failures.length < MAX_FAILURES) tests.failures.push(failure);
    explaining = message ? undefined : failure;
  };
  parser.on('opentag', ({ name: tag, attributes }) => {
    if (['testsuites', 'testsuite', 'testcase'].includes(tag)) for (const suite of suites) suite.empty = false;
    if (tag === 'testsuite' || tag === 'testsuites')
      suites.push({ attributes, failedBefore: tests.failed, empty: true });
    else if (tag === 'testcase') test = startTest(attributes);
    else if (tag === 'skipped' && test?.outcome === 'passed') test.outcome = 'skipped';
    else if ((tag === 'failure' || tag === 'error') && test?.outcome !== 'failed') {
      fail(test?.name ?? suites.at(-1)?.attributes.name ?? '', attributes);
      if (test) test.outcome = 'failed';
      else tests.failed++;
    }
  });
  for (const event of ['text', 'cdata'] as const) {
    parser.on(event, (text) => {
      if (explaining) explaining.message ||= text.trim();
    });
  }
  parser.on('closetag', ({ name: tag }) => {
    explaining = undefined;
    if (tag === 'testcase' && test) {
      // pytest leaves a case with no name for the test that it was interrupted in.
      if (test.name || test.outcome === 'failed') tests[test.outcome]++;
      test = undefined;
    }
    const suite = tag === 'testsuite' || tag === 'testsuites' ? suites.pop() : undefined;
    if (suite) addTotals(suite.attributes, suite.empty, tests.failed > suite.failedBefore, tests);
  });

  let started = false;
  for await (const text of createReadStream(path, 'utf8')) {
    parser.write(started ? text : text.trimStart());
    started = true;
  }
  parser.close();
}

function startTest({ classname, name, status, result }: Attributes): { name: string; outcome: Outcome } {
  const notRun = /^(?:notrun|disabled|skipped|suppressed)$/i;
  const outcome = notRun.test(status ?? '') || notRun.test(result ?? '') ? 'skipped' : 'passed';
  return { name: [classname, name].filter(Boolean).join('.'), outcome };
}

/** A suite's own totals count where it lists no cases, or owns up to failures that none of them shows. */
function addTotals(attributes: Attributes, empty: boolean, showedFailure: boolean, tests: Tests): void {
  const sum = (...names: string[]): number =>
    names.reduce((total, name) => total + Math.max(0, Number.parseInt(attributes[name] ?? '', 10) || 0), 0);
  const [failed, skipped] = [sum('failures', 'errors'), sum('skipped', 'skips', 'disabled')];
  if (!showedFailure) tests.failed += failed;
  if (!empty) return;
  tests.skipped += skipped;
  tests.passed += Math.max(0, sum('tests') - failed - skipped);
}

/** Fails the job on a failed test or on no passed one. A command that failed for another reason is left to the caller. */
export function requirePassedTests(tests: Tests | undefined, status: number): void {
  if (tests?.failed) {
    const total = tests.passed + tests.failed + tests.skipped;
    const names = tests.failures.slice(0, 3).map(({ name }) => name);
    const list = names.length > 0 ? `: ${names.join(', ')}${tests.failed > names.length ? ', ...' : '.'}` : '.';
    const hidden = status === 0 ? ' The command exited with status 0 all the same.' : '';
    throw new JobFailure(
      'tests-failed',
      `${tests.failed} of ${total} test${total === 1 ? '' : 's'} failed${list}${hidden}`,
    );
  }
  const pytestFoundNone = status === 5 && tests !== undefined;
  if (tests?.passed || (status !== 0 && !pytestFoundNone)) return;
  const why = !tests
    ? 'No tests ran: the command left no JUnit file in $JUNIT_DIR. Run pytest, write one there, or set results: exit-code.'
    : tests.skipped > 0
      ? `No test passed: all tests were skipped (${tests.skipped}). Look in the log for what they could not find.`
      : 'No tests ran. Check the paths and filters that the command gives its test runner.';
  throw new JobFailure('no-tests', why);
}
