// A local run on a machine that lets it down: the process is killed, or a disk is full.
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { hostEnv, isAlive } from '../runner/jobs';
import { bundleScript } from '../support/bundle';
import { tempFolder } from '../support/paths';
import { CLI, gpuWheels, run } from '../support/programs';
import { until } from '../support/until';
import { makeWheel } from '../support/wheels';

/** `gpu-wheels run`, which kills itself once the job and phase that its arguments name are under way. */
const KILLED_RUN = `
import { main } from './lib/cli/program';
import { RunProgress } from './lib/cli/local-run';
const [job, phase] = process.argv.slice(2);
RunProgress.prototype.follow = (task, perform) =>
  perform((now) => {
    if (task.id === job && now === phase) setImmediate(() => process.kill(process.pid, 'SIGKILL'));
  });
void main(['run']);
`;

test('a run killed in any phase publishes nothing and leaves nothing behind, and the next run passes', async () => {
  const [TMPDIR, servers] = [tempFolder(), join(tempFolder(), 'servers')];
  const job = {
    compute: 'cpu-small',
    env: { SERVERS: servers, WHEEL: await makeWheel({ name: 'demo', version: '1' }) },
  };
  const pipeline = {
    name: 'killed',
    wheels: { demo: { ...job, command: 'cp "$WHEEL" "$OUTPUT_DIR"', checkInstall: false } },
    tests: {
      unit: {
        ...job,
        setup: 'sleep 600 & echo $! >> "$SERVERS"',
        command: 'python -c "import demo"',
        results: 'exit-code',
      },
    },
  };
  const options = { cwd: tempFolder({ 'pipeline.yaml': JSON.stringify(pipeline) }), env: hostEnv({ TMPDIR }) };
  const script = await bundleScript(KILLED_RUN);
  const phases = ['fetch', 'environment', 'setup', 'install', 'guards', 'command', 'cleanup', 'upload'];
  const moments = [['prepare', 'prepare'], ['demo', 'upload'], ...phases.map((phase) => ['unit', phase])];

  for (const moment of moments) {
    const { code } = await run(process.execPath, [script, ...moment], options);
    const published = readdirSync(join(options.cwd, '.gpu-wheels')).includes('channels');
    expect({ moment, code, published }).toEqual({ moment, code: null, published: false });
  }
  expect((await gpuWheels(['runs'], options)).stdout.match(/^\S+ +failed/gm)).toHaveLength(moments.length);
  const rerun = JSON.parse((await gpuWheels(['run', '--json'], options)).stdout);
  expect(rerun).toMatchObject({ status: 'passed', published: [{ filename: 'demo-1-py3-none-any.whl' }] });
  await until(() => readdirSync(TMPDIR).length === 0);
  expect(readFileSync(servers, 'utf8').trim().split('\n').filter(isAlive)).toEqual([]);
});

/** `gpu-wheels run`, which kills itself once its release has claimed its file names, and before it lists them. */
const KILLED_RELEASE = `
import { main } from './lib/cli/program';
import { DirectoryStore } from './lib/store/directory-store';
const { swap } = DirectoryStore.prototype;
DirectoryStore.prototype.swap = function (key, ...rest) {
  if (key.startsWith('projects/')) process.kill(process.pid, 'SIGKILL');
  return swap.call(this, key, ...rest);
};
void main(['run']);
`;

test('the next run finishes a release that was killed, even if it publishes nothing itself', async () => {
  const job = { compute: 'cpu-small', env: { WHEEL: await makeWheel({ name: 'demo', version: '1' }) } };
  const pipeline = {
    name: 'killed',
    wheels: { demo: { ...job, command: 'cp "$WHEEL" "$OUTPUT_DIR"', checkInstall: false } },
    tests: { unit: { ...job, command: 'python -c "import demo"', results: 'exit-code' } },
  };
  const options = { cwd: tempFolder({ 'pipeline.yaml': JSON.stringify(pipeline) }), env: hostEnv() };
  const verify = async () => (await gpuWheels(['verify', '.gpu-wheels/channels/nightly'], options)).code;
  expect((await run(process.execPath, [await bundleScript(KILLED_RELEASE)], options)).code).toBeNull();
  expect(await verify()).toBe(1);
  await gpuWheels(['run', '--no-publish'], options);
  expect(await verify()).toBe(0);
  const { runs } = JSON.parse((await gpuWheels(['runs', '--json'], options)).stdout);
  expect(runs).toMatchObject([{ published: [] }, { status: 'passed', published: [{}] }]);
});

const MOUNT = ['--map-root-user', '--mount', 'sh', '-ec', 'mount -t tmpfs -o "$0" disk "$1"; shift; "$@"'];
const canMount = spawnSync('unshare', [...MOUNT, 'size=1m', tempFolder(), 'true']).status === 0;
if (!canMount) process.stderr.write('Skipping the tests of small disks: they need user namespaces.\n');

(canMount ? describe : describe.skip)('on a small disk', () => {
  /** Runs one job with the store or the work folder on a disk that only this run sees. */
  async function runOn(place: 'store' | 'work', mount: string, command: string) {
    const pipeline = { name: 'full', fixtures: { big: { compute: 'cpu-small', command } } };
    const [cwd, disk] = [tempFolder({ 'pipeline.yaml': JSON.stringify(pipeline) }), tempFolder()];
    const args = [process.execPath, CLI, 'run', '--json', ...(place === 'store' ? ['--store', disk] : [])];
    const env = hostEnv(place === 'work' ? { TMPDIR: disk } : {});
    const { code, stdout } = await run('unshare', [...MOUNT, mount, disk, ...args], { cwd, env });
    return { code, disk, ...JSON.parse(stdout) };
  }
  const [WRITE, PRINT] = ['head -c 2M /dev/urandom > "$OUTPUT_DIR/a"', 'head -c 2M /dev/zero | base64'];

  test.each([
    ['work', WRITE],
    ['store', WRITE],
    ['store', PRINT],
  ] as const)('a job that fills the %s folder with %s fails as infrastructure', async (place, command) => {
    const { code, disk, jobs } = await runOn(place, 'size=1m', command);
    expect({ code, ...jobs[1] }).toMatchObject({
      code: 1,
      failure: 'infrastructure',
      reason: expect.stringMatching(`^The disk is full.*${disk}`),
    });
  });

  test('a store with no room for the run says so', async () => {
    const { code, error } = await runOn('store', 'size=4k', 'true');
    expect([code, error.message]).toEqual([1, expect.stringMatching(/^Cannot start a run in .* The disk is full/)]);
  });

  test('a job is not run where compiled modules would not load', async () => {
    const { jobs } = await runOn('work', 'noexec', 'true');
    expect(jobs[1]).toMatchObject({ failure: 'infrastructure', reason: expect.stringMatching(/noexec.*TMPDIR/) });
  });
});
