import fc from 'fast-check';
import { SETTING_RULES } from '../../../lib/config/job-keys';
import { machineOf, type Site } from '../../../lib/config/machine';
import { buildInputs } from '../../../lib/engine/cache/build-key';
import { changedInputs, keysOf } from '../../../lib/engine/cache/keys';
import { SAMPLES } from '../../config/samples';
import { read, settingsOf } from '../../config/support';

const STACK: Site = {
  host: 'aws',
  fleets: { graviton: { architecture: 'aarch64' }, xeon: { architecture: 'x86_64' } },
};

/** The inputs of `keysOf` for the wheel job `core`, with these keys beside its source. */
async function subjectOf(keys: object = {}, site: Site = STACK): Promise<any> {
  const pipeline = read(
    JSON.stringify({ sources: { core: { path: '.' } }, wheels: { core: { source: 'core', ...keys } } }),
  );
  const [job] = pipeline.jobs;
  const settings = await settingsOf(pipeline);
  const machine = machineOf(job!.compute, site);
  const task = {
    ...job,
    run: {},
    ordinal: 1,
    attempt: 1,
    machine,
    gpu: machine.gpus !== undefined,
    settings: { ...settings, image: settings.image && `${settings.image}@sha256:1` },
    sources: { core: { archive: { sha256: 'a' }, identity: 'i', commit: 'c' } },
    wheels: [],
    fixtures: [],
  };
  const host = {
    platform: 'linux-x64',
    python: 'cpython 3.12.1',
    gpu: 'A10G',
    driver: '550.1',
    indexUrls: ['https://index.example'],
    packageVariables: { UV_DEFAULT_INDEX: '1' },
    toolchain: { CUDA_HOME: '1' },
    files: { '/etc/pins.txt': '1' },
  };
  const prepared = { host, secretVersions: { 'ci/token': 'v1' } };
  return { task, surroundings: { job, prepared, imageTag: settings.image, needs: [] } };
}

/** A job with every setting of the first release, and a wheel and a fixture that it needs. */
async function fullSubject(): Promise<any> {
  const subject = await subjectOf({
    matrix: { cuda: [124] },
    index: 'cu124',
    compute: 'gpu-small',
    image: 'torch:new',
    keepEntrypoint: true,
    shmSize: '2g',
    python: '3.12',
    setup: 'make',
    install: ['ninja'],
    command: 'make wheel',
    env: { B: 'b', A: 'a' },
    secrets: { TOKEN: 'ci/token' },
    awsCredentials: true,
    gpuDevices: ['0'],
    hyperparameters: { lr: 0.1 },
    profiler: { enabled: false },
    artifacts: ['out'],
    cacheDirs: ['.ccache'],
    module: 'demo',
    project: 'demo-cu12',
    isolation: false,
  });
  const need = (id: string, outputs: object) => ({
    job: { id, sortedId: id },
    keys: { build: `key of ${id}`, formerBuilds: Array(3).fill(`former key of ${id}`) },
    outputs,
  });
  Object.assign(subject.task, {
    stamp: { mode: 'dev', time: 1 },
    wheels: [{ job: 'base', filename: 'base-1.dev1.whl', sha256: 'stamped', module: 'base' }],
    fixtures: [{ job: 'models', manifest: { sha256: 'm' }, archive: { sha256: 'a' } }],
  });
  subject.surroundings.needs = [
    need('base', { compiled: { wheels: [{ filename: 'base-1.whl', sha256: 'compiled' }] } }),
    need('models', { result: { sha256: 'r' } }),
  ];
  return subject;
}

const keys = ({ task, surroundings }) => keysOf(task, surroundings);

/** Which of the three keys differ between two subjects. */
function moved(before, after): string {
  return ['cache', 'compile', 'build'].filter((key) => keys(before)[key] !== keys(after)[key]).join(' ');
}

function changed(subject, path: string) {
  const copy = structuredClone(subject);
  const steps = path.split('/');
  const last = steps.pop()!;
  const holder = steps.reduce((value, step) => value[step], copy);
  const old = holder[last];
  holder[last] = typeof old === 'boolean' ? !old : typeof old === 'object' ? { other: '2' } : `${old}x`;
  return copy;
}

