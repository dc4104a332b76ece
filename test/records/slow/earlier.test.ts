// format-1/ and format-2/ are work stores that the first two releases wrote. Never write them again: every later
// release must open them.

import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { validatePipeline } from '../../../lib/config/validate';
import { conclude } from '../../../lib/engine/conclude';
import { next } from '../../../lib/engine/next';
import { loadSummary } from '../../../lib/engine/summarise';
import { readPlan, readTask } from '../../../lib/plan/runs';
import { readLock } from '../../../lib/records/lock';
import { readBlob } from '../../../lib/store/blobs';
import { openStore } from '../../../lib/store/open';
import { HISTORY } from '../../../lib/triage/history';
import { tempFolder } from '../../support/paths';
import { gpuWheels } from '../../support/programs';

const WHEEL = 'demo-1.1-py3-none-any.whl';
const [FAILED, PASSED] = ['20261225-140826-7124eb', '20261225-140830-1b1776'];
const [FAILED_2, PASSED_2, FROM, REPLAY, KILLED] = readdirSync(join(__dirname, '..', 'format-2/runs')).sort();

/** A copy of the sample that holds this run, as it stood before these of its records were written. */
function without(runId: string, ...records: string[]) {
  const folder = tempFolder();
  cpSync(join(__dirname, '..', [FAILED, PASSED].includes(runId) ? 'format-1' : 'format-2'), folder, {
    recursive: true,
  });
  for (const record of records) rmSync(join(folder, 'runs', runId, record));
  const channel = openStore(tempFolder());
  return { work: openStore(folder), openStore: () => channel, now: () => new Date() };
}
const CHRONICLER = { ...HISTORY, renderReport: () => '' };
const cliFor = (runId: string) => {
  const store = without(runId).work.location;
  return async (...args: string[]) => (await gpuWheels([...args, '--store', store], { cwd: store })).stdout;
};

test.each([FAILED, PASSED, FAILED_2, PASSED_2, FROM, REPLAY])(
  'the plan and the attempts of run %s give the jobs that its summary has',
  async (id) => {
    const summary = (await loadSummary(without(id), id))!;
    const jobs = summary.jobs.map(({ history, sinceLastPass, ...job }) => job);
    expect(await loadSummary(without(id, 'summary.json'), id)).toMatchObject({ status: 'running', jobs });
  },
);

test('a summary of format 2 is read with all that it holds', async () => {
  const stored = JSON.parse(readFileSync(join(__dirname, '..', 'format-2/runs', PASSED_2, 'summary.json'), 'utf8'));
  expect({ format: 2, ...(await loadSummary(without(PASSED_2), PASSED_2)) }).toEqual(stored);
});

test.each([
  [FAILED, ['summary.json', 'verdict.json', 'waves/3.json', 'results/2-3.json'], 'passed passed passed failed passed'],
  [KILLED, [], 'passed cached cached passed failed'],
])(
  'run %s, which an upgrade interrupted, cannot go on, says so, and is concluded',
  async (runId, records, statuses) => {
    const context = without(runId, ...records);
    await expect(next(context, { runId, lane: 0, turn: 9 }, { wake() {} })).rejects.toThrow('was upgraded while');
    const summary = await conclude(context, runId, { ...CHRONICLER, ended: 'failed' });
    expect(summary?.jobs.map(({ status }) => status).join(' ')).toBe(statuses);
    expect(await loadSummary(context, runId)).toEqual(summary);
    const task = await readTask(context.work, await readPlan(context.work, runId), {
      runId,
      ...summary!.jobs[3].attempts[0],
    });
    expect(task).toMatchObject({ id: 'check[limit=1]', machine: { name: 'cpu-small' }, run: { id: runId } });
  },
);

test.each([PASSED, PASSED_2])('run %s is published if all its jobs had ended at the upgrade', async (id) => {
  const context = without(id, 'summary.json', ...(id === PASSED ? ['verdict.json'] : []));
  expect(await conclude(context, id, CHRONICLER)).toMatchObject({ status: 'passed', published: [{ filename: WHEEL }] });
});

test("a run opens although today's rules would refuse its description", async () => {
  const context = without(FAILED_2, 'summary.json');
  const file = join(context.work.location, 'runs', FAILED_2, 'plan.json');
  const plan = JSON.parse(readFileSync(file, 'utf8'));
  plan.deployment.description = plan.deployment.description.replace('"module"', '"allow":["retired-code"],"module"');
  expect(validatePipeline(plan.deployment.description).pipeline).toBeUndefined();
  writeFileSync(file, JSON.stringify(plan));
  expect((await loadSummary(context, FAILED_2))?.jobs).toHaveLength(5);
});

test('a lock with no format number is read, and one of a later format is refused by name', async () => {
  const context = without(PASSED_2);
  const blob = (await loadSummary(context, PASSED_2))!.jobs[3].result!.lock!;
  const lock = await readLock((lock) => readBlob(context.work, lock), blob);
  expect(lock.packages).toContainEqual(expect.objectContaining({ name: 'demo', version: '1.1' }));
  const later = async () => Buffer.from(JSON.stringify({ ...lock, format: 2 }));
  await expect(readLock(later, blob)).rejects.toMatchObject({ code: 'newer-format' });
});

test.each([
  [FAILED, 'check[limit=9]'],
  [FAILED_2, 'check[limit=9]'],
  [FROM, 'check[limit=1]'],
])('in run %s, %s can be run again', async (id, job) => {
  expect(await cliFor(id)('rerun', id, '--job', job)).toContain(`${job} passed`);
});

test.each([
  [FAILED, PASSED],
  [FAILED_2, PASSED_2],
])('the CLI lists %s, and gives its summary, logs and files', async (failed, passed) => {
  const cli = cliFor(failed);
  expect(await cli('runs')).toMatch(new RegExp(`${passed} +passed.*\\n${failed} +failed`));
  expect(JSON.parse(await cli('status', passed, '--json'))).toMatchObject({ published: [{ filename: WHEEL }] });
  expect(await cli('logs', failed)).toContain('size 5, 3 rows');
  const folder = tempFolder();
  await cli('download', failed, '--out', folder);
  expect(readFileSync(join(folder, 'fixtures/model'), 'utf8')).toBe('made\n');
  expect(readFileSync(join(folder, 'wheels', WHEEL))).toHaveLength(871);
});
