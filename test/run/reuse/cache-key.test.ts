import fc from 'fast-check';
import { JobSettings } from '../../../lib/config/pipeline';
import { keysOf } from '../../../lib/run/reuse/cache-key';

const blob = () => ({ sha256: 'a', size: 1 });
const inputs = () => ({
  task: {
    ordinal: 1,
    id: 'unit',
    kind: 'test',
    compute: 'gpu-small',
    timeoutSeconds: 60,
    attempt: 1,
    settings: {
      image: 'torch@sha256:1',
      keepEntrypoint: false,
      shmSize: '2g',
      python: '3.12',
      setup: 'make',
      install: ['pytest'],
      command: 'pytest',
      env: { A: 'a', B: 'b' },
      gpus: 1,
      gpuDevices: ['0'],
      hyperparameters: { lr: '0.1' },
      profiler: '{}',
      artifacts: ['out'],
      cacheDirs: ['.ccache'],
      module: 'demo',
      project: 'demo',
      isolation: true,
      framework: 'torch',
      extras: ['test'],
      results: 'junit',
    },
    matrix: { tag: 'new' },
    gpu: true,
    secrets: { TOKEN: 'ci/token' },
    registries: {},
    awsCredentials: false,
    source: 'core',
    sources: { core: { archive: blob(), identity: 'i', commit: 'c' } },
    wheels: [{ job: 'core', filename: 'core.whl', sha256: 'w', module: 'core' }],
    fixtures: [{ job: 'models', name: 'models', archive: blob(), manifest: blob() }],
    stamp: { mode: 'dev', time: 1 },
  },
  surroundings: {
    prepared: {
      host: { platform: 'linux-x64', python: '3.12.1', gpu: 'A10G', indexUrls: ['https://index.example'] },
      secretVersions: { 'ci/token': 'v1' },
    },
    sortedId: 'unit',
    imageTag: 'torch:new',
    index: 'cu124',
    withoutGpu: false,
    needs: { core: { id: 'core', buildKey: 'b' }, models: { id: 'models', result: 'r' } },
  },
});

const keys = ({ task, surroundings }) => keysOf(task, surroundings);

function changed(path: string, suffix = 'x', base: any = inputs()) {
  const steps = path.split('.');
  const last = steps.pop()!;
  const holder = steps.reduce((value, step) => value[step], base);
  const change = (old) => {
    if (Array.isArray(old)) return [...old, suffix];
    if (typeof old === 'object') return { ...old, [`_${suffix}`]: suffix };
    if (typeof old === 'boolean') return !old;
    return typeof old === 'number' ? old + suffix.length : old + suffix;
  };
  holder[last] = change(holder[last]);
  return base;
}

const MOVING = [
  'task.settings.image',
  'task.wheels.0.sha256',
  'task.fixtures.0.manifest.sha256',
  'surroundings.prepared.host.gpu',
  'surroundings.prepared.host.indexUrls',
  'surroundings.prepared.secretVersions.ci/token',
];
const INPUTS = [
  ...MOVING,
  ...Object.keys(JobSettings.shape).map((setting) => `task.settings.${setting}`),
  ...['kind', 'compute', 'matrix', 'gpu', 'secrets', 'awsCredentials', 'source'].map((key) => `task.${key}`),
  'task.sources.core.identity',
  'task.wheels.0.module',
  'task.stamp.mode',
  'surroundings.sortedId',
  'surroundings.index',
  'surroundings.withoutGpu',
  'surroundings.needs.models.result',
  'surroundings.prepared.host.platform',
];

test('any change to any inputs changes the cache key', () => {
  const original = keys(inputs()).cache;
  for (const path of INPUTS) expect([path, keys(changed(path)).cache]).not.toEqual([path, original]);
  fc.assert(
    fc.property(fc.subarray([...new Set(INPUTS)], { minLength: 1 }), fc.string({ minLength: 1 }), (paths, suffix) => {
      expect(keys(paths.reduce((base, path) => changed(path, suffix, base), inputs())).cache).not.toBe(original);
    }),
  );
});

test('the order of keys, at any depth, changes neither key', () => {
  fc.assert(
    fc.property(fc.infiniteStream(fc.double()), (random) => {
      const shuffled = (value) => {
        if (typeof value !== 'object' || Array.isArray(value)) return value;
        const entries = Object.entries(value).map(([key, member]) => [key, shuffled(member), random.next().value]);
        return Object.fromEntries(entries.sort((a, b) => a[2] - b[2]));
      };
      expect(keys(shuffled(inputs()))).toEqual(keys(inputs()));
    }),
  );
});

test.each(['task.ordinal', 'task.attempt', 'task.stamp.time', 'task.sources.core.archive.sha256'])(
  '%s cannot change a result, and is in neither key',
  (path) => expect(keys(changed(path))).toEqual(keys(inputs())),
);

test("the host's Python counts only for a job with no image", () => {
  const PYTHON = 'surroundings.prepared.host.python';
  expect(keys(changed(PYTHON))).toEqual(keys(inputs()));
  const onHost = () => {
    const base = inputs();
    Object.assign(base.task.settings, { image: undefined });
    return base;
  };
  expect(keys(changed(PYTHON, 'x', onHost())).cache).not.toBe(keys(onHost()).cache);
});

test('the build key follows what the author chose, and not what moves by itself', () => {
  const { build } = keys(inputs());
  for (const path of MOVING) expect([path, keys(changed(path)).build]).toEqual([path, build]);
  for (const path of ['task.settings.command', 'surroundings.imageTag', 'surroundings.needs.core.buildKey']) {
    expect([path, keys(changed(path)).build]).not.toEqual([path, build]);
  }
});