// Channels hold these hashes. If one of these tests fails, wheels that users have published would be built again and
// refused: keep the old key for the jobs that could be written before your change.
describe('the stored format of the build key', () => {
  test('a job with only defaults has no setting in it', async () => {
    const subject = await subjectOf();
    expect(buildInputs(subject.task, subject.surroundings)).toEqual({
      job: 'wheel core',
      platform: 'linux-x64',
      'host Python': '3.12',
      'working source': 'core',
      'source core': 'i',
    });
    expect(keys(subject).build).toBe('9745283b28d08717671224cb5cafc4525b439c913d6b488ef702470f53d35c00');
  });

  test('a job with every input', async () => {
    const subject = await fullSubject();
    expect(keys(subject).build).toBe('942a5c5077151a313774d1e27476c85be443d6450322f8ebb07e5452356f623e');
    const newer = { subdirectory: 'a', cudaArchs: [8.6], repair: true, repairExclude: ['a'], label: 'a', gpus: 1 };
    const withNewer = await subjectOf({ ...newer, repairPlatform: 'manylinux_2_28_x86_64', compute: 'gpu-small' });
    withNewer.task.gpu = false;
    expect(keys(withNewer).build).toBe('43cca513d946af3ae63313b9eec5ee1a0df5846e3b106b82db561ea987c3aeb4');
  });

  test('a default that is left out cannot change, since the key would not show it', async () => {
    const { settings } = (await subjectOf()).task;
    const defaults = SETTING_RULES.flatMap(([key, { changesBytes }]) => (changesBytes ? [[key, settings[key]]] : []));
    expect(Object.fromEntries(defaults)).toEqual({
      keepEntrypoint: false,
      install: [],
      env: {},
      hyperparameters: {},
      isolation: true,
    });
  });

  test('the keys of the first release, which its own code computed, are among the former ones', async () => {
    expect(keys(await subjectOf()).formerBuilds?.[0]).toBe(
      'b0e90c90b9ae890bb2a8f293c39783156e7f275ddbbebae80e7f11814c752ec4',
    );
    expect(keys(await fullSubject()).formerBuilds?.[0]).toBe(
      '6dbc99118b570c85a80591c2ee80a953bb22c702915544af10ca0b6dd931f8de',
    );
    const localFleet = await subjectOf(
      { compute: 'big', artifacts: ['out'], cacheDirs: ['.ccache'] },
      { host: 'local' },
    );
    localFleet.task.gpu = false;
    expect(keys(localFleet).formerBuilds).toContain('b0e90c90b9ae890bb2a8f293c39783156e7f275ddbbebae80e7f11814c752ec4');
  });

  test('a job that the first release could not have run has no former key, nor has one that needs it', async () => {
    expect(keys(await subjectOf({ repair: true })).formerBuilds).toBeUndefined();
    expect(keys(await subjectOf({ checkInstall: true })).formerBuilds).toContain(
      'b0e90c90b9ae890bb2a8f293c39783156e7f275ddbbebae80e7f11814c752ec4',
    );
    const subject = await fullSubject();
    subject.surroundings.needs[0].keys.formerBuilds = undefined;
    expect(keys(subject).formerBuilds).toBeUndefined();
  });
});

test.each(SETTING_RULES.filter(([, { on }]) => on?.includes('wheel') ?? true))(
  'the setting %s moves the keys that its row says',
  async (key, { use, changesBytes }) => {
    const base = { repair: true, compute: 'gpu-small' };
    const expected = ['cache', use === 'work' && 'compile', changesBytes && 'build'].filter(Boolean).join(' ');
    expect(moved(await subjectOf(base), await subjectOf({ ...base, [key]: SAMPLES[key] }))).toBe(expected);
  },
);

test.each([
  [{ isolation: true, keepEntrypoint: false, install: [], env: {}, repair: false, label: '', subdirectory: '.' }, ''],
  [{ timeout: '3h', cacheFor: '1d', optional: true }, ''],
  [{ artifacts: ['build.log'], cacheDirs: ['.ccache'], module: 'core' }, 'cache compile'],
  [{ compute: 'cpu-2xlarge' }, 'cache compile'],
  [{ compute: 'xeon' }, 'cache compile'],
  [{ compute: 'graviton' }, 'cache compile build'],
  [{ compute: 'arm-medium' }, 'cache compile build'],
])('adding %j moves the keys "%s"', async (added, expected) => {
  expect(moved(await subjectOf(), await subjectOf(added))).toBe(expected);
});

