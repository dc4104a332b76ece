// How `init` finds a project's tests, what they need, and the machine for them.
import { tempFolder } from '../support/paths';
import { gpuWheels } from '../support/programs';
import { named, notesFor, pipelineFor } from './init-support';

type Files = Record<string, string>;

const TEST = 'def test_it(): pass\n';
const DOCTEST = '"""\n>>> 1 + 1\n2\n"""\n';
const PYTEST = 'python -m pytest';
const project = (files: Files): Files => ({ ...named('a'), 'src/a/__init__.py': '', ...files });
const jobFor = (files: Files) => pipelineFor(project(files)).tests.cpu;

describe('the tests', () => {
  test.each<[string, Files]>([
    ['pytest.toml', { 'pytest.toml': '[pytest]\npython_files = ["check_*.py"]' }],
    ['.pytest.toml', { '.pytest.toml': '[pytest]\npython_files = ["check_*.py"]' }],
    ['pytest.ini', { 'pytest.ini': '\ufeff[pytest]\r\npython_files =\r\n  # ours\r\n\r\n  check_*.py\r\n' }],
    ['.pytest.ini', { '.pytest.ini': '[pytest]\npython_files: t/*.py' }],
    ['[tool.pytest]', named('a', '[tool.pytest]\npython_files = ["check_*.py"]')],
    ['[tool.pytest.ini_options]', named('a', '[tool.pytest.ini_options]\npython_files = "x.py check_*.py"')],
    ['tox.ini', { 'tox.ini': '[tox]\nenvlist = py\n[pytest]\npython_files = check_*.py' }],
    ['setup.cfg', { 'tox.ini': '[tox]', 'setup.cfg': '[tool:pytest]\npython_files = check_*.py' }],
  ])('are found by the settings in %s, unless an earlier file configures pytest', (_, config) => {
    expect(jobFor({ ...config, 't/check_a.py': TEST }).command).toBe(PYTEST);
    expect(notesFor(project({ ...config, 'pytest.toml': '', 't/check_a.py': TEST }))).toContain('No tests were found');
  });

  test.each<[string, Files, string]>([
    ['in any folder', { 't/unit/test_a.py': TEST }, PYTEST],
    ['inside the package', { 'src/a/sub/tests/test_b.py': TEST }, PYTEST],
    ['in testpaths', { 'setup.cfg': '[tool:pytest]\ntestpaths = ./examples/', 'examples/a_test.py': TEST }, PYTEST],
    ['where testpaths is stale', { 'pytest.ini': '[pytest]\ntestpaths = gone', 'test_a.py': TEST }, PYTEST],
    ['in a text file', { 'pytest.ini': '[pytest]\naddopts = --doctest-glob="*.rst"', 'README.rst': DOCTEST }, PYTEST],
    [
      "beside examples and others' code",
      { 'test_a.py': TEST, 'examples/test_b.py': TEST, 'csrc/third_party/z/test/test_z.py': TEST },
      `${PYTEST} --ignore=csrc/third_party --ignore=examples`,
    ],
    [
      'in a file that pytest passes over',
      { 'tests/tests.py': 'class T(unittest.TestCase): pass' },
      `${PYTEST} tests/tests.py`,
    ],
    ['in a script', { 'test.py': 'import a\nassert a' }, 'python test.py'],
  ])('are found %s', (_, files, command) => {
    expect(jobFor(files).command).toBe(command);
    expect(notesFor(project(files))).not.toContain('No tests');
  });

  test.each<[string, Files]>([
    ['outside testpaths', { 'pytest.ini': '[pytest]\ntestpaths = t', 't/data.txt': '', 'other/test_a.py': TEST }],
    [
      'in a folder that pytest does not enter',
      { 'pytest.ini': '[pytest]\nnorecursedirs = old*', 'older/test_a.py': TEST },
    ],
    ['that are ignored', { 'pytest.ini': '[pytest]\naddopts = --ignore old', 'old/test_a.py': TEST }],
    ['that are doctests which pytest is not asked for', { 'src/a/b.py': DOCTEST }],
  ])('do not include any %s', (_, files) => {
    expect(jobFor(files)).toMatchObject({ results: 'exit-code', command: 'python -c "import a"' });
  });

  test('follow a configuration further up in the source, but not its testpaths', () => {
    const files = {
      'pytest.ini': '[pytest]\ntestpaths = t\naddopts = --doctest-modules',
      ...Object.fromEntries(
        Object.entries(
          project({ 'src/a/b.py': DOCTEST, 't/x': '', 'CMakeLists.txt': 'add_subdirectory(../core core)' }),
        ).map(([path, text]) => [`python/${path}`, text]),
      ),
    };
    expect(pipelineFor(files, { folder: 'python' }).tests.cpu.command).toMatch(
      /-c "\$OLDPWD"\/\.\.\/pytest.ini .*--pyargs a\.b\)/,
    );
  });

  test('of a plugin, which read what pytest prints, run as they do outside CI', () => {
    expect(jobFor({ 'test_a.py': 'def test_it(pytester): pass' }).command).toMatch(/^unset CI\npython -m pytest$/m);
  });

  test('that are left out are named', () => {
    expect(notesFor(project({ 'test_a.py': TEST, 'examples/test_b.py': TEST }))).toContain('The tests in examples');
    expect(notesFor(project({ 'test_a.py': TEST }))).toBe('');
  });
});

