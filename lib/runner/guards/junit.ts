import { createReadStream, existsSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { SaxesParser } from 'saxes';
import { messageOf } from '../../base/errors';
import { digestFile } from '../../base/hash';
import { type TreeEntry, walk } from '../../system/walk';
import { JobFailure } from '../context';
import type { Tally } from './tests';

type Attributes = Record<string, string | undefined>;

interface Case {
  readonly name: string;
  outcome: 'passed' | 'failed' | 'skipped';
  why: string;
}

interface Suite {
  readonly attributes: Attributes;
  readonly cases: Case[];
  empty: boolean;
  showedFailure: boolean;
}

const PLUGIN_FILE = /^pytest-[0-9a-f]{32}\.xml$/;
const NOT_RUN = /^(?:notrun|disabled|skipped|suppressed)$/i;
/** googletest leaves a case that it never started at time zero, which it writes in local time. */
const TIME_ZERO = /^(?:1970-01-01|1969-12-31)T/;
/** ctest counts these as failures, and writes them as skips. */
const CTEST_FAILURE = /^(?:Unable to find executable|Required Files Missing|Fixture dependency failed)/;

/** The JUnit files in a folder, each with whether it came from a pytest call that our plugin was in. */
async function listFiles(folder: string): Promise<(TreeEntry & { ofPlugin: boolean })[]> {
  const all = existsSync(folder) ? walk(folder) : [];
  const files = [];
  for (const file of all.filter(({ path, type }) => type === 'file' && /\.xml$/i.test(path))) {
    files.push({ file, isCopy: PLUGIN_FILE.test(file.path), hash: (await digestFile(join(folder, file.path))).sha256 });
  }
  const [copies, asked] = [new Set<string>(), new Set<string>()];
  for (const { isCopy, hash } of files) (isCopy ? copies : asked).add(hash);
  return files
    .filter(({ isCopy, hash }) => !isCopy || !asked.has(hash))
    .map(({ file, hash }) => ({ ...file, ofPlugin: copies.has(hash) }))
    .sort((a, b) => (a.path < b.path ? -1 : 1));
}

/** The JUnit files in a folder, less the plugin's copies of those that pytest was told to write there. */
export function junitFiles(folder: string): Promise<TreeEntry[]> {
  return listFiles(folder);
}

/**
 * The path and modification time of each JUnit file in a folder, so that `addJunit` can later leave those files out.
 */
export async function junitStamps(folder: string): Promise<Set<string>> {
  return new Set(await Promise.all((await listFiles(folder)).map(({ path }) => stampOf(folder, path))));
}

async function stampOf(folder: string, path: string): Promise<string> {
  return `${(await stat(join(folder, path))).mtimeMs} ${path}`;
}

/** Adds the tests of the JUnit files that pytest's own reports do not cover, and tells whether there was such a file. */
export async function addJunit(
  folder: string,
  tally: Tally,
  earlier: ReadonlySet<string> = new Set(),
): Promise<boolean> {
  let found = false;
  for (const { path, ofPlugin } of await listFiles(folder)) {
    if (ofPlugin || earlier.has(await stampOf(folder, path))) continue;
    found = true;
    await readFile(join(folder, path), tally).catch((error) => {
      throw new JobFailure('bad-output', `$JUNIT_DIR/${path} is not a JUnit XML file: ${messageOf(error)}`);
    });
  }
  return found;
}

async function readFile(path: string, tally: Tally): Promise<void> {
  const parser = new SaxesParser();
  const suites: Suite[] = [{ attributes: {}, cases: [], empty: false, showedFailure: false }];
  let test: Case | undefined;
  let onText: ((text: string) => void) | undefined;

  const settle = (subject: Case, outcome: Case['outcome'], message = ''): void => {
    Object.assign(subject, { outcome, why: message });
    onText = (text) => {
      subject.why ||= text.trim();
    };
    if (outcome === 'failed') for (const suite of suites) suite.showedFailure = true;
  };
  const begin = (subject: Case): Case => {
    suites.at(-1)?.cases.push(subject);
    return subject;
  };
  parser.on('opentag', ({ name: tag, attributes }) => {
    const isSuite = tag === 'testsuite' || tag === 'testsuites';
    if (isSuite || tag === 'testcase') for (const suite of suites) suite.empty = false;
    if (isSuite) suites.push({ attributes, cases: [], empty: true, showedFailure: false });
    else if (tag === 'testcase') test = begin(caseOf(attributes));
    else if (test?.outcome === 'failed') return;
    else if (tag === 'failure' || tag === 'error') {
      settle(test ?? begin(caseOf({ name: suites.at(-1)?.attributes.name })), 'failed', attributes.message);
    } else if (tag === 'skipped' && test) {
      settle(test, CTEST_FAILURE.test(attributes.message ?? '') ? 'failed' : 'skipped', attributes.message);
    } else if (tag === 'system-out' && test?.outcome === 'passed') {
      const subject = test;
      onText = (text) => {
        if (isIdleGoogletest(text)) settle(subject, 'skipped', 'the googletest program ran no test to its end');
      };
    }
  });
  for (const event of ['text', 'cdata'] as const) parser.on(event, (text) => onText?.(text));
  parser.on('closetag', ({ name: tag }) => {
    onText = undefined;
    if (tag === 'testcase') test = undefined;
    const suite = tag === 'testsuite' || tag === 'testsuites' ? suites.pop() : undefined;
    if (suite && addSuite(suite, tally)) for (const outer of suites) outer.showedFailure = true;
  });

  let started = false;
  for await (const text of createReadStream(path, 'utf8')) {
    parser.write(started ? text : text.trimStart());
    started = true;
  }
  parser.close();
  for (const suite of suites) addSuite(suite, tally);
}

function caseOf({ classname, name, status = '', result = '', timestamp = '' }: Attributes): Case {
  const full = classname === name ? (name ?? '') : [classname, name].filter(Boolean).join('.');
  if (result === 'completed' && TIME_ZERO.test(timestamp)) {
    return {
      name: full,
      outcome: 'skipped',
      why: 'googletest never started it, as after a skip in a global environment',
    };
  }
  return { name: full, outcome: NOT_RUN.test(status) || NOT_RUN.test(result) ? 'skipped' : 'passed', why: '' };
}

/** To ctest a whole googletest program is one test, which passes even if all of the program's own tests skip. */
function isIdleGoogletest(output: string): boolean {
  const isWhole = output.includes('environment set-up.') && !output.includes('was removed since it exceeds');
  return isWhole && output.includes('Global test environment tear-down') && !/\[ {7}OK \]/.test(output);
}

/** Adds a suite's tests to the tally. Returns whether the suite's own totals report any failure. */
function addSuite({ attributes, cases, empty, showedFailure }: Suite, tally: Tally): boolean {
  for (const [index, { name, outcome, why }] of cases.entries()) {
    // pytest leaves a bare case for each try of a test that it ran again, and one with no name where it was interrupted.
    const wasRunAgain = attributes.name === 'pytest' && cases[index + 1]?.name === name;
    if (outcome === 'failed') tally.fail(name, why);
    else if (name === '' || wasRunAgain) continue;
    // googletest starts a reason with its file and line. They are dropped so that equal reasons are counted together.
    else if (outcome === 'skipped') tally.skip(why.replace(/^\S+:\d+\n/, ''));
    else tally.passed++;
  }
  const sum = (...names: string[]): number =>
    names.reduce((total, name) => total + Math.max(0, Number.parseInt(attributes[name] ?? '', 10) || 0), 0);
  const [failed, skipped] = [sum('failures', 'errors'), sum('skipped', 'skips', 'disabled')];
  if (!showedFailure) tally.failed += failed;
  if (empty) {
    tally.skip('', skipped);
    tally.passed += Math.max(0, sum('tests') - failed - skipped);
  }
  return failed > 0;
}
