// Shards and a person's arguments, with the real pytest.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Digest } from '../../../lib/base/digest';
import { JobFailure } from '../../../lib/runner/context';
import { tempFolder } from '../../support/paths';
import { gpuWheels } from '../../support/programs';
import { failure, lentTools, PYTEST, testJob } from '../guards/support';
import { hostEnv, type JobOptions } from '../jobs';

const SUITE = `import os, subprocess, sys, time, pytest

@pytest.mark.parametrize("path", [__file__])
def test_slow(path):
    time.sleep(0.3)

@pytest.mark.parametrize("n", range(6))
def test_quick(n):
    pass

def test_starts_pytest(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_a(): pass\\ndef test_b(): pass")
    assert "2 passed" in subprocess.run([sys.executable, "-m", "pytest", tmp_path], capture_output=True, text=True).stdout
`;
const passedIn = (log: string) => [...log.matchAll(/^PASSED \S+::(test_\w+(?:\[\d])?)/gm)].map(([, name]) => name);
const shards = (count: number, job: JobOptions, durations: Digest[] = []) =>
  Promise.all(
    Array.from({ length: count }, (_, at) =>
      testJob([], { files: { 'test_it.py': SUITE }, ...job, task: { shard: { number: at + 1, count, durations } } }),
    ),
  );

test('shards run each test once, by number at first and then by the recorded times, also under xdist', async () => {
  const first = await shards(2, { command: 'python -m pytest -rA', minPassed: 8 });
  expect(first.map(({ failure, tests }) => failure ?? tests?.passed)).toEqual([4, 4]);
  expect(new Set(first.flatMap(({ text }) => passedIn(text))).size).toBe(8);
  expect(first[0].share).toEqual({
    ...first[1].share,
    minPassed: 8,
    calls: [{ ...first[1].share!.calls[0], collected: 8 }],
  });

  const env = { PYTHONPATH: await lentTools(/pytest|pluggy|iniconfig|packaging|pygments|xdist|execnet|^py\.py/i) };
  const command = 'python -m pytest -rA -p xdist -n 2 -k "not starts"';
  const second = await shards(
    2,
    { command, env },
    first.map(({ outputs }) => outputs.durations!),
  );
  expect(second.map(({ text }) => passedIn(text).length)).toEqual([1, 6]);
  expect(second.map(({ share }) => share?.calls)).toMatchObject([
    [{ kept: 1 }],
    [{ hash: second[0].share!.calls[0].hash, kept: 6 }],
  ]);
});

test('a shard that gets no test passes, but not if there were none at all, or if pytest never ran', async () => {
  const files = { 'test_it.py': 'def test_one(): pass' };
  const results = [
    ...(await shards(2, { files })),
    ...(await shards(1, { files, command: 'python -m pytest -k absent' })),
    ...(await shards(1, { command: 'true', results: 'exit-code' })),
  ];
  expect(results.map(({ failure, warnings }) => failure?.code ?? warnings)).toEqual([
    undefined,
    undefined,
    'no-tests',
    'shards',
  ]);
});

test("the group of pytest-split's options is recorded", async () => {
  const conftest =
    'def pytest_addoption(parser):\n    for name in "--splits", "--group": parser.addoption(name, type=int)';
  const files = { 'test_it.py': 'def test_one(): pass', 'conftest.py': conftest };
  expect((await testJob([], { files, command: 'python -m pytest --splits 4 --group 3' })).groups).toEqual([
    { group: 3, of: 4 },
  ]);
});

describe('a test that', () => {
  const suite = (body: string) => ({
    'test_it.py': `import ctypes\ndef test_fine(): pass\ndef test_bad():\n    ${body}\n`,
  });
  const NAMED = /pytest was running test_it.py::test_bad, at line 4 in test_bad\. The log has the stack/;

  test('crashes is named, with its stack', async () => {
    const result = await testJob([], { files: suite('ctypes.string_at(0)') });
    expect(result.failure).toEqual(failure('tests-failed', NAMED));
    expect(result.text).toMatch(/Segmentation fault.*in string_at/s);
  });

  test('hangs in compiled code is named, with its stack', async () => {
    const stop = new AbortController();
    const onOutput = (chunk: Buffer) =>
      String(chunk).includes('hanging') && stop.abort(new JobFailure('timeout', 'Timed out.'));
    const files = suite('print("hang" + "ing", flush=True); ctypes.PyDLL(None).sleep(600)');
    const result = await testJob([], {
      files,
      command: 'python -m pytest -s',
      options: { signal: stop.signal, onOutput },
    });
    expect(result.failure).toEqual(failure('timeout', NAMED));
  });
});

test('run --only JOB -- ARGS shows the chosen tests as they run, and leaves the cache and the history alone', async () => {
  const env = `{ PYTHONPATH: "${PYTEST}", PYTEST_DISABLE_PLUGIN_AUTOLOAD: "1" }`;
  const job = (command: string, more = '') =>
    `{ source: code, compute: cpu-small, env: ${env}, command: '${command}', ${more} }`;
  const cwd = tempFolder({
    'code/test_it.py': 'def test_softmax(): print("seen", 6 * 7)\ndef test_other(): pass\ndef test_third(): pass',
    'pipeline.yaml': `sources: { code: { path: code } }
tests:
  unit: ${job('python -m pytest', 'shards: 2, minPassed: 3')}
  script: ${job('cd . && python -m pytest')}
`,
  });
  const cli = (...args: string[]) => gpuWheels(args, { cwd, env: hostEnv() });
  const desk = await cli('run', '--only', '*', '--json', '--', '-s', '-k', 'softmax or absent');
  expect(desk.stderr.match(/seen 42/g)).toHaveLength(2);
  expect(JSON.parse(desk.stdout).jobs.slice(1)).toMatchObject(
    Array(2).fill({ status: 'passed', tests: { passed: 1 } }),
  );

  const whole = JSON.parse((await cli('run', '--only', 'unit', '--json')).stdout);
  expect(whole.jobs[1]).toMatchObject({
    status: 'passed',
    tests: { passed: 3 },
    history: [{ runId: whole.id }],
    shards: [{}, {}],
  });
  expect((await cli('logs', '--job', 'unit')).stdout.match(/^==> .* <==$/gm)).toEqual([
    '==> unit#1 <==',
    '==> unit#2 <==',
  ]);
  expect(readFileSync(join(cwd, '.gpu-wheels/runs', whole.id, 'report.html'), 'utf8')).toContain(
    'Whole log of shard 2',
  );
  expect((await cli('rerun', '--job', 'unit#2')).stdout).toContain('unit#2 passed');
  expect(await cli('run', '--', '-x')).toMatchObject({ code: 2, stderr: expect.stringContaining('Add --only JOB') });
});
