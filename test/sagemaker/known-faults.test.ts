// Faults that people have met in SageMaker's own tools, and the examples of docs/reference/sagemaker.md.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { toPlain } from '../../lib/base/values';
import { renderProfilerConfig, validateProfiler, validateTraining } from '../../lib/sagemaker';
import { ROOT, tempFolder } from '../support/paths';
import { gpuWheels } from '../support/programs';
import { opcodes, outcome, resolve, result, stored, withReferences } from './support';

const parameter = (name: string, type: string) => ({ $parameter: name, type });

describe('variables', () => {
  test('an integer inside a list arrives as a number, not as a placeholder', async () => {
    const event = withReferences({ 'Parameters.Folds': '3' }, { args: [['-k', parameter('Folds', 'integer')]] });
    expect(await resolve(event)).toBe('{"args":[["-k",3]],"kwargs":{}}');
  });

  test('a numeric parameter can be had as its own text', async () => {
    const event = withReferences(
      { 'Parameters.Cuda': '12.10' },
      { args: [parameter('Cuda', 'float'), parameter('Cuda', 'string')] },
    );
    expect(await resolve(event)).toBe('{"args":[12.1,"12.10"],"kwargs":{}}');
  });

  test('a boolean hyperparameter resolves, and is never silently false', async () => {
    const event = (text: string) =>
      withReferences({ 'Parameters.Amp': text }, { kwargs: { hp: { amp: parameter('Amp', 'boolean') } } });
    expect(await resolve(event('True'))).toBe('{"args":[],"kwargs":{"hp":{"amp":true}}}');
    expect(await outcome(resolve(event('yes')))).toBe('bad-value');
  });

  test("a parameter has the run's value or none", async () => {
    const args = [parameter('Instance', 'string')];
    expect(await outcome(resolve(withReferences({ 'Parameters.Instance': 'ml.g5.xlarge' }, { args })))).toBe(
      '"ml.g5.xlarge"',
    );
    expect(await outcome(resolve(withReferences({}, { args })))).toBe('missing-reference');
  });

  test.each([
    [undefined, 'secret-key', 'by HMAC-SHA256'],
    ['secret-key', undefined, 'by plain SHA-256'],
  ])('one kind of digest never stands in for the other (stored with %s)', async (storedWith, hmacKey, tried) => {
    const objects = stored('s3://b/r', opcodes('4b01'), storedWith);
    const error = await resolve({ hmacKey, args: [result('s3://b/r')] }, objects).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'integrity', message: expect.stringContaining(tried) });
    expect(error.message).not.toMatch(/secret-key|[0-9a-f]{64}/);
  });
});

test('lists and booleans that SageMaker stored as text, and a channel without an alias', () => {
  const job = {
    hyperparameters: { archs: '["sm_80", "sm_90"]', amp: 'false' },
    resourceConfig: { hosts: ['a'], current_host: 'a' },
    inputDataConfig: { training: {} },
  };
  const { env, args } = Object(toPlain(validateTraining(JSON.stringify(job)).effective));
  expect(args).toEqual(['--amp', 'False', '--archs', "['sm_80', 'sm_90']"]);
  expect(env).toMatchObject({ SM_HP_AMP: 'false', SM_HP_ARCHS: '["sm_80","sm_90"]', SM_CHANNELS: '["training"]' });
  expect(Object.entries(env).filter(([name]) => name.startsWith('SM_CHANNEL_'))).toEqual([
    ['SM_CHANNEL_TRAINING', '/opt/ml/input/data/training'],
  ]);
});

test('with profiling off, nothing else is written', () => {
  const spec = { enabled: false, localPath: '/traces', python: {} };
  expect([renderProfilerConfig(spec), renderProfilerConfig(spec)]).toEqual(Array(2).fill('{"DisableProfiler":true}'));
  const { diagnostics, effective } = validateProfiler(
    '{"DisableProfiler":true,"S3OutputPath":"s3://example-bucket/p"}',
  );
  expect([diagnostics, toPlain(effective)]).toEqual([[], { enabled: false, status: 'PROFILER_DISABLED' }]);
});

describe('a real job', () => {
  const page = readFileSync(join(ROOT, 'docs', 'reference', 'sagemaker.md'), 'utf8');
  const rows = Array.from(page.matchAll(/^\| `(\w+: .+?)` \| `(-\S+)` `(.+?)` \| `(SM_\w+)` \| `(.+?)` \|$/gm), (row) =>
    row.slice(1),
  );
  const pipeline = `
name: training
parameters:
  Instance: { type: string, default: ml.m5.xlarge }
sources:
  code: { path: . }
fixtures:
  train:
    compute: cpu-small
    command: seq 100 > "$OUTPUT_DIR/rows.txt"
  fit:
    source: code
    needs: [train]
    compute: cpu-small
    env: { INSTANCE: "\${{ Parameters.Instance }}", SEEN: SEEN_FOLDER }
    hyperparameters: { tag: "", ${rows.map(([yaml]) => yaml).join(', ')} }
    profiler: { python: { startStep: 9, numSteps: 3 } }
    command: |
      python train.py "$@" > "$SEEN/script.json"
      python -c 'import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))' "$@" > "$SEEN/process.json"
      cp "$SMPROFILER_CONFIG_PATH" "$SEEN/profiler.json"
      touch "$OUTPUT_DIR/done"
`;
  const seen = tempFolder();
  const read = (name: string) => readFileSync(join(seen, `${name}.json`), 'utf8');
  let argv: string[];
  let env: Record<string, string>;

  beforeAll(async () => {
    const cwd = tempFolder({
      'pipeline.yaml': pipeline.replace('SEEN_FOLDER', JSON.stringify(seen)),
      'train.py': /```python\n(.*?)```/s.exec(page)?.[1] ?? '',
    });
    const run = await gpuWheels(['run', 'pipeline.yaml', '--no-publish', '--param', 'Instance=ml.g5.xlarge'], { cwd });
    expect(run).toMatchObject({ code: 0 });
    [argv, env] = JSON.parse(read('process'));
  });

  test('gets each hyperparameter as the docs say, with spaces and empty strings intact', () => {
    expect(rows).toHaveLength(8);
    const pairs = [...rows.map(([, flag, argument]) => [flag, argument]), ['--tag', '']];
    expect(argv).toEqual(pairs.sort(([a], [b]) => a.replace(/^-+/, '').localeCompare(b.replace(/^-+/, ''))).flat());
    expect(env).toMatchObject(Object.fromEntries(rows.map(([, , , name, value]) => [name, value])));
  });

  test('has exactly the SM_ variables that the docs name', () => {
    const documented = new Set([...(page.match(/\bSM_[A-Z_]*[A-Z]\b/g) ?? []), 'SM_HP_TAG']);
    expect(
      Object.keys(env)
        .filter((name) => name.startsWith('SM_'))
        .sort(),
    ).toEqual([...documented].sort());
  });

  test("runs the docs' script, which reads False as false and finds its channel", () => {
    expect(JSON.parse(read('script'))).toEqual({ lr: 1e-5, amp: false, archs: ['sm_80', 'sm_90'], data: ['rows.txt'] });
  });

  test("sees the run's parameter, not its default", () => {
    expect(env.INSTANCE).toBe('ml.g5.xlarge');
  });

  test('finds a profiler file with its window', () => {
    expect(JSON.parse(read('profiler')).ProfilingParameters.PythonProfilingConfig).toBe(
      '{"StartStep": 9, "NumSteps": 3, }',
    );
  });
});
