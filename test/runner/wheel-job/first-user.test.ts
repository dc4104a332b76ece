// Wheels that a job with no setting refuses, each beside an honest one that it passes.
import { wheelFacts } from '../../../lib/channel/records/evidence';
import { tempFolder } from '../../support/paths';
import { makeWheel, type WheelOptions, wheelFiles, writeZip } from '../../support/wheels';
import type { JobOptions } from '../jobs';
import { building, codesOf, compile, DEV_STAMP, extension, library, MACHINE, MODULE, pure } from './support';

const index = tempFolder();
beforeAll(() => makeWheel({ name: 'other', version: '1', folder: index }));

const build = async (wheel: Promise<string>, job: JobOptions = {}) =>
  building([await wheel], { hostEnv: { PIP_FIND_LINKS: index }, ...job });

type Case = [name: string, wheel: () => Promise<string>, codes: string[], job?: JobOptions];
const check = (cases: Case[]) =>
  test.each(cases.map(([name, wheel, codes, job]) => [name, wheel, codes, job ?? {}] as const))(
    '%s',
    async (_, wheel, codes, job) => expect(codesOf(await build(wheel(), job))).toEqual(codes),
  );

describe('top-level imports', () => {
  const init = (code: string, options?: Partial<WheelOptions>) => () => pure({ 'demo/__init__.py': code }, options);
  const plugin = { 'demo-1.dist-info/entry_points.txt': '[pytest11]\ndemo = demo\n' };
  const extra = { requires: ['PyYAML; extra == "yaml"'] };
  check([
    ['a package that raises', init('raise RuntimeError'), ['import-error']],
    ['the same, with the check turned off', init('raise RuntimeError'), [], { checkInstall: false }],
    ['a dependency that is not declared', init('import other'), ['import-error']],
    ['a dependency that is declared', init('import other', { requires: ['other'] }), []],
    ['a main package that needs an extra', init('import yaml', extra), ['import-error']],
    ['a second package that needs an extra', () => pure({ 'demo_yaml/__init__.py': 'import yaml' }, extra), []],
    [
      'a second package that is broken',
      () => pure({ 'helper.py': 'import other' }),
      ['import-error'],
      { module: 'demo' },
    ],
    ['a plugin that needs its host', () => pure({ 'demo/__init__.py': 'import pytest', ...plugin }), []],
    ['a plugin that needs more', () => pure({ 'demo/__init__.py': 'import other', ...plugin }), ['import-error']],
    ['a package that insists on a GPU', init('raise RuntimeError("demo requires a CUDA-capable GPU")'), []],
    [
      'a package that blames the GPU for a missing dependency',
      init('try: import other\nexcept ImportError: raise RuntimeError("CUDA is not available")'),
      ['import-error'],
    ],
    ['a package in a namespace', () => pure({ 'acme/tool/__init__.py': 'import other' }), ['import-error']],
  ]);

  test('the job records the errors that it allowed, and no code that it had no need of', async () => {
    const wheel = pure({ 'demo/__init__.py': 'raise RuntimeError', 'tests/a.py': '' });
    const result = await build(wheel, { allow: ['import-error', 'stray-package', 'fast-math'] });
    expect(codesOf(result)).toEqual([]);
    expect(result.accepted).toEqual([
      { code: 'stray-package', message: expect.stringContaining('tests/') },
      { code: 'import-error', message: expect.stringContaining('RuntimeError') },
    ]);
    expect(wheelFacts(result.outputs.wheels[0])).toEqual([['Allowed', 'stray-package, import-error']]);
  });

  test('bundling is advised for a library that the wheel links, and not for one that a dependency does', async () => {
    await library('libgone.so.1');
    const linked = await extension(['-l:libgone.so.1'], { requires: ['other'] });
    expect((await build(Promise.resolve(linked))).failure?.message).toMatch(/libgone.so.1.*bundle it/);

    const files = {
      'vision/__init__.py': 'from . import _ext',
      'vision/_ext.abi3.so': await compile(MODULE, 'ext.so', '-shared', '-l:libgone.so.1'),
    };
    await makeWheel({ name: 'vision', version: '1', tag: `cp38-abi3-linux_${MACHINE}`, files, folder: index });
    const result = await build(init('import vision', { requires: ['vision'] })());
    expect(codesOf(result)).toEqual(['missing-library']);
    expect(result.failure?.message).toContain('No binary of the wheel links libgone.so.1, so a dependency needs it');
    expect(result.failure?.message).not.toMatch(/bundle|repair/);
  });

  test('a requirement that another job builds is not taken from the index', async () => {
    const result = await build(init('import other', { requires: ['other'] })(), { task: { otherProjects: ['other'] } });
    expect(result.warnings).toEqual([
      { code: 'install-not-checked', message: expect.stringMatching(/other.*"needs"/) },
    ]);
  });
});

