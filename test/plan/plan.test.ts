import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { plan } from '../../lib/plan/plan';
import { listRuns, readPlan } from '../../lib/plan/runs';
import { CORE, DEBUGGER, RULES, SIMPLE, simulate } from '../engine/pipelines';
import { tempFolder } from '../support/paths';
import { Simulation } from '../support/simulation';

const PARAMETERS = `
parameters:
  Epochs: { type: integer, default: 2 }
channels:
  stable: { parameters: { Epochs: 9 } }
`;

test.each([
  [{ chanel: 'stable' }, /no key "chanel". Did you mean "channel"/],
  [{ publish: 'yes' }, /publish: .*boolean/],
  [{ channel: 'stabel' }, /no channel "stabel". Did you mean "stable"/],
  [{ channel: 'constructor' }, /no channel "constructor"/],
  [{ parameters: { Epoch: '3' } }, /Did you mean "Epochs"/],
  [{ parameters: { Epochs: 'many' } }, /Epochs/],
  [{ refs: { cor: 'main' } }, /not a git source. Did you mean "core"/],
  [{ refs: { core: '--upload-pack=x' } }, /is not a git ref/],
  [{ only: 'unti' }, /No job matches "unti"/],
  [{ only: [] }, /nothing would run/],
  [{ wheels: 'unit' }, /No job matches "unit"/],
  [{ wheels: [] }, /Name a wheel job/],
  [{ only: 'unit', publish: true }, /cannot publish/],
  [{ from: 'nightly@latest' }, /release/],
  [{ from: '/etc' }, /CHANNEL@latest/],
])('refuses the input %j and creates no run', async (input, message) => {
  const simulation = simulate(SIMPLE + PARAMETERS);
  await expect(simulation.start(input as never)).rejects.toMatchObject({ message: expect.stringMatching(message) });
  expect(await listRuns(simulation.context, 10)).toEqual([]);
});

test("the input's parameters beat the channel's, which beat the defaults", async () => {
  const simulation = simulate(SIMPLE + PARAMETERS);
  const epochs = async (input) => (await readPlan(simulation.context.work, await simulation.start(input))).parameters;
  expect(await epochs({})).toEqual({ Epochs: '2' });
  expect(await epochs({ channel: 'stable' })).toEqual({ Epochs: '9' });
  expect(await epochs({ channel: 'stable', parameters: { Epochs: 4 } })).toEqual({ Epochs: '4' });
  expect(await listRuns(simulation.context, 2)).toEqual(['run-3', 'run-2']);
});

test.each([
  ['lint', ['rules', 'lint']],
  ['torch[tag=new]', ['core', 'models', 'torch[tag=new]']],
  ['t*=o??]', ['core', 'models', 'torch[tag=old]']],
  ['torch', ['core', 'models', 'torch[tag=old]', 'torch[tag=new]']],
])('only %s runs %j and publishes nothing', async (only, jobs) => {
  const simulation = simulate(DEBUGGER);
  const summary = await simulation.run({ only });
  expect(simulation.started.toSorted()).toEqual(['prepare', ...jobs].sort());
  expect(summary).toMatchObject({ status: 'passed', published: [] });
  expect(await simulation.listed()).toEqual([]);
});

test('of two runs for one trigger only the first goes ahead, and it may ask again', async () => {
  const simulation = simulate(SIMPLE);
  const input = { triggerId: 'nightly 2026-01-31', scheduledTime: '2026-01-31T23:59:00Z' };
  const ask = (runId) => plan(simulation.context, { runId, deployment: simulation.deployment(), input });
  const first = await ask('first');
  expect(first?.startedAt).toBe('2026-01-31T23:59:00.000Z');
  expect(await ask('second')).toBeUndefined();
  expect(await ask('first')).toEqual(first);
});

