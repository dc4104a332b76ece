import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { type JobKind, JobSettings, KEY_RULES, SETTING_RULES } from '../../lib/config/job-keys';
import { ROOT } from '../support/paths';
import { SAMPLES } from './samples';
import { errors, read, settingsOf, warnings, withTest } from './support';

const SECTIONS = { wheel: 'wheels', fixture: 'fixtures', test: 'tests' };
const KINDS = ['wheel', 'fixture', 'test'] as const;

function described(kind: JobKind, keys: object): string {
  const job = { source: 'core', image: 'a', command: 'x', compute: 'gpu-small', matrix: { n: [1, 2] }, ...keys };
  const description: Record<string, object> = {
    sources: { core: { path: '.' }, other: { path: '..' } },
    fixtures: { data: { command: 'x' } },
  };
  description[SECTIONS[kind]] = {
    ...description[SECTIONS[kind]],
    job: kind === 'wheel' ? { repair: true, ...job } : job,
  };
  return JSON.stringify(description);
}

/** All that a run is told of the job's cells: what plans them, and what travels to their runners. */
async function meaningOf(kind: JobKind, keys: object) {
  const pipeline = read(described(kind, keys));
  const cells = pipeline.jobs.filter(({ name }) => name === 'job');
  const settings = await settingsOf({ ...pipeline, jobs: cells });
  return {
    plan: cells.map(({ template: _, ...cell }) => cell),
    settings: JobSettings.parse(JSON.parse(JSON.stringify(settings))),
  };
}

describe.each(KEY_RULES)('%s', (key, { on = KINDS, use }) => {
  test('changes what the run is told, in every kind of job that accepts it', async () => {
    for (const kind of on) {
      const [without, given] = [await meaningOf(kind, {}), await meaningOf(kind, { [key]: SAMPLES[key] })];
      const part = use === 'plan' ? 'plan' : 'settings';
      expect(given[part]).not.toEqual(without[part]);
    }
  });

  test('is refused by the other kinds', () => {
    for (const kind of KINDS.filter((one) => !on.includes(one))) {
      expect(errors(described(kind, { [key]: SAMPLES[key] }))).toEqual([expect.stringContaining(`Only a ${on[0]}`)]);
    }
  });
});

/** The names that the code under these folders takes from `settings`, as `settings.name` or by destructuring. */
function settingsReadIn(...folders: string[]): Set<string> {
  const files = folders.flatMap((folder) =>
    readdirSync(folder, { recursive: true }).map((name) => join(folder, `${name}`)),
  );
  const code = files.filter((file) => file.endsWith('.ts')).map((file) => readFileSync(file, 'utf8'));
  const uses = code.join('').matchAll(/settings\.(\w+)|\{([^{}]*)\}(?: = [\w.]*settings|: JobSettings)\b/g);
  return new Set([...uses].flatMap(([, one, several]) => (one ?? several ?? '').match(/\w+/g) ?? []));
}

test('the runner reads every setting', () => {
  const used = settingsReadIn(join(ROOT, 'lib', 'runner'));
  expect(SETTING_RULES.map(([key]) => key).filter((key) => !used.has(key))).toEqual([]);
});

const withWheel = (keys: string, rest = '') =>
  `sources: { s: { path: . } }\nwheels:\n  w: { source: s, ${keys} }\n${rest}`;

