import { type JobOptions, lentPytest, neededWheel, runJob } from '../jobs';

const PACKAGE = { 'demo/__init__.py': 'from . import io\n', 'demo/io/__init__.py': 'FORMAT = "csv"\n' };
const FROM_WHEEL = 'import demo\ndef test_origin():\n    assert "site-packages" in demo.__file__\n';
const within = (folder: string, files: Record<string, string>) =>
  Object.fromEntries(Object.entries(files).map(([path, text]) => [`${folder}/${path}`, text]));

const PYTHONPATH = lentPytest();
const runTests = (job: JobOptions) => runJob({ ...job, env: { PYTHONPATH }, task: { kind: 'test', ...job.task } });
const withWheel = async (files: Record<string, string> = PACKAGE) => ({
  wheels: [await neededWheel({ name: 'demo', version: '1.0', files, module: 'demo' })],
});

test('each pytest call is counted once, however it is made', async () => {
  const result = await runTests({
    files: {
      'test_one.py': 'def test_one(): pass\n',
      'test_nested.py': `pytest_plugins = "pytester"
def test_nested(pytester):
    pytester.makepyfile(test_inner="def test_inner(): assert False")
    pytester.runpytest_inprocess().assert_outcomes(failed=1)
    pytester.runpytest_subprocess().assert_outcomes(failed=1)
`,
    },
    command: `python -m pytest test_nested.py
      python -m pytest -n 2 test_one.py
      python -m pytest test_one.py --junitxml=mine.xml && test -s mine.xml
      PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=${PYTHONPATH} python -m pytest test_one.py --junitxml="$JUNIT_DIR/mine.xml"`,
  });
  expect(result.failure && result.text).toBeUndefined();
  expect(result.tests).toEqual({ passed: 4, failed: 0, skipped: 0, failures: [] });
});

test('a failure counts although a later call overwrites its file, and the status is hidden', async () => {
  const result = await runTests({
    files: {
      'test_a.py': 'import os\ndef test_bad(): assert 0, os.environ["TOKEN"]\ndef test_ok(): pass\n',
    },
    command: 'for name in bad ok; do python -m pytest -k $name --junitxml="$JUNIT_DIR/all.xml" || true; done',
    task: { secrets: { TOKEN: 'token' } },
    hostEnv: { TOKEN: 'very-secret-token' },
  });
  expect(result.failure).toMatchObject({
    code: 'tests-failed',
    message: expect.stringContaining('1 of 2 tests failed'),
  });
  expect(result.tests?.failures).toContainEqual({ name: 'test_a.test_bad', message: expect.stringContaining('***') });
  expect(JSON.stringify(result)).not.toContain('very-secret-token');
});

test('a module that the tests lack is named in the verdict', async () => {
  const { failure } = await runTests({ files: { 'test_a.py': 'import expecttest\n' }, command: 'python -m pytest' });
  expect(failure?.message).toMatch(/failed: test_a\. .*No module named 'expecttest'.*"install"/);
});

test('in a flat layout the tests get the wheel, and not a module that only the checkout has', async () => {
  const task = await withWheel();
  const result = await runTests({
    files: {
      ...PACKAGE,
      'demo/fast.py': '',
      'tests/test_a.py': `${FROM_WHEEL}def test_fast():\n    import demo.fast\n`,
    },
    command: 'python -m pytest',
    task,
  });
  expect(result.failure?.code).toBe('tests-failed');
  expect(result.failure?.message).toContain('tried to import demo.fast, which the source has');
  expect(result.tests).toMatchObject({
    passed: 1,
    failures: [{ message: expect.stringContaining("No module named 'demo.fast'") }],
  });
  expect(result.text).toContain("Removed core/demo from this job's copy");
  expect(result.outputs.installed).toEqual([task.wheels[0]!.sha256]);
});

test.each([
  ['that the wheel leaves out, in a flat layout', '.', false],
  ['that the wheel ships, in a src layout', 'src', true],
])('tests inside the package %s run against the wheel', async (_, folder, shipped) => {
  const tests = {
    'demo/io/tests/__init__.py': '',
    'demo/io/tests/helper.py': 'EXPECTED = "csv"\n',
    'demo/io/tests/test_io.py': `from .. import FORMAT\nfrom demo.io.tests.helper import EXPECTED\n${FROM_WHEEL}    assert FORMAT == EXPECTED == demo.io.FORMAT\n`,
    'demo/test_top.py': FROM_WHEEL,
  };
  const result = await runTests({
    files: { ...within(folder, { ...PACKAGE, ...tests }), 'conftest.py': 'import demo\n' },
    command: 'python -m pytest; python -m pytest --import-mode=importlib',
    task: await withWheel({ ...PACKAGE, ...(shipped && tests) }),
  });
  expect(result.failure && result.text).toBeUndefined();
  expect(result.tests?.passed).toBe(4);
});

test("a copy that the command puts on pytest's path fails the job", async () => {
  const result = await runTests({
    files: { 'test_a.py': 'import demo\ndef test_a(): pass\n' },
    command: 'mkdir -p copy/demo; touch copy/demo/__init__.py; PYTHONPATH="copy:$PYTHONPATH" python -m pytest',
    task: await withWheel(),
  });
  const message = expect.stringMatching(/imported demo from .*copy\/demo\/__init__\.py/);
  expect(result.failure).toEqual({ code: 'module-not-from-wheel', message });
});

test('a JUnit file from before the command is no evidence', async () => {
  const result = await runTests({ setup: 'echo \'<testsuite tests="1"/>\' > "$JUNIT_DIR/a.xml"', command: 'true' });
  expect(result.failure?.code).toBe('no-tests');
});
