// What a run takes from a runner that may have been subverted by the code that it ran.

import { sha256 } from '../../lib/base/hash';
import { loadSummary } from '../../lib/engine/summarise';
import { readPlan } from '../../lib/plan/runs';
import { type SealedAddress, workKeys } from '../../lib/records/layout';
import { RunnerResult } from '../../lib/records/result';
import type { Task } from '../../lib/records/task';
import { updateRecord } from '../../lib/store/records';
import { repeatedTask } from '../../lib/triage/repeat';
import { statuses } from '../support/simulation';
import { CORE, DEBUGGER, SIMPLE, simulate, simulateInMemory } from './pipelines';

const digestOf = (text: string) => ({ sha256: sha256(text), size: text.length });
const FORGED = {
  filename: 'core-9.0-py3-none-any.whl',
  project: 'core',
  version: '9.0',
  ...digestOf('forged'),
  metadata: digestOf(''),
};

/** Calls `after` with each attempt, once its runner has stored all that it will. */
function watching(simulation: ReturnType<typeof simulate>, after: (address: SealedAddress, task: Task) => unknown) {
  const perform = simulation.perform.bind(simulation);
  simulation.perform = async (address, task) => {
    const behaviour = await perform(address, task);
    await after(address, task);
    return behaviour;
  };
  return simulation;
}

async function keysIn({ context }: ReturnType<typeof simulate>, prefix: string) {
  const keys: string[] = [];
  for await (const { key } of context.work.list(prefix)) keys.push(key);
  return keys;
}

test('each attempt has a token of its own, which no task, summary or report gives away', async () => {
  const tokens: string[] = [];
  const simulation = watching(simulateInMemory(DEBUGGER), ({ token }) => tokens.push(token));
  const { id } = await simulation.run();
  const { seal } = await readPlan(simulation.context.work, id);
  const told = JSON.stringify([simulation.tasks, await loadSummary(simulation.context, id)]);
  const report = String((await simulation.context.work.get(workKeys.report(id)))?.body);
  await simulation.run({ noCache: true, publish: false });
  expect(new Set(tokens).size).toBe(14);
  expect([seal, ...tokens].filter((secret) => (told + report).includes(secret))).toEqual([]);
});

test("a runner's files are moved to the blobs, and one that its result does not name is dropped", async () => {
  const simulation = watching(simulate(SIMPLE), () => {});
  // The made-up runner stores a wheel, and its result then names none.
  simulation.behaviours.core = { bytes: 'unnamed', claims: { wheels: [] } };
  await simulation.run();
  expect(await keysIn(simulation, 'blobs/')).not.toContain(workKeys.blob(sha256('unnamed')));
  simulation.behaviours.core = { bytes: 'named' };
  await simulation.run({ noCache: true });
  expect(await keysIn(simulation, 'blobs/')).toContain(workKeys.blob(sha256('named')));
  expect((await keysIn(simulation, 'runs/')).filter((key) => /out\/(?!result)/.test(key))).toEqual([]);
});

test('a file with another hash than its name never becomes a blob, and the job is tried again', async () => {
  const simulation = watching(simulate(SIMPLE), async (address, { id, attempt }) => {
    const { work } = simulation.context;
    const key = workKeys.output(address, sha256('right'));
    if (id === 'core' && attempt === 1) await work.swap(key, (await work.get(key))?.version, 'wrong');
  });
  simulation.behaviours.core = { bytes: 'right' };
  const summary = await simulation.run();
  expect(summary.jobs[1].attempts.map(({ result }) => result?.failure)).toEqual([
    { code: 'infrastructure', message: expect.stringContaining(`not ${sha256('right')}`) },
    undefined,
  ]);
  expect(summary.published).toMatchObject([{ filename: CORE, sha256: sha256('right') }]);
});

test('a test or a fixture cannot hand a wheel to the run, nor vouch for one that it was not given', async () => {
  const simulation = simulate(DEBUGGER);
  simulation.behaviours.rules = { bytes: 'rules' };
  simulation.behaviours.models = { claims: { wheels: [FORGED] } };
  simulation.behaviours['torch[tag=old]'] = { claims: { wheels: [FORGED], installed: [sha256('rules')] } };
  simulation.behaviours.lint = { installs: () => false };
  const summary = await simulation.run();
  expect(simulation.task('torch[tag=new]').wheels.map(({ filename }) => filename)).toEqual([CORE]);
  expect([await simulation.listed(), summary.withheld]).toMatchObject([[CORE], [{ reason: 'No test installed it.' }]]);
});