test('an untrusted pipeline gets no secrets and publishes nothing, whatever its input says', async () => {
  const simulation = simulate(SIMPLE.replace('command: pytest', 'command: pytest, secrets: { TOKEN: ci/token }'));
  expect(await simulation.run({}, { untrusted: true })).toMatchObject({ status: 'passed', published: [] });
  expect(simulation.task('unit').secrets).toEqual({});
  expect(simulation.task('prepare').secrets).toEqual([]);
  await expect(simulation.run({ publish: true }, { untrusted: true })).rejects.toThrow('untrusted');
  expect(await simulation.listed()).toEqual([]);
});

describe('from', () => {
  test('tests the published bytes at their recorded commits, and builds and publishes nothing', async () => {
    const simulation = simulate(SIMPLE);
    const first = await simulation.run();
    for (const selector of ['latest', first.startedAt.slice(0, 10), first.releaseId]) {
      const summary = await simulation.run({ from: `nightly@${selector}`, noCache: true });
      expect(summary).toMatchObject({ status: 'passed', published: [] });
      expect(simulation.started).toEqual(['prepare', 'unit']);
      expect(simulation.task('prepare').sources.core).toMatchObject({ ref: first.sources.core.commit });
      expect(simulation.task('unit').wheels).toMatchObject([{ filename: CORE, sha256: first.published[0].sha256 }]);
    }
  });

  test('runs no fixture that only a build needs', async () => {
    const simulation = simulate(`
wheels:
  core: { source: core, needs: [kernels, models] }
fixtures:
  kernels: { command: tune }
  models: { command: generate }
tests:
  unit: { needs: [models], command: pytest }`);
    await simulation.run();
    expect((await simulation.run({ from: 'nightly@latest', noCache: true })).status).toBe('passed');
    expect(simulation.started).toEqual(['prepare', 'models', 'unit']);
  });

  test('is refused when no job would install the wheels', async () => {
    const simulation = simulate(SIMPLE);
    await simulation.run();
    const from = 'nightly@latest';
    await expect(simulation.start({ from, only: 'core' })).rejects.toThrow(/No job of this run would install/);
    simulation.description = simulation.description.replace('wheels:\n  core: { source: core }', '');
    await expect(simulation.start({ from })).rejects.toThrow(/No job of this run would install/);
  });

  describe('a dated folder', () => {
    async function published(jobs: string) {
      const simulation = simulate(`${jobs}publish: { datedFolders: true }`);
      const first = await simulation.run();
      const channel = simulation.channel().location;
      const date = first.startedAt.slice(0, 10);
      return { simulation, first, folder: join(channel, date), from: `s3://nightly/${date}` };
    }

    test('gives each variant the wheel of its own subfolder', async () => {
      const { simulation, first, from } = await published(`
wheels:
  core: { source: core, matrix: { cuda: [121, 124] }, index: "cu\${{ matrix.cuda }}" }
tests:
  unit: { source: core, matrix: { cuda: [121, 124] }, command: pytest }
`);
      expect(await simulation.run({ from, noCache: true })).toMatchObject({ status: 'passed', warnings: [] });
      expect(['unit[cuda=121]', 'unit[cuda=124]'].map((id) => simulation.task(id).wheels)).toMatchObject(
        first.published.map(({ sha256 }) => [{ sha256 }]),
      );
      expect(simulation.task('prepare').sources.core).toMatchObject({ ref: first.sources.core.commit });

      const { reason } = await simulation.run({ from: `${from}/cu124/` });
      expect(reason).toMatch(/^core\[cuda=121\] failed: .* only core in cu124/);
    });

    test('warns of a source that it has no commit of, and of a wheel that no job installed', async () => {
      const { simulation, folder, from } = await published(SIMPLE);
      rmSync(join(folder, 'CORE_COMMIT'));
      writeFileSync(join(folder, RULES), 'by another tool');
      expect((await simulation.run({ from })).warnings).toEqual([
        expect.stringContaining(`${from} records no commit of core`),
        `No job installed ${RULES} of ${from}.`,
      ]);
    });
  });

  test('matches by project when the jobs have other names, and says so when nothing matches', async () => {
    const simulation = simulate(SIMPLE);
    await simulation.run();
    const original = simulation.description;
    simulation.description = original.replace('core: { source: core }', 'main: { source: core, project: Core }');
    expect((await simulation.run({ from: 'nightly@latest' })).status).toBe('passed');
    simulation.description = original.replace('core: { source: core }', 'main: { source: core }');
    expect((await simulation.run({ from: 'nightly@latest' })).reason).toMatch(/no wheel for this job, only core/);
  });
});

