// What the tests of a run must show of a wheel between them.

import { Channel } from '../../lib/channel/channel';
import { wheelFacts } from '../../lib/channel/records/evidence';
import type { JobResult } from '../../lib/records/result';
import type { JobTask } from '../../lib/records/task';
import type { WheelUse } from '../../lib/wheels/wheel-info';
import { CORE, simulate } from './pipelines';

const NOTHING: WheelUse = { imported: false, loaded: [], neverLoaded: ['core/_C.so'], extensionLoaded: false };
const PYTHON: WheelUse = { ...NOTHING, imported: true };
const ALL: WheelUse = { imported: true, loaded: ['core/_C.so'], neverLoaded: [], extensionLoaded: true };

const using =
  (use: WheelUse, seen: Partial<JobResult> = {}) =>
  ({ wheels }: JobTask) => ({
    seen: { ...seen, wheelUse: wheels.map(({ sha256, filename }) => ({ sha256, filename, ...use })) },
  });

/** `keys` are added to the jobs of those names. */
function pipeline(unit: WheelUse, lint = NOTHING, keys: Record<string, string> = {}) {
  const simulation = simulate(`
wheels:
  core: { source: core, ${keys.core ?? ''} }
tests:
  unit: { command: pytest, ${keys.unit ?? ''} }
  lint: { command: ruff, compute: cpu-small, ${keys.lint ?? ''} }`);
  Object.assign(simulation.behaviours, { unit: using(unit), lint: using(lint) });
  return simulation;
}

const latestFacts = async (simulation: ReturnType<typeof pipeline>) =>
  Object.fromEntries(wheelFacts((await new Channel(simulation.channel()).findRelease('latest')).wheels[0]));

test.each([
  ['imported it', NOTHING, /^No test imported core-1.0.*allow: \[never-imported\] in unit, lint\.$/],
  ['loaded an extension', PYTHON, /^No test loaded .* \(core\/_C.so\).*allow: \[extension-untested\] in unit\.$/],
])('a run fails if no test of a wheel %s, also from the cache and without publishing', async (_, use, reason) => {
  const simulation = pipeline(use);
  for (const input of [{}, {}, { publish: false }]) {
    expect(await simulation.run(input)).toMatchObject({ status: 'failed', reason: expect.stringMatching(reason) });
  }
  expect(await simulation.listed()).toEqual([]);
});

test.each([
  ['one test runs its code, and another imports nothing', ALL],
  ['it has nothing to import', { imported: false, loaded: [], neverLoaded: [], importable: false }],
])('a wheel is published if %s', async (_, use) => {
  const simulation = pipeline(use);
  expect(await simulation.run()).toMatchObject({ status: 'passed', warnings: [] });
  expect(await simulation.listed()).toEqual([CORE]);
});

test('a run that leaves out a test of the wheel does not ask the others to make up for it', async () => {
  expect((await pipeline(ALL).run({ only: ['lint'] })).status).toBe('passed');
});

test("an optional job's wheel is withheld instead", async () => {
  expect(await pipeline(NOTHING, NOTHING, { core: 'optional: true' }).run()).toMatchObject({
    status: 'passed',
    withheld: [{ filename: CORE, reason: expect.stringContaining('No test imported') }],
  });
});

describe('"allow"', () => {
  const [NEVER, UNTESTED] = ['allow: [never-imported]', 'allow: [extension-untested]'];

  test.each([
    [NOTHING, { unit: NEVER, lint: NEVER }, 'never-imported'],
    [NOTHING, { core: NEVER }, 'never-imported'],
    [PYTHON, { unit: UNTESTED }, 'extension-untested'],
    [PYTHON, { unit: 'allow: [extension-not-loaded]' }, 'extension-untested'],
  ])('accepts the fault, and the release records that (%#)', async (use, keys, code) => {
    const simulation = pipeline(use, NOTHING, keys);
    await simulation.run();
    expect((await latestFacts(simulation)).Allowed).toBe(code);
  });

  test.each([
    ['a job that is not the real test', NOTHING, { lint: NEVER }],
    ['another code', PYTHON, { unit: NEVER, lint: NEVER }],
  ])('accepts nothing for %s', async (_, use, keys) => {
    expect((await pipeline(use, NOTHING, keys).run()).status).toBe('failed');
  });

  test('of a wheel job and of a test is recorded too', async () => {
    const simulation = pipeline(ALL);
    simulation.behaviours.core = { audit: { allowed: ['missing-library'] } };
    simulation.behaviours.unit = using(ALL, { accepted: [{ code: 'hidden-failure', message: 'A test failed.' }] });
    await simulation.run();
    expect((await latestFacts(simulation)).Allowed).toBe('missing-library, hidden-failure');
  });
});

test.each([
  ['could not load without the driver', { ...NOTHING, lackedDriver: true }, undefined, 'passed'],
  ['holds kernels', PYTHON, { kernels: [['sm_86']] }, 'passed'],
  ['needs no GPU', PYTHON, undefined, 'failed'],
])(
  'only --cpu forgives an extension that was not loaded, and only for want of a GPU: one that %s',
  async (_, use, audit, status) => {
    const simulation = pipeline(use);
    simulation.behaviours.core = { audit };
    expect((await simulation.run({ publish: false }, { cpuOnly: true })).status).toBe(status);
    expect((await simulation.run({ publish: false })).status).toBe('failed');
  },
);

test.each([
  ['was used', ALL, { used: true }, 'A10G (driver 580)'],
  ['was idle', ALL, { used: false }, undefined],
  ['reports nothing', ALL, undefined, undefined],
  ["was used without the wheel's extensions", PYTHON, { used: true }, undefined],
])('"Tested on", for a GPU that %s', async (_, use, gpuUse, label) => {
  const simulation = pipeline(use, ALL);
  simulation.behaviours.unit = using(use, { gpu: { model: 'A10G', count: 1, driver: '580' }, gpuUse });
  await simulation.run();
  expect((await latestFacts(simulation))['Tested on']).toBe(label);
});
