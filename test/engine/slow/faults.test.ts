// Whatever the stores do at any one call, nothing untested is published, nothing published is lost, and a rerun passes.

import { setTimeout as sleep } from 'node:timers/promises';
import { Channel } from '../../../lib/channel/channel';
import { concludeAbandoned } from '../../../lib/engine/conclude';
import { next } from '../../../lib/engine/next';
import { plan } from '../../../lib/plan/plan';
import { HISTORY } from '../../../lib/triage/history';
import { faultyStore, type StoreCall } from '../../support/faults';
import type { Memory } from '../../support/memory-store';
import type { Simulation } from '../../support/simulation';
import { CORE, DEBUGGER, RULES, SIMPLE, simulate, simulateInMemory } from '../pipelines';

const EARLIER = 'core-0.9-py3-none-any.whl';
const published: Memory = new Map();

beforeAll(async () => {
  const seed = simulateInMemory(SIMPLE, published);
  seed.contents.core = 'earlier';
  seed.behaviours.core = { version: '0.9' };
  await seed.run();
  for (const key of published.keys()) if (!key.includes('/channels/')) published.delete(key);
});

/** Yields a store with one release in it for each call of a run, until a run ends without reaching the fault. */
async function* eachCall(matters: (call: StoreCall) => boolean, fault: () => unknown) {
  for (let chosen = 0, reached = true; reached; chosen++) {
    const simulation = simulateInMemory(SIMPLE, new Map(published));
    let calls = 0;
    simulation.wrap = (store) => faultyStore(store, (call) => matters(call) && calls++ === chosen && fault());
    yield simulation;
    reached = calls > chosen;
    if (!reached) expect(chosen).toBeGreaterThan(10);
  }
}

const refuse = () => Promise.reject(new Error('SlowDown'));
const everyCall = ({ phase, writes }: StoreCall) => phase === 'before' || writes;

async function expectOnlyTestedBytes(simulation: Simulation, tested: string[]) {
  expect(await simulation.listed()).toEqual([EARLIER, CORE]);
  const { wheels } = await new Channel(simulation.channel()).findRelease('latest');
  expect(tested).toContain(wheels[0].sha256);
}

function recordTested(simulation: Simulation) {
  const tested: string[] = [];
  simulation.behaviours.unit = ({ wheels }) => {
    tested.push(wheels[0].sha256);
    return {};
  };
  return tested;
}

test('a call that fails or loses its reply ends the run at worst, and a new run passes', async () => {
  for await (const simulation of eachCall(everyCall, refuse)) {
    const tested = recordTested(simulation);
    await simulation.run().catch((error) => expect(error.message).toContain('SlowDown'));
    expect(await simulation.listed()).toContain(EARLIER);
    simulation.wrap = (store) => store;
    expect((await simulation.run()).status).toBe('passed');
    await expectOnlyTestedBytes(simulation, tested);
  }
});

test('a step whose write lost its reply is delivered again, and the same run passes', async () => {
  for await (const simulation of eachCall(({ phase, writes }) => writes && phase === 'after', refuse)) {
    const tested = recordTested(simulation);
    const deliver = async () => {
      await plan(simulation.context, { runId: 'only', deployment: simulation.deployment(), input: {} });
      return simulation.drive('only');
    };
    expect((await deliver().catch(deliver)).status).toBe('passed');
    await expectOnlyTestedBytes(simulation, tested);
  }
});

test('the next run finishes a release whose run was killed at any write, even with its cache gone', async () => {
  for (let writes = 0, killed = true; killed; writes++) {
    const memory = new Map(published);
    const simulation = simulateInMemory(SIMPLE, memory);
    const tested = recordTested(simulation);
    const runId = await simulation.start();
    await simulation.timed(runId, 1);
    let left = writes;
    simulation.wrap = (store) =>
      faultyStore(store, (call) => call.writes && call.phase === 'before' && left-- <= 0 && refuse());
    killed = !(await simulation.conclude(runId).catch(() => undefined));
    if (!killed) expect(writes).toBeGreaterThan(10);

    simulation.wrap = (store) => store;
    for (const key of memory.keys()) if (key.startsWith('/store/cache/')) memory.delete(key);
    await concludeAbandoned(simulation.context, { ...HISTORY, renderReport: () => '', isUnderWay: async () => false });
    expect((await simulation.run()).status).toBe('passed');
    await expectOnlyTestedBytes(simulation, tested);
    expect((await new Channel(simulation.channel()).verify()).problems).toEqual([]);
  }
});

test('no fault at a write lets a wheel out whose test failed', async () => {
  for await (const simulation of eachCall(({ writes }) => writes, refuse)) {
    simulation.behaviours.unit = { fail: 'tests-failed' };
    const runId = await simulation.start().catch(() => simulation.start());
    expect((await simulation.drive(runId).catch(() => simulation.drive(runId))).status).toBe('failed');
    expect(await simulation.listed()).toEqual([EARLIER]);
  }
});

test('every step delivered twice at once, with each write delayed in turn, gives one answer', async () => {
  const writes = ({ phase, writes }: StoreCall) => writes && phase === 'before';
  for await (const simulation of eachCall(writes, () => sleep(25))) {
    const twice = async <T>(step: () => Promise<T>) => {
      const [one, other] = await Promise.all([step(), step()]);
      expect(other).toEqual(one);
      return one;
    };
    const runId = 'only';
    await twice(() => plan(simulation.context, { runId, deployment: simulation.deployment(), input: {} }));
    for (let turn = 0; turn < 4; turn++) {
      const answer = await twice(() => next(simulation.context, { runId, lane: 0, turn }, { wake() {} }));
      if (answer.action === 'start') await simulation.perform(answer.address, answer.task);
    }
    expect((await twice(() => simulation.conclude(runId)))?.status).toBe('passed');
    expect(await simulation.listed()).toEqual([EARLIER, CORE]);
  }
});

test('of two runs at once whose builds differ, one release stands whole, and the next run passes', async () => {
  const simulation = simulate(DEBUGGER);
  const runs = [await simulation.start(), await simulation.start()];
  const summaries = await Promise.all(runs.map((runId) => simulation.drive(runId)));
  const winner = summaries.find(({ status }) => status === 'passed');
  expect(await simulation.listed()).toEqual([CORE, RULES]);
  expect((await simulation.run()).published).toEqual(winner?.published);
});
