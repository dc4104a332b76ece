// How well the run loop schedules. The real loop runs over a store in memory, with a runner that only writes a result.
// Time is made up: an attempt takes the seconds drawn for it, a store request 30 ms, and the way to a step 300 ms.
// Steps wait for each other, where on AWS they would race and the loser would start over.
import pLimit from 'p-limit';
import { eventsOf, USABLE_EVENTS } from '../lib/aws/next-step';
import { groupBy } from '../lib/base/collections';
import { parsePipeline } from '../lib/config/validate';
import { faultyStore } from '../test/support/faults';
import { Clock } from '../test/support/lanes';
import { type Memory, memoryStore } from '../test/support/memory-store';
import { seeded } from '../test/support/random';
import { Simulation } from '../test/support/simulation';
import { judge } from './support/figures';

const LOST_SHARE = 0.1;
const SEEDS = 10;

/** Four wheels and six fixtures, and tests of which each needs one of both. */
function description(jobs: number): string {
  const range = (count: number) => Array.from({ length: count }, (_, n) => n);
  const section = (name: string, count: number, job: (n: number) => object) =>
    Object.fromEntries(range(count).map((n) => [`${name}${n}`, job(n)]));
  return JSON.stringify({
    sources: { core: { path: '.' } },
    wheels: section('wheel', 4, () => ({ source: 'core' })),
    fixtures: section('data', 6, () => ({ command: 'make' })),
    tests: section('test', jobs - 10, (n) => ({ needs: [`wheel${n % 4}`, `data${n % 6}`], command: 'pytest' })),
  });
}

async function simulate(jobs: number, lanes: number, seed: number, lostShare = LOST_SHARE) {
  const [memory, random, clock, inTurn] = [new Map() as Memory, seeded(seed), new Clock(), pLimit(1)];
  const simulation = new Simulation('/store', description(jobs), (location) => memoryStore(memory, location));
  const pipeline = parsePipeline(simulation.description, 'the benchmark');
  for (const { id } of pipeline.jobs) {
    // From one minute to an hour, most of them short. A build is lost part of the way through.
    const seconds = 60 * 60 ** (random() * random());
    simulation.behaviours[id] = ({ attempt }) =>
      attempt < 3 && random() < lostShare ? { die: true, seconds: seconds * random() } : { seconds };
  }
  const runId = await simulation.start();
  let requests = 0;
  simulation.wrap = (store) => faultyStore(store, ({ phase }) => phase === 'before' && ++requests && clock.sleep(0.03));
  const run = await simulation.timed(runId, lanes, {
    clock,
    deliver: (step) => clock.sleep(0.3).then(() => inTurn(() => step(simulation.context))),
  });
  if (new Set(simulation.started).size !== jobs + 1) throw new Error('Some jobs did not run.');
  return { ...run, requests, pipeline };
}

/** The same attempts, each started at no cost the moment that a lane is free and all that it waits for has ended. */
function idealSeconds({ spans, pipeline }: Awaited<ReturnType<typeof simulate>>, lanes: number): number {
  const attempts = groupBy(spans, ({ id }) => id);
  const lengthOf = (id: string) => (attempts.get(id) ?? []).reduce((total, { start, end }) => total + end - start, 0);
  const wheels = pipeline.jobs.filter(({ kind }) => kind === 'wheel').map(({ id }) => id);
  const ends = new Map<string, number>();
  for (let now = lengthOf('prepare'); ends.size < pipeline.jobs.length; ) {
    const busyUntil = () => [...ends.values()].filter((end) => end > now);
    for (const { id, kind, needs } of pipeline.jobs) {
      const isReady = [...needs, ...(kind === 'test' ? wheels : [])].every(
        (need) => (ends.get(need) ?? Infinity) <= now,
      );
      if (!ends.has(id) && isReady && busyUntil().length < lanes) ends.set(id, now + lengthOf(id));
    }
    now = Math.min(...busyUntil());
  }
  return Math.max(...ends.values());
}

async function main(): Promise<void> {
  const ratios: number[] = [];
  for (let seed = 0; seed < SEEDS; seed++) {
    const run = await simulate(100, 8, seed);
    ratios.push(run.seconds / idealSeconds(run, 8));
  }
  judge(
    `100 jobs on 8 lanes against an ideal list schedule, the worst of ${SEEDS}`,
    Math.max(...ratios),
    'at most',
    1.1,
  );

  const [few, many] = [await simulate(100, 8, 0, 0), await simulate(1000, 8, 0, 0)];
  const [each, eachOfMany] = [few.requests / 100, many.requests / 1000];
  console.log(`Store requests for each job: ${each.toFixed(1)} of 100, and ${eachOfMany.toFixed(1)} of 1,000.`);
  judge('Store requests for each job, 1,000 against 100', eachOfMany / each, 'at most', 1);

  const before = process.cpuUsage();
  const wide = await simulate(1000, 40, 0);
  const events = eventsOf(wide);
  const milliseconds = process.cpuUsage(before).user / 1000 / wide.starts;
  console.log(`1,000 jobs on 40 lanes: ${wide.starts} attempts, ${wide.parks} parks, ${events} events.`);
  console.log(`Each attempt cost ${milliseconds.toFixed(0)} ms of CPU, with the simulation's own.`);
  judge('1,000 jobs on 40 lanes against an ideal list schedule', wide.seconds / idealSeconds(wide, 40), 'at most', 1.1);
  judge('Their events against those that a run may use of its history', events / USABLE_EVENTS, 'at most', 1);
}

void main();
