// `repair` and the clean install, with the real auditwheel and extensions that link the real CUDA runtime.
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { readWheelRecord } from '../../../lib/wheels/members';
import { cudaToolkit } from '../../support/cuda';
import { toolEnvironment } from '../../support/installers';
import { tempFolder } from '../../support/paths';
import { deriveImage, describeWithPodman, podmanEnv, testImage } from '../../support/podman';
import { mustRun } from '../../support/programs';
import { makeWheel } from '../../support/wheels';
import { type JobOptions, lentPytest, programs } from '../jobs';
import { building, codesOf, download, extension, filenames, library, MACHINE, scratch } from './support';

const CUDART = '-l:libcudart.so.13';
const DRIVER = '-l:libcuda.so.1';

const index = tempFolder();
const tag = `cp38-abi3-linux_${MACHINE}`;
let toolkit: string;
let tools: string;
let hostEnv: NodeJS.ProcessEnv;

const build = (wheels: string[], job: JobOptions = {}) =>
  building(wheels, { module: 'demo', ...job, hostEnv: { ...hostEnv, ...job.hostEnv } });

async function bundledIn({ outputs }: Awaited<ReturnType<typeof build>>) {
  const paths = (await readWheelRecord(await download(outputs.wheels[0]))).map(({ path }) => path);
  return paths.flatMap((path) => /^demo\.libs\/(\w+)/.exec(path)?.[1] ?? []).sort();
}

beforeAll(async () => {
  toolkit = (await cudaToolkit()).lib;
  symlinkSync(join(toolkit, 'libcudart.so.13'), join(scratch, 'libcudart.so.13'));
  tools = await toolEnvironment('auditwheel==6.8.2', 'patchelf');
  const onPath = tempFolder();
  await mustRun('ln', ['-s', join(tools, 'auditwheel'), join(tools, 'patchelf'), onPath]);
  hostEnv = { PATH: onPath, PIP_FIND_LINKS: index };
  await library('libcuda.so.1');
  await makeWheel({ name: 'other', version: '1', folder: index });
  const files = { 'nvidia/cu13/lib/libcudart.so.13': readFileSync(join(toolkit, 'libcudart.so.13')) };
  await makeWheel({ name: 'nvidia-cuda-runtime', version: '13.0', files, folder: index });
});

describe.each([
  [
    'on LD_LIBRARY_PATH',
    () => ({ flags: [CUDART], hostEnv: { LD_LIBRARY_PATH: toolkit } }),
    'cannot open shared object',
  ],
  [
    'by an absolute RUNPATH',
    () => ({ flags: [CUDART, `-Wl,-rpath,${toolkit}`], hostEnv: {} }),
    'which users will not have',
  ],
])('an extension that finds the CUDA runtime %s', (_, setUp, reason) => {
  test('fails, with the remedy', async () => {
    const { flags, hostEnv } = setUp();
    // The audit cannot tell what a requirement brings, so this is left to the clean install.
    const result = await build([await extension(flags, { requires: ['other'] })], { hostEnv });
    expect(codesOf(result)).toEqual(['missing-library']);
    expect(result.failure).toEqual({ code: 'check-install', message: expect.stringContaining(reason) });
    expect(result.failure?.message).toMatch(/libcudart.so.13.*nvidia-cuda-runtime.*repair: true/);
  });

  test('is cured by repair', async () => {
    const { flags, hostEnv } = setUp();
    const result = await build([await extension(flags)], { hostEnv, repair: true });
    expect([result.failure, result.warnings]).toEqual([undefined, undefined]);
    expect(filenames(result)).toEqual([expect.stringContaining('manylinux')]);
    expect(await bundledIn(result)).toEqual(['libcudart']);
  });
});