test.each<[string, Files, object]>([
  [
    'an extra and a group',
    named(
      'a',
      `[project.optional-dependencies]
tests = ["scipy"]
[dependency-groups]
base = ["numpy>=1,<3", { include-group = "test" }]
Test = ["pytest>=8", "A[plots]", { include-group = "base" }]
dev = ["ruff"]`,
    ),
    { extras: ['tests', 'plots'], install: ['pytest>=8', 'numpy>=1,<3'] },
  ],
  [
    "an import of torch's own test classes",
    { 'test_b.py': 'from torch.testing._internal.common_utils import TestCase' },
    { install: ['pytest', 'expecttest', 'numpy'] },
  ],
  ['an extra in setup.cfg', { 'setup.cfg': '[options.extras_require]\ntesting =\n  mock' }, { extras: ['testing'] }],
  ['an extra in setup.py', { 'setup.py': 'setup(extras_require={\n"test": ["mock"]})' }, { extras: ['test'] }],
  ['tests_require', { 'setup.py': 'setup(tests_require=["mock", \'x[y]\'])' }, { install: ['pytest', 'mock', 'x[y]'] }],
  [
    'a requirements file',
    { 'requirements/tests.txt': '', 'requirements-dev.txt': '' },
    { setup: 'pip install -r requirements/tests.txt' },
  ],
  [
    'a requirements file that would install the checkout',
    { 'requirements-test.txt': '-r base.txt\r\nmock # old\r\n', 'base.txt': '-e .[plots]' },
    { extras: ['plots'], install: ['pytest', 'mock'] },
  ],
  [
    'tox.ini',
    {
      'tox.ini': '[testenv]\ndeps =\n\tmock\n\tpy27: six\n\t{[x]deps}\n\t-r{toxinidir}/ci.txt\nextras = a, b',
      'ci.txt': '',
    },
    { setup: 'pip install -r ci.txt', extras: ['a', 'b'], install: ['pytest', 'mock'] },
  ],
  [
    '[tool.tox]',
    named('a', '[dependency-groups]\nci = ["mock"]\n[tool.tox.env_run_base]\ndependency_groups = ["ci"]'),
    { install: ['pytest', 'mock'] },
  ],
  [
    "Hatch's environment",
    named('a', '[tool.hatch.envs.test]\ndependencies = ["mock"]'),
    { install: ['pytest', 'mock'] },
  ],
  [
    "Poetry's dev group",
    named('a', '[tool.poetry.group.dev.dependencies]\nPyYAML = "^6"'),
    { install: ['pytest', 'PyYAML'] },
  ],
  [
    "pytest's own settings",
    { 'tox.ini': '[pytest]\naddopts = -nauto\n  --cov=src/a\nasyncio_mode = auto\nrequired_plugins = pytest-x>=1' },
    {
      install: ['pytest', 'pytest-cov', 'pytest-xdist', 'pytest-asyncio', 'pytest-x>=1'],
      command: `${PYTEST} --no-cov`,
    },
  ],
])("takes the tests' requirements from %s", (_, files, job) => {
  const plain = { source: 'code', compute: 'cpu-medium', install: ['pytest'], command: PYTEST };
  expect(jobFor({ 'tests/test_a.py': TEST, ...files })).toEqual({ ...plain, ...job });
});

