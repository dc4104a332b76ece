// How the cost of scheduling grows. One matrix of test cells runs through the real engine on a directory store, with a
// runner that only writes a result. The time spent in the runner is left out; the median of five runs is taken.
// All waves of a run go through one process, as they do locally and in a warm Lambda.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { schedule } from '../lib/run';
import { Simulation } from '../test/support/simulation';
import { judge, median } from './support/figures';

async function secondsToSchedule(jobs: number): Promise<number> {
  const folder = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));
  const cells = Array.from({ length: jobs - 1 }, (_, n) => n);
  const simulation = new Simulation(
    folder,
    `sources: { core: { path: . } }
wheels: { core: { source: core } }
tests: { unit: { matrix: { n: [${cells}] }, source: core, env: { N: "\${{ matrix.n }}" }, command: pytest } }`,
  );
  const runId = await simulation.start();
  let spent = 0;
  for (let wave = 0, more = true; more; wave++) {
    const started = performance.now();
    const { tasks } = await schedule(simulation.context, { runId, wave });
    spent += performance.now() - started;
    for (const task of tasks) await simulation.perform({ runId, wave, ordinal: task.ordinal }, task);
    more = tasks.length > 0;
  }
  rmSync(folder, { recursive: true });
  if (simulation.tasks.length !== jobs + 1) throw new Error(`Only ${simulation.tasks.length} tasks ran.`);
  return spent / 1000;
}

async function main(): Promise<void> {
  await secondsToSchedule(100);
  const [few, many]: [number[], number[]] = [[], []];
  for (let round = 0; round < 5; round++) {
    few.push(await secondsToSchedule(100));
    many.push(await secondsToSchedule(1000));
  }
  console.log(`100 jobs: ${median(few).toFixed(2)} s. 1,000 jobs: ${median(many).toFixed(2)} s.`);
  judge('1,000 jobs against 100', median(many) / median(few), 'at most', 12);
}

void main();