describe('entry points', () => {
  const entry =
    (group: string, target: string, code = 'def main(): raise SystemExit(3)', requires: string[] = []) =>
    () =>
      pure(
        { 'demo/cli.py': code, 'demo-1.dist-info/entry_points.txt': `[${group}]\r\nTool = ${target}\r\n` },
        { requires },
      );
  check([
    ['a script, which is not called', entry('console_scripts', 'demo.cli:main'), []],
    ['a script whose function is not there', entry('console_scripts', 'demo.cli:run'), ['broken-script']],
    ['a script that reaches its function through the package', entry('console_scripts', 'demo:cli.main'), []],
    ['a script that names a module', entry('console_scripts', 'demo:cli'), ['broken-script']],
    ['a plugin that names a file', entry('napari.manifest', 'demo:cli.py'), []],
    ['a script whose module is not there', entry('gui_scripts', 'demo.gui:main'), ['broken-script']],
    [
      'a script that needs an extra',
      entry('console_scripts', 'demo.cli:main', 'import click', ['click; extra == "cli"']),
      [],
    ],
    [
      "a script that needs a developer's tool",
      entry('console_scripts', 'demo.cli:main', 'import click', ['click; extra == "dev"']),
      ['broken-script'],
    ],
    ['a plugin that needs its host', entry('flake8.extension', 'demo.cli:main', 'import flake8'), []],
    ['a plugin that is not there', entry('flake8.extension', 'demo.cli:Checker'), ['broken-script']],
  ]);
});

describe('binaries', () => {
  const lazy = { 'demo/__init__.py': 'try:\n  from . import _ext\nexcept ImportError:\n  pass' };
  const undefinedSymbol = { code: 'int gone(void); int use(void) { return gone(); }', files: lazy };
  const withCore = async (init: string) => {
    const core = { 'demo/lib/libcore.so': await library('libcore.so') };
    return extension(['-lcore'], { files: { ...core, 'demo/__init__.py': '', 'demo/backend.py': init } });
  };
  /** Two libraries whose names differ in a number. The first is sound, and the wheel holds only `libdep.so.1`. */
  const twins = async (code: string, ...flags: string[]) => {
    await library('libdep.so.2');
    const files = {
      'demo/libdep.so.1': await library('libdep.so.1'),
      'demo/libk1.so': await library('libk1.so', '-l:libdep.so.1'),
      'demo/libk2.so': await compile(code, 'libk2.so', '-shared', ...flags),
    };
    return extension([], { files, requires: ['other'] });
  };
  const program = async (mode: number) => {
    const files = { 'demo/__init__.py': '', 'demo/bin/tool': await compile('int main(void) {}', 'tool') };
    const tag = `py3-none-linux_${MACHINE}`;
    return writeZip(`${tempFolder()}/demo-1-${tag}.whl`, wheelFiles({ name: 'demo', version: '1', tag, files }), {
      mode,
    });
  };
  check([
    ['an undefined symbol behind a fallback', () => extension([], undefinedSymbol), ['undefined-symbol']],
    [
      'the same in a wheel with requirements',
      () => extension([], { ...undefinedSymbol, requires: ['other'] }),
      ['undefined-symbol'],
    ],
    ['a module that cannot find a library of its own wheel', () => withCore(''), ['missing-library']],
    ['a module whose library the code loads first', () => withCore('import ctypes; ctypes.CDLL("libcore.so")'), []],
    [
      "a module that needs an extra's library",
      async () => {
        await library('libnccl.so.2');
        return extension(['-l:libnccl.so.2'], { files: lazy, requires: ['nvidia-nccl-cu12; extra == "nccl"'] });
      },
      [],
    ],
    [
      'a build for another version of a library, beside one that loads',
      () => twins('', '-l:libdep.so.2'),
      ['unportable-tag'],
    ],
    [
      'a broken library whose name is like that of a sound one',
      () => twins(undefinedSymbol.code),
      ['undefined-symbol'],
    ],
    ['an executable stack', () => extension(['-Wl,-z,execstack']), ['executable-stack']],
    [
      'fast maths at link time',
      () => extension(['-Ofast', '-l:crtfastmath.o', '-Wl,--allow-multiple-definition']),
      ['fast-math'],
    ],
    ['a program with mode 644', () => program(0o100644), ['not-executable']],
    ['a program with mode 755', () => program(0o100755), []],
  ]);
});