describe('sources with one url and ref', () => {
  const description = `
name: parts
sources:
  native: { url: "https://example.com/a/b.git", ref: main, paths: [src] }
  checks: { url: "https://Example.com/a/b/", ref: refs/heads/main, paths: [tests] }
  old: { url: "https://example.com/a/b.git", ref: v1 }
  other: { url: "https://example.com/a/c.git", ref: main }
wheels: { core: { source: native } }
tests: { unit: { source: checks, extraSources: [old, other], needs: [core], command: pytest } }
`;
  test.each([
    [{ native: 'pr' }, { native: 'pr', checks: 'pr' }],
    [
      { native: 'pr', checks: 'main' },
      { native: 'pr', checks: 'main' },
    ],
    [{ old: 'v2' }, { old: 'v2' }],
  ])('given the refs %j, get %j', async (refs, expected) => {
    const simulation = new Simulation(tempFolder(), description);
    expect((await readPlan(simulation.context.work, await simulation.start({ refs }))).request.refs).toEqual(expected);
  });
});

test('a runner gets the variables that all jobs share, and a job its own before the top-level ones', async () => {
  const simulation = simulate(`
env: { HTTPS_PROXY: top, TEAM: top, TOKEN: top }
fixtures: { data: { command: x, env: { PIP_INDEX_URL: mirror, ONE: 1 } } }
tests: { unit: { command: x, env: { PIP_INDEX_URL: mirror, TEAM: own }, secrets: { TOKEN: token } } }
`);
  const { graph } = await readPlan(simulation.context.work, await simulation.start({}));
  expect(graph.facts.env).toEqual({ HTTPS_PROXY: 'top', TEAM: 'top', TOKEN: 'top', PIP_INDEX_URL: 'mirror' });
  expect(graph.settings.unit.written.env).toEqual({ HTTPS_PROXY: 'top', TEAM: 'own', PIP_INDEX_URL: 'mirror' });
});

describe('the cells of a release', () => {
  const CELLS = `
wheels:
  core:
    matrix: &torches { torch: ["2.8", "2.9", nightly] }
    matrixInclude: &risks [{ risky: false }, { torch: nightly, risky: true }]
    optional: \${{ matrix.risky }}
    index: torch-\${{ matrix.torch }}+cu126
    source: core
  rules: { source: rules }
tests:
  unit: { matrix: *torches, matrixInclude: *risks, optional: "\${{ matrix.risky }}", needs: [core], command: pytest }
  both: { matrix: { torch: ["2.8"] }, command: pytest }
  lint: { needs: [rules], command: pytest }
`;

  test('an optional one that fails costs only its own wheel', async () => {
    const simulation = simulate(CELLS);
    simulation.behaviours['core[torch=nightly]'] = { fail: 'command' };
    const { status, published } = await simulation.run();
    expect([status, published.map(({ index }) => index)]).toEqual([
      'passed',
      ['torch-2.8+cu126', 'torch-2.9+cu126', undefined],
    ]);
    expect(published[0]?.indexUrl).toBe('https://nightly.example/torch-2.8%2Bcu126/simple/');
  });

  test.each([
    ['core[torch=2.9]', ['core[torch=2.9]', 'unit[torch=2.9]'], [CORE]],
    ['core[torch=2.8]', ['both[torch=2.8]', 'core[torch=2.8]', 'lint', 'rules', 'unit[torch=2.8]'], [CORE, RULES]],
  ])('%s alone is built for an old tag, and published after all of its tests', async (wheels, jobs, listed) => {
    const simulation = simulate(CELLS);
    await simulation.run({ wheels, refs: { core: 'v1.0' } });
    expect([simulation.started.slice(1).sort(), await simulation.listed()]).toEqual([jobs, listed]);
  });
});