test.each<[string, Files, string, string | undefined]>([
  ['CuPy_cuda12x>=13', { 'test_a.py': TEST }, 'gpu', 'cupy'],
  ['CuPy_cuda12x>=13', {}, 'cpu', 'cupy'],
  ['torch', { 'test_a.py': 'x.to("cuda")' }, 'gpu', 'torch'],
  ['torch', { 'test_a.py': TEST }, 'cpu', 'torch'],
  ['numpy', { 'test_a.py': 'parse("cuda")' }, 'cpu', undefined],
])('a project that requires %s, with %j, is tested on a %s', (requirement, files, job, framework) => {
  const { tests } = pipelineFor(project({ ...named('a', `dependencies = ["${requirement}"]`), ...files }));
  expect(Object.keys(tests)).toEqual([job]);
  expect([tests[job].compute, tests[job].framework]).toEqual([job === 'cpu' ? 'cpu-medium' : undefined, framework]);
});

test.each([
  ['>=3.8', undefined],
  ['>=3.13', '3.13'],
  ['<3.11', '3.10'],
])('a project for Python %s gets the version %s in both jobs', (range, python) => {
  const { wheels, tests } = pipelineFor(project(named('a', `requires-python = "${range}"`)));
  expect([wheels.wheel.python, tests.cpu.python]).toEqual([python, python]);
});

describe('what init writes', () => {
  const runIn = async (cwd: string) => JSON.parse((await gpuWheels(['run', '--cpu', '--json'], { cwd })).stdout);

  test("runs the package's doctests on the wheel, with the project's settings and fixtures", async () => {
    const cwd = tempFolder({
      ...named('a', '[tool.setuptools.packages.find]\ninclude = ["a*"]'),
      'pytest.ini': '[pytest]\naddopts = --doctest-modules --ignore=a/windows.py\ndoctest_optionflags = NUMBER',
      'conftest.py':
        'import pytest\n@pytest.fixture(autouse=True)\ndef three(doctest_namespace): doctest_namespace["three"] = 3',
      'a/__init__.py': '',
      'a/right.py': '"""\n>>> 1 / three\n0.33\n"""',
      'a/wrong.py': '"""\n>>> three\n4\n"""',
      'a/windows.py': 'import winreg',
      'a/conftest.py': '',
      'a/tests/__init__.py': '',
      'a/tests/test_a.py': TEST,
    });
    expect((await gpuWheels(['init'], { cwd })).stdout).not.toContain('Note:');
    expect((await runIn(cwd)).jobs.at(-1).tests).toMatchObject({
      passed: 2,
      failed: 1,
      failures: [{ name: expect.stringContaining('a.wrong') }],
    });
  });

  test('for a project with no tests says so, and loads an extension that the package does not import', async () => {
    const cwd = tempFolder({
      'setup.py': `from setuptools import Extension, setup
setup(name="a", version="1.0", packages=["a"], ext_modules=[Extension("a.fast", ["fast.c"])])`,
      'a/__init__.py': '',
      'fast.c': `#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) { puts("fast is loaded"); return PyModule_Create(&module); }`,
    });
    expect((await gpuWheels(['init'], { cwd })).stdout).toContain('Note: No tests were found for a.');
    expect((await runIn(cwd)).status).toBe('passed');
    expect((await gpuWheels(['logs', '--job', 'cpu'], { cwd })).stdout).toContain('fast is loaded');
  });
});
