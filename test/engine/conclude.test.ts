import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Channel } from '../../lib/channel/channel';
import { workKeys } from '../../lib/records/layout';
import { faultyStore } from '../support/faults';
import { type Simulation, statuses } from '../support/simulation';
import { CORE, DAY, DEBUGGER, RULES, SIMPLE, simulate } from './pipelines';

async function runUpToConclude(simulation: Simulation) {
  const runId = await simulation.start();
  await simulation.timed(runId, 1);
  return runId;
}

test('a release records its commits and the tests that installed each wheel', async () => {
  const simulation = simulate(DEBUGGER);
  const summary = await simulation.run();
  expect(summary.install).toEqual([
    'pip install --force-reinstall --no-index -f https://nightly.example/simple/core/ -f https://nightly.example/simple/rules/ core==1.0 rules==1.0',
  ]);
  const release = await new Channel(simulation.channel()).findRelease('latest');
  expect(Object.fromEntries(release.wheels.map(({ filename, testedBy }) => [filename, testedBy]))).toEqual({
    [CORE]: ['torch[tag=old]', 'torch[tag=new]'],
    [RULES]: ['lint'],
  });
  expect(release.provenance).toMatchObject({ runId: summary.id, commits: { core: summary.sources.core.commit } });
  expect(readFileSync(join(simulation.folder, workKeys.report(summary.id)), 'utf8')).toContain(CORE);
});

test('what the audit and the tests saw reaches the release and the summary, also when it is reused', async () => {
  const simulation = simulate(SIMPLE);
  const audit = { platformTag: 'manylinux_2_28_x86_64', kernels: [['sm_86']] };
  const use = { imported: true, loaded: ['core/_C.so'], neverLoaded: ['core/_spare.so'] };
  const warnings = [{ code: 'mostly-skipped', message: '3 of 4 tests were skipped on a GPU.' }];
  const gpu = { model: 'NVIDIA A10G', count: 1, driver: '580.65' };
  simulation.behaviours.core = { audit };
  simulation.behaviours.unit = ({ wheels: [{ sha256, filename }] }) => ({
    seen: { gpu, warnings, wheelUse: [{ sha256, filename, ...use }] },
  });
  const evidence = [{ job: 'unit', gpu: { model: 'NVIDIA A10G', capability: '8.6', driver: '580.65' }, use }];
  for (const status of ['passed', 'cached']) {
    const { jobs, published } = await simulation.run({}, { host: 'aws' });
    expect(jobs[2]).toMatchObject({ status, result: { warnings } });
    expect(published).toMatchObject([{ audit, evidence }]);
    expect((await new Channel(simulation.channel()).findRelease('latest')).wheels).toMatchObject([{ audit, evidence }]);
  }
  const { jobs } = await simulation.run({ noCache: true }, { host: 'aws' });
  expect(jobs[1]).toMatchObject({ origin: 'channel', result: { outputs: { wheels: [{ audit }] } } });
});

test('a run in which everything was cached says that nothing is new, and how old the passes are', async () => {
  const simulation = simulate(SIMPLE);
  const first = await simulation.run();
  expect([first.nothingNew, first.oldestPassAt]).toEqual([false, undefined]);
  simulation.time += 3 * DAY;
  expect(await simulation.run()).toMatchObject({ nothingNew: true, oldestPassAt: first.jobs[1].result?.startedAt });
});

test('a run that reports a yanked wheel as published warns of it', async () => {
  const simulation = simulate(SIMPLE);
  await simulation.run();
  await new Channel(simulation.channel()).yank([CORE], { reason: 'It leaks.' });
  expect((await simulation.run()).warnings).toEqual([expect.stringMatching(/core-1.0.*yanked.*It leaks/)]);
});

test('every index that the summary names exists, also when all the wheels go to variants', async () => {
  const variants = 'source: core, matrix: { cuda: [121, 124] }, index: "cu${{ matrix.cuda }}"';
  const simulation = simulate(SIMPLE.replace('source: core', () => variants));
  const { indexUrl, published } = await simulation.run();
  for (const url of [indexUrl, ...published.map((wheel) => wheel.indexUrl)]) {
    expect(await simulation.channel().head(`${new URL(url!).pathname.slice(1)}index.html`)).toBeDefined();
  }
});