describe('repair', () => {
  test('links to the runtime that the wheel requires, also from a library that it bundles', async () => {
    await library('libhelper.so.1', CUDART, `-Wl,-rpath,${toolkit}`);
    const wheel = await extension(['-l:libhelper.so.1', `-Wl,-rpath,${scratch}`], {
      requires: ['nvidia-cuda-runtime'],
    });
    const result = await build([wheel], { repair: true });
    expect([result.failure, result.warnings]).toEqual([undefined, undefined]);
    expect(await bundledIn(result)).toEqual(['libhelper']);
  });

  test('links to a required wheel of the same job, and leaves a pure wheel alone', async () => {
    const files = { 'core/__init__.py': '', 'core/lib/libengine.so': await library('libengine.so') };
    const core = await makeWheel({ name: 'engine-room', version: '1', tag, files });
    const demo = await extension(['-lengine', `-Wl,-rpath,${scratch}`], { requires: ['engine-room==1'] });
    const result = await build([demo, core, await makeWheel({ name: 'pure', version: '1' })], {
      files: { 'pyproject.toml': '[project]\nname = "engine-room"' },
      repair: true,
    });
    expect([result.failure, result.warnings]).toEqual([undefined, undefined]);
    expect(await bundledIn(result)).toEqual([]);
    expect(filenames(result)[2]).toBe('pure-1-py3-none-any.whl');
  });

  test('leaves out the driver, torch and repairExclude, and gives the tag that is asked for', async () => {
    for (const name of ['libtorch_cpu.so', 'libmpi.so.40']) await library(name);
    const wheel = await extension([DRIVER, '-ltorch_cpu', '-l:libmpi.so.40', `-Wl,-rpath,${scratch}`]);
    const repairPlatform = tag.replace(/.*linux/, 'manylinux_2_34');
    const result = await build([wheel], {
      repair: true,
      repairExclude: ['libmpi.so.*'],
      repairPlatform,
      checkInstall: false,
      allow: ['missing-library'],
    });
    expect(filenames(result)).toEqual([expect.stringContaining(repairPlatform)]);
    expect(await bundledIn(result)).toEqual([]);
  });

  test.each([
    ['patchelf', 'patchelf 0.14.3'],
    ['auditwheel', 'auditwheel 6.1.0 installed at /usr/lib (python 3.8)'],
  ])('installs its own %s in place of one that is too old', async (tool, version) => {
    const old = programs({ [tool]: `[ "$1" = --version ] && echo '${version}'` });
    const hostEnv = { PATH: `${old}:${tools}`, PIP_NO_INDEX: undefined };
    const result = await build([await extension([CUDART, `-Wl,-rpath,${toolkit}`])], { repair: true, hostEnv });
    expect([codesOf(result), await bundledIn(result)]).toEqual([[], ['libcudart']]);
    expect(result.text).toContain(`${version.split(' installed')[0]} is not used`);
  });

  test('names a library that it cannot find', async () => {
    const { failure } = await build([await extension([CUDART])], {
      repair: true,
      env: { CUDA_HOME: '', CUDACXX: 'none' },
    });
    expect(failure).toEqual({ code: 'repair', message: expect.stringMatching(/needs libcudart.so.13.*repairExclude/) });
  });
});

