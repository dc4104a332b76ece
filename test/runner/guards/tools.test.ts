// Tools that make environments of their own, on a project whose C extension they compile again.
import { join } from 'node:path';
import { tempFolder } from '../../support/paths';
import { makeWheel } from '../../support/wheels';
import type { JobOptions } from '../jobs';
import { compileExtension, expectClean, extensionSource, failure, PYTEST, testJob, testTools } from './support';

const BACKEND = `import subprocess, sysconfig, zipfile
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    subprocess.check_call(["cc", "-shared", "-fPIC", "-I" + sysconfig.get_path("include"), "module.c", "-o", "built"])
    with zipfile.ZipFile(wheel_directory + "/demo-1.0-py3-none-any.whl", "w") as wheel:
        wheel.write("built", "demo.so")
        wheel.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: demo\\nVersion: 1.0\\n")
        wheel.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: py3-none-any\\n")
        wheel.writestr("demo-1.0.dist-info/RECORD", "".join(name + ",,\\n" for name in wheel.namelist()))
    return "demo-1.0-py3-none-any.whl"
`;
const files = {
  'pyproject.toml': `[project]\nname = "demo"\nversion = "1.0"\nrequires-python = ">=3.8"
[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n`,
  'backend.py': BACKEND,
  'module.c': extensionSource('demo'),
  'tests/test_demo.py': 'import demo\ndef test_answer(): assert demo.answer() == 42\n',
  'tox.ini': `[testenv]\npackage = wheel\npass_env = JUNIT_DIR\nset_env = PYTHONPATH={env:LENT}
commands = python -m pytest -p no:xdist --junitxml={env:JUNIT_DIR}/tox.xml\n`,
  'noxfile.py': `import os, nox
from glob import glob
@nox.session(venv_backend="uv")
def tests(session):
    session.install(*(["."] if session.posargs else glob(os.environ["WHEELS_DIR"] + "/*.whl")))
    session.run("python", "-m", "pytest")
`,
};

let [good, broken, tools] = [Buffer.alloc(0), Buffer.alloc(0), ''];
beforeAll(async () => {
  [good, broken, tools] = [
    await compileExtension('demo', '6 * 7'),
    await compileExtension('demo', '41'),
    await testTools(),
  ];
});

const appData = tempFolder();
const withTools = (extension: Buffer, command: string, job: JobOptions = {}) =>
  testJob([{ files: { 'demo.so': extension } }], {
    files,
    command: command.replace(/^[tn]ox/, (tool) => join(tools, tool)),
    ...job,
    env: {
      LENT: PYTEST,
      UV_OFFLINE: '1',
      UV_CACHE_DIR: tempFolder(),
      VIRTUALENV_OVERRIDE_APP_DATA: appData,
      ...job.env,
    },
  });

test.each([
  ['tox -e py', /demo from .*\.tox\/py\/.*demo\.so, which is not.*tox --installpkg "\$WHEELS_DIR"/],
  ['nox -- rebuild', /demo from .*\.nox\/tests\/.*demo\.so.*In the noxfile/],
  ['uv run --no-editable python -m pytest', /demo from .*\.venv\/.*demo\.so.*uv run --no-project/],
  ['uv run --no-editable --isolated python -m pytest', /imported demo from .*demo\.so.*uv run --no-project/],
  [
    'uv sync --no-editable; env -i PYTHONPATH="$LENT" .venv/bin/python -m pytest --junitxml="$JUNIT_DIR/a.xml"',
    /installed another copy of demo in .*\.venv.*demo\.so differs/,
  ],
])('%s passes on a rebuilt copy, which does not vouch for a broken wheel', async (command, message) => {
  const result = await withTools(broken, command);
  expect(result.tests ?? result.text).toMatchObject({ passed: 1, failed: 0 });
  expect(result.failure).toEqual(failure('module-not-from-wheel', message));
});

test.each(['tox -e py --installpkg "$WHEELS_DIR"/*.whl', 'nox', 'uv run --no-project python -m pytest'])(
  '%s, as the failures advise, tests the wheel',
  async (command) => {
    const result = await withTools(good, command);
    expectClean(result);
    expect(result.tests?.passed).toBe(1);
    expect(result.wheelUse).toMatchObject([{ imported: true, loaded: ['demo.so'], neverLoaded: [] }]);
  },
);

test('a tool that cannot build the source gets the same advice', async () => {
  const result = await withTools(good, 'uv run --no-editable pytest', { files: { ...files, 'module.c': '#error' } });
  expect(result.failure).toEqual(failure('command', /never imported the wheel.*uv run --no-project/));
});

test('"uv run --with" may add to the environment, but not another framework', async () => {
  const index = tempFolder();
  for (const version of ['1.0', '2.0']) await makeWheel({ name: 'fw', version, folder: index });
  const run = (version: string) =>
    withTools(good, `uv run --no-project --no-index --find-links ${index} --with fw==${version} python -m pytest`, {
      files: { 'test_fw.py': 'import demo, fw\ndef test_nothing(): pass\n' },
      framework: 'fw',
      install: ['fw==1.0'],
      hostEnv: { PIP_FIND_LINKS: index },
    });
  expect((await run('2.0')).failure).toEqual(
    failure('framework-changed', /fw was 1.0, and is 2.0 in .*fw\/__init__.py/),
  );
  expectClean(await run('1.0'));
});
