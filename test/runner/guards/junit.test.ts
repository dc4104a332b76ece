import { tooFewTests } from '../../../lib/records/tests';
import { addJunit } from '../../../lib/runner/guards/junit';
import { requirePassedTests, Tally, testCautions } from '../../../lib/runner/guards/tests';
import { tempFolder } from '../../support/paths';
import { taskOf } from '../jobs';

async function sum(files: Record<string, string>) {
  const tally = new Tally();
  return (await addJunit(tempFolder(files), tally)) ? tally.total((text) => text.replace('hunter2', '***')) : undefined;
}

const suite = (cases: string, attributes = '') => `<testsuite name="s" ${attributes}>${cases}</testsuite>`;
const PASS = '<testcase classname="a" name="ok"/>';
const SKIP = '<testcase name="later"><skipped/></testcase>';

test('sums every file, also in subfolders, and keeps the first failures, masked', async () => {
  const tests = await sum({
    'a.xml': `<testsuites>${suite(PASS + SKIP)}${suite(PASS)}</testsuites>`,
    'deep/b.XML': suite('<testcase classname="t" name="x"><failure message="got hunter2"/><error/></testcase>'),
    'z.xml': suite('<testcase name="y"><error><![CDATA[\n boom ]]></error></testcase>'),
    'notes.txt': 'not XML',
  });
  const failures = [
    { name: 't.x', message: 'got ***' },
    { name: 'y', message: 'boom' },
  ];
  expect(tests).toEqual({ passed: 2, failed: 2, skipped: 1, failures });
});

test.each([
  ['a byte order mark, CRLF and blank lines', `\ufeff\r\n\r\n<?xml version="1.0"?>\r\n${suite(PASS)}\r\n`, [1, 0, 0]],
  [
    'totals with no cases',
    `<testsuites tests="5">${suite('', 'tests="5" failures="1" skipped="1"')}</testsuites>`,
    [3, 1, 1],
  ],
  ['a failure that only the totals show', suite(PASS, 'tests="1" errors="1"'), [1, 1, 0]],
  ['totals that repeat the cases', suite('<testcase name="x"><failure/></testcase>', 'failures="1"'), [0, 1, 0]],
  ['an error of the suite itself', suite(`${PASS}<error message="set-up"/>`), [1, 1, 0]],
  ["GoogleTest's disabled test", suite('<testcase name="x" status="notrun"/>'), [0, 0, 1]],
  ["pytest's interrupted test", suite('<testcase time="0.000"/>'), [0, 0, 0]],
  [
    'output that looks like a failure',
    suite('<testcase name="x"><system-out>&lt;failure/></system-out></testcase>'),
    [1, 0, 0],
  ],
])('reads %s', async (_, xml, [passed, failed, skipped]) => {
  expect(await sum({ 'a.xml': xml })).toMatchObject({ passed, failed, skipped });
});

test.each(['', '<testsuite><testcase name="cut off"', '{"passed": 1}'])('refuses %j by name', async (xml) => {
  const message = expect.stringContaining('$JUNIT_DIR/a.xml is not a JUnit XML file');
  await expect(sum({ 'a.xml': xml })).rejects.toMatchObject({ code: 'bad-output', message });
});

describe('the verdict', () => {
  const judge = async (cases: string | undefined, status: number) =>
    requirePassedTests(await sum(cases === undefined ? {} : { 'a.xml': suite(cases) }), status);

  test.each([
    ['three skipped tests and status 0', SKIP.repeat(3), 0, 'no-tests', 'all tests were skipped (3)'],
    ['no file', undefined, 0, 'no-tests', 'no JUnit file in $JUNIT_DIR'],
    ['pytest collecting nothing', '', 5, 'no-tests', 'No tests ran'],
    [
      'a failure behind status 0',
      `${PASS}<testcase name="x"><failure/></testcase>`,
      0,
      'tests-failed',
      '1 of 2 tests failed: x.',
    ],
  ])('%s', async (_, cases, status, code, message) => {
    await expect(judge(cases, status)).rejects.toMatchObject({ code, message: expect.stringContaining(message) });
  });

  test('a pass, and a command that broke before its tests, are not for this guard', async () => {
    await expect(judge(PASS + SKIP, 0)).resolves.toBeUndefined();
    await expect(judge(undefined, 127)).resolves.toBeUndefined();
  });
});

describe('limits, with 93 tests passed and 7 skipped', () => {
  const tests = { passed: 93, failed: 0, skipped: 7, failures: [], skipReasons: [{ reason: 'no GPU', count: 7 }] };

  test.each([
    [{ minPassed: 93 }, { minPassed: 94 }, '93 tests passed, and "minPassed" asks for 94.'],
    [{ maxSkipped: '7' }, { maxSkipped: '6' }, '7 of 100 tests were skipped, and "maxSkipped" allows 6.'],
    [{ maxSkipped: '7%' }, { maxSkipped: '6.9%' }, 'allows 6.9%. The commonest reasons: no GPU (7).'],
  ])('%j is met, and %j is not', async (met, missed, message) => {
    expect(tooFewTests(tests, (await taskOf(met)).settings)).toBeUndefined();
    const { settings } = await taskOf(missed);
    expect(tooFewTests(tests, settings)).toMatch(message);
  });

  test.each([
    [94, {}, true, 1],
    [93, {}, true, 0],
    [94, {}, false, 0],
    [94, { minPassed: 1 }, true, 0],
    [94, { maxSkipped: '90%' }, true, 0],
  ])('%d skips with %j, and a GPU: %s, give %d warnings', async (skipped, limits, onGpu, count) => {
    expect(testCautions({ ...tests, skipped }, [], (await taskOf(limits)).settings, onGpu)).toHaveLength(count);
  });
});