test('a channel that has only the URL of its private bucket says how to reach it', async () => {
  const simulation = simulate(SIMPLE);
  const { location } = simulation.deployment().channels.nightly;
  const warningsWith = async (indexUrl: string) =>
    (await simulation.run({}, { channels: { nightly: { location, indexUrl } } })).warnings;
  expect(await warningsWith('https://wheels.s3.us-east-1.amazonaws.com/simple/')).toEqual([
    expect.stringContaining(`"gpu-wheels serve ${location}"`),
  ]);
  expect(await warningsWith('https://d111.cloudfront.net/simple/')).toEqual([]);
});

test('one failed test keeps every wheel out, even those that it did not install', async () => {
  const simulation = simulate(DEBUGGER);
  simulation.behaviours.lint = { fail: 'tests-failed' };
  expect(await simulation.run()).toMatchObject({ status: 'failed', published: [] });
  expect(await simulation.listed()).toEqual([]);
});

test('a wheel that no test installed is withheld', async () => {
  const simulation = simulate(DEBUGGER);
  simulation.behaviours.lint = { installs: () => false };
  expect((await simulation.run()).withheld).toEqual([{ filename: RULES, reason: 'No test installed it.' }]);
  expect(await simulation.listed()).toEqual([CORE]);
});

describe('an optional job that fails', () => {
  test.each([
    ['in its tests', { fail: 'tests-failed' }],
    ['before it installed anything', { die: true }],
  ] as const)('%s withholds only the wheels that it tests', async (_, behaviour) => {
    const simulation = simulate(`${DEBUGGER}  edge: { needs: [rules], optional: true, command: pytest }`);
    simulation.behaviours.edge = behaviour;
    expect(await simulation.run()).toMatchObject({
      status: 'passed',
      withheld: [{ filename: RULES, reason: 'The optional test edge failed.' }],
    });
    expect(await simulation.listed()).toEqual([CORE]);
  });

  test('and so has an optional test skipped, withholds the wheels that the test was for', async () => {
    const simulation = simulate(`${SIMPLE.replace('command: pytest', 'command: pytest, compute: cpu-small')}
  kernels: { needs: [core, models], optional: true, command: pytest }
fixtures:
  models: { optional: true, command: generate }`);
    simulation.behaviours.models = { fail: 'command' };
    expect(await simulation.run()).toMatchObject({
      status: 'passed',
      withheld: [{ filename: CORE, reason: 'The optional test kernels did not run. It needs models, which failed.' }],
    });
    expect(await simulation.listed()).toEqual([]);
  });

  test('for lack of GPU minutes, without starting, withholds the wheels that it was to test', async () => {
    const edge = '  edge: { needs: [rules], optional: true, timeout: 9h, command: pytest }';
    const summary = await simulate(`${DEBUGGER}${edge}\nmaxGpuMinutes: 300`).run();
    expect(summary.jobs.at(-1)?.failure?.code).toBe('budget');
    expect(summary).toMatchObject({
      withheld: [{ filename: RULES, reason: 'The optional test edge failed.' }],
      published: [{ filename: CORE }],
    });
  });

  test('withholds only the wheel that it builds: a test of all wheels goes on with the others', async () => {
    const simulation = simulate(SIMPLE.replace('wheels:', 'wheels:\n  rules: { source: rules, optional: true }'));
    simulation.behaviours.rules = { fail: 'command' };
    const summary = await simulation.run();
    expect(statuses(summary)).toEqual({ rules: 'failed', core: 'passed', unit: 'passed' });
    expect(summary.withheld).toEqual([{ filename: 'rules-*.whl', reason: 'The optional job rules built no wheel.' }]);
    expect(await simulation.listed()).toEqual([CORE]);
  });

  test('fails the run when it leaves a required test with nothing to test', async () => {
    const simulation = simulate(SIMPLE.replace('{ source: core }', '{ source: core, optional: true }'));
    simulation.behaviours.core = { fail: 'command' };
    expect((await simulation.run()).reason).toBe('unit is not optional and did not run. It needs core, which failed.');
  });
});