describe('files that the build left out', () => {
  /** The wheel holds `shipped`, and the source, under `src`, holds `leftOut` too. */
  const of = (name: string, shipped: Record<string, string>, leftOut: string[], codes: string[]): Case => {
    const all = [...Object.entries({ 'demo/__init__.py': '', ...shipped }), ...leftOut.map((path) => [path, ''])];
    return [
      name,
      () => pure(shipped),
      codes,
      { files: Object.fromEntries(all.map(([path, text]) => [`src/${path}`, text])) },
    ];
  };
  const ops = ['demo/ops/__init__.py'];
  const kernels = ['demo/k/util.cuh', 'demo/k/sort/radix.cu'];
  check([
    of('a package that a module imports', { 'demo/serve.py': 'from demo.ops import add' }, ops, ['missing-file']),
    of('a package that a function imports', { 'demo/serve.py': '\uFEFFdef f():\r\n  from . import ops' }, ops, [
      'missing-file',
    ]),
    of(
      'a Cython module that was not compiled',
      { 'demo/a.py': 'from . import fast' },
      ['demo/fast.pyx'],
      ['missing-file'],
    ),
    of('a module beside the package', { 'demo/serve.py': 'import helper' }, ['helper.py'], ['missing-file']),
    of(
      'a package that is optional, or only for types or tests',
      {
        'demo/a.py': 'try:\n  from . import ops\nexcept ImportError:\n  pass\nif TYPE_CHECKING:\n  import demo.ops',
        'demo/tests/test_a.py': 'import demo.ops',
      },
      ops,
      [],
    ),
    of('kernel sources beside others that it ships', { 'demo/k/main.cu': '' }, kernels, ['missing-file']),
    of('a kernel source that its code names', { 'demo/jit.py': 'open("k/sort/radix.cu")' }, kernels, ['missing-file']),
    of('kernel sources that nothing uses', {}, [...kernels, 'demo/fast.pyx'], []),
  ]);
});

describe('the version', () => {
  const untagged = () => pure({}, { version: '0.1.dev1+g1234567' });
  const zero = () => pure({}, { version: '0.0.0' });
  const scm = { 'pyproject.toml': '[tool.setuptools_scm]' };
  const setup = (code: string) => ({ files: { 'setup.py': code } });
  const project = (line: string) => ({
    files: { 'pyproject.toml': `[project]\r\n${line}\r\n` },
    task: { stamp: DEV_STAMP },
  });
  check([
    ['0.0.0 for want of a better, under a stamp', zero, ['no-version'], project('dynamic = ["version"]')],
    ["versioneer's fallback", () => pure({}, { version: '0+unknown' }), ['no-version']],
    ['a version from no tag, in a shallow clone', untagged, ['no-version'], { files: { ...scm, '.git/shallow': '' } }],
    ['a version from no tag, in a whole clone', untagged, [], { files: { ...scm, '.git/HEAD': '' } }],
    [
      'an early version that does not come from git, in a shallow clone',
      untagged,
      [],
      { files: { '.git/shallow': '' } },
    ],
    ['0.0.0 that setup.py falls back to', zero, ['no-version'], setup('except OSError:\r\n    version = "0.0.0"\r\n')],
    ['0.0.0 that setup.py states', zero, [], setup('setup(\n    version="0.0.0"\n)')],
    ['0.0.0 that the project states', zero, [], project('version = "0.0.0"')],
  ]);
});

test('the failure names the wheel, the cause and the remedy on its first line', async () => {
  const { failure, text } = await build(pure({ 'demo/__init__.py': 'import other' }));
  expect(failure?.code).toBe('check-install');
  expect(failure?.message).toMatch(
    /^demo-1-\S+ is refused .*"import demo" fails with: .* named 'other'.* declared dependency.* allow: \[import-error\]/,
  );
  expect(text).toContain('Traceback');
});
