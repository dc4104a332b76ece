import { rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { collect } from '../../../lib/engine/attempts';
import { forecast } from '../../../lib/engine/forecast';
import { draftPlan } from '../../../lib/plan/plan';
import { workKeys } from '../../../lib/records/layout';
import { type Simulation, statuses } from '../../support/simulation';
import { CORE, DAY, DEBUGGER, SIMPLE, simulate } from '../pipelines';

const NO_PUBLISH = { publish: false };

async function afterOneRun(jobs = DEBUGGER, input: object = NO_PUBLISH) {
  const simulation = simulate(jobs);
  const first = await simulation.run(input);
  const again = async (changes = {}, deployment = {}) => {
    await simulation.run({ ...input, ...changes }, deployment);
    return simulation.started.slice(1).sort();
  };
  return { simulation, first, again };
}

test('unchanged inputs start no job but prepare, and the saving is counted', async () => {
  const { simulation } = await afterOneRun();
  const summary = await simulation.run(NO_PUBLISH);
  expect(simulation.started).toEqual(['prepare']);
  expect(summary.status).toBe('passed');
  expect(summary.usage).toMatchObject({ gpuMinutes: 0, savedGpuMinutes: 3, cacheHits: 6 });
});

test('the order of keys in the file changes nothing', async () => {
  const { simulation, again } = await afterOneRun(
    DEBUGGER.replace('needs: [models, core]', '$&\n    env: { A: a, B: b }\n    hyperparameters: { x: 1, y: 2 }')
      .replace('tag: [old, new]', '$&, shard: [1, 2]')
      .replace('command: generate', '$&, matrix: { size: [small], opset: [17] }'),
  );
  const reversed = (value) =>
    typeof value === 'object' && !Array.isArray(value)
      ? Object.fromEntries(
          Object.entries(value)
            .map(([key, member]) => [key, reversed(member)])
            .reverse(),
        )
      : value;
  simulation.description = stringify(reversed(parse(simulation.description)));
  expect(await again()).toEqual([]);
});

test('a moved image tag reruns only its cell, and a changed source only what depends on it', async () => {
  const { simulation, again } = await afterOneRun();
  simulation.contents['nvcr.example/torch:new'] = 'moved';
  expect(await again()).toEqual(['torch[tag=new]']);
  simulation.contents.rules = 'edited';
  expect(await again()).toEqual(['lint', 'rules']);
});

test('a new timeout reruns only a job whose pass took longer', async () => {
  const simulation = simulate(SIMPLE.replace('pytest', 'pytest, timeout: 10m'));
  simulation.behaviours.unit = { seconds: 200 };
  await simulation.run();
  simulation.description = simulation.description.replace('10m', '4m');
  expect(statuses(await simulation.run()).unit).toBe('cached');
  simulation.description = simulation.description.replace('4m', '3m');
  expect(statuses(await simulation.run()).unit).toBe('passed');
});

test('a rotated secret reruns the job that has it', async () => {
  const { simulation, again } = await afterOneRun(SIMPLE.replace('pytest', 'pytest, secrets: { TOKEN: ci/token }'));
  simulation.contents['ci/token'] = 'second';
  expect(await again()).toEqual(['unit']);
});

test('the run id counts only where an expression names it, and `cache: false` always runs', async () => {
  const { again } = await afterOneRun(`${SIMPLE}
  named: { env: { RUN: "\${{ Execution.PipelineExecutionId }}" }, command: pytest }
  live: { cache: false, command: pytest }`);
  expect(await again()).toEqual(['live', 'named']);
});

test('a failed run, run again, repeats only what failed, and then publishes', async () => {
  const simulation = simulate(DEBUGGER);
  simulation.behaviours['torch[tag=old]'] = { fail: 'tests-failed' };
  await simulation.run();
  simulation.behaviours['torch[tag=old]'] = {};
  expect((await simulation.run()).published).toHaveLength(2);
  expect(simulation.started).toEqual(['prepare', 'torch[tag=old]']);
});

test('a failure without the cache takes back the earlier pass', async () => {
  const { simulation, again } = await afterOneRun(SIMPLE, {});
  simulation.behaviours.unit = { fail: 'tests-failed' };
  expect(await again({ noCache: true })).toEqual(['unit']);
  expect(await again()).toEqual(['unit']);
});

test.each([
  ['with the clock an hour fast', 3_600_000, {}],
  ['for a scheduled time in the future', 0, { scheduledTime: '2099-01-01T00:00:00Z' }],
])('a pass that was made %s is taken back by a later failure too', async (_, error, input) => {
  const simulation = simulate(SIMPLE);
  simulation.time += error;
  await simulation.run({ ...NO_PUBLISH, ...input });
  simulation.time -= error;
  expect(statuses(await simulation.run(NO_PUBLISH)).unit).toBe('cached');
  simulation.behaviours.unit = { fail: 'tests-failed' };
  await simulation.run({ ...NO_PUBLISH, noCache: true });
  expect(statuses(await simulation.run(NO_PUBLISH)).unit).toBe('failed');
});

test('a pass from a clock that was a year fast does not last for a year', async () => {
  const { simulation, again } = await afterOneRun(SIMPLE);
  simulation.time -= 365 * DAY;
  expect(await again()).toEqual(['core', 'unit']);
});

test('`cacheFor` sets the life of a pass, also of one that was made before', async () => {
  const { simulation, again } = await afterOneRun(SIMPLE);
  simulation.description = simulation.description.replace('pytest', 'pytest, cacheFor: 12h');
  simulation.time += 0.4 * DAY;
  expect(await again()).toEqual([]);
  simulation.time += 0.2 * DAY;
  expect(await again()).toEqual(['unit']);
});

test('`prepare` is asked for the files that jobs with no image hand to pip, and a change to one reruns its job', async () => {
  const { simulation, again } = await afterOneRun(`${SIMPLE}
  pinned: { matrix: { n: [1] }, env: { PIP_CONSTRAINT: "/pins/\${{ matrix.n }}.txt" }, command: pytest }
  boxed: { image: a, env: { PIP_CONSTRAINT: /etc/pip/constraint.txt }, command: pytest }`);
  expect(simulation.tasks[0]).toMatchObject({ hostFiles: ['/pins/1.txt'] });
  simulation.host = { files: { '/pins/1.txt': 'edited' } };
  expect(await again()).toEqual(['pinned[n=1]']);
});

test('a --cpu result never satisfies a GPU job', async () => {
  const simulation = simulate(DEBUGGER);
  expect((await simulation.run(NO_PUBLISH, { cpuOnly: true })).cpuOnly).toBe(true);
  expect(simulation.task('models').gpu).toBe(false);
  await simulation.run(NO_PUBLISH);
  expect(simulation.started).toEqual(['prepare', 'models', 'torch[tag=old]', 'torch[tag=new]']);
});

test('a pass lapses after seven days, and a hit does not extend it', async () => {
  const { simulation, again } = await afterOneRun(SIMPLE);
  simulation.time += 6.9 * DAY;
  expect(await again()).toEqual([]);
  simulation.time += 0.2 * DAY;
  expect(await again()).toEqual(['core', 'unit']);
});

test('reuse renews an old blob, and a missing blob or a damaged entry is a miss', async () => {
  const { simulation, first, again } = await afterOneRun(SIMPLE);
  const { cache } = simulation.task('core').keys;
  const blob = join(simulation.folder, workKeys.blob(first.jobs[1].result!.outputs.wheels[0].sha256));
  const longAgo = new Date(simulation.time - 29 * DAY);
  utimesSync(blob, longAgo, longAgo);
  expect(await again()).toEqual([]);
  expect(statSync(blob).mtimeMs).toBeGreaterThan(simulation.time - DAY);
  rmSync(blob);
  expect(await again()).toEqual(['core', 'unit']);
  writeFileSync(join(simulation.folder, workKeys.cache(cache)), '{"form');
  expect(await again()).toEqual(['core', 'unit']);
  expect(await again()).toEqual([]);
});

test('a blob that was cut short is fetched from the channel again', async () => {
  const { simulation, first, again } = await afterOneRun(SIMPLE, {});
  const { sha256, size } = first.published[0];
  const blob = join(simulation.folder, workKeys.blob(sha256));
  writeFileSync(blob, '');
  expect(await again()).toEqual([]);
  expect(statSync(blob).size).toBe(size);
});

test('a failure under `cache: false` takes back the pass from before', async () => {
  const { simulation, again } = await afterOneRun(SIMPLE);
  const original = simulation.description;
  simulation.description = original.replace('pytest', 'pytest, cache: false');
  simulation.behaviours.unit = { fail: 'tests-failed' };
  await again();
  simulation.description = original;
  expect(await again()).toEqual(['unit']);
});

test('a published wheel is tested as published once the cache has lapsed, so its name never clashes', async () => {
  const { simulation, first } = await afterOneRun(SIMPLE, {});
  simulation.time += 40 * DAY;
  rmSync(join(simulation.folder, 'blobs'), { recursive: true });
  const summary = await simulation.run();
  expect(statuses(summary)).toEqual({ core: 'cached', unit: 'passed' });
  const { sha256 } = first.published[0];
  expect(summary.published).toMatchObject([{ filename: CORE, sha256 }]);
  expect(await simulation.context.work.head(workKeys.blob(sha256))).toBeDefined();
});

test('each of two cells that built the very same file finds it in the channel', async () => {
  const simulation = simulate(SIMPLE.replace('source: core', 'source: core, matrix: { py: [old, new] }'));
  simulation.behaviours['core[py=old]'] = simulation.behaviours['core[py=new]'] = { bytes: 'pure' };
  expect((await simulation.run()).published).toHaveLength(1);
  for (const input of [{ noCache: true }, { noCache: true, from: 'nightly@latest' }]) {
    const summary = await simulation.run(input);
    expect(statuses(summary)).toEqual({ 'core[py=old]': 'cached', 'core[py=new]': 'cached', unit: 'passed' });
  }
});

async function forecastOf(simulation: Simulation) {
  const { context } = simulation;
  const plan = await draftPlan(context, { runId: 'draft', deployment: simulation.deployment(), input: NO_PUBLISH });
  const address = { runId: 'draft', attempt: 1, ordinal: 0, token: 'draft' };
  return forecast(context, plan, async (task) => {
    await simulation.perform(address, task);
    return (await collect(context, address, task))!.result;
  });
}

test('a forecast fails a job that could never fit the budget, and skips what needs it', async () => {
  const jobs = await forecastOf(
    simulate(
      'maxGpuMinutes: 30\nfixtures:\n  onnx: { command: generate }\ntests:\n  unit: { needs: [onnx], command: pytest }',
    ),
  );
  expect(jobs).toMatchObject([
    { id: 'onnx', action: 'failed', reason: expect.stringContaining('60 GPU minutes, and 30 of') },
    { id: 'unit', action: 'skipped' },
  ]);
});

test('a forecast tells what would run and which input changed', async () => {
  const { simulation } = await afterOneRun();
  simulation.contents.rules = 'edited';
  simulation.contents['nvcr.example/torch:new'] = 'moved';
  const jobs = await forecastOf(simulation);
  expect(
    Object.fromEntries(jobs.filter(({ action }) => action === 'run').map(({ id, reason }) => [id, reason])),
  ).toEqual({
    rules: 'Changed: source rules.',
    'torch[tag=new]': 'Changed: image.',
    lint: 'It depends on the output of rules, which has to run first.',
  });
  expect(jobs.filter(({ action }) => action === 'cached')).toHaveLength(3);
});
