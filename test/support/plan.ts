import type { RunPlan } from '../../lib/records/run';

/** A local run with nothing special about it. */
export const PLAN: RunPlan = {
  id: 'run-1',
  pipeline: 'demo',
  startedAt: '2026-03-04T05:06:07.000Z',
  deployment: {
    host: 'local',
    description: '{}',
    pathSources: {},
    channels: {},
    secrets: {},
    untrusted: false,
    cpuOnly: false,
  },
  input: {},
  parameters: {},
  refs: {},
  channel: 'nightly',
  publish: false,
  noCache: false,
  jobs: ['job'],
};
