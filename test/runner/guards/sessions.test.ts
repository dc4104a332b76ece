// Real calls of pytest and unittest under the witness, without the cost of a job around each.
import { join } from 'node:path';
import { addJunit } from '../../../lib/runner/guards/junit';
import { nothingRemoved } from '../../../lib/runner/guards/shadows';
import { requirePassedTests, Tally, testCautions } from '../../../lib/runner/guards/tests';
import { hearWitness, writeWitness } from '../../../lib/runner/guards/witness';
import { tempFolder } from '../../support/paths';
import { run } from '../../support/programs';
import { taskOf } from '../jobs';
import { failure, testTools } from './support';

const OK = { 'test_ok.py': 'def test_ok(): pass\n' };

/** Runs a command whose status is hidden, and judges it as a job would. */
async function judge(command: string, files: Record<string, string>) {
  const [helpers, junit] = [tempFolder(), tempFolder()];
  await writeWitness(helpers, { wheels: [], sites: [], checkouts: [], removed: nothingRemoved() }, 'test', junit);
  const env = {
    PATH: `${await testTools()}:${process.env.PATH}`,
    PYTHONPATH: helpers,
    PYTEST_PLUGINS: 'gpu_wheels_pytest',
    PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1',
    JUNIT: join(junit, 'a.xml'),
  };
  await run('sh', ['-c', command], { cwd: tempFolder({ ...OK, ...files }), env });
  const { sessions } = await hearWitness(helpers);
  const tally = new Tally();
  for (const session of sessions) tally.addSession(session);
  await addJunit(junit, tally);
  const tests = tally.total(String);
  const cautions = testCautions(tests, sessions, (await taskOf({})).settings, false);
  try {
    requirePassedTests(tests, 0, sessions);
    return { tests, cautions };
  } catch (error) {
    return { tests, cautions, failure: { code: Object(error).code, message: Object(error).message } };
  }
}

const three = (second: string) => ({
  'test_a.py': `import os, pytest\ndef test_1(): pass\ndef test_2(request): ${second}\ndef test_3(): assert False\n`,
});

test.each([
  ['pytest.exit', 'pytest test_a.py', three('pytest.exit("enough")'), /"pytest test_a.py" was interrupted \(enough\)/],
  ['pytest.exit with status 0', 'pytest test_a.py', three('pytest.exit("enough", returncode=0)'), /was interrupted/],
  [
    'pytest.exit in an xdist worker',
    'pytest -p xdist.plugin -n 1 test_a.py',
    three('pytest.exit("x", returncode=0)'),
    /./,
  ],
  ['os._exit', 'pytest test_a.py', three('os._exit(0)'), /crashed or was killed/],
  [
    'a plugin that runs only the first test',
    'pytest',
    { ...three('pass'), 'conftest.py': 'def pytest_runtestloop(session):\n    del session.items[1:]\n' },
    /stopped after 1 of its 4 tests/,
  ],
  [
    'a conftest.py that dies',
    'pytest test_ok.py; pytest gpu',
    { 'gpu/conftest.py': 'import cupy' },
    /"pytest gpu" failed as it started/,
  ],
  ['a plugin that is missing', 'pytest; python -m pytest -p nothing', {}, /"pytest -p nothing" failed as it started/],
  ['a path that is missing', 'pytest; pytest gpu', {}, /"pytest gpu" ended with an internal error or a usage error/],
])('a session that %s breaks off fails, although other tests passed', async (_, command, files, message) => {
  expect((await judge(command, files)).failure).toEqual(failure('tests-failed', message));
});

test('--setup-only runs no test', async () => {
  const result = await judge('pytest --setup-only --junitxml=$JUNIT test_a.py', three('pass'));
  expect(result.failure).toEqual(failure('no-tests', /No tests ran/));
});

test('calls that are not meant to run tests are no fault, and one that finds none is a warning', async () => {
  const command = 'pytest --version; pytest --markers; pytest --collect-only; pytest -k nothing; pytest -p no:junitxml';
  expect(await judge(command, {})).toEqual({
    tests: { passed: 1, failed: 0, skipped: 0, failures: [] },
    cautions: [failure('empty-session', /"pytest -k nothing" ran no test/)],
  });
});

test('a conftest.py may start pytest anew in the same process', async () => {
  const conftest = `import os, sys
if "AGAIN" not in os.environ: os.execve(sys.executable, [sys.executable, "-m", "pytest"], dict(os.environ, AGAIN="1"))`;
  const result = await judge('pytest', { 'conftest.py': conftest });
  expect([result.failure, result.tests.passed]).toEqual([undefined, 1]);
});

