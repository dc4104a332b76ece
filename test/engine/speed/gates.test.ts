// Which release of a real channel a job is held to.

import { parsePipeline } from '../../../lib/config/validate';
import { Gates } from '../../../lib/engine/gates';
import { RunState } from '../../../lib/engine/state';
import { compile } from '../../../lib/plan/compile';
import type { RunContext } from '../../../lib/records/layout';
import { day, newChannel, request, TESTED } from '../../channel/support';
import { SIMPLE, simulate } from '../pipelines';

const JOBS = 'wheels: { core: { command: make } }\ntests: { unit: { command: pytest, maxSlowdown: 10% } }';

/** Publishes r1, r2 and so on, each with these wheels, and gives the gate that a later run would have. */
async function gateAfter(releases: string[][], { yank = '', from = '', cpu = false } = {}) {
  const channel = newChannel();
  const tests = [{ job: 'unit', figures: { hardware: 'L4', benchmarks: [{ name: 'a', seconds: 1 }] } }];
  for (const [at, wheels] of releases.entries()) {
    await channel.publish(await request(`r${at + 1}`, wheels, { at: day(at + 1), provenance: { ...TESTED, tests } }));
  }
  if (yank) await channel.yank([yank.replace(' ', '==')]);
  const pipeline = parsePipeline(`name: demo\n${JOBS}`, '');
  const plan = compile(pipeline, {
    ...{ id: 'later', startedAt: day(9), input: {}, parameters: {}, refs: {}, publish: true, noCache: false },
    channel: 'nightly',
    jobs: ['core', 'unit'],
    deployment: { ...simulate(SIMPLE).deployment(), cpuOnly: cpu },
    from: from ? { name: from, wheels: [] } : undefined,
  });
  const state = new RunState({ ...plan, seal: '' });
  return new Gates({} as RunContext, state.plan, channel).of(state, state.get('unit'));
}

const [one, two] = [1, 2].map((version) => [`core ${version}`, 'io 1']) as [string[], string[]];

test.each([
  ['the newest release', [one, two], {}, 'r2'],
  ["the newest, though another project's unchanged wheel is yanked", [one, two], { yank: 'io 1' }, 'r2'],
  ['the only one, though one of its wheels is yanked', [one], { yank: 'io 1' }, 'r1'],
  ['the one before a wheel came that is yanked', [one, two, two], { yank: 'core 2' }, 'r1'],
  ['none, if all that was tested is yanked', [['core 1']], { yank: 'core 1' }, undefined],
  ['the release that is tested again', [one, two], { from: 'nightly@r1' }, 'r1'],
  ['the newest, for wheels from a folder', [one, two], { from: 's3://wheels/2026-01-01' }, 'r2'],
])('the baseline is %s', async (_, releases, options, release) => {
  expect((await gateAfter(releases, options))?.baselines[0]?.release).toBe(release);
});

test('a GPU job under --cpu has a gate that only says so', async () => {
  expect(await gateAfter([one], { cpu: true })).toEqual({ maxSlowdown: 10, baselines: [], lacksGpu: true });
});
