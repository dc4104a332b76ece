import { draftPlan } from '../../lib/plan/plan';
import { listRuns } from '../../lib/plan/runs';
import { workKeys } from '../../lib/records/layout';
import { DAY, SIMPLE, simulate } from '../engine/pipelines';

describe.each([
  ['a trusted', false],
  ['an untrusted', true],
])('the work store of %s pipeline', (kind, untrusted) => {
  test.each([
    ['once it is marked', false],
    ['even if its runs are from before there were marks', true],
  ])('refuses the other kind %s, and goes on serving its own', async (_, isUnmarked) => {
    const simulation = simulate(SIMPLE);
    const { context } = simulation;
    await simulation.start({}, { untrusted });
    if (isUnmarked) await context.work.delete(workKeys.trust);
    const deployment = simulation.deployment({ untrusted: !untrusted });
    await expect(draftPlan(context, { runId: 'check', deployment, input: {} })).rejects.toThrow(`belongs to ${kind}`);
    await expect(simulation.start({}, deployment)).rejects.toThrow(`belongs to ${kind}`);
    expect(await listRuns(context, 9)).toEqual(['run-1']);
    expect((await simulation.run({}, { untrusted })).status).toBe('passed');
  });
});

test('of two kinds that race for a new store, one gets it', async () => {
  const simulation = simulate(SIMPLE);
  const starts = await Promise.allSettled([true, false].map((untrusted) => simulation.start({}, { untrusted })));
  expect(starts.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
});

test('the mark is written again on a later day, so that it does not expire', async () => {
  const simulation = simulate(SIMPLE);
  const version = async () => (await simulation.context.work.get(workKeys.trust))?.version;
  await simulation.start();
  const first = await version();
  simulation.time += DAY;
  await simulation.start();
  expect(await version()).not.toBe(first);
});