/** Rewrites the result that the first attempt at `job` has left. */
function forging(job: string, forge: (left: RunnerResult) => RunnerResult) {
  const simulation = watching(simulate(SIMPLE), async (address, { id, attempt }) => {
    if (id !== job || attempt > 1) return;
    await updateRecord(simulation.context.work, workKeys.result(address), RunnerResult, (left) => forge(left!));
  });
  return simulation;
}

test('a wheel whose name is a path reaches no other job', async () => {
  const simulation = forging('core', (left) => {
    const wheels = left.outputs.wheels.map((wheel) => ({ ...wheel, filename: `../${wheel.filename}` }));
    return { ...left, outputs: { ...left.outputs, wheels } };
  });
  const summary = await simulation.run();
  expect(summary.jobs[1].attempts[0].result?.failure?.message).toContain("is not a wheel's name");
  expect(summary.published).toMatchObject([{ filename: CORE }]);
});

test('a job cannot give GPU minutes back', async () => {
  const simulation = forging('unit', (left) => ({ ...left, seconds: -6000, neverStarted: true }));
  const { result } = (await simulation.run()).jobs[2];
  expect([result?.seconds, result?.neverStarted]).toEqual([0, undefined]);
});

test('a run that breaks off between freezing a result and writing its progress shows that result', async () => {
  const simulation = simulateInMemory(SIMPLE);
  const runId = await simulation.start();
  simulation.wrap = (store) => ({
    ...store,
    async swap(key, ...rest) {
      const isFrozen = await store.head(workKeys.frozen({ runId, ordinal: 1, attempt: 1 }));
      if (key === workKeys.progress(runId) && isFrozen) throw new Error('killed');
      return store.swap(key, ...rest);
    },
  });
  await expect(simulation.drive(runId)).rejects.toThrow('killed');
  const summary = await simulation.conclude(runId, { ended: 'stopped' });
  expect(statuses(summary!).core).toBe('passed');
});

test('a job that was stopped is not compared with its last pass', async () => {
  const simulation = simulateInMemory(SIMPLE);
  await simulation.run();
  const ends = [];
  for (const fail of ['stopped', 'command'] as const) {
    simulation.behaviours.unit = { fail };
    ends.push((await simulation.run({ noCache: true })).jobs[2].sinceLastPass);
  }
  expect(ends).toEqual([undefined, expect.objectContaining({ runId: 'run-1' })]);
});

describe('a fixture that only a published wheel needs', () => {
  const jobs = (wheel = '', test = '') => `
fixtures:
  headers: { source: rules, compute: cpu-small, command: make }
  library: { needs: [headers], compute: cpu-small, command: make }
wheels:
  core: { source: core, needs: [library], ${wheel} }
tests:
  unit: { command: pytest, ${test} }
`;
  async function published(description: string) {
    const simulation = simulateInMemory(description);
    simulation.behaviours.library = { result: '{"abi": 1}' };
    expect((await simulation.run()).status).toBe('passed');
    return simulation;
  }

  test('is not made again without the cache, until a source of the wheel changes', async () => {
    const simulation = await published(jobs());
    const summary = await simulation.run({ noCache: true });
    expect([summary.status, simulation.started]).toEqual(['passed', ['prepare', 'unit']]);
    expect(summary.jobs[1]).toMatchObject({ status: 'cached', reason: expect.stringContaining('Not needed') });
    const plan = await readPlan(simulation.context.work, summary.id);
    await expect(repeatedTask(simulation.context, plan, summary.jobs[3])).rejects.toThrow('core needs library, which');

    simulation.contents.rules = 'edited';
    simulation.behaviours.core = { version: '2.0' };
    await simulation.run({ noCache: true });
    expect(simulation.started).toEqual(['prepare', 'headers', 'library', 'core', 'unit']);
  });

  test.each([
    ['a test needs it too', jobs('', 'needs: [core, library]')],
    ["the wheel's settings wait for its result", jobs("env: { ABI: '${{ Steps.library.Result.abi }}' }")],
  ])('is made if %s', async (_, description) => {
    const simulation = await published(description);
    await simulation.run({ noCache: true });
    expect(simulation.started).toEqual(['prepare', 'headers', 'library', 'unit']);
  });

  test('fails the wheel job if the wheel leaves the channel meanwhile, and nothing is built without it', async () => {
    const simulation = await published(jobs());
    const runId = await simulation.start({ noCache: true });
    simulation.wrap = (store) => ({
      ...store,
      async create(key, ...rest) {
        if (key === workKeys.frozen({ runId, ordinal: 2, attempt: 0 })) {
          for await (const build of simulation.channel().list('builds/')) await simulation.channel().delete(build.key);
        }
        return store.create(key, ...rest);
      },
    });
    const summary = await simulation.drive(runId);
    expect([statuses(summary).core, simulation.started]).toEqual(['failed', ['prepare']]);
    expect(summary.reason).toContain('needs library after all');
  });
});
