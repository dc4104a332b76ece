import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { handler } from '../../lambda/validate-config';
import { recogniseKind } from '../../lib/config/kinds';
import { validatePipeline } from '../../lib/config/validate';
import { ROOT } from '../support/paths';
import { withTest } from './support';

const TRAINING = JSON.stringify({
  hyperparameters: { lr: '1e-05' },
  resourceConfig: { hosts: ['a'], current_host: 'a' },
  inputDataConfig: { tests: {} },
});

test('a pipeline is answered with its cells', async () => {
  const text = withTest(
    'matrix: { tag: [24.10] }, image: "${{ Parameters.Repo }}:${{ matrix.tag }}"',
    'parameters: { Repo: { type: string } }',
  );
  expect(await handler({ kind: 'pipeline', text })).toMatchObject({
    valid: true,
    diagnostics: [],
    effective: { jobs: [{ id: 't[tag=24.10]', compute: 'gpu-small', image: '${{ Parameters.Repo }}:24.10' }] },
  });
});

test('mistakes are an answer, not an error', async () => {
  expect(await handler({ kind: 'pipeline', text: withTest('cache: 1') })).toEqual({
    valid: false,
    diagnostics: [
      { severity: 'error', code: 'bad-type', path: '$.tests.t.cache', message: expect.any(String), line: 2 },
    ],
    effective: null,
  });
});

test('JSON text is answered with JSON text that keeps its floats', async () => {
  const text = '{"ProfilingParameters": {"RotateFileCloseIntervalInSeconds": "4"}}';
  expect(await handler(JSON.stringify({ kind: 'profiler', text }))).toContain('"closeIntervalSeconds":4.0');
});

test('the context reaches the validator', async () => {
  expect(await handler({ kind: 'training', text: TRAINING, context: { numGpus: 4 } })).toMatchObject({
    effective: { args: ['--lr', '1e-05'], env: { SM_NUM_GPUS: '4' } },
  });
});

test.each([['{'], [[]], [{ kind: 'buildspec', text: '' }], [{ kind: 'pipeline', text: {} }]])(
  'the event %j is a coded error',
  async (event) => {
    await expect(handler(event)).rejects.toMatchObject({ code: 'bad-value' });
  },
);

test.each([
  [withTest('hyperparameters: { "a": 1 }'), 'pipeline'],
  ['{"tests": {"t": {"hyperparameters": {}}}}', 'pipeline'],
  ['{"tests": {"t": {"hyperparameters": {}},', 'pipeline'],
  [TRAINING, 'training'],
  [`\ufeff${TRAINING}`, 'training'],
  ['{"disableprofiler": true}', 'profiler'],
  ['{"ProfilingParameters": {},}', 'profiler'],
  ['// about\n{"ProfilingParameters": {}}', 'profiler'],
  ["{'ProfilingParameters': {}}", 'profiler'],
  ['{“ProfilingParameters”: {}}', 'profiler'],
  ['ProfilingParameters:\n  LocalPath: /x', 'profiler'],
  ['{"HyperParameters": {}}', 'training'],
  ['test:\n  t:\n    hyperparameters: {}', 'pipeline'],
])('%s is recognised as a %s file', (text, kind) => {
  expect(recogniseKind(text)).toBe(kind);
});

test.each(
  readdirSync(join(ROOT, 'examples'), { recursive: true, encoding: 'utf8' }).filter((path) =>
    path.endsWith('pipeline.yaml'),
  ),
)('examples/%s is valid, with no warning, and is short', (path) => {
  const text = readFileSync(join(ROOT, 'examples', path), 'utf8');
  expect(validatePipeline(text).diagnostics).toEqual([]);
  expect(text.split('\n').length).toBeLessThan(text.includes('Linux release') ? 110 : 80);
});
