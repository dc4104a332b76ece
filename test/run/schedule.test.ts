import { conclude, loadSummary, recordLostTask, schedule } from '../../lib/run';
import { statuses } from '../support/simulation';
import { CORE, DEBUGGER, RULES, SIMPLE, simulate } from './pipelines';

const cells = (count: number, more = '') =>
  `tests:\n  unit: { matrix: { n: [${Array.from({ length: count }, (_, n) => n)}] }, command: pytest${more} }\n`;

const waveSizes = ({ tasks }) =>
  [...new Set(tasks.map(({ wave }) => wave))].map((number) => tasks.filter(({ wave }) => wave === number).length);

test('prepare goes first, wheels and fixtures side by side, then the tests', async () => {
  const simulation = simulate(DEBUGGER);
  expect((await simulation.run()).status).toBe('passed');
  expect(Object.fromEntries(simulation.tasks.map(({ id, wave }) => [id, wave]))).toEqual({
    prepare: 0,
    core: 1,
    rules: 1,
    models: 1,
    'torch[tag=old]': 2,
    'torch[tag=new]': 2,
    lint: 2,
  });
  expect(simulation.task('torch[tag=new]')).toMatchObject({
    gpu: true,
    settings: { image: expect.stringContaining('@sha256:') },
    wheels: [{ filename: CORE, module: 'core' }],
    fixtures: [{ job: 'models' }],
  });
  expect(await simulation.listed()).toEqual([CORE, RULES]);
});

test('a test waits even for a wheel that it does not need', async () => {
  const simulation = simulate(DEBUGGER.replace('source: core, module: core', 'source: core, needs: [rules]'));
  await simulation.run();
  expect(simulation.task('lint').wave).toBeGreaterThan(simulation.task('core').wave);
});

test('a failure skips what needs it, and its siblings run on', async () => {
  const simulation = simulate(DEBUGGER);
  simulation.behaviours.models = { fail: 'command' };
  const summary = await simulation.run();
  expect(statuses(summary)).toMatchObject({ models: 'failed', 'torch[tag=new]': 'skipped', lint: 'passed' });
  expect(summary).toMatchObject({ status: 'failed', reason: 'models failed: models went wrong.' });
});

test('when prepare fails, nothing else starts', async () => {
  const simulation = simulate(SIMPLE);
  simulation.behaviours.prepare = { fail: 'source' };
  const summary = await simulation.run();
  expect(summary.reason).toBe('prepare failed: prepare went wrong.');
  expect(statuses(summary)).toEqual({ core: 'skipped', unit: 'skipped' });
});

test('a build that leaves no result has failed, and its late pass changes nothing, now or in the next run', async () => {
  const simulation = simulate(SIMPLE);
  simulation.behaviours.unit = { die: true };
  const summary = await simulation.run();
  expect(summary.jobs[2].failure?.code).toBe('infrastructure');

  simulation.behaviours.unit = {};
  await simulation.perform({ runId: summary.id, wave: 2, ordinal: 2 }, simulation.task('unit'));
  expect((await schedule(simulation.context, { runId: summary.id, wave: 3 })).results[0].failure).toBeDefined();
  expect((await conclude(simulation.context, summary.id))?.status).toBe('failed');
  expect(await simulation.listed()).toEqual([]);
  await simulation.run();
  expect(simulation.started).toEqual(['prepare', 'unit']);
});

test('the cause of a lost build is kept, unless the build left a result after all', async () => {
  const simulation = simulate(SIMPLE);
  const runId = await simulation.start();
  const [prepare] = (await schedule(simulation.context, { runId, wave: 0 })).tasks;
  await simulation.perform({ runId, wave: 0, ordinal: 0 }, prepare);
  await recordLostTask(simulation.context, { runId, wave: 0, ordinal: 0 }, 'It exited with 1.');
  await schedule(simulation.context, { runId, wave: 1 });
  expect(statuses((await loadSummary(simulation.context, runId))!)).toEqual({ core: 'running', unit: 'waiting' });
  await recordLostTask(simulation.context, { runId, wave: 1, ordinal: 1 }, 'The quota is 0.');
  expect((await simulation.drive(runId)).reason).toBe('core failed: The quota is 0.');
});

test('retries rerun a failed test and mark it flaky, but not one that a guard refused', async () => {
  const simulation = simulate(cells(3, ', retries: 2'));
  simulation.behaviours['unit[n=0]'] = ({ attempt }) => (attempt < 3 ? { fail: 'tests-failed' } : {});
  simulation.behaviours['unit[n=1]'] = { fail: 'tests-failed' };
  simulation.behaviours['unit[n=2]'] = { fail: 'no-tests' };
  const { jobs } = await simulation.run();
  expect(
    jobs.slice(1).map(({ status, flaky, attempts, seconds }) => [status, flaky, attempts.length, seconds]),
  ).toEqual([
    ['passed', true, 3, 90],
    ['failed', false, 3, 90],
    ['failed', false, 1, 30],
  ]);
});

