import type { Share } from '../../lib/records/result';
import type { Behaviour } from '../support/simulation';
import { statuses } from '../support/simulation';
import { CORE, simulateInMemory } from './pipelines';

const JOBS = `
wheels:
  core: { source: core }
tests:
  unit: { source: rules, shards: 3, command: pytest }
`;
const SHARDS = ['unit#1', 'unit#2', 'unit#3'];

/** Each shard passes two of six tests, and measures other times in every attempt. */
function sharded(
  changes: (number: number) => Partial<Share> & Pick<Behaviour, 'fail'> & { skipped?: number } = () => ({}),
) {
  const simulation = simulateInMemory(JOBS);
  let attempts = 0;
  for (const id of SHARDS) {
    simulation.behaviours[id] = ({ shard }) => {
      const { fail, skipped = 0, ...share } = changes(shard!.number);
      const calls = [{ hash: JSON.stringify(shard!.durations), collected: 6, kept: 2 }];
      const tests = { passed: 2 - skipped, failed: 0, skipped, failures: [] };
      return {
        fail,
        durations: `{"test": ${++attempts}}`,
        seen: { tests, share: { calls, somePassed: true, ...share } },
      };
    };
  }
  return simulation;
}

test('the shards of a cell are shown as one', async () => {
  const simulation = sharded();
  const summary = await simulation.run();
  expect(simulation.started).toEqual(['prepare', 'core', ...SHARDS]);
  expect(statuses(summary)).toEqual({ core: 'passed', unit: 'passed' });
  expect(summary.jobs[2]).toMatchObject({
    seconds: 90,
    result: { tests: { passed: 6 } },
    shards: SHARDS.map((id) => ({ id })),
  });
  expect([summary.usage.gpuMinutes, await simulation.listed()]).toEqual([3, [CORE]]);
});

test('new times divide the next run that has work to do, and make no pass lapse', async () => {
  const simulation = sharded();
  const partitions = () => [...new Set(SHARDS.map((id) => JSON.stringify(simulation.task(id).shard!.durations)))];
  await simulation.run();
  expect(partitions()).toEqual(['[]']);
  expect([statuses(await simulation.run()).unit, simulation.started]).toEqual(['cached', ['prepare']]);

  simulation.contents.rules = 'edited';
  await simulation.run();
  expect(partitions().map((one) => JSON.parse(one).length)).toEqual([3]);
  expect(statuses(await simulation.run()).unit).toBe('cached');
});

test('after one shard has failed, it alone runs again, with the partition that the others had', async () => {
  let isFlaking = true;
  const simulation = sharded((number) => (isFlaking && number === 2 ? { fail: 'tests-failed' } : {}));
  const failed = await simulation.run();
  expect([statuses(failed), failed.jobs[2].reason]).toEqual([{ core: 'passed', unit: 'failed' }, 'unit#2 went wrong.']);
  isFlaking = false;
  expect([(await simulation.run()).status, simulation.started]).toEqual(['passed', ['prepare', 'unit#2']]);
  expect(simulation.task('unit#2').shard?.durations).toEqual([]);
});

test.each<[string, Parameters<typeof sharded>[0], string | undefined]>([
  [
    'one collected other tests',
    (n) => (n === 2 ? { calls: [{ hash: 'other', collected: 6, kept: 2 }] } : {}),
    'shards',
  ],
  ['they ran fewer than they collected', () => ({ calls: [{ hash: 'same', collected: 7, kept: 2 }] }), 'shards'],
  ['together they meet minPassed', () => ({ minPassed: 6 }), undefined],
  ['together they miss minPassed', () => ({ minPassed: 7 }), 'no-tests'],
  ['one skipped all of its own', (n) => ({ skipped: n === 1 ? 2 : 0, maxSkipped: '34%' }), undefined],
  ['together they skipped too many', () => ({ skipped: 1, maxSkipped: '2' }), 'no-tests'],
  ['all skipped everything', () => ({ skipped: 2 }), 'no-tests'],
  ['only one used its GPU', (n) => ({ isIdle: n !== 3 }), undefined],
  ['none used its GPU', () => ({ isIdle: true }), 'gpu-unused'],
])('shards are judged together if %s, and again when they are cached', async (_, changes, code) => {
  const simulation = sharded(changes);
  for (const summary of [await simulation.run(), await simulation.run()]) {
    expect([summary.jobs[2].failure?.code, summary.status]).toEqual([code, code ? 'failed' : 'passed']);
  }
  expect(await simulation.listed()).toEqual(code ? [] : [CORE]);
});

test('a probe runs the cell whole, with the time of all its shards', async () => {
  const simulation = sharded();
  const { id } = await simulation.run();
  await simulation.run({ only: 'unit', replay: { run: id, probe: { job: 'unit' } } });
  expect(simulation.task('unit')).toMatchObject({ id: 'unit', timeoutSeconds: 3 * 3600 });
});

test.each([
  [3, '', {}, 'passed'],
  [4, '', {}, 'failed'],
  [4, 'allow: [missing-shard]', {}, 'passed'],
  [3, '', { only: 'unit[group=1]' }, 'passed'],
])('three cells of --splits %d with "%s" and the input %j: %s', async (of, allow, input, status) => {
  const simulation = simulateInMemory(
    `wheels:\n  core: { source: core }\ntests:\n  unit: { matrix: { group: [1, 2, 3] }, command: pytest, ${allow} }`,
  );
  for (const group of [1, 2, 3]) simulation.behaviours[`unit[group=${group}]`] = { seen: { groups: [{ group, of }] } };
  const summary = await simulation.run(input);
  expect(summary.status).toBe(status);
  if (status === 'failed') expect(summary.reason).toContain('into 4 groups, and only 1, 2, 3 ran');
});

test("another job's groups do not make up for a missing one, but jobs of one group each may share a suite", async () => {
  const statusOf = async (tests: string, groups: Record<string, number>) => {
    const simulation = simulateInMemory(`wheels: { core: { source: core } }\ntests: { ${tests} }`);
    for (const [id, group] of Object.entries(groups))
      simulation.behaviours[id] = { seen: { groups: [{ group, of: 3 }] } };
    return (await simulation.run()).status;
  };
  const cells = 'unit: { matrix: { n: [1, 2, 3] }, command: x }, slow: { matrix: { n: [1, 2] }, command: x }';
  const ran = { 'unit[n=1]': 1, 'unit[n=2]': 2, 'unit[n=3]': 3, 'slow[n=1]': 1, 'slow[n=2]': 2 };
  expect(await statusOf(cells, ran)).toBe('failed');
  expect(await statusOf('a: { command: x }, b: { command: x }, c: { command: x }', { a: 1, b: 2, c: 3 })).toBe(
    'passed',
  );
});
