// Ordinary mistakes that leave something out of a wheel, or some tests out of a job, while every test that runs passes.
import { compileExtension, expectClean, failure, script, testJob } from './support';

describe('a module that the source has, and that the tests do without', () => {
  const init = `for name in ("_C", "ops", "_local_settings", "_windows", "_cuda"):
    try: __import__("demo." + name)
    except ImportError: pass
`;
  const files = {
    'setup.py': 'Extension("demo._C", ["csrc/c.c"], optional=True)',
    'demo/_windows.c': '',
    'demo/_cuda.cu': '',
    'demo/__init__.py': init,
    'demo/ops/__init__.py': '',
    'demo/unreleased.py': '',
  };
  const job = (more: Record<string, string>) =>
    testJob([{ files: { 'demo/__init__.py': init, ...more } }], script('python -c "import demo"', files));

  test('fails the job if the wheel lacks it, be it an optional extension or a subpackage', async () => {
    const result = await job({});
    expect(result.failure).toEqual(failure('missing-module', /import demo._C, demo.ops, which the source has/));
  });

  test('passes if the wheel has it, or if it is an extension for another kind of machine', async () => {
    expectClean(await job({ 'demo/_C.py': '', 'demo/ops/__init__.py': '' }));
  });
});

describe("a wheel's module that imports the checkout's tests", () => {
  const job = (code: string) =>
    testJob(
      [{ files: { 'demo/__init__.py': '', 'demo/evaluate.py': code } }],
      script('python -c "import tests.helpers, demo.evaluate"', {
        'tests/__init__.py': '',
        'tests/helpers.py': 'A = 1',
      }),
    );

  test('fails the job', async () => {
    const message = /tests.helpers is not in the wheel.*demo\/evaluate.py imports it/;
    expect((await job('from tests.helpers import A')).failure).toEqual(failure('module-not-from-wheel', message));
  });

  test('passes if only a function that runs the tests does so', async () => {
    expectClean(await job('import unittest\ndef self_test():\n    from tests.helpers import A'));
  });
});

describe('a package whose folder has another name in the checkout', () => {
  const job = (imports: string) =>
    testJob(
      [{ files: { 'demo/__init__.py': '', 'demo/core.py': 'A = 1' } }],
      script(`python -c "import ${imports}"`, { 'src/__init__.py': '', 'src/core.py': 'A = 1' }),
    );

  test('may not be tested under that name', async () => {
    const message = /imported src.core from .*Import it as users do: demo.core/;
    expect((await job('demo, src.core')).failure).toEqual(failure('module-not-from-wheel', message));
  });

  test("passes if the wheel's module is tested too", async () => {
    expectClean(await job('demo.core, src.core'));
  });
});

test("a library of the checkout fails the job if the wheel's code names it, and not if only a test does", async () => {
  const library = await compileExtension('_fast');
  const init = 'import ctypes\ndef load(name="libops" + ".so"): ctypes.CDLL(name)';
  const result = await testJob([{ files: { 'demo/__init__.py': init } }], {
    ...script(`LD_LIBRARY_PATH=$PWD/build python -c 'import demo; demo.load("liba_plugin.so"); demo.load()'`),
    files: { 'build/libops.so': library, 'build/liba_plugin.so': library },
  });
  expect(result.failure).toEqual(failure('checkout-module', /libops.so is not in the wheel.*build\/libops.so/));
});

describe("tests that go with the checkout's copy of the package", () => {
  const code = {
    'demo/__init__.py': '',
    'demo/core.py': '"""\n>>> 1\n1\n"""',
    'demo/check_a.py': 'def test_a(): pass',
  };
  const job = (command: string) =>
    testJob([{ files: code }], { command, files: { ...code, 'tests/test_a.py': 'import demo\ndef test_a(): pass' } });
  const ALL = 'python -m pytest --doctest-modules -o python_files="check_*.py test_*.py"';

  test('are a warning if pytest would have run them', async () => {
    const result = await job(ALL);
    expect(result.tests?.passed).toBe(1);
    expect(result.warnings).toEqual([failure('tests-left-out', /in check_a.py, core.py, because/)]);
  });

  test('are none if it would not', async () => {
    expectClean(await job(`python -m pytest; ${ALL} tests`));
  });

  test('run on the wheel as the warning advises', async () => {
    const result = await job(`${ALL}; (cd ~ && python -m pytest --doctest-modules --pyargs demo)`);
    expectClean(result);
    expect(result.tests?.passed).toBe(2);
  });
});

describe('under "results: exit-code"', () => {
  const files = {
    'test_a.py': 'import unittest\nclass A(unittest.TestCase):\n    def test_a(self): self.fail()\n',
    'check.py': 'assert False',
    'doc.py': '"""\n>>> int(sys.argv[1])\n1\n"""\nimport doctest, sys\ndoctest.testmod()',
    'probe.py': 'import cupy',
    'empty/README': '',
  };
  const job = (command: string, allow?: string[]) => testJob([], { ...script(`${command}\ntrue`, files), allow });

  test.each([
    ['python -m pytest || true', /1 of 1 test failed: test_a.A.test_a.*status 0/],
    ['python -m unittest test_a && echo fine', /1 of 1 test failed: test_a.A.test_a.*status 0/],
    ['sh -c "python check.py; true"', /check.py died of AssertionError/],
    ['python doc.py 2', /The doctests of __main__ failed/],
  ])('%s fails the job', async (command, message) => {
    expect((await job(command)).failure).toEqual(failure('hidden-failure', message));
  });

  test('a hidden failure that the job allows is recorded', async () => {
    const result = await job('python -m pytest || true', ['hidden-failure']);
    expectClean(result);
    expect(result.accepted).toEqual([failure('hidden-failure', /test_a.A.test_a/)]);
  });

  test('a call that runs no test is a warning', async () => {
    const result = await job('python -m unittest discover -s empty || [ $? = 5 ]');
    expect(result.failure).toBeUndefined();
    expect(result.warnings).toEqual([failure('empty-session', /unittest discover -s empty" ran no test/)]);
  });

  test('a script that only asks whether something is there may fail, and doctests may pass', async () => {
    expectClean(await job('python doc.py 1; python probe.py || echo no GPU; python -c "assert False" || echo no'));
  });
});