test.each([
  ['task/ordinal', ''],
  ['task/attempt', ''],
  ['task/stamp/time', ''],
  ['task/sources/core/archive/sha256', ''],
  ['task/machine/dollarsPerMinute', ''],
  ['surroundings/prepared/host/python', ''],
  ['surroundings/prepared/host/toolchain', ''],
  ['task/wheels/0/sha256', 'cache'],
  ['task/stamp/mode', 'cache build'],
  ['surroundings/needs/0/outputs/compiled/wheels/0/sha256', 'compile'],
  ['surroundings/needs/0/keys/build', 'build'],
  ['surroundings/imageTag', 'build'],
  ['task/settings/image', 'cache compile'],
  ['task/secrets', 'cache compile'],
  ['task/awsCredentials', 'cache compile'],
  ['task/wheels/0/module', 'cache compile'],
  ['task/fixtures/0/manifest/sha256', 'cache compile'],
  ['task/fixtures/0/archive/sha256', 'cache compile'],
  ['surroundings/needs/1/outputs/result/sha256', 'cache compile'],
  ['surroundings/prepared/secretVersions', 'cache compile'],
  ['surroundings/prepared/host/gpu', 'cache compile'],
  ['surroundings/prepared/host/driver', 'cache compile'],
  ['surroundings/prepared/host/indexUrls', 'cache compile'],
  ['surroundings/prepared/host/packageVariables', 'cache compile'],
  ['task/gpu', 'cache compile build'],
  ['task/index', 'cache compile build'],
  ['task/matrix', 'cache compile build'],
  ['task/source', 'cache compile build'],
  ['task/sources/core/identity', 'cache compile build'],
  ['surroundings/job/sortedId', 'cache compile build'],
])('in a job with an image, %s moves the keys "%s"', async (path, expected) => {
  const subject = await fullSubject();
  expect(moved(subject, changed(subject, path))).toBe(expected);
});

test.each([
  ['python', 'host Python'],
  ['driver', 'driver'],
  ['toolchain/CUDA_HOME', 'host CUDA_HOME'],
  ['packageVariables/UV_DEFAULT_INDEX', 'host UV_DEFAULT_INDEX'],
  ['files', 'file /etc/pins.txt'],
])("a job with no image runs again when the host's %s changes, and keeps its build key", async (path, name) => {
  const before = await subjectOf({ env: { PIP_CONSTRAINT: 'own.txt /etc/pins.txt' } });
  const after = changed(before, `surroundings/prepared/host/${path}`);
  expect(moved(before, after)).toBe('cache compile');
  expect(changedInputs(keys(before).inputs, keys(after).inputs)).toContain(name);
});

test.each([
  [{ CFLAGS: '-O0' }, 'cache compile build'],
  [{ PIP_INDEX_URL: 'https://mirror.example', https_proxy: 'http://proxy.example' }, 'cache compile'],
])('the variables %j of the stack move the keys "%s"', async (fixedEnv, expected) => {
  const before = await subjectOf();
  expect(moved(before, { ...before, task: { ...before.task, run: { fixedEnv } } })).toBe(expected);
});

test('a job with a command of its own compiles again for an sdist, since that command may make one', async () => {
  const command = 'python -m build';
  expect(moved(await subjectOf({ command }), await subjectOf({ command, sdist: true }))).toBe('cache compile');
});

test('the order of keys, at any depth, changes no key', async () => {
  const { task, surroundings } = await fullSubject();
  const subject = { task: { ...task, template: undefined }, surroundings };
  fc.assert(
    fc.property(fc.infiniteStream(fc.double()), (random) => {
      const shuffled = (value) => {
        if (typeof value !== 'object' || Array.isArray(value)) return value;
        const entries = Object.entries(value).map(([key, member]) => [key, shuffled(member), random.next().value]);
        return Object.fromEntries(entries.sort((a, b) => a[2] - b[2]));
      };
      expect(keys(shuffled(subject))).toEqual(keys(subject));
    }),
  );
});
