// A dependency releases a breaking 2.0, and the next commit, to the docs, looks guilty. With real git, pip and pytest.
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { lentPytest } from '../runner/jobs';
import { DEMO_PROJECT, releaseBackend, releaseDep } from '../support/backend';
import { makeRepository } from '../support/git';
import { pythonTool, tempFolder, writeFiles } from '../support/paths';
import { CLI, mustRun } from '../support/programs';
import { inTerminal } from '../support/terminal';
import { nightly } from './nightly';

const repository = makeRepository({
  ...DEMO_PROJECT,
  'test_demo.py': 'import demo\ndef test_answer(): assert demo.answer() == 42\ndef test_other(): pass\n',
});
const { folder, index, options, cli, json } = nightly(`
sources: { demo: { url: "${repository.url}" } }
wheels: { demo: { source: demo, checkInstall: false } }
tests:
  unit: { source: demo, compute: cpu-small, env: { PYTHONPATH: "${lentPytest()}" }, command: python -m pytest }
`);

type Run = Awaited<ReturnType<typeof json>>;
let [green, cached, red]: Run[] = [];
let [oldCommit, newCommit, oldDep] = ['', '', ''];

beforeAll(async () => {
  await releaseBackend(index, '1.0');
  oldDep = await releaseDep(index, '1.0');
  oldCommit = repository.git('rev-parse', 'HEAD');
  green = await json('run');
  await releaseDep(index, '2.0', 43);
  await releaseBackend(index, '1.1');
  cached = await json('run');
  writeFiles(repository.folder, { 'README.md': 'Hello' });
  repository.git('add', '--all');
  repository.git('commit', '--message', 'Mend a typo in the docs');
  newCommit = repository.git('rev-parse', 'HEAD');
  red = await json('run');
}, 600_000);

test('the red run names the dependency beside the innocent commit', async () => {
  expect([green, cached, red].map(({ unit }) => unit.status)).toEqual(['passed', 'cached', 'failed']);
  const changes = [
    { kind: 'commit', name: 'demo', from: oldCommit, to: newCommit },
    { kind: 'package', name: 'dep', from: '1.0', to: '2.0' },
    { kind: 'package', name: 'backend', from: '1.0', to: '1.1' },
  ];
  expect(red.unit.changes).toEqual(changes);
  expect((await json('status', red.id)).unit.changes).toEqual(changes);
  expect(red.unit.history.map(({ status }) => status)).toEqual(['passed', 'failed']);
  expect(green.unit.changes).toBeUndefined();

  const report = readFileSync(join(folder, '.gpu-wheels', 'runs', red.id, 'report.html'), 'utf8');
  for (const text of [red.stderr, report, (await cli('status', red.id, '--markdown')).stdout]) {
    expect(text).toMatch(/Since it last passed[\s\S]*Mend a typo in the docs[\s\S]*dep\S* 1\.0 → 2\.0/);
    expect(text).toMatch(/backend\S* 1\.0 → 1\.1 \(in an isolated environment of demo\)/);
    expect(text).toMatch(/newly failing[\s\S]*test\\?_demo\.test\\?_answer/);
  }
});

test('a job of a green run passes again, even one that was cached, and fails with --fresh', async () => {
  expect(await json('rerun', cached.id, '--job', 'unit')).toMatchObject({
    status: 'passed',
    stderr: expect.stringContaining(`the wheel demo-1.0-py3-none-any.whl, demo at commit ${oldCommit.slice(0, 7)}`),
  });
  expect(await json('rerun', green.id, '--job', 'unit', '--fresh')).toMatchObject({ failure: 'tests-failed' });
});

test('a whole green run passes again under --locked, and that does not turn the nightly green', async () => {
  const locked = await json('rerun', green.id, '--locked', '--no-cache', '--wait');
  expect(locked).toMatchObject({ status: 'passed', published: [], unit: { status: 'passed' } });
  const next = await json('run');
  expect(next.unit).toMatchObject({ status: 'failed', changes: red.unit.changes, sinceLastPass: { newlyFailing: [] } });
});

test('bisect clears the commit, and names the dependency', async () => {
  const { code, culprit, stderr } = await json('bisect', red.id, '--job', 'unit');
  expect([code, culprit]).toEqual([0, { kind: 'package', name: 'dep', from: '1.0', to: '2.0' }]);
  expect(stderr).toContain('Under pytest, a probe runs only test_demo.test_answer.');
  const { runs } = await json('runs');
  expect(runs[0]).toMatchObject({ probe: { job: 'unit' }, published: [] });
  expect((await json('status', runs[0].id)).unit.tests).toMatchObject({ passed: 0, failed: 1 });
  expect((await json('status')).id).toBe(runs.find(({ probe }) => !probe).id);
});

test('a release keeps its locks when it is promoted and its run is gone, as constraints that pip takes', async () => {
  const [ofRun, ofRelease, stable] = [tempFolder(), tempFolder(), join(tempFolder(), 'stable')];
  await cli('download', green.id, '--locks', '--out', ofRun);
  const ofStable = ['--from', stable, '--locks', '--out', ofRelease, '--store', tempFolder()];
  await mustRun(process.execPath, [
    CLI,
    'promote',
    '--from',
    join(folder, '.gpu-wheels/channels/nightly'),
    '--to',
    stable,
  ]);
  await mustRun(process.execPath, [CLI, 'download', ...ofStable]);
  const read = (out: string, job: string) => readFileSync(join(out, 'locks', `${job}.txt`), 'utf8');
  expect(read(ofRelease, 'demo')).toMatch(/^backend==1\.0$/m);
  expect(read(ofRelease, 'unit')).toContain(`# Source demo: ${oldCommit}`);
  expect(read(ofRelease, 'unit')).toBe(read(ofRun, 'unit'));
  const install = ['install', '--target', tempFolder(), '-c', join(ofRelease, 'locks/unit.txt'), 'dep'];
  expect(await mustRun(pythonTool('pip'), install, options)).toContain('Successfully installed dep-1.0');
  expect((await cli('verify', stable)).code).toBe(0);
});

test("in a terminal, --shell has the job's wheel, lock and variables, outlives Ctrl-C and gives its status", async () => {
  const keys = [
    ['"exit" ends the job', 'python -c "import demo, dep; print(dep.VERSION, demo.answer())"; test -t 0 && echo $CI\n'],
    ['1.0 42\r\ntrue', 'echo $((6 * 8)); sleep 600\n'],
    ['48\r\n', '\x03'],
    ['^C', 'job-command\n'],
    ['2 passed', 'exit 7\n'],
  ];
  const command = [process.execPath, CLI, 'rerun', green.id, '--job', 'unit', '--shell'];
  const { code, screen } = await inTerminal(command, keys, options);
  expect({ code, screen }).toEqual({ code: 7, screen: expect.stringContaining('2 passed') });
});

test('a pin that the index no longer has is named', async () => {
  rmSync(oldDep);
  const { failure, reason } = await json('rerun', green.id, '--job', 'unit').finally(() => releaseDep(index, '1.0'));
  expect(failure).toBe('lock');
  expect(reason).toMatch(/dep==1\.0, which the index no longer has/);
});
