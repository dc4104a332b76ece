// format-1/ is a work store that the first release wrote. Never write it again: every later release must open it.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { readPlan, readState } from '../../lib/run/runs';
import { openStore } from '../../lib/store/open';
import { tempFolder } from '../support/paths';
import { gpuWheels } from '../support/programs';

const [FAILED, PASSED] = ['20261225-140826-7124eb', '20261225-140830-1b1776'];
const WHEEL = 'demo-1.1-py3-none-any.whl';

const store = tempFolder();
cpSync(join(__dirname, 'format-1'), store, { recursive: true });
const cli = async (...args: string[]) => (await gpuWheels([...args, '--store', store], { cwd: store })).stdout;

test.each([
  [FAILED, { demo: 'passed', data: 'passed', 'check[limit=1]': 'failed', 'check[limit=9]': 'passed' }],
  [PASSED, { demo: 'cached', data: 'cached', 'check[limit=1]': 'passed', 'check[limit=9]': 'passed' }],
])('the plan and waves of run %s give the state that it ended in', async (id, statuses) => {
  const work = openStore(store);
  const { jobs } = await readState(work, await readPlan(work, id));
  expect(Object.fromEntries(jobs.map(({ job, status }) => [job.id, status]))).toEqual(statuses);
});

test('the CLI lists runs of format 1, and gives their summaries, logs and files', async () => {
  expect(await cli('runs')).toMatch(new RegExp(`${PASSED} +passed.*\\n${FAILED} +failed`));
  expect(JSON.parse(await cli('status', '--json'))).toMatchObject({ id: PASSED, published: [{ filename: WHEEL }] });
  expect(await cli('logs', FAILED)).toContain('size 5, 3 rows');
  const folder = tempFolder();
  await cli('download', FAILED, '--out', folder);
  expect(readFileSync(join(folder, 'fixtures/model'), 'utf8')).toBe('made\n');
  expect(readFileSync(join(folder, 'wheels', WHEEL))).toHaveLength(871);
});
