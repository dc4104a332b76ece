import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { UV } from '../../../lib/runner/programs';
import { cacheWithUv } from '../../support/installers';
import { pythonTool, ROOT, tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';
import { makeWheel } from '../../support/wheels';
import { mustPass, runJob } from '../jobs';

const SHOW = `python -c 'import sys; print("running", *sys.version_info[:2], sys.prefix != sys.base_prefix)'`;
const ownVersion = async () =>
  (await mustRun(pythonTool('python'), ['-c', 'import sys; print(*sys.version_info[:2], sep=".")'])).trim();

test("the environment has pip and none of the machine's packages, and upgrading pip leaves the machine's alone", async () => {
  const machine = join(tempFolder(), 'venv');
  await mustRun(pythonTool('python'), ['-m', 'venv', '--without-pip', machine]);
  const site = `lib/python${await ownVersion()}/site-packages`;
  await mustRun('sh', ['-c', 'cp -a "$0"/pip "$0"/pip-* "$1"', join(ROOT, '.venv', site), join(machine, site)]);
  await mustRun('touch', [join(machine, site, 'private.py')]);
  const before = readdirSync(join(machine, site));

  const newPip = await makeWheel({ name: 'pip', version: '99' });
  const result = await mustPass({
    command: `pip install -q ${newPip}; python -c 'import importlib.util as u, pip; print("pip", pip.__version__, u.find_spec("private"))'`,
    hostEnv: { PATH: join(machine, 'bin') },
  });
  expect(result.text).toContain('pip 99 None');
  expect(readdirSync(join(machine, site))).toEqual(before);
  expect(existsSync(join(machine, site, 'pip', '__main__.py'))).toBe(true);
});

describe('"python"', () => {
  test('takes a Python that is already installed, with no download', async () => {
    const python = await ownVersion();
    const result = await mustPass({ python, command: SHOW, hostEnv: { XDG_CACHE_HOME: tempFolder() } });
    expect(result.text).toContain(`running ${python.replace('.', ' ')} True`);
  });

  test('has uv download any other', async () => {
    const hostEnv = cacheWithUv(`case "$3" in
      install) mkdir -p "$UV_PYTHON_INSTALL_DIR" ;;
      find) [ -d "$UV_PYTHON_INSTALL_DIR" ] && echo ${pythonTool('python')} ;;
    esac`);
    expect((await mustPass({ python: '3.99', command: SHOW, hostEnv })).text).toMatch(/running 3 \d+ True/);
  });

  test('takes no other uv from an index than the pinned one', async () => {
    const folder = tempFolder();
    await makeWheel({ name: 'uv', version: '99', files: { 'uv-99.data/scripts/uv': '#!/bin/sh' }, folder });
    const hostEnv = { PIP_FIND_LINKS: folder, XDG_CACHE_HOME: tempFolder() };
    expect((await runJob({ python: '3.99', command: SHOW, hostEnv })).failure).toEqual({
      code: 'infrastructure',
      message: expect.stringContaining(
        `uv is needed, but could not be fetched: no package index offered uv-${UV.version}`,
      ),
    });
  });

  test('names a version that the real uv does not know', async () => {
    const hostEnv = cacheWithUv(`exec ${pythonTool('uv')} --offline "$@"`);
    const result = await runJob({ python: '3.99', command: SHOW, hostEnv });
    expect(result.failure).toEqual({
      code: 'setup',
      message: expect.stringContaining('uv could not provide Python 3.99'),
    });
  });
});

test("the runner's Python helpers keep to the grammar of Python 3.6", async () => {
  const folder = join(ROOT, 'lib', 'runner', 'python');
  const files = readdirSync(folder).filter((name) => name.endsWith('.py'));
  const parse =
    'import ast, sys; print(len([ast.parse(open(f).read(), f, feature_version=(3, 6)) for f in sys.argv[1:]]))';
  expect(await mustRun(pythonTool('python'), ['-c', parse, ...files], { cwd: folder })).toBe(`${files.length}\n`);
});
