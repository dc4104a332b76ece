import { dirname } from 'node:path';
import { sha256 } from '../../../lib/base/hash';
import { chooseWheels, readNeededWheel } from '../../../lib/runner/job/needed-wheels';
import { readBlob } from '../../../lib/store/blobs';
import { inspectWheel } from '../../../lib/wheels/audit';
import { tempFolder } from '../../support/paths';
import { makeWheel, type WheelOptions } from '../../support/wheels';
import { type JobOptions, mustPass, neededWheel, runJob, work } from '../jobs';

const build = (job: JobOptions) => runJob({ ...job, task: { kind: 'wheel', ...job.task } });

describe('a wheel job', () => {
  /** A project whose build backend imports `tool`, prints where from, and hands over a ready wheel. */
  const project = async () => ({
    'pyproject.toml': '[build-system]\nrequires = ["tool"]\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    'backend.py': `import os, shutil, tool
def build_wheel(folder, config_settings=None, metadata_directory=None):
    print("tool", tool.__version__, "isolated" if "pip-build-env" in tool.__file__ else "shared")
    return os.path.basename(shutil.copy(${JSON.stringify(await makeWheel({ name: 'demo', version: '1.0' }))}, folder))
`,
  });

  test('builds with the wheels that it needs, though the index has newer, then stamps and stores the wheel', async () => {
    const index = dirname(await makeWheel({ name: 'tool', version: '9.0' }));
    const wheels = [await neededWheel({ name: 'tool', version: '1.0' })];
    const result = await build({
      files: await project(),
      hostEnv: { PIP_FIND_LINKS: index },
      task: { wheels, stamp: { mode: 'dev', time: 1_700_000_000 } },
    });
    expect(result.text).toContain('tool 1.0 isolated');
    const [wheel] = result.outputs.wheels;
    expect(wheel?.filename).toBe('demo-1.1.dev20231114221320-py3-none-any.whl');
    expect(sha256(await readBlob(work, wheel!))).toBe(wheel?.sha256);
    expect(String(await readBlob(work, wheel!.metadata))).toContain('Version: 1.1.dev20231114221320');
  });

  test("without isolation builds in the job's own environment", async () => {
    const setup = `echo '__version__ = 2' > "$(echo "$VIRTUAL_ENV"/lib/*/site-packages)/tool.py"`;
    const result = await build({ files: await project(), isolation: false, setup });
    expect(result.text).toContain('tool 2 shared');
    expect(result.outputs.wheels).toHaveLength(1);
  });

  test('without isolation builds another version than PIP_CONSTRAINT pins', async () => {
    const setup = `echo '__version__ = 2' > "$(echo "$VIRTUAL_ENV"/lib/*/site-packages)/tool.py"`;
    const files = { ...(await project()), pins: 'demo==0.5' };
    const result = await build({ files, isolation: false, setup, env: { PIP_CONSTRAINT: 'pins' } });
    expect(result.failure).toBeUndefined();
  });

  test('that asks git for its version is told that its source has no .git', async () => {
    const { failure } = await build({ files: { a: '' }, command: 'LC_ALL=C git describe' });
    expect(failure?.message).toMatch(/status 128\. It seems to ask git for its version.*"url" source/);
  });

  test.each([
    ['no project', async () => ({ files: { 'README.md': '' } }), /no pyproject.toml or setup.py/],
    [
      'no wheel',
      async () => ({ command: 'touch "$OUTPUT_DIR/demo.tar.gz"' }),
      /no wheel in \$OUTPUT_DIR. It holds demo.tar.gz/,
    ],
    [
      'a broken wheel',
      async () => ({ command: 'echo no > "$OUTPUT_DIR/demo-1-py3-none-any.whl"' }),
      /demo-1-py3-none-any.whl/,
    ],
    [
      'a wheel of another project',
      async () => ({
        project: 'demo',
        command: `cp ${await makeWheel({ name: 'UNKNOWN', version: '0' })} "$OUTPUT_DIR"`,
      }),
      /no wheel of demo: it made UNKNOWN-0/,
    ],
  ])('fails with %s', async (_, job, message) => {
    const result = await build(await job());
    expect(result.failure).toEqual({ code: 'no-wheel', message: expect.stringMatching(message) });
    expect(result.outputs.wheels).toEqual([]);
  });
});

test('wheels go in last, with their extras, over a copy of the same version, and only those that fit', async () => {
  const index = tempFolder();
  await makeWheel({
    name: 'demo',
    version: '1.0',
    files: { 'demo/__init__.py': '', 'demo/old.py': '' },
    folder: index,
  });
  await makeWheel({ name: 'plot', version: '3', folder: index });
  const fitting = await neededWheel({
    name: 'demo',
    version: '1.0',
    requires: ['plot; extra == "viz"\nProvides-Extra: viz'],
  });
  const other = await neededWheel({ name: 'demo', version: '1.0', tag: 'cp27-cp27m-win32' });
  const result = await mustPass({
    install: ['demo==1.0'],
    setup: `export PIP_FIND_LINKS=${index}`,
    extras: ['viz'],
    results: 'exit-code',
    command: `python -c 'import demo, plot; print("found", demo.__version__, plot.__version__)'`,
    task: { kind: 'test', wheels: [other, fitting] },
  });
  expect(result.text).toContain('found 1.0 3');
  expect(result.outputs.installed).toEqual([fitting.sha256]);
});

describe('choosing wheels', () => {
  const python = {
    version: '3.11.7',
    tags: ['cp311-cp311-manylinux2014_x86_64', 'cp38-abi3-linux_x86_64', 'py3-none-any'],
  };
  async function choose(...wheels: Partial<WheelOptions>[]) {
    const needed = wheels.map(async (wheel, index) => {
      const path = await makeWheel({ name: 'demo', version: '1', ...wheel });
      return readNeededWheel({ ...(await inspectWheel(path)).info, job: `build[n=${index}]` }, dirname(path));
    });
    return chooseWheels(await Promise.all(needed), python).map(({ filename }) => filename);
  }

  test('takes the most specific of each project', async () => {
    const tag = 'cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64';
    const chosen = await choose(
      {},
      { tag },
      { tag: 'cp38-abi3-linux_x86_64' },
      { name: 'rules', tag: 'py2.py3-none-any' },
    );
    expect(chosen).toEqual([`demo-1-${tag}.whl`, 'rules-1-py2.py3-none-any.whl']);
  });

  test('a project with none that fits fails the job', async () => {
    await expect(
      choose({ tag: 'cp312-cp312-linux_x86_64' }, { requiresPython: '>=3.12' }, { name: 'rules' }),
    ).rejects.toThrow(/No wheel of demo fits this job's Python 3.11.7.*cp312.*\(Python >=3.12\)/);
  });

  test('two that fit equally are not chosen between', async () => {
    await expect(choose({ version: '1+cu121' }, { version: '1+cu124' })).rejects.toThrow(
      /build\[n=0\].*build\[n=1\] fit this job equally/,
    );
  });
});
