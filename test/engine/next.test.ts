import { Channel } from '../../lib/channel/channel';
import { next, park } from '../../lib/engine/next';
import { loadSummary } from '../../lib/engine/summarise';
import { workKeys } from '../../lib/records/layout';
import { faultyStore } from '../support/faults';
import { Clock } from '../support/lanes';
import { type Behaviour, type Simulation, statuses } from '../support/simulation';
import { CORE, DEBUGGER, RULES, SIMPLE, simulateInMemory as simulate } from './pipelines';

const cells = (count: number, more = '') =>
  `tests:\n  unit: { matrix: { n: [${Array.from({ length: count }, (_, n) => n)}] }, command: pytest${more} }\n`;

/** Runs on lanes side by side, and gives the second at which each job's first attempt started. Each takes 30. */
async function onLanes(simulation: Simulation, lanes: number, options?: Parameters<Simulation['timed']>[2]) {
  const runId = await simulation.start();
  const run = await simulation.timed(runId, lanes, options);
  const starts = Object.fromEntries(run.spans.toReversed().map(({ id, start }) => [id, start]));
  return { ...run, starts, summary: (await simulation.conclude(runId))! };
}

const firstAttempts =
  (...behaviours: Behaviour[]) =>
  ({ attempt }: { attempt: number }) =>
    behaviours[attempt - 1] ?? {};