describe('a wheel job', () => {
  test.each([
    ['cudaArchs: [8.0, 8.6, 9.0a, 10.0, 12.0+ptx]', { cudaArchs: ['8.0', '8.6', '9.0a', '10.0', '12.0+PTX'] }],
    [
      'matrix: { a: ["7.5;8.0 9.0+PTX"] }, cudaArchs: ["${{ matrix.a }}", 8.0]',
      { cudaArchs: ['7.5', '8.0', '9.0+PTX'] },
    ],
    ['repair: true', { repair: true }],
    ['repair: true, repairExclude: [libcudnn.so.*, "*nccl*"]', { repairExclude: ['libcudnn.so.*', '*nccl*'] }],
    ['matrix: { cuda: [124] }, label: "cu${{ matrix.cuda }}"', { label: 'cu124' }],
    ['subdirectory: ./python/pkg/', { subdirectory: 'python/pkg' }],
  ])('reads %s', async (keys, settings) => {
    const pipeline = read(withWheel(keys));
    for (const one of [pipeline, read(pipeline.text)]) expect(await settingsOf(one)).toMatchObject(settings);
  });

  test.each(['label: ""', 'subdirectory: .', 'subdirectory: ./', 'repair: false', 'cudaArchs: []', 'cudaArchs: [""]'])(
    'takes %s for none',
    async (keys) => {
      expect(await settingsOf(withWheel(keys))).toStrictEqual(await settingsOf(withWheel('')));
    },
  );

  test.each([
    ['cudaArchs: [sm_90a]', 'Did you mean "9.0a"?'],
    ['cudaArchs: [86]', 'Did you mean "8.6"?'],
    ['cudaArchs: [120]', 'Did you mean "12.0"?'],
    ['cudaArchs: [8]', 'Did you mean "8.0"?'],
    ['cudaArchs: [Ampere]', 'Write one like "8.6"'],
    ['allow: [missing-libary]', 'Did you mean "missing-library"?'],
    ['label: +cu124', 'Give what follows the "+"'],
    ['repairExclude: [libfoo.so]', 'Add "repair: true"'],
    ['repair: true, repairExclude: [/usr/lib/libfoo.so]', "a library's file name"],
    ['repair: true, repairExclude: [--plat]', "a library's file name"],
    ['repair: true, repairPlatform: manylinux_2_28', 'with its processor'],
    ['repair: yes, repairPlatform: manylinux2014_aarch64', 'Expected true or false'],
    ['subdirectory: ../up', 'is not inside'],
    ["subdirectory: 'python\\pkg'", 'with "/" between its parts'],
    ['image: "a..b_:1"', 'is not an image'],
    ['working-directory: python', 'in "subdirectory"'],
  ])('refuses %s', (keys, message) => {
    expect(errors(withWheel(keys))).toEqual([expect.stringContaining(message)]);
  });

  test.each([
    ['repair: false, repairExclude: [libfoo.so]', 'does nothing while "repair" is false'],
    ['cudaArchs: [8.0], env: { TORCH_CUDA_ARCH_LIST: 9.0 }', '"cudaArchs" sets $TORCH_CUDA_ARCH_LIST'],
  ])('warns of %s', (keys, message) => {
    expect(warnings(withWheel(keys, 'tests: { t: { command: x } }'))).toEqual([expect.stringContaining(message)]);
  });
});

test.each([
  ['cudaArchs: [9.0+PTX, 7.5]', 'compute: gpu-small', 1],
  ['cudaArchs: [8.0]', 'compute: gpu-small', 0],
  ['cudaArchs: [7.0+PTX]', 'compute: gpu-small', 0],
  ['cudaArchs: [9.0]', 'compute: gpu-large', 0],
  ['cudaArchs: [9.0]', 'compute: gpu-small, allow: [unsupported-gpu]', 0],
  ['cudaArchs: [9.0, "${{ Execution.Channel }}"]', 'compute: gpu-small', 0],
  ['cudaArchs: [9.0]', '', 0],
])('a wheel with %s and a test with %s get %i warnings', (wheel, keys, count) => {
  const found = warnings(withWheel(wheel, withTest(keys)));
  expect(found).toEqual(Array(count).fill(expect.stringContaining('A10G, which can run none of the "cudaArchs" of w')));
});

test.each([
  ['cudaArchs: [12.0f], install: [torch==2.9.0]', 1],
  ['cudaArchs: [12.0f], image: "nvcr.io/nvidia/pytorch:25.01-py3"', 1],
  ['cudaArchs: [12.0f]', 0],
  ['cudaArchs: [12.0a], install: [torch]', 0],
])('a wheel with %s gets %i warnings of what torch refuses', (wheel, count) => {
  const refusal = expect.stringContaining('refuses "12.0f" in $TORCH_CUDA_ARCH_LIST. Write "12.0"');
  expect(warnings(withWheel(wheel, withTest('')))).toEqual(Array(count).fill(refusal));
});

describe('a test', () => {
  test.each([
    ['maxSkipped: 0', { maxSkipped: '0' }],
    ['maxSkipped: 12.5 %', { maxSkipped: '12.5%' }],
    ['allow: [unsupported-gpu, never-imported]', { allow: ['unsupported-gpu', 'never-imported'] }],
    ['requireGpuUse: true, compute: h100', { requireGpuUse: true }],
    ['requireGpuUse: true, matrix: { c: [cpu, gpu] }, compute: "${{ matrix.c }}-small"', { requireGpuUse: true }],
  ])('reads %s', async (keys, settings) => {
    expect(await settingsOf(withTest(keys))).toMatchObject(settings);
  });

  test.each([
    ['maxSkipped: 0.1', 'such as 10%'],
    ['maxSkipped: 101%', 'up to 100%'],
    ['maxSkipped: -1', 'neither a count'],
    ['maxSlowdown: 0.1', 'with its percent sign'],
    ['maxSlowdown: 0%', 'above 0%'],
    ['minPassed: "10"', 'Remove the quotes'],
    ['requireGpuUse: "true"', 'Remove the quotes'],
    ['cacheFor: 31d', 'at most 30d'],
    ['cacheFor: 7', 'not a duration such as'],
    ['minPassed: 0', 'Give 1 or more'],
    ['requireGpuUse: true, compute: cpu-small', 'cpu-small has no GPU'],
    ['requireGpuUse: true, allow: [gpu-unused]', 'Keep one'],
    ['subdirectory: python', 'Add "source"'],
  ])('refuses %s', (keys, message) => {
    expect(errors(withTest(keys))).toEqual([expect.stringContaining(message)]);
  });
});