describe('the clean install', () => {
  const pure = (code: string) => makeWheel({ name: 'demo', version: '1', files: { 'demo/__init__.py': code } });
  const checked = async (wheel: Promise<string>, job: JobOptions = {}) =>
    (await build([await wheel], { ...job })).failure;
  const failure = (text: string) => ({ code: 'check-install', message: expect.stringContaining(text) });

  test('does not lend the wheel what the job has installed', async () => {
    const job = { env: { PYTHONPATH: lentPytest() }, setup: 'python -c "import packaging"', module: undefined };
    const { code, message = '' } = (await checked(pure('import packaging'), job)) ?? {};
    expect([code, message.split('\n')[0]]).toEqual(['check-install', expect.stringContaining("named 'packaging'")]);
  });

  test('passes a wheel that requires the runtime, since it is told where pip puts that', async () => {
    const result = await build([await extension([CUDART], { requires: ['nvidia-cuda-runtime'] })]);
    expect([codesOf(result), await bundledIn(result)]).toEqual([[], []]);
    expect(result.text).toContain('$ORIGIN/../nvidia/cu13/lib');
  });

  test('takes the newest torch, unless the job has allowed that the wheel does not pin it', async () => {
    for (const version of ['2.0', '2.1']) await makeWheel({ name: 'torch', version, folder: index });
    const files = { 'demo/__init__.py': 'import torch; assert torch.__version__ == "2.0", "another torch"' };
    const wheel = makeWheel({ name: 'demo', version: '1', requires: ['torch'], files });
    expect(await checked(wheel, { install: ['torch==2.0'] })).toEqual(failure('another torch'));
    expect(await checked(wheel, { install: ['torch==2.0'], allow: ['torch-unpinned'] })).toBeUndefined();
  });

  test('brings torch for a wheel that leaves it to its users, only if the job has allowed that', async () => {
    await makeWheel({ name: 'torch', version: '2.0', folder: index });
    const job = { install: ['torch==2.0'] };
    expect(await checked(pure('import torch'), job)).toEqual(failure("No module named 'torch'"));
    expect(await checked(pure('import torch'), { ...job, allow: ['torch-unpinned'] })).toBeUndefined();
  });

  test('forgives a missing driver, however it is reported', async () => {
    const init =
      'try:\n  from ._ext import run\nexcept ImportError as error:\n  raise OSError("no backend") from error';
    expect(await checked(extension([DRIVER], { files: { 'demo/__init__.py': init } }))).toBeUndefined();
  });

  test('forgives nothing that hides behind the driver', async () => {
    const files = { 'demo/__init__.py': 'from ._ext import run\nimport numpy' };
    expect(await checked(extension([DRIVER], { files }))).toEqual(failure("No module named 'numpy'"));
    expect(await checked(extension([DRIVER, CUDART], { requires: ['other'] }))).toEqual(
      failure('and also libcudart.so.13'),
    );
  });

  test('fails a crash, and a dependency that does not exist', async () => {
    expect(await checked(pure('import os; os.abort()'))).toEqual(failure('killed by SIGABRT'));
    expect(await checked(pure('import os; os.kill(os.getpid(), 4)'))).toEqual(failure('this processor lacks'));
    const wheel = makeWheel({ name: 'demo', version: '1', requires: ['absent'] });
    expect(await checked(wheel)).toEqual(failure('pip could not install'));
  });

  test('says so where it cannot try a wheel', async () => {
    const result = await build([await makeWheel({ name: 'demo', version: '1', tag: 'py3-none-win_amd64' })], {});
    expect([result.failure, codesOf(result)]).toEqual([undefined, ['install-not-checked']]);
  });

  describeWithPodman('in an image', () => {
    test("does not lend the wheel the image's packages", async () => {
      const files = { 'demo-1-py3-none-any.whl': readFileSync(await pure('import wheel')) };
      const job = { files, image: await testImage('python'), hostEnv: podmanEnv() };
      const result = await build(['*.whl'], { ...job, setup: 'python -c "import wheel"' });
      expect(result.failure).toEqual(failure("No module named 'wheel'"));
    });

    test("lends the image's framework, with what that requires and nothing else", async () => {
      const script = `cd /usr/lib/python3/dist-packages
        lay() { mkdir $1 $1-$2.dist-info; echo "__version__ = '$2'" >$1/__init__.py
          printf 'Name: %s\\nVersion: %s\\n%s\\n' $1 $2 "$3" >$1-$2.dist-info/METADATA
          printf '%s,,\\n' $1/__init__.py $1-$2.dist-info/METADATA >$1-$2.dist-info/RECORD; }
        lay other 1 ''; lay torch 2.6.0a0+nv 'Requires-Dist: other'`;
      const image = await deriveImage('python', 'localhost/gpu-wheels-test-with-torch', script);
      const codes = async (code: string) => {
        const wheel = await makeWheel({
          name: 'demo',
          version: '1',
          requires: ['torch'],
          files: { 'demo/__init__.py': code },
        });
        const files = { 'demo-1-py3-none-any.whl': readFileSync(wheel) };
        return codesOf(await build(['*.whl'], { files, image, hostEnv: podmanEnv() }));
      };
      expect(await codes('import other, torch; assert torch.__version__.endswith("+nv")')).toEqual([]);
      expect(await codes('import torch, wheel')).toEqual(['import-error']);
    });
  });
});