describe('before any test starts', () => {
  test('a name that other bytes own is refused, and stamping is suggested', async () => {
    const simulation = simulate(SIMPLE);
    await simulation.run();
    simulation.contents.core = 'edited';
    expect((await simulation.run()).reason).toMatch(/core-1.0-py3-none-any.whl.*channels.nightly.stamp/s);
    expect(simulation.started).toEqual(['prepare', 'core']);
    expect(statuses(await simulation.run())).toEqual({ core: 'failed', unit: 'skipped' });
    expect(statuses(await simulation.run({ publish: false }))).toEqual({ core: 'cached', unit: 'passed' });
  });

  test('a pin that the stamp of another wheel has broken is refused, if a test installs both', async () => {
    const run = (tests: string) => {
      const wheels = 'wheels:\n  rules: { source: rules }\n  core: { source: core }';
      const simulation = simulate(`${wheels}\ntests:\n  ${tests}\nchannels:\n  nightly: { stamp: dev }`);
      simulation.behaviours.rules = { requires: 'core==1.0' };
      return simulation.run();
    };
    const together = await run('unit: { command: pytest }');
    expect(statuses(together)).toEqual({ rules: 'failed', core: 'passed', unit: 'skipped' });
    expect(together.reason).toMatch(/requires core==1.0, but .* "needs"/);
    const apart = await run('a: { needs: [core], command: pytest }\n  b: { needs: [rules], command: pytest }');
    expect(apart.published).toHaveLength(2);
  });

  test('stable refuses a pre-release', async () => {
    const simulation = simulate(SIMPLE);
    simulation.behaviours.core = { version: '1.0rc1' };
    expect((await simulation.run({ channel: 'stable' })).reason).toMatch(/pre-release, which the channel stable/);
    expect(simulation.started).toEqual(['prepare', 'core']);
  });

  test('a cell that is rebuilt may not take the name of a later cell that is cached', async () => {
    const simulation = simulate(SIMPLE.replace('source: core', 'source: core, matrix: { cuda: [121, 124] }'));
    simulation.behaviours['core[cuda=121]'] = { fail: 'command' };
    await simulation.run();
    simulation.behaviours['core[cuda=121]'] = {};
    expect((await simulation.run()).reason).toMatch(/core\[cuda=124\] and core\[cuda=121\] both built/);
    expect(simulation.started).toEqual(['prepare', 'core[cuda=121]']);
  });

  test('two cells that give one name different bytes are refused, unless each has its own index', async () => {
    const matrix = 'source: core, matrix: { cuda: [121, 124] }';
    const clashing = simulate(SIMPLE.replace('source: core', matrix));
    expect((await clashing.run()).reason).toMatch(/core\[cuda=121\] and core\[cuda=124\] both built/);
    const apart = simulate(SIMPLE.replace('source: core', () => `${matrix}, index: "cu\${{ matrix.cuda }}"`));
    expect((await apart.run()).published.map(({ indexUrl }) => indexUrl)).toEqual([
      'https://nightly.example/cu121/simple/',
      'https://nightly.example/cu124/simple/',
    ]);
  });
});

test('with a stamp, each commit publishes a new wheel and an unchanged one does not', async () => {
  const simulation = simulate(`${SIMPLE}channels:\n  nightly: { stamp: dev }`);
  await simulation.run();
  await simulation.run({ noCache: true });
  expect(await simulation.listed()).toHaveLength(1);
  simulation.contents.core = 'edited';
  await simulation.run();
  expect(await simulation.listed()).toHaveLength(2);
  await simulation.run({ channel: 'stable' });
  expect(await simulation.listed('stable')).toEqual([CORE]);
});

test.each([
  ['the wheel that it needs', 'needs: [rules]'],
  ['a fixture that its need is made from', 'needs: [packed]'],
  ['a source whose commit it reads', 'env: { RULES: "${{ Sources.rules.Commit }}" }'],
])('a commit to %s gives a stamped wheel a new name', async (_, link) => {
  const simulation = simulate(`
wheels:
  core: { source: core, ${link} }
  rules: { source: rules }
fixtures:
  tables: { source: rules, command: generate }
  packed: { needs: [tables], command: pack }
tests:
  unit: { command: pytest }
channels:
  nightly: { stamp: dev }`);
  simulation.behaviours.packed = ({ fixtures }) => ({ files: { packed: fixtures[0].manifest.sha256 } });
  await simulation.run();
  simulation.contents.rules = 'edited';
  expect((await simulation.run()).reason).toBeUndefined();
  expect(simulation.task('core').stamp).toEqual(simulation.task('rules').stamp);
  expect(await simulation.listed()).toHaveLength(4);
});

