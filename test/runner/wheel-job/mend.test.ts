// What a wheel job mends with no setting, on binaries from a real compiler.
import { readFileSync } from 'node:fs';
import { inspectWheel } from '../../../lib/wheels/audit';
import { install } from '../../support/installers';
import { tempFolder } from '../../support/paths';
import { makeWheel } from '../../support/wheels';
import {
  building,
  codesOf,
  compile,
  download,
  extension,
  filenames,
  library,
  MACHINE,
  metadataOf,
  pure,
  scratch,
} from './support';

describe('the tag and the search paths', () => {
  // The linker stores this function's name as the ending of the search path that ends in "helpers".
  const code = 'int helpers(void) { return 1; }';

  test.each([
    ['/build/helpers', []],
    ['/build:$ORIGIN/helpers', ['$ORIGIN/helpers']],
    ['$ORIGIN/a:/b:$ORIGIN/c:/helpers', ['$ORIGIN/a', '$ORIGIN/c']],
  ])('%s becomes %j', async (searchPath, kept) => {
    const files = {
      'demo/__init__.py': 'import ctypes; from . import _ext; assert ctypes.CDLL(_ext.__file__).helpers()',
    };
    const result = await building([await extension([`-Wl,-rpath,${searchPath}`], { code, files })]);
    expect(codesOf(result)).toEqual([]);
    expect(result.text).toMatch(/^Mended demo-1-\S+: it is tagged manylinux_2_\d+_\w+; the search paths .* 1 file\.$/m);
    const wheel = await download(result.outputs.wheels[0]);
    const { audit } = await inspectWheel(wheel);
    expect([audit.findings, audit.libraries[0].searchPath]).toEqual([[], kept]);
    expect((await install('uv', ['--no-index', wheel])).installed).toEqual(['demo-1']);
  });

  test('stay as they are where the job allows them', async () => {
    const wheel = await extension(['-Wl,-rpath,/build']);
    const result = await building([wheel], { allow: ['unportable-tag', 'build-path'] });
    expect(readFileSync(await download(result.outputs.wheels[0]))).toEqual(readFileSync(wheel));
  });

  test("stay as they are where a library must come from the user's machine", async () => {
    await library('libmpi.so.40');
    const wheel = await extension(['-l:libmpi.so.40', `-Wl,-rpath,${scratch}`]);
    const result = await building([wheel], { allow: ['missing-library'] });
    expect([filenames(result), codesOf(result)]).toEqual([
      [`demo-1-cp38-abi3-linux_${MACHINE}.whl`],
      ['unportable-tag', 'build-path'],
    ]);
  });

  test('a tag that promises too old a glibc is raised, and "any" is narrowed', async () => {
    const code = 'void *newer(void) { return reallocarray(0, 1, 1); }';
    const old = await extension([], { code, tag: `cp38-abi3-manylinux2014_${MACHINE}` });
    expect(filenames(await building([old]))).toEqual([`demo-1-cp38-abi3-manylinux_2_26_${MACHINE}.whl`]);
    const any = await pure({ 'demo/libcore.so': await library('libcore.so') });
    expect(filenames(await building([any]))).toEqual([expect.stringMatching(/^demo-1-py3-none-manylinux/)]);
  });

  test('a wheel that the channel has already is only checked', async () => {
    const { compiled } = (await building([await extension(['-Wl,-rpath,/build'])])).outputs;
    const { outputs, failure } = await building([], { task: { compiled: { ...compiled!, published: true } } });
    expect([failure, outputs.wheels]).toMatchObject([undefined, compiled!.wheels]);
  });
});

describe('the pin on torch', () => {
  const SYMBOLS = { 'C++': '_ZNK2at10TensorBase3dimEv', stable: 'aoti_torch_get_dim' };
  const index = tempFolder();
  const hostEnv = { PIP_FIND_LINKS: index };

  beforeAll(async () => {
    const code = Object.values(SYMBOLS).map((symbol) => `void ${symbol}(void) {}`);
    const files = {
      'torch/__init__.py': 'import ctypes; ctypes.CDLL(__path__[0] + "/libc10.so")',
      'torch/libc10.so': await compile(code.join('\n'), 'libc10.so', '-shared', '-Wl,-soname,libc10.so'),
    };
    for (const version of ['2.10.1', '2.11.0', '2.12.0.dev5'])
      await makeWheel({ name: 'torch', version, files, folder: index });
  });

  const usingTorch = (abi: keyof typeof SYMBOLS, requires: string[]) =>
    extension(['-lc10'], {
      code: `void ${SYMBOLS[abi]}(void); void use(void) { ${SYMBOLS[abi]}(); }`,
      files: { 'demo/__init__.py': requires.join().includes('extra') ? '' : 'import torch; from . import _ext' },
      requires,
    });
  const requirementsIn = async ({ outputs }: Awaited<ReturnType<typeof building>>) =>
    (await metadataOf(outputs.wheels[0])).match(/(?<=^Requires-Dist: ).*/gm);

  test.each([
    ['C++', ['torch'], { allow: ['torch-unpinned'] }, ['torch==2.10.*']],
    ['C++', [], { label: 'torch2.10' }, ['torch==2.10.*']],
    ['C++', ['Torch (>=2.4, <3)'], {}, ['Torch>=2.4,<3,==2.10.*']],
    ['C++', ['torch==2.10.1'], {}, ['torch==2.10.1']],
    ['C++', ['torch; extra == "torch"'], {}, ['torch==2.10.*; extra == "torch"']],
    ['C++', ['torch'], { install: ['torch==2.12.0.dev5'] }, ['torch==2.12.0.dev5']],
    ['stable', ['torch'], {}, ['torch>=2.10']],
    ['stable', ['torch>=2.9'], {}, ['torch>=2.9']],
  ] as const)('a wheel on the %s ABI that requires %j, with %j, gets %j', async (abi, requires, job, expected) => {
    const wheel = await usingTorch(abi, [...requires]);
    const result = await building([wheel], { hostEnv, install: ['torch==2.10.1'], ...(job as object) });
    expect([codesOf(result), await requirementsIn(result)]).toEqual([[], expected]);
    expect(filenames(result)).toEqual([expect.stringContaining('manylinux')]);
  });

  test("follows an isolated build's own torch, and pip and uv then pass over a newer one", async () => {
    const wheel = await usingTorch('C++', ['torch']);
    const files = {
      'pyproject.toml': '[build-system]\nrequires = ["torch==2.10.1"]\nbuild-backend = "backend"\nbackend-path = ["."]',
      'backend.py': `import os, shutil\ndef build_wheel(to, *_, **__): return os.path.basename(shutil.copy("${wheel}", to))`,
    };
    const result = await building([], { files, command: undefined, hostEnv, install: ['torch==2.11.0'] });
    expect(result.outputs.wheels[0].audit?.torch).toBe('2.10.1');
    for (const tool of ['pip', 'uv'] as const) {
      const { installed } = await install(tool, [
        '--no-index',
        '--find-links',
        index,
        await download(result.outputs.wheels[0]),
      ]);
      expect(installed).toEqual(['demo-1', 'torch-2.10.1']);
    }
  });

  test('cannot be written where no torch was seen, or where the wheel rules out the one that built it', async () => {
    expect(codesOf(await building([await usingTorch('C++', ['torch'])], { hostEnv }))).toEqual(['torch-unpinned']);
    const job = { hostEnv, install: ['torch==2.11.0'] };
    expect(codesOf(await building([await usingTorch('C++', ['torch<2.11'])], job))).toEqual(['wrong-torch']);
  });
});