test('a job starts as soon as its needs have ended, whatever else is under way', async () => {
  const simulation = simulate(DEBUGGER);
  simulation.behaviours.models = { seconds: 100 };
  const { starts, summary, parksTimedOut } = await onLanes(simulation, 4);
  expect([summary.status, parksTimedOut]).toEqual(['passed', 0]);
  expect(starts).toEqual({
    prepare: 0,
    core: 30,
    rules: 30,
    models: 30,
    lint: 60,
    'torch[tag=old]': 130,
    'torch[tag=new]': 130,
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
  expect((await onLanes(simulation, 4)).starts).toMatchObject({ rules: 30, core: 60, lint: 90 });
});

test('wheels, and what they need, get a lane before other fixtures', async () => {
  const simulation = simulate(`
fixtures:
  models: { command: generate, compute: cpu-medium }
  tables: { command: generate, compute: cpu-medium }
wheels:
  core: { source: core, needs: [tables] }`);
  await simulation.run();
  expect(simulation.started).toEqual(['prepare', 'tables', 'core', 'models']);
});

test('a machine whose attempts queue does not take every lane while other work waits', async () => {
  const simulation = simulate(`${cells(8)}  lint: { compute: cpu-small, command: pytest }`);
  expect((await onLanes(simulation, 3)).starts.lint).toBe(30);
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

describe('a turn', () => {
  async function begin(jobs = SIMPLE) {
    const simulation = simulate(jobs);
    const runId = await simulation.start();
    const woken: string[] = [];
    const wake = (token: string) => void woken.push(token);
    const ask = (lane: number, turn: number, options = {}) =>
      next(simulation.context, { runId, lane, turn }, { wake, ...options });
    const work = async (lane: number, turn: number) => {
      const answer = await ask(lane, turn);
      if (answer.action !== 'start') throw new Error(`Lane ${lane} was told: ${answer.action}`);
      await simulation.perform(answer.address, answer.task);
      return answer;
    };
    const parkLane = (lane: number, turn: number) =>
      park(simulation.context, { runId, lane, turn }, `token ${lane}`, { wake });
    return { simulation, runId, woken, ask, work, parkLane };
  }

  test('gets the same answer whenever it is asked again, and changes nothing', async () => {
    const { simulation, runId, ask, work } = await begin();
    const answers = [await work(0, 0), await ask(1, 0), await work(0, 1), await work(0, 2)];
    const progress = () => simulation.context.work.get(workKeys.progress(runId));
    const before = await progress();
    expect([await ask(0, 0), await ask(1, 0), await ask(0, 1), await ask(0, 2)]).toEqual(answers);
    expect(await progress()).toBe(before);
    expect(statuses((await loadSummary(simulation.context, runId))!)).toEqual({ core: 'passed', unit: 'running' });
  });

  test('wakes as many parked lanes as there is work for, until they have come back', async () => {
    const { woken, ask, work, parkLane } = await begin(DEBUGGER);
    await work(0, 0);
    for (const lane of [1, 2, 3, 4]) {
      expect(await ask(lane, 0)).toEqual({ action: 'idle', seconds: 300 });
      await parkLane(lane, 0);
    }
    expect(woken).toEqual([]);
    await work(0, 1);
    expect(woken.splice(0)).toEqual(['token 1', 'token 2']);
    await work(2, 1);
    expect(woken).toEqual(['token 1']);
  });

  test('wakes a lane at once that parks after work has come', async () => {
    const { woken, ask, work, parkLane } = await begin(DEBUGGER);
    await work(0, 0);
    await ask(1, 0);
    await work(0, 1);
    await parkLane(1, 0);
    expect(woken).toEqual(['token 1']);
  });

  test('caches a pass at once, so a run that is killed afterwards has not wasted it', async () => {
    const { simulation, ask, work } = await begin(DEBUGGER);
    await work(0, 0);
    await work(0, 1);
    await ask(1, 0);
    await ask(0, 2);
    expect(statuses(await simulation.run())).toMatchObject({ core: 'cached', rules: 'passed' });
  });

  test('never reads a result that comes after it, in this run or the next', async () => {
    const { simulation, runId, ask, work } = await begin();
    await work(0, 0);
    await work(0, 1);
    const late = await ask(0, 2);
    const explainLoss = () => ({ message: 'The quota is 0.', kind: 'no-quota' });
    expect(await ask(0, 3, { explainLoss })).toEqual({ action: 'done' });
    if (late.action === 'start') await simulation.perform(late.address, late.task);
    await ask(0, 3);
    expect((await simulation.conclude(runId))?.reason).toBe('unit failed: The quota is 0.');
    expect(await simulation.listed()).toEqual([]);
    await simulation.run();
    expect(simulation.started).toEqual(['prepare', 'unit']);
  });

  test('goes by the result of a build that ended badly, if it left one', async () => {
    const { ask, work } = await begin();
    await work(0, 0);
    const explainLoss = () => ({ message: 'It exited with 1.' });
    expect(await ask(0, 1, { explainLoss })).toMatchObject({ task: { id: 'core' } });
  });

  test('makes no more store requests in a large run than in a small one', async () => {
    const mostRequests = async (count: number) => {
      const simulation = simulate(`wheels: { core: { source: core } }\n${cells(count)}`);
      const runId = await simulation.start();
      let [requests, most] = [0, 0];
      simulation.wrap = (store) => faultyStore(store, ({ phase }) => phase === 'before' && requests++);
      await simulation.timed(runId, 1, {
        async deliver(step) {
          requests = 0;
          const answer = await step(simulation.context);
          most = Math.max(most, requests);
          return answer;
        },
      });
      return most;
    };
    expect(await mostRequests(120)).toBe(await mostRequests(30));
  });
});

test('a lost wake-up costs only time', async () => {
  const { summary, parksTimedOut } = await onLanes(simulate(DEBUGGER), 4, { losesWakeUp: () => true });
  expect(summary.published).toHaveLength(2);
  expect(parksTimedOut).toBeGreaterThan(0);
});

describe('an infrastructure failure', () => {
  test.each(['prepare', 'core', 'models', 'lint'])('of %s is followed by two more attempts', async (id) => {
    const simulation = simulate(DEBUGGER);
    simulation.behaviours[id] = firstAttempts({ die: true }, { fail: 'infrastructure' });
    const summary = await simulation.run();
    expect(summary.published).toHaveLength(2);
    expect(summary.jobs.find((job) => job.id === id)).toMatchObject({
      flaky: false,
      reason: 'It passed on attempt 3, after an infrastructure failure.',
    });
  });

  test('is not followed by a third', async () => {
    const simulation = simulate(SIMPLE);
    simulation.behaviours.core = { die: true };
    expect((await simulation.run()).jobs[1].failure?.code).toBe('infrastructure');
    expect(simulation.started).toEqual(['prepare', 'core', 'core', 'core']);
  });

  test("does not use up a job's retries", async () => {
    const simulation = simulate(cells(1, ', retries: 1'));
    simulation.behaviours['unit[n=0]'] = firstAttempts({ die: true }, { fail: 'tests-failed' }, { die: true });
    expect((await simulation.run()).jobs[1]).toMatchObject({ status: 'passed', flaky: true });
  });

  test('is final after a quota of 0, whatever the retries', async () => {
    const simulation = simulate(cells(1, ', retries: 3'));
    simulation.behaviours['unit[n=0]'] = { loss: { message: 'The quota is 0.', seconds: 0, kind: 'no-quota' } };
    expect((await onLanes(simulation, 1)).summary.jobs[1]).toMatchObject({ status: 'failed', attempts: [{}] });
  });
});

describe('a machine that has no place for an attempt', () => {
  const CROWDED: Behaviour = { seconds: 1, loss: { message: 'The queue is full.', seconds: 0, kind: 'crowded' } };

  test("makes the job wait while the run's own attempts hold the places", async () => {
    const simulation = simulate(cells(12));
    const clock = new Clock();
    let freeAt = 0;
    for (let n = 0; n < 12; n++) {
      simulation.behaviours[`unit[n=${n}]`] = () => {
        if (clock.seconds < freeAt) return CROWDED;
        freeAt = clock.seconds + 3600;
        return { seconds: 3600 };
      };
    }
    const { summary, spans } = await onLanes(simulation, 8, { clock });
    expect(summary.status).toBe('passed');
    expect(summary.jobs.map(({ attempts, reason }) => [attempts.length, reason])).toEqual(
      Array(13).fill([1, undefined]),
    );
    // Seven at first, and then one now and then, to see whether the machine has more places by now.
    expect(spans.length - 13).toBe(9);
  });

  test("costs the job no attempt if the run's own has ended before the refusal is reported", async () => {
    const simulation = simulate(cells(2));
    simulation.behaviours['unit[n=0]'] = { seconds: 10 };
    simulation.behaviours['unit[n=1]'] = firstAttempts({ ...CROWDED, seconds: 20 });
    const { summary } = await onLanes(simulation, 2);
    expect(summary.jobs[2]).toMatchObject({ status: 'passed', attempts: [{}], reason: undefined });
  });

  test('fails the job in the end if others hold them', async () => {
    const simulation = simulate(cells(3));
    for (let n = 0; n < 3; n++) simulation.behaviours[`unit[n=${n}]`] = CROWDED;
    const { jobs } = (await onLanes(simulation, 3)).summary;
    expect(jobs.slice(1).map(({ attempts, reason }) => [attempts.length, reason])).toEqual(
      Array(3).fill([3, 'The queue is full.']),
    );
  });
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

test('a run with no room left in its history starts nothing more, and fails', async () => {
  const { summary } = await onLanes(simulate(cells(5)), 1, { hasRoom: async (turns) => turns < 3 });
  expect(Object.values(statuses(summary))).toEqual(['passed', 'passed', 'failed', 'failed', 'failed']);
  expect(summary.jobs[5].reason).toMatch(/history is nearly full/);
});

describe('maxGpuMinutes', () => {
  test('jobs start only while their timeouts fit, and get back the minutes that others did not use', async () => {
    const simulation = simulate(`maxGpuMinutes: 25\n${cells(4, ', timeout: 10m')}`);
    const { starts, summary } = await onLanes(simulation, 4);
    expect(Object.values(starts).sort()).toEqual([0, 30, 30, 60, 60]);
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
    const { jobs } = await simulation.run();
    expect(simulation.started).toEqual(['prepare', 'unit[n=0]']);
    expect(jobs[1].failure).toEqual({ code: 'infrastructure', message: expect.stringContaining('It was not retried') });
    expect(jobs[2].failure?.code).toBe('budget');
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

describe('a fleet in a local run', () => {
  const ON_FLEET = SIMPLE.replace('command: pytest', 'command: pytest, compute: h100');

  test('gets the GPUs that are there', async () => {
    const simulation = simulate(ON_FLEET);
    simulation.host = { gpu: 'NVIDIA L4' };
    expect((await simulation.run()).cpuOnly).toBe(false);
    expect(simulation.task('unit').gpu).toBe(true);
  });

  test('counts as --cpu where there is none', async () => {
    const simulation = simulate(ON_FLEET);
    expect((await simulation.run()).cpuOnly).toBe(true);
    expect(simulation.task('unit').gpu).toBe(false);
    expect(await new Channel(simulation.channel()).list()).toMatchObject([{ testing: 'cpu-only' }]);
  });
});

test('the cost names the machines that it leaves out', async () => {
  const simulation = simulate(SIMPLE.replace('command: pytest', 'command: pytest, compute: gpu-large'));
  const { usage } = await simulation.run({}, { host: 'aws' });
  expect(usage).toMatchObject({ gpuMinutes: 1, dollars: 0.015, unpriced: ['gpu-large'] });
});

describe('a wheel with kernels for sm_90 alone', () => {
  function run(settings: string, deployment = {}) {
    const simulation = simulate(SIMPLE.replace('command: pytest', `command: pytest${settings}`));
    simulation.behaviours.core = { audit: { kernels: [['sm_90']] } };
    return simulation.run({}, { host: 'aws', ...deployment });
  }

  test("is refused before its test's machine starts, which has an 8.6", async () => {
    expect((await run('')).jobs[2]).toMatchObject({
      attempts: [],
      failure: { code: 'unsupported-gpu', message: expect.stringMatching(/A10G.* 8\.6: they are built for 9\.0/) },
    });
  });

  test.each([
    ['the test allows it', ', allow: [unsupported-gpu]', {}],
    ['the GPU is not known beforehand', ', compute: gpu-large', {}],
    ['the test has no GPU', ', compute: cpu-small', {}],
    ['the run does without', '', { cpuOnly: true }],
  ])('is tested where %s', async (_, settings, deployment) => {
    expect((await run(settings, deployment)).status).toBe('passed');
  });
});

describe('a test with no image on Batch, where that gives glibc 2.34', () => {
  const batchComputes = {
    own: { type: 'g6.xlarge', architecture: 'x86_64' as const, vcpus: 4, memoryGib: 16, glibc: 34 },
  };
  async function run(behaviour: Behaviour, settings = '') {
    const simulation = simulate(SIMPLE.replace('command: pytest', `command: pytest, compute: own${settings}`));
    simulation.behaviours.core = behaviour;
    const { jobs } = await simulation.run({}, { host: 'aws', batchComputes });
    return { job: jobs[2]!, task: simulation.tasks.at(-1) };
  }

  test.each<Behaviour>([
    { tag: 'cp312-cp312-manylinux_2_38_x86_64' },
    { tag: 'cp312-cp312-linux_x86_64', audit: { platformTag: 'manylinux_2_38_x86_64' } },
  ])('is refused before its machine starts, for the wheel %j', async (wheel) => {
    const failure = { code: 'install', message: expect.stringMatching(/needs glibc 2\.38.* has 2\.34 on own/) };
    expect((await run(wheel)).job).toMatchObject({ attempts: [], failure });
    expect((await run(wheel, ', image: example.com/new:1')).job.status).toBe('passed');
  });

  test('is not troubled by an sdist beside the wheel', async () => {
    const description =
      'wheels: { core: { source: core, sdist: true } }\ntests: { unit: { command: x, compute: own } }';
    expect((await simulate(description).run({}, { host: 'aws', batchComputes })).published).toHaveLength(2);
  });

  test('gets the Python that its wheel was built for', async () => {
    const { job, task } = await run({ tag: 'cp38-cp38-manylinux_2_34_x86_64' });
    expect([job.status, task]).toMatchObject(['passed', { settings: { python: '3.8' } }]);
  });
});
