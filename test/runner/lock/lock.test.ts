// What a job's lock records, and how a replay is held to it. With real pip, uv, build, tox, git and podman.
import { readFileSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { chosenPackages, type Lock, readLock } from '../../../lib/records/lock';
import { readBlob } from '../../../lib/store/blobs';
import { DEMO_PROJECT, releaseBackend, releaseDep } from '../../support/backend';
import { makeRepository } from '../../support/git';
import { toolEnvironment } from '../../support/installers';
import { tempFolder } from '../../support/paths';
import { describeWithPodman, testImage } from '../../support/podman';
import { serve } from '../../support/servers';
import { makeWheel } from '../../support/wheels';
import { testJob, testTools } from '../guards/support';
import { COMMIT, fixture, type JobOptions, mustPass, neededWheel, runJob, work } from '../jobs';

type Result = Awaited<ReturnType<typeof runJob>>;

const lockOf = ({ lock }: Result) => readLock((blob) => readBlob(work, blob), lock!);
const versions = (lock: Lock) =>
  chosenPackages(lock).map(({ name, version, by, isolated }) => `${name} ${version} ${isolated ? 'isolated' : by}`);
const heldTo = (lock: Lock, job: JobOptions): JobOptions => ({
  ...job,
  task: { ...job.task, pins: { packages: chosenPackages(lock) } },
});

/** A job whose index is the folder `index`. */
const withIndex = (index: string, job: JobOptions): JobOptions => ({
  ...job,
  hostEnv: { PIP_FIND_LINKS: index, ...job.hostEnv },
  env: { UV_FIND_LINKS: index, UV_OFFLINE: '1', UV_CACHE_DIR: tempFolder(), ...job.env },
});

/** Runs a job, releases newer packages, and replays the job. Gives what each of the two attempts had. */
async function beforeAndAfter(options: JobOptions) {
  const index = tempFolder();
  await Promise.all([releaseBackend(index, '1.0'), releaseDep(index, '1.0')]);
  const job = withIndex(index, options);
  const lock = await lockOf(await mustPass(job));
  await Promise.all([releaseBackend(index, '2.0'), releaseDep(index, '2.0')]);
  const replay = await mustPass(heldTo(lock, job));
  expect(replay.warnings).toBeUndefined();
  return [versions(lock), versions(await lockOf(replay))];
}

const twice = (...lines: string[]) => [lines, lines];

test('a package that "setup" installs with uv, and that "install" replaces, has both of its versions again', async () => {
  const index = tempFolder();
  await Promise.all(['0.9', '1.0'].map((version) => releaseDep(index, version)));
  const job = withIndex(index, { setup: 'uv pip install "dep!=1.0"', install: ['dep>=1.0'], command: 'true' });
  const lock = await lockOf(await mustPass(job));
  expect(versions(lock)).toEqual(['dep 0.9 setup', 'dep 1.0 install']);
  await releaseDep(index, '2.0');
  expect(await lockOf(await mustPass(heldTo(lock, job)))).toEqual(lock);
});

test('the version that "install" put in place of that of "setup" stays while the wheels are installed', async () => {
  const index = tempFolder();
  await Promise.all(['1.0', '2.0'].map((version) => releaseDep(index, version)));
  const wheels = [await neededWheel({ name: 'demo', version: '1.0', requires: ['dep'] })];
  const command = `python -c "import dep; assert dep.VERSION == '2.0'"`;
  const job = withIndex(index, { setup: 'pip install dep==1.0', install: ['dep==2.0'], command, task: { wheels } });
  const lock = await lockOf(await mustPass(job));
  expect(await lockOf(await mustPass(heldTo(lock, job)))).toEqual(lock);
});

test.each([
  ['that no Python imports from', 'pip install --target vendor dep', 'grep 1.0 vendor/dep.py', 'isolated'],
  [
    'on PYTHONPATH',
    'pip install --target vendor dep; export PYTHONPATH="$PWD/vendor"',
    'grep 1.0 vendor/dep.py',
    'setup',
  ],
  [
    "outside the job's files",
    'rm -rf "$AWAY/lib"; uv pip install --target "$AWAY/lib" dep',
    `python -c "import sys; sys.path.append('$AWAY/lib'); import dep; assert dep.VERSION == '1.0'"`,
    'isolated',
  ],
])('a package that "setup" installs into a folder %s is recorded and replayed', async (_, setup, command, by) => {
  const job = { files: { 'README.md': '' }, env: { AWAY: tempFolder() }, setup, command };
  expect(await beforeAndAfter(job)).toEqual(twice(`dep 1.0 ${by}`));
});

test("a package's own copies of other projects are not recorded, since no installer chose them", async () => {
  const index = tempFolder();
  const files = {
    'big/__init__.py': 'import sys\nsys.path.append(__path__[0] + "/_vendor")\n',
    'big/_vendor/dep-0.1.dist-info/METADATA': 'Name: dep\nVersion: 0.1\n',
    'big/_vendor/dep-0.1.dist-info/INSTALLER': 'uv\n',
  };
  await makeWheel({ name: 'big', version: '1.0', folder: index, files });
  const job = { setup: 'pip install --target lib big', install: ['big'], command: 'python -c "import big"' };
  expect(versions(await lockOf(await mustPass(withIndex(index, job))))).toEqual([
    'big 1.0 install',
    'big 1.0 isolated',
  ]);
});

test('a name that shares words with a login is replayed, and a version that holds a token is masked', async () => {
  const index = tempFolder();
  const release = (name: string, version: string) => makeWheel({ name, version, folder: index });
  await Promise.all([release('acme-internal-tools', '1.0'), release('leaky', '1.0+f00dfeed51c9')]);
  const job = withIndex(index, {
    install: ['acme-internal-tools', 'leaky'],
    command: 'true',
    hostEnv: { LOGIN: JSON.stringify({ username: 'acme-internal-ci-bot', password: 'f00dfeed51c9' }) },
    task: { secrets: { LOGIN: 'login' } },
  });
  const lock = await lockOf(await mustPass(job));
  expect(versions(lock)).toEqual(['acme-internal-tools 1.0 install', 'leaky 1.0+*** install']);
  await release('acme-internal-tools', '2.0');
  expect(await lockOf(await mustPass(heldTo(lock, job)))).toEqual(lock);
});

test.each([
  ['pip', async () => undefined],
  ['uv', async () => 'uv build --wheel --out-dir "$OUTPUT_DIR"'],
  ['build', async () => `${await toolEnvironment('build==1.3.0')}/python -m build --wheel --outdir "$OUTPUT_DIR"`],
])("the packages of %s's isolated build are recorded and replayed", async (_, command) => {
  const job: JobOptions = {
    files: DEMO_PROJECT,
    command: await command(),
    checkInstall: false,
    task: { kind: 'wheel' },
  };
  const found = await beforeAndAfter(job);
  expect(found.map((lines) => lines.filter((line) => !/^(?:pip|setuptools) /.test(line)))).toEqual(
    twice('backend 1.0 isolated'),
  );
});

test("so are those of tox's environment, which has none of the job's variables", async () => {
  const files = { 'tox.ini': '[testenv]\nskip_install = true\ndeps = dep\ncommands = python -c "import dep"\n' };
  const found = await beforeAndAfter({
    files,
    command: `${join(await testTools(), 'tox')} -e py`,
    results: 'exit-code',
    task: { kind: 'test' },
  });
  expect(found.map((lines) => lines.filter((line) => line.startsWith('dep ')))).toEqual(twice('dep 1.0 isolated'));
});

test('a pin that is gone is told from one that conflicts, and one that does not hold is a warning', async () => {
  const index = tempFolder();
  const [old, newer] = await Promise.all([releaseDep(index, '1.0'), releaseDep(index, '2.0')]);
  const lock = { packages: [{ name: 'dep', version: '1.0', by: 'install' }] } as Lock;
  const replay = (job: JobOptions) => runJob(heldTo(lock, withIndex(index, { command: 'true', ...job })));
  expect((await replay({ install: ['dep>1.0'] })).failure?.message).toMatch(/dep==1\.0, which conflicts/);
  expect((await replay({ command: `PIP_CONSTRAINT= pip install ${newer}` })).warnings).toMatchObject([
    { code: 'lock-not-held', message: expect.stringContaining('dep 2.0') },
  ]);
  rmSync(old);
  expect((await replay({ command: 'uv pip install dep' })).failure).toEqual({
    code: 'lock',
    message: expect.stringMatching(/dep==1\.0, which the index no longer has/),
  });
});

test('a requirement on a git branch gets the commit that it had', async () => {
  const repository = makeRepository(DEMO_PROJECT);
  const index = tempFolder();
  await Promise.all([releaseBackend(index, '1.0'), releaseDep(index, '1.0')]);
  // Older versions of pip take no URL without a host.
  const url = repository.url.replace('file://', 'file://localhost');
  const job = withIndex(index, { install: [`demo @ git+${url}@main`], command: 'python -c "import demo"' });
  const lock = await lockOf(await mustPass(job));
  expect(lock.packages.find(({ name }) => name === 'demo')?.url).toBe(
    `git+${url}@${repository.git('rev-parse', 'HEAD')}`,
  );
  repository.commit({ 'demo.py': 'raise SystemExit(1)' });
  expect(await lockOf(await mustPass(heldTo(lock, job)))).toEqual(lock);
});

test('a lock has no login, no signature and no secret, and a failed attempt has one too', async () => {
  const wheel = await makeWheel({ name: 'private', version: '1.0' });
  const { url } = await serve((_, response) => response.end(readFileSync(wheel)));
  const withLogin = url.replace('//', '//me:password-77@');
  const result = await runJob({
    files: { 'README.md': '' },
    install: [`${withLogin}/token-51c9/${basename(wheel)}?signature=signed-3e`],
    env: { PIP_EXTRA_INDEX_URL: `${withLogin}/simple` },
    command: 'exit 3',
    hostEnv: { TOKEN: 'token-51c9' },
    task: { secrets: { TOKEN: 'token' } },
  });
  expect(result.failure?.code).toBe('command');
  const lock = await lockOf(result);
  expect(JSON.stringify(lock)).not.toMatch(/password-77|signed-3e|token-51c9/);
  expect(chosenPackages(lock)).toMatchObject([{ name: 'private', url: `${url}/***/${basename(wheel)}` }]);
  expect(lock).toMatchObject({ commits: { core: COMMIT }, python: expect.stringMatching(/^3\.\d+\.\d+$/) });
});

test('a probe runs only the tests that it names', async () => {
  const files = { 'test_a.py': 'import demo\ndef test_one(): pass\ndef test_two(): assert False\n' };
  const { tests } = await testJob([{}], { files, task: { pins: { packages: [], tests: ['test_a.test_two'] } } });
  expect(tests).toMatchObject({ passed: 0, failed: 1 });
});

describeWithPodman('in a container', () => {
  test("a lock tells the image's packages from the job's, and holds the wheel's requirements", async () => {
    const image = await testImage('python');
    const jobWith = async (...available: string[]): Promise<JobOptions> => {
      const paths = await Promise.all(available.map((version) => releaseDep(tempFolder(), version)));
      const files = Object.fromEntries(paths.map((path) => [basename(path), readFileSync(path)]));
      const wheels = [await neededWheel({ name: 'demo', version: '1.0', requires: ['dep'] })];
      const setup = 'export PIP_FIND_LINKS="$SM_CHANNEL_INDEX" PIP_NO_INDEX=1';
      return { image, setup, command: 'true', task: { wheels, fixtures: [await fixture('index', files)] } };
    };
    const lock = await lockOf(await mustPass(await jobWith('1.0')));
    expect(lock.image).toBe(image);
    expect(lock.packages).toContainEqual(expect.objectContaining({ name: 'setuptools', by: 'image' }));
    expect(versions(lock)).toEqual(['dep 1.0 wheels']);
    expect(versions(await lockOf(await mustPass(heldTo(lock, await jobWith('1.0', '2.0')))))).toEqual(versions(lock));
  });

  test('an image with no Python has a lock with no packages', async () => {
    const lock = await lockOf(await mustPass({ image: await testImage('sh'), command: 'true' }));
    expect(lock.packages).toEqual([]);
    expect(lock.partial).toBeUndefined();
  });
});
