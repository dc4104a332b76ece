// format-1/ is a work store that the first release wrote. Never write it again: every later release must open it.
import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { conclude } from '../../lib/engine/conclude';
import { next } from '../../lib/engine/next';
import { readTask } from '../../lib/engine/runs';
import { loadSummary } from '../../lib/engine/summarise';
import { UPGRADED } from '../../lib/records/earlier/waves';
import { openStore } from '../../lib/store/open';
import { tempFolder } from '../support/paths';
import { gpuWheels } from '../support/programs';

const [FAILED, PASSED] = ['20261225-140826-7124eb', '20261225-140830-1b1776'];
const WHEEL = 'demo-1.1-py3-none-any.whl';

const store = tempFolder();
cpSync(join(__dirname, 'format-1'), store, { recursive: true });
const cli = async (...args: string[]) => (await gpuWheels([...args, '--store', store], { cwd: store })).stdout;

/** The sample as it stood before these records of a run were written. */
function without(runId: string, ...records: string[]) {
  const folder = tempFolder();
  cpSync(join(__dirname, 'format-1'), folder, { recursive: true });
  for (const record of ['summary.json', ...records]) rmSync(join(folder, 'runs', runId, record));
  const channel = openStore(tempFolder());
  return { work: openStore(folder), openStore: () => channel, now: () => new Date() };
}
const renderReport = () => '';

test.each([FAILED, PASSED])('the plan and waves of run %s give the jobs that its summary has', async (id) => {
  const { jobs } = (await loadSummary({ ...without(id), work: openStore(store) }, id))!;
  expect(await loadSummary(without(id), id)).toMatchObject({ status: 'running', jobs });
});

test('a run that an upgrade interrupts cannot go on, says so, and is concluded', async () => {
  const context = without(FAILED, 'verdict.json', 'waves/3.json', 'results/2-3.json');
  await expect(next(context, { runId: FAILED, lane: 0, turn: 0 }, { wake() {} })).rejects.toThrow(UPGRADED);
  const summary = await conclude(context, FAILED, { renderReport, ended: 'failed', cause: UPGRADED });
  expect(summary?.reason).toContain(UPGRADED);
  expect(summary?.jobs.map(({ status }) => status)).toEqual(['passed', 'passed', 'passed', 'failed', 'passed']);
  expect(await loadSummary(context, FAILED)).toEqual(summary);
  const { task } = await readTask(context.work, { runId: FAILED, ...summary!.jobs[3].attempts[0] });
  expect(task).toMatchObject({ id: 'check[limit=1]', machine: { name: 'cpu-small' } });
});

test('a run whose last wave had ended at the upgrade is published', async () => {
  const summary = await conclude(without(PASSED, 'verdict.json'), PASSED, { renderReport });
  expect(summary).toMatchObject({ status: 'passed', published: [{ filename: WHEEL }] });
});

test('a job of a run of format 1 can be run again', async () => {
  expect(await cli('rerun', FAILED, '--job', 'check[limit=9]')).toMatch(/^check\[limit=9\] passed/);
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
