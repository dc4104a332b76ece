// `gpu-wheels run` as a user meets it: the bundled CLI, real builds, real pytest.
import { join } from 'node:path';
import { lentPytest } from '../runner/jobs';
import { tempFolder, writeFiles } from '../support/paths';
import { CLI, mustRun, start } from '../support/programs';
import { until } from '../support/until';
import { makeWheel } from '../support/wheels';
import { project, readIfThere } from './project';

const WHEEL = `
name: demo
sources: { demo: { path: demo } }
wheels: { demo: { source: demo, module: demo, checkInstall: false } }
`;
const TESTED = `${WHEEL}
tests:
  unit: { source: demo, compute: cpu-small, results: exit-code, command: "python -c 'import demo; assert demo.ANSWER'" }
`;

test('each broken promise fails its job with its own reason, and the channel is untouched', async () => {
  const pytest = (file) =>
    `{ source: demo, compute: cpu-small, env: { PYTHONPATH: "${lentPytest()}" }, command: "python -m pytest ${file} || true" }`;
  const { run, hasChannel } = project(
    `${WHEEL}
tests:
  good: ${pytest('tests/test_good.py')}
  failing: ${pytest('tests/test_failing.py')}
  skipping: ${pytest('tests/test_skipping.py')}
  idle: { compute: cpu-small, command: "true" }
  gpu: { command: "true", results: exit-code }
`,
    {
      'demo/tests/test_good.py': 'import demo\ndef test_it(): assert "site-packages" in demo.__file__\n',
      'demo/tests/test_failing.py': 'def test_it(): assert 1 + 1 == 3, "sums are off"\n',
      'demo/tests/test_skipping.py': 'import pytest\ndef test_it(): pytest.skip("no GPU")\n',
    },
  );
  const { code, status, job, published, stderr } = await run();
  expect({ code, status, published }).toEqual({ code: 1, status: 'failed', published: [] });
  expect(job).toMatchObject({
    good: { kind: 'test', status: 'passed' },
    failing: { status: 'failed', failure: 'tests-failed' },
    skipping: { status: 'failed', failure: 'no-tests', reason: expect.stringMatching(/skipped/) },
    idle: { status: 'failed', failure: 'no-tests' },
    gpu: { status: 'failed', failure: 'no-gpu' },
  });
  expect(stderr).toMatch(/The end of the log of failing[\s\S]*sums are off/);
  expect(hasChannel()).toBe(false);
});

test('a wheel must be imported by a test, and a dependency that its job fetched need not be', async () => {
  const made = tempFolder();
  await makeWheel({ name: 'demo', version: '1', requires: ['fetched'], folder: made });
  await makeWheel({ name: 'fetched', version: '1', folder: made });
  const pipeline = (command: string) => `name: demo
wheels: { demo: { command: 'cp ${made}/* "$OUTPUT_DIR"', checkInstall: false } }
tests: { unit: { compute: cpu-small, results: exit-code, command: '${command}' } }`;
  const { folder, run, hasChannel } = project(pipeline('true'));
  expect(await run()).toMatchObject({
    code: 1,
    reason: expect.stringMatching(/^No test imported demo-1-[^ ]+ Add .*unit\.$/),
  });
  expect(hasChannel()).toBe(false);

  writeFiles(folder, { 'pipeline.yaml': pipeline('python -c "import demo"') });
  expect((await run()).published).toHaveLength(2);
  expect(await run('--no-cache')).toMatchObject({ status: 'passed', job: { demo: { status: 'cached' } } });
});

test('nightlies: plan names the change, a stamp gives it a version, and `--from` tests what was published', async () => {
  const { folder, cli, run } = project(`${TESTED}channels: { nightly: { stamp: dev } }\n`);
  const first = await run();
  expect(first.published).toEqual([
    { filename: expect.stringMatching(/^demo-1\.\S*dev\d+-/), sha256: expect.any(String) },
  ]);
  expect((await cli('plan', 'pipeline.yaml')).stdout).toContain('0 to run, 2 cached.');

  writeFiles(folder, { 'demo/demo/__init__.py': 'ANSWER = 0\n' });
  expect((await cli('plan', 'pipeline.yaml')).stdout).toMatch(
    /demo +cpu-medium +run +Changed: source demo \(demo\/__init__\.py\)\./,
  );
  expect((await run('--from', 'nightly@latest')).job).toMatchObject({
    demo: { status: 'cached' },
    unit: { status: 'passed' },
  });
  expect((await run()).job.unit.status).toBe('failed');
});

test('two runs at once on one store both end, and the wheel is published once', async () => {
  const { run } = project(TESTED);
  const [one, other] = await Promise.all([run(), run()]);
  expect([one.status, other.status]).toEqual(['passed', 'passed']);
  expect(one.published).toEqual(other.published);
});

describe('a run that is cut short', () => {
  const isAlive = async (pid: string) => /^[^Z]/.test(await mustRun('sh', ['-c', 'ps -o stat= -p "$0" || true', pid]));

  async function startWaiting() {
    const signals = tempFolder();
    const waiting = project(`${TESTED}
  slow:
    compute: cpu-small
    results: exit-code
    env: { SIGNALS: "${signals}" }
    command: |
      if [ ! -e "$SIGNALS/pid" ]; then sleep 300 & echo $! > "$SIGNALS/pid"; wait; fi
`);
    const running = start(process.execPath, [CLI, 'run', 'pipeline.yaml', '--json'], { cwd: waiting.folder });
    const pid = () => readIfThere(join(signals, 'pid'));
    await until(pid);
    return { ...waiting, ...running, pid: pid() };
  }

  test('by Ctrl-C ends the processes of its jobs, publishes nothing and keeps its passes', async () => {
    const { child, ended, pid, hasChannel, run } = await startWaiting();
    child.kill('SIGINT');
    const { code, stdout } = await ended;
    expect({ code, ...JSON.parse(stdout) }).toMatchObject({
      code: 1,
      status: 'failed',
      reason: 'The run was stopped.',
    });
    expect(await isAlive(pid)).toBe(false);
    expect(hasChannel()).toBe(false);
    expect(await run()).toMatchObject({ status: 'passed', job: { demo: { status: 'cached' } } });
  });

  test('by SIGKILL leaves a store on which the next run passes', async () => {
    const { child, ended, pid, hasChannel, run } = await startWaiting();
    child.kill('SIGKILL');
    await until(async () => !(await isAlive(pid)));
    await ended;
    expect(hasChannel()).toBe(false);
    expect(await run()).toMatchObject({ status: 'passed', published: [{}] });
  });
});

test.each([
  [['run', 'nowhere.yaml'], /nowhere\.yaml/],
  [['run', 'pipeline.yaml', '--jobs', '0'], /whole number/],
  [['run', 'pipeline.yaml', '--param', 'Epochs'], /NAME=VALUE/],
  [['run', 'pipeline.yaml', '--channel', 'nighty'], /Did you mean "nightly"/],
  [['run', 'pipeline.yaml', '--store', 's3://bucket'], /takes a folder/],
  [['run', 'pipeline.yaml', '--store', 'pipeline.yaml'], /Cannot keep a store/],
  [['runn'], /Did you mean/],
])('gpu-wheels %j exits 2 with a message and no stack trace', async (args, message) => {
  const { code, stderr } = await project(TESTED).cli(...args);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(message) });
  expect(stderr).not.toMatch(/^\s+at /m);
});
