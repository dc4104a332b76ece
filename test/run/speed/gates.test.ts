// Which release of a real channel a job is held to.

import { Gates } from '../../../lib/engine/gates';
import type { JobState, RunState } from '../../../lib/engine/state';
import type { RunContext } from '../../../lib/records/keys';
import type { RunPlan } from '../../../lib/records/run';
import { openStore } from '../../../lib/store/open';
import { day, newChannel, request, TESTED } from '../../channel/support';
import { PLAN } from '../../support/plan';

/** Publishes r1, r2 and so on, each with these wheels, and gives the gate that a later run would have. */
async function gateAfter(releases: string[][], { yank = '', from = '', cpu = false } = {}) {
  const channel = newChannel();
  const tests = [{ job: 'unit', figures: { hardware: 'L4', benchmarks: [{ name: 'a', seconds: 1 }] } }];
  for (const [at, wheels] of releases.entries()) {
    await channel.publish(await request(`r${at + 1}`, wheels, { at: day(at + 1), provenance: { ...TESTED, tests } }));
  }
  if (yank) await channel.yank([yank.replace(' ', '==')]);
  const plan: RunPlan = {
    ...PLAN,
    deployment: { ...PLAN.deployment, channels: { nightly: { location: channel.store.location } } },
    from: from ? { name: from, wheels: [] } : undefined,
  };
  const job = { job: { id: 'unit', maxSlowdown: 10 }, machine: { gpus: 1 }, attempts: [] };
  const state = { plan, usesGpu: () => !cpu };
  return new Gates({ openStore } as unknown as RunContext, plan).of(
    state as unknown as RunState,
    job as unknown as JobState,
  );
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