describe.each(['dev', 'local'])('with a %s stamp', (stamp) => {
  async function afterAnEdit(source: string) {
    const simulation = simulate(`${SIMPLE}channels:\n  nightly: { stamp: ${stamp} }`);
    simulation.description = simulation.description.replace('url: https://git.example/core.git', source);
    const publish = async (content: string) => {
      simulation.contents.core = content;
      simulation.time += 60_000;
      return (await simulation.run()).published[0].filename;
    };
    return { simulation, publish, first: await publish('first'), second: await publish('second') };
  }

  test('files that are changed back get a version above the change, once', async () => {
    const { simulation, publish, first, second } = await afterAnEdit('path: core');
    const third = await publish('first');
    expect(await simulation.listed()).toEqual([first, second, third]);
    expect(await publish('first')).toBe(third);
    expect(simulation.started).toEqual(['prepare']);
  });

  test('a build whose name was taken gets a new one from a commit that changes none of its files', async () => {
    const { simulation } = await afterAnEdit('url: https://git.example/core.git, paths: [src]');
    simulation.description = simulation.description.replace('{ source: core }', '{ source: core, env: { OPT: on } }');
    expect((await simulation.run()).reason).toMatch(/a new commit gets a new name/);
    simulation.emptyCommits++;
    expect((await simulation.run()).status).toBe('passed');
    simulation.emptyCommits++;
    await simulation.run();
    expect(await simulation.listed()).toHaveLength(3);
  });
});

test('a version below the newest is published with a warning', async () => {
  const simulation = simulate(SIMPLE);
  await simulation.run();
  simulation.contents.core = 'edited';
  simulation.behaviours.core = { version: '1.0.dev5' };
  expect((await simulation.run()).warnings).toEqual([expect.stringContaining('1.0.dev5 sorts below 1.0')]);
});

test('the merged fixtures are published when the file asks for it', async () => {
  const simulation = simulate('fixtures:\n  onnx: { command: generate }\npublish: { fixtures: true }');
  const summary = await simulation.run();
  const { fixtures } = await new Channel(simulation.channel()).findRelease('latest');
  expect(fixtures).toEqual(summary.jobs.at(-1)?.result?.outputs.fixture);
  expect(simulation.task('merged-fixtures').fixtures).toMatchObject([{ job: 'onnx' }]);
});

test('a staged wheel that is swapped after its tests is not published', async () => {
  const simulation = simulate(SIMPLE);
  const runId = await runUpToConclude(simulation);
  writeFileSync(join(simulation.folder, workKeys.blob(simulation.task('unit').wheels[0].sha256)), 'build 2');
  await expect(simulation.conclude(runId)).rejects.toThrow(/SHA-256|hash/);
  expect(await simulation.listed()).toEqual([]);
});

test('of two runs that built one commit at once, the second is told to run again, and that passes', async () => {
  const simulation = simulate(SIMPLE);
  const slow = await runUpToConclude(simulation);
  const { published } = await simulation.run({ noCache: true });
  expect(await simulation.conclude(slow)).toMatchObject({
    status: 'failed',
    reason: expect.stringMatching(/refused the release.*run again/),
  });
  expect(await simulation.run()).toMatchObject({ status: 'passed', published });
});

test('Conclude that runs out of time carries on in the next call', async () => {
  const simulation = simulate(DEBUGGER);
  const runId = await runUpToConclude(simulation);
  expect(await simulation.conclude(runId, { shouldPause: () => true })).toBeUndefined();
  expect(await simulation.listed()).toEqual([]);
  expect((await simulation.conclude(runId))?.published).toHaveLength(2);
});

describe('a run that is cut short', () => {
  test('starts no release, even when all its jobs passed', async () => {
    const simulation = simulate(SIMPLE);
    const runId = await runUpToConclude(simulation);
    expect((await simulation.conclude(runId, { ended: 'timed-out' }))?.status).toBe('timed-out');
    expect((await simulation.conclude(runId))?.status).toBe('timed-out');
    expect(await simulation.listed()).toEqual([]);
  });

  test('finishes the release that it had begun', async () => {
    const simulation = simulate(DEBUGGER);
    const runId = await runUpToConclude(simulation);
    simulation.wrap = (store) =>
      faultyStore(store, ({ key, writes }) => {
        if (writes && key.startsWith('projects/')) throw new Error('killed');
      });
    await expect(simulation.conclude(runId)).rejects.toThrow('killed');
    simulation.wrap = (store) => store;
    expect((await simulation.conclude(runId, { ended: 'stopped' }))?.published).toHaveLength(2);
    expect(await simulation.listed()).toEqual([CORE, RULES]);
  });

  test('keeps the pass of an attempt that was under way', async () => {
    const simulation = simulate(DEBUGGER);
    const stop = new AbortController();
    simulation.behaviours.core = () => {
      stop.abort();
      return {};
    };
    const summary = await simulation.drive(await simulation.start(), stop.signal);
    expect(summary.status).toBe('stopped');
    expect(statuses(summary)).toMatchObject({ core: 'passed', lint: 'skipped' });
    expect(statuses(await simulation.run()).core).toBe('cached');
  });
});
