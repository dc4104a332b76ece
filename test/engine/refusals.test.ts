import { refuseGpu } from '../../lib/engine/refusals';
import type { JobTask } from '../../lib/records/task';

const wheel = (project: string, target: string) => ({ project, filename: project, audit: { kernels: [[target]] } });

test.each([
  ['one of the two wheels of a project', [wheel('a', 'sm_90'), wheel('a', 'sm_86')], undefined],
  ['one of two projects', [wheel('a', 'sm_86'), wheel('b', 'sm_90')], expect.stringContaining('kernels of b can')],
])('a test whose GPU can run only %s', (_, wheels, message) => {
  const task = { kind: 'test', gpu: true, machine: { gpus: { capability: '8.6' } }, wheels, settings: {} };
  expect(refuseGpu(task as JobTask)?.message).toEqual(message);
});
