import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { validatePipeline } from '../../lib/config/validate';
import { readPlan } from '../../lib/plan/runs';
import type { RunInput } from '../../lib/records/input';
import { ROOT, tempFolder } from '../support/paths';
import { Simulation } from '../support/simulation';

async function planOf(example: string, input: RunInput = {}) {
  const text = readFileSync(join(ROOT, 'examples', example, 'pipeline.yaml'), 'utf8');
  expect(validatePipeline(text).diagnostics).toEqual([]);
  const simulation = new Simulation(tempFolder(), text);
  const { graph } = await readPlan(simulation.context.work, await simulation.start(input, { host: 'aws' }));
  return graph.jobs;
}

test.each([
  ['flash-attention', 56, 2],
  ['causal-conv1d', 70, 3],
  ['bitsandbytes', 2, 2],
])('%s plans %i wheels, of which each has a test, and %i GPU jobs', async (example, wheels, onGpus) => {
  const jobs = await planOf(example);
  const count = (is: (job: (typeof jobs)[number]) => unknown) => jobs.filter(is).length;
  expect([count(({ kind }) => kind === 'wheel'), count(({ machine }) => machine.gpus)]).toEqual([wheels, onGpus]);
  expect(count(({ kind, needs }) => kind === 'test' && needs.length !== 1)).toBe(0);
});

test("bitsandbytes' wheel for Arm takes Arm's libraries, and no ROCm", async () => {
  const jobs = await planOf('bitsandbytes', { wheels: 'wheel[machine=arm]' });
  expect(new Set(jobs.map(({ machine }) => machine.architecture))).toEqual(new Set(['aarch64']));
  expect(jobs.map(({ name }) => name)).toEqual(['cpu', ...Array(7).fill('cuda'), 'wheel', 'on-cpu']);
});
