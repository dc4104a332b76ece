// Whole test jobs, judged by what their processes loaded.
import { dirname } from 'node:path';
import { tempFolder } from '../../support/paths';
import { makeWheel } from '../../support/wheels';
import { hasOldPython, oldPython } from './old-python';
import { compileExtension, expectClean, failure, lentTools, PYTEST, script, testJob } from './support';

const SITE = '"$(echo "$VIRTUAL_ENV"/lib/*/site-packages)"';

describe('other bytes under the name of a wheel', () => {
  const tool = tempFolder({ 'site-packages/demo.py': '', 'site-packages/linter.py': 'import demo' });
  const elsewhere = tempFolder({ 'demo/__init__.py': 'other = True\n' });

  test.each([
    ['an xdist worker', `PYTHONPATH="${elsewhere}:$PYTHONPATH" python -m pytest -p xdist.plugin -n 1`],
    ['unittest, with PYTHONPATH replaced', `PYTHONPATH=${elsewhere} python -m unittest test_a`],
    [
      'an isolated process with no variables',
      `env -i "$(which python)" -I -c 'import sys; sys.path[:0] = ["${elsewhere}"]; import demo'`,
    ],
  ])('fail the job in %s', async (_, command) => {
    const result = await testJob([{}], script(command, { 'test_a.py': 'import demo\ndef test_a(): pass\n' }));
    expect(result.failure).toEqual(
      failure('module-not-from-wheel', new RegExp(`imported demo from ${elsewhere}/demo`)),
    );
  });

  test('fail the job although the command puts the file back', async () => {
    const command = `cd ${SITE}; cp demo/__init__.py ~; echo 1 >> demo/__init__.py; python -c 'import demo'; cp ~/__init__.py demo`;
    expect((await testJob([{}], script(command))).failure).toEqual(failure('wheel-changed', /even temporarily/));
  });

  test('fail the job if only a tool imported the package at all', async () => {
    const result = await testJob([{}], script(`PYTHONPATH=${tool}/site-packages python -m linter`));
    expect(result.failure).toEqual(failure('module-not-from-wheel', /imported demo from .*site-packages\/demo.py/));
  });

  test('pass where the job allows them', async () => {
    const command = `python -c 'import demo'; PYTHONPATH=${elsewhere} python -c 'import demo'`;
    const result = await testJob([{}], { ...script(command), allow: ['other-copy'] });
    expectClean(result);
    expect(result.accepted).toEqual([failure('other-copy', /imported demo from/)]);
  });

  test('pass as the dependency of an installed tool that runs no test', async () => {
    const command = `python -c 'import demo'; PYTHONPATH=${tool}/site-packages python -m linter`;
    expectClean(await testJob([{}], script(command)));
  });

  (hasOldPython ? test : test.skip)('fail the job in Python 3.6', async () => {
    const job = script(`python -V; python -c 'import demo'; PYTHONPATH=${elsewhere} python -c 'import demo'`);
    const result = await testJob([{}], {
      ...job,
      python: '3.6',
      env: { PYTHONPATH: '' },
      hostEnv: { PATH: dirname(await oldPython()) },
    });
    expect(result.text).toContain('Python 3.6');
    expect(result.wheelUse).toMatchObject([{ imported: true }]);
    expect(result.failure).toEqual(failure('module-not-from-wheel', /imported demo from/));
  });
});

