// Random pipelines, on lanes that race, with steps that are repeated, killed and delayed, and builds that fail, die
// and answer late. Each seed gives one run, so a failure names the seed that repeats it.

import assert from 'node:assert/strict';
import timers from 'node:timers/promises';
import { Channel } from '../../lib/channel/channel';
import { parsePipeline } from '../../lib/config/validate';
import { attemptName, type RunContext, workKeys } from '../../lib/records/layout';
import type { JobSummary } from '../../lib/records/summary';
import type { JobTask } from '../../lib/records/task';
import type { WheelInfo } from '../../lib/wheels/wheel-info';
import { faultyStore } from '../support/faults';
import { Clock, runLanes } from '../support/lanes';
import { type Memory, memoryStore } from '../support/memory-store';
import { seeded } from '../support/random';
import { type Behaviour, Simulation } from '../support/simulation';

class Dice {
  constructor(private readonly random: () => number) {}
  chance = (share: number) => this.random() < share;
  below = (limit: number) => Math.floor(this.random() * limit);
  some = <T>(items: readonly T[], share: number) => items.filter(() => this.chance(share));
}

function randomPipeline({ chance, below, some }: Dice): string {
  const earlier: string[] = [];
  const section = (prefix: string, count: number, settings: () => object) => {
    const jobs = Array.from({ length: count }, (_, n) => {
      const needs = some(earlier, 0.35);
      const compute = ['cpu-small', 'gpu-small'][below(2)];
      const job = { compute, timeout: '10m', optional: chance(0.3), ...(needs.length > 0 && { needs }), ...settings() };
      if (prefix !== 't') earlier.push(prefix + n);
      return [prefix + n, job];
    });
    return JSON.stringify(Object.fromEntries(jobs));
  };
  return [
    'sources: { core: { path: . } }',
    `fixtures: ${section('f', below(2), () => ({ command: 'make' }))}`,
    `wheels: ${section('w', 1 + below(2), () => ({ source: 'core' }))}`,
    `tests: ${section('t', 1 + below(3), () => ({ command: 'pytest', retries: below(2) }))}`,
    chance(0.2) ? `maxGpuMinutes: ${10 + below(30)}` : '',
  ].join('\n');
}

function randomBehaviour({ chance, below }: Dice): Behaviour {
  const seconds = 1 + below(600);
  if (chance(0.07)) return { seconds, fail: 'command' };
  if (chance(0.08)) return { seconds, die: true };
  if (chance(0.05)) return { loss: { message: 'No place.', seconds: 0, kind: chance(0.2) ? 'no-quota' : 'crowded' } };
  return { seconds };
}