test('a wave holds 100 jobs at most', async () => {
  const simulation = simulate(cells(130));
  expect((await simulation.run()).status).toBe('passed');
  expect(waveSizes(simulation)).toEqual([1, 100, 30]);
});

test('a run with no room left in its history starts nothing more, and fails', async () => {
  const simulation = simulate(cells(5));
  const runId = await simulation.start();
  for (const wave of [0, 1, 2]) {
    const { tasks } = await schedule(simulation.context, { runId, wave }, { room: async (started) => 3 - started });
    for (const task of tasks) await simulation.perform({ runId, wave, ordinal: task.ordinal }, task);
  }
  const summary = await conclude(simulation.context, runId);
  expect(Object.values(statuses(summary!))).toEqual(['passed', 'passed', 'failed', 'failed', 'failed']);
  expect(summary?.jobs[5].reason).toMatch(/history is nearly full/);
});

describe('maxGpuMinutes', () => {
  test('jobs start only while their timeouts fit, and get back the minutes that others did not use', async () => {
    const simulation = simulate(`maxGpuMinutes: 25\n${cells(4, ', timeout: 10m')}`);
    const summary = await simulation.run();
    expect(waveSizes(simulation)).toEqual([1, 2, 2]);
    expect(summary.usage).toMatchObject({ gpuMinutes: 4, dollars: 0.205 });
  });

  test("a job that could exceed what is left is refused, and the stack's lower limit wins", async () => {
    const simulation = simulate(`maxGpuMinutes: 500\n${cells(2, ', timeout: 10m')}`);
    simulation.behaviours['unit[n=0]'] = { seconds: 361 };
    const { jobs } = await simulation.run({}, { maxGpuMinutes: 15 });
    expect(simulation.started).toEqual(['prepare', 'unit[n=0]']);
    expect(jobs[2].failure).toEqual({ code: 'budget', message: expect.stringMatching(/10 GPU minutes, and 8 of/) });
  });

  test('a retry that does not fit leaves the job with the failure that it had', async () => {
    const simulation = simulate(`maxGpuMinutes: 10\n${cells(1, ', timeout: 10m, retries: 1')}`);
    simulation.behaviours['unit[n=0]'] = { fail: 'tests-failed' };
    expect((await simulation.run()).jobs[1].failure).toEqual({
      code: 'tests-failed',
      message: expect.stringMatching(/went wrong\. It was not retried\..* 9 of maxGpuMinutes/),
    });
  });

  test('a lost build counts as its whole timeout', async () => {
    const simulation = simulate(`maxGpuMinutes: 15\n${cells(2, ', timeout: 10m')}`);
    simulation.behaviours['unit[n=0]'] = { die: true };
    expect((await simulation.run()).jobs[2].failure?.code).toBe('budget');
  });
});

describe('expressions', () => {
  const READER = `
fixtures:
  onnx: { command: generate }
tests:
  unit:
    needs: [onnx]
    env: { MODEL: "\${{ Steps.onnx.Result.models[1] }}", AT: "\${{ Sources.rules.Commit }} \${{ Execution.Channel }}" }
    command: pytest
`;

  test('read results, commits and the execution', async () => {
    const simulation = simulate(READER);
    simulation.behaviours.onnx = { result: '{"models": ["small", 4.0]}' };
    const { sources } = await simulation.run();
    expect(simulation.task('unit').settings.env).toEqual({ MODEL: '4.0', AT: `${sources.rules.commit} nightly` });
  });

  test.each([['{"models": []}'], [undefined]])(
    'fail the job before it starts when the result is %s',
    async (result) => {
      const simulation = simulate(READER);
      simulation.behaviours.onnx = { result };
      expect((await simulation.run()).jobs[2].failure?.code).toBe('bad-expression');
      expect(simulation.started).not.toContain('unit');
    },
  );
});

describe('fixtures that wrote one path', () => {
  const FIXTURES = 'fixtures:\n  onnx: { command: generate }\n  torch: { command: generate }\n';
  const USER = 'tests:\n  unit: { needs: [onnx, torch], command: pytest }\n';

  test.each([
    ['a test', FIXTURES + USER],
    ['nobody', FIXTURES],
  ])('fail the run, naming both, when %s needs them', async (_, jobs) => {
    const simulation = simulate(jobs);
    simulation.behaviours.onnx = { files: { 'repo/config': 'a' } };
    simulation.behaviours.torch = { files: { 'repo/config': 'b' } };
    const summary = await simulation.run();
    expect(summary).toMatchObject({ status: 'failed', reason: expect.stringMatching(/onnx and torch.*repo\/config/) });
    expect(simulation.started).not.toContain('unit');
  });

  test('do not clash when they wrote the same bytes', async () => {
    const simulation = simulate(FIXTURES + USER);
    simulation.behaviours.onnx = simulation.behaviours.torch = { files: { LICENSE: 'same' } };
    expect((await simulation.run()).status).toBe('passed');
  });
});