describe('a module that the wheel lacks', () => {
  const files = {
    'demo/__init__.py': '',
    'demo/stat_tests.py': '',
    'demo_ops/__init__.py': '',
    'demo_benchmarks.py': '',
    'kernels.py': '',
    'acme/ops.py': '',
    'acme/demo/__init__.py': '',
  };

  test.each([
    ['demo_ops', 'demo', 'import demo_ops'],
    ['demo_ops', 'demo', 'name = "demo_ops"; __import__(name)'],
    ['kernels', 'demo', 'from kernels import __name__'],
    ['demo.stat_tests', 'demo', 'from . import stat_tests'],
    ['acme.ops', 'acme/demo', 'from .. import ops'],
  ])('may not be %s of the checkout, for %s to run "%s"', async (name, folder, code) => {
    const wheel = {
      module: folder.replace('/', '.'),
      files: { [`${folder}/__init__.py`]: `def run():\n    ${code}\n` },
    };
    // The test imports it first, so that the wheel's own import loads nothing.
    const result = await testJob([wheel], script(`python -c 'import ${name}, ${wheel.module} as m; m.run()'`, files));
    expect(result.failure).toEqual(
      failure('module-not-from-wheel', new RegExp(`${name} is not in the wheel.*imports it`)),
    );
  });

  test('fails the job if only the tests import it, and it is named after the project', async () => {
    const result = await testJob([{}], script(`python -c 'import demo, demo_ops'`, files));
    expect(result.failure).toEqual(failure('checkout-module', /demo_ops is not in the wheel/));
  });

  test('passes if only the tests import it, and it is a helper', async () => {
    expectClean(await testJob([{}], script(`python -c 'import demo, demo_benchmarks, kernels'`, files)));
  });
});

describe('two wheels that hold the same path', () => {
  const pair = (one: string, other: string) =>
    [one, other].map((text, n) => ({
      name: `demo-cu1${n + 1}`,
      files: { 'demo/__init__.py': text, [`demo/m${n}.py`]: '' },
    }));

  test('fail the job, whichever is installed last', async () => {
    const result = await testJob(pair('', 'raise ImportError("cu12")').reverse(), script('python -c "import demo"'));
    expect(result.failure).toEqual(failure('wheel-changed', /demo_cu12.* and demo_cu11.* both hold demo\/__init__.py/));
  });

  test('pass if it only declares their namespace, and each is known to be imported or not', async () => {
    const wheels = pair(
      '"""Shared."""\n__path__ = __import__("pkgutil").extend_path(__path__, __name__)\n',
      'from pkgutil import extend_path\n__path__ = extend_path(__path__, __name__)\n',
    );
    const result = await testJob(wheels, script('python -c "import demo.m0"'));
    expectClean(result);
    expect(result.wheelUse?.map(({ imported }) => imported)).toEqual([true, false]);
  });
});