/** Runs once, checks all that must hold of any run, and gives what happened, so that the caller can see its variety. */
async function runOnce(simulation: Simulation, dice: Dice, passes: Set<string>): Promise<string[]> {
  const { chance, below } = dice;
  const clock = new Clock();
  // A writer that lost a race pauses on the made-up clock too.
  Object.assign(timers, { setTimeout: () => clock.sleep(below(20) / 10) });
  const runId = await simulation.start({ noCache: chance(0.3) });
  const [lanes, happened] = [1 + below(4), new Set<string>()];
  const [started, running] = [new Set<string>(), new Set<string>()];
  const lastAttempts = new Map<string, { task: JobTask; passed: boolean }>();
  const mistakes: string[] = [];
  const budget = Number(/maxGpuMinutes: (\d+)/.exec(simulation.description)?.[1] ?? Number.POSITIVE_INFINITY);
  let gpuMinutesPromised = 0;

  /** A delivery of a step, whose requests may be slow, and which may die before or after any of them. */
  const unreliable = (): RunContext => {
    const { context } = simulation;
    let requestsLeft = chance(0.15) ? below(25) : Number.POSITIVE_INFINITY;
    const work = faultyStore(context.work, () => {
      if (requestsLeft-- <= 0) throw new Error('killed');
      return chance(0.06) ? clock.sleep(chance(0.1) ? 900 : 1) : undefined;
    });
    return { ...context, work };
  };
  const killed = (error: Error) => {
    if (error.message !== 'killed') mistakes.push(String(error.stack));
    happened.add('a step was killed');
    return mistakes.length > 0 ? Promise.reject(new Error(mistakes.join('\n'))) : undefined;
  };

  await runLanes(runId, {
    lanes,
    clock,
    losesWakeUp: () => chance(0.2),
    async deliver(step) {
      const answers = new Set<string>();
      const once = () =>
        step(unreliable()).then((value) => {
          if (answers.add(JSON.stringify(value)).size > 1) mistakes.push(`Two answers: ${[...answers]}`);
          return { value };
        }, killed);
      // A copy that nobody waits for, now or long after.
      if (chance(0.15))
        void clock
          .sleep(below(2) * below(1200))
          .then(once)
          .catch(() => {});
      for (;;) {
        const answer = await once();
        if (answer) return answer.value;
      }
    },
    async build(address, task) {
      if (started.has(attemptName(address)) || running.has(task.id)) mistakes.push(`${task.id} started twice.`);
      started.add(attemptName(address));
      running.add(task.id);
      const behaviour = randomBehaviour(dice);
      const gpuMinutes = task.kind !== 'prepare' && task.gpu ? task.timeoutSeconds / 60 : 0;
      gpuMinutesPromised += gpuMinutes;
      if (gpuMinutesPromised > budget) mistakes.push(`${task.id} started although it could exceed the budget.`);
      const perform = (how: Behaviour) => {
        simulation.behaviours[task.id] = how;
        return simulation.perform(address, task);
      };
      await clock.sleep(behaviour.seconds ?? 1);
      await perform(behaviour);
      running.delete(task.id);
      if (gpuMinutes > 0 && !behaviour.die) gpuMinutesPromised -= gpuMinutes - Math.ceil((behaviour.seconds ?? 0) / 60);
      const passed = !behaviour.fail && !behaviour.die && !behaviour.loss;
      if (task.kind === 'test') {
        lastAttempts.set(task.id, { task, passed });
        if (passed) for (const { sha256 } of task.wheels) passes.add(sha256);
      }
      if (behaviour.die) {
        // Its pass arrives once the lane has given the attempt up.
        const frozen = async () => simulation.context.work.head(workKeys.frozen(address));
        void clock
          .sleep(below(100))
          .then(async () => (await frozen()) && happened.add('a result was late') && perform({}));
      }
      return behaviour.loss;
    },
  });
  assert.deepEqual(mistakes, []);

  const { jobs, published, status, usage } = (await simulation.conclude(runId))!;
  const unfinished = jobs.filter(({ reason }) => reason?.startsWith('The run ended before'));
  assert.deepEqual(unfinished, [], 'The lanes ended before every job had.');
  const succeeded = (job: JobSummary) => ['passed', 'cached'].includes(job.status);
  const isPublished = ({ sha256 }: WheelInfo) => published.some((wheel) => wheel.sha256 === sha256);
  const isGreen = jobs.every((job) => job.optional || succeeded(job));
  assert.equal(status === 'passed', isGreen);
  assert(usage.gpuMinutes <= budget, 'The run went over its budget.');
  for (const { task, passed } of lastAttempts.values()) {
    assert(passed || !task.wheels.some(isPublished), `A wheel was published although ${task.id} failed.`);
  }
  for (const test of parsePipeline(simulation.description, 'pipeline.yaml').jobs.filter(
    ({ kind }) => kind === 'test',
  )) {
    const needed = jobs.flatMap(({ id, result }) => (test.needs.includes(id) ? (result?.outputs.wheels ?? []) : []));
    assert(
      !needed.some(isPublished) || jobs.some((job) => job.id === test.id && succeeded(job)),
      `A wheel was published without ${test.id}.`,
    );
  }
  for (const { filename, sha256 } of await new Channel(simulation.channel()).list()) {
    assert(passes.has(sha256), `No test passed with ${filename}.`);
  }
  if (published.length > 0) happened.add('published');
  return [...happened, ...jobs.map((job) => job.failure?.code ?? job.status)];
}

/** Tries the seeds from 0 up to `count`, and gives how many runs met each kind of event. */
export async function tryRandomRuns(count: number): Promise<Record<string, number>> {
  const met: Record<string, number> = {};
  for (let seed = 0; seed < count; seed++) {
    const dice = new Dice(seeded(seed));
    const memory: Memory = new Map();
    const simulation = new Simulation('/store', randomPipeline(dice), (location) => memoryStore(memory, location));
    simulation.renderReport = () => '';
    const passes = new Set<string>();
    // A second run meets the cache and the channel that the first has left.
    for (let runs = dice.chance(0.25) ? 2 : 1; runs > 0; runs--) {
      const events = await runOnce(simulation, dice, passes).catch((cause) => {
        throw new Error(`Seed ${seed} failed:\n${simulation.description}`, { cause });
      });
      for (const event of new Set(events)) met[event] = (met[event] ?? 0) + 1;
    }
  }
  return met;
}