test.each([
  ['our plugin', ''],
  ['its JUnit file alone', 'env -u PYTEST_PLUGINS'],
])('a test that pytest-rerunfailures runs again counts once, by %s', async (_, launcher) => {
  const tests = `import pytest
tries = []
def first(name):
    tries.append(name)
    return tries.count(name) == 1
def test_then_skips(): assert not first("a"); pytest.skip("gone")
def test_then_passes(): assert not first("b")
def test_always_fails(): assert False
`;
  const command = `${launcher} pytest -p pytest_rerunfailures --reruns 2 --junitxml=$JUNIT test_a.py`;
  const result = await judge(command, { 'test_a.py': tests });
  expect(result.tests).toMatchObject({ passed: 1, failed: 1, skipped: 1, skipReasons: [{ reason: 'gone', count: 1 }] });
});

test.each(['', '-p xdist.plugin -n 1'])(
  'subtests, teardowns and expected failures count once, with "%s"',
  async (flags) => {
    const tests = `import pytest, unittest
def each(subtests, *actions):
    for action in actions:
        with subtests.test(): action()
skip = lambda: pytest.skip("no GPU")
def test_one_skips(subtests): each(subtests, int, int, skip)
def test_all_skip(subtests): each(subtests, skip, skip)
def test_two_fail(subtests): each(subtests, pytest.fail, int, pytest.fail)
class Old(unittest.TestCase):
    def test_one_skips(self):
        for n in range(3):
            with self.subTest(n): n == 1 and self.skipTest("odd")
def test_teardown(request): request.addfinalizer(lambda: 1 / 0)
@pytest.mark.xfail(reason="known")
def test_expected(): assert False
`;
    const skipped = 'import pytest; pytest.skip("no GPU", allow_module_level=True)';
    const result = await judge(`pytest ${flags} test_a.py test_b.py`, { 'test_a.py': tests, 'test_b.py': skipped });
    expect(result.tests).toMatchObject({
      passed: 2,
      failed: 2,
      failures: [
        { name: 'test_a.test_two_fail' },
        { name: 'test_a.test_teardown', message: 'ZeroDivisionError: division by zero' },
      ],
      skipReasons: [
        { reason: 'no GPU', count: 2 },
        { reason: 'expected to fail: known', count: 1 },
      ],
    });
  },
);

test('a test that is a coroutine which nothing awaits has not passed', async () => {
  const tests = `import unittest
class Plain(unittest.TestCase):
    async def test_a(self): self.fail()
    def test_forgets_another(self): self.test_a()
class Awaited(unittest.IsolatedAsyncioTestCase):
    async def test_a(self): pass
`;
  const result = await judge('pytest test_a.py', { 'test_a.py': tests });
  expect(result.tests).toMatchObject({
    passed: 2,
    skipReasons: [{ reason: expect.stringContaining('never awaited'), count: 1 }],
  });
});

describe('unittest', () => {
  const suite = (body: string) => ({
    'test_a.py': `import os, subprocess, sys, unittest
class A(unittest.TestCase):
    def test_1(self): pass
${body}
if __name__ == "__main__": unittest.main()
`,
  });

  test('counts each test once, and fails the job although pytest passed and the status is hidden', async () => {
    const body = `    def each(self, *actions):
        for action in actions:
            with self.subTest(action): action("no GPU")
    def test_one_skips(self): self.each(str, self.skipTest)
    def test_all_skip(self): self.each(self.skipTest, self.skipTest)
    def test_two_fail(self): self.each(self.fail, str, self.fail)
    @unittest.expectedFailure
    def test_expected(self): self.fail()
class Broken(A):
    setUpClass = classmethod(lambda cls: 1 / 0)`;
    const result = await judge('pytest test_ok.py; python test_a.py', suite(body));
    expect(result.failure).toEqual(
      failure('tests-failed', /2 of 7 tests failed: __main__.A.test_two_fail, setUpClass/),
    );
    expect(result.tests).toMatchObject({ passed: 3, skipped: 2 });
  });

  test.each([
    ['os._exit(0)', /"python -m unittest test_a" crashed/],
    ['raise KeyboardInterrupt', /was interrupted \(KeyboardInterrupt\)/],
  ])('that a test ends with %s has broken off', async (code, message) => {
    const result = await judge('python -m unittest test_a', suite(`    def test_2(self): ${code}`));
    expect(result.failure).toEqual(failure('tests-failed', message));
  });

  test('is not counted when a test starts it, nor twice under pytest or xmlrunner', async () => {
    const body = `    def test_2(self): assert subprocess.call([sys.executable, "-m", "unittest", "missing"]) == 1`;
    const command = 'python test_a.py; pytest test_a.py; python -m xmlrunner --output-file $JUNIT test_a.A.test_1';
    expect(await judge(command, suite(body))).toEqual({
      tests: { passed: 5, failed: 0, skipped: 0, failures: [] },
      cautions: [],
    });
  });
});