describe('compiled code', () => {
  test('is recorded as loaded or not, and an error that the package swallowed fails the job', async () => {
    const fast = await compileExtension('_fast');
    const files = {
      'demo/__init__.py': `import ctypes
from . import _fast
ctypes.CDLL(__path__[0] + "/libops.so")
try: from . import _cuda
except ImportError: _cuda = None`,
      'demo/_fast.so': fast,
      'demo/libops.so': fast,
      'demo/_unused.so': fast,
      'demo/_cuda.so': await compileExtension('_cuda', 'nobody_defines_this()'),
      'demo.libs/libgomp-1234.so.1': fast,
    };
    const test = 'import demo, pytest\ndef test_cpu(): pass\ndef test_cuda(): demo._cuda or pytest.skip()\n';
    const result = await testJob([{ files }], { files: { 'test_a.py': test } });
    expect(result.wheelUse).toMatchObject([
      { loaded: ['demo/_fast.so', 'demo/libops.so'], neverLoaded: ['demo/_unused.so', 'demo/_cuda.so'] },
    ]);
    const message = /demo\/_cuda\.so \(undefined symbol: nobody_defines_this\)/;
    expect(result.failure).toEqual(failure('extension-not-loaded', message));
  });

  describe('in a copy of the wheel that lies in the checkout', () => {
    const unpacked = async (change: string) => {
      const library = await compileExtension('_fast');
      const init = 'import ctypes; ctypes.CDLL(__path__[0] + "/libops.so")';
      const command = `python -m zipfile -e "$WHEELS_DIR"/*.whl copy; ${change}; PYTHONPATH=copy python -c "import demo"`;
      return testJob([{ files: { 'demo/__init__.py': init, 'demo/libops.so': library } }], script(command, { a: '' }));
    };

    test('passes if the copy is whole', async () => {
      const result = await unpacked('true');
      expectClean(result);
      expect(result.wheelUse).toMatchObject([{ loaded: ['demo/libops.so'] }]);
    });

    test('fails if only a library that ctypes loads is another', async () => {
      const result = await unpacked('echo >> copy/demo/libops.so');
      expect(result.failure).toEqual(failure('module-not-from-wheel', /loaded demo\/libops.so from .*copy/));
    });
  });

  test('that the wheel lacks may not come from the checkout, nor be put among the installed files', async () => {
    const files = { 'build/_fast.so': await compileExtension('_fast') };
    const job = (command: string) => testJob([{}], { ...script(command), files });
    const found = await job(`python -c 'import demo; demo.__path__.append("build"); import demo._fast'`);
    expect(found.failure).toEqual(failure('module-not-from-wheel', /imported demo._fast from .*build/));
    const copied = await job(`cp build/_fast.so ${SITE}/demo; python -c 'import demo._fast'`);
    expect(copied.failure).toEqual(failure('other-copy', /demo._fast.*is not in demo-1.0/));
  });

  test('may be built among the installed files by the package itself', async () => {
    const init = `import os, shutil
if not os.path.exists(__path__[0] + "/_fast.so"): shutil.copy(__path__[0] + "/fast.in", __path__[0] + "/_fast.so")
from . import _fast`;
    const files = { 'demo/__init__.py': init, 'demo/fast.in': await compileExtension('_fast') };
    expectClean(await testJob([{ files }], script('python -c "import demo"; python -c "import demo"')));
  });

  test("may not be the checkout's build of the wheel's library", async () => {
    const library = await compileExtension('ops');
    const wheel = {
      files: { 'demo/__init__.py': 'import ctypes; ctypes.CDLL("libops.so")', 'demo/libops.so': 'broken' },
    };
    const job = {
      ...script('LD_LIBRARY_PATH=$PWD/build python -c "import demo"'),
      files: { 'build/libops.so': library },
    };
    expect((await testJob([wheel], job)).failure).toEqual(
      failure('module-not-from-wheel', /build\/libops.so from the checkout/),
    );
  });
});

test("helpers, plugins, coverage, subprocesses and the user's sitecustomize raise no alarm", async () => {
  const index = tempFolder();
  await makeWheel({ name: 'demo-extra', version: '1', files: { 'demo/extra.py': '' }, folder: index });
  const init = '"""\nimport helpers\n"""\ndef load(name):\n    return __import__(name)\n';
  const result = await testJob([{ files: { 'demo/__init__.py': init }, requires: ['demo-extra'] }], {
    files: {
      'demo/__init__.py': init,
      'helpers.py': '',
      'my_plugin.py': '',
      'custom/sitecustomize.py': 'import builtins; builtins.CUSTOM = True',
      'tests/test_a.py': `import importlib.util, shutil, subprocess, sys, demo, demo.extra, helpers
def test_all(tmp_path):
    assert CUSTOM and demo.load("my_plugin")
    (tmp_path / "made.py").write_text("")
    importlib.util.module_from_spec(importlib.util.spec_from_file_location("demo.made", tmp_path / "made.py"))
    shutil.copytree(demo.__path__[0], tmp_path / "demo")
    subprocess.check_call([sys.executable, "-c", "import demo; assert CUSTOM"], cwd=tmp_path)
`,
    },
    setup: 'export PYTHONPATH="$PYTHONPATH:$PWD/custom"',
    command:
      'python -m pytest -p pytest_cov.plugin --cov=demo --cov-fail-under=100 --cov-report=xml:"$JUNIT_DIR/cov.xml"',
    env: { PYTHONPATH: `${PYTEST}:${await lentTools(/^(?:pytest_cov|coverage)$/)}` },
    hostEnv: { PIP_FIND_LINKS: index },
  });
  expectClean(result);
  expect(result.tests?.passed).toBe(1);
});
