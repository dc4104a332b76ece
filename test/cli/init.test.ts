import { appendFileSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { runInNewContext } from 'node:vm';
import { type FromRepositoryOptions, PipelineDefinition } from '../../lib/constructs/pipeline-definition';
import { validateWithin } from '../../lib/plan/limits';
import { makeRepository } from '../support/git';
import { tempFolder, writeFiles } from '../support/paths';
import { gpuWheels } from '../support/programs';
import { Simulation } from '../support/simulation';
import { named, pipelineFor } from './init-support';

test.each<[string, Record<string, string>, object]>([
  ['a flat layout', { ...named('My.Lib'), 'my_lib/__init__.py': '', 'extra/__init__.py': '' }, { module: 'my_lib' }],
  [
    'a src layout, imported under another name',
    { ...named('scikit-thing'), 'src/skthing/__init__.py': '', 'tests/__init__.py': '' },
    { module: 'skthing', project: 'scikit-thing' },
  ],
  ['one module', { ...named('on'), 'on.py': '', 'conftest.py': '' }, { module: 'on' }],
  ['a namespace package', { ...named('acme-gpu'), 'src/acme/gpu/__init__.py': '' }, { module: 'acme.gpu' }],
  [
    'a folder of its own choice',
    { ...named('a', '[tool.setuptools]\npackage-dir = {"" = "lib"}'), 'lib/b/__init__.py': '' },
    { module: 'b', project: 'a' },
  ],
  ['maturin', named('fast', '[tool.maturin]\nmodule-name = "fast._core"'), { module: 'fast._core', project: 'fast' }],
  ['Poetry', { 'pyproject.toml': '[tool.poetry]\nname = "p"', 'q/__init__.py': '' }, { module: 'q', project: 'p' }],
  ['setup.py', { 'setup.py': 'setup(\n  name="p",\n)', 'q/__init__.py': '' }, { module: 'q', project: 'p' }],
  ['setup.cfg', { 'setup.cfg': '[metadata]\r\nname = p\r\n', 'q/__init__.py': '' }, { module: 'q', project: 'p' }],
  [
    'a package that setup.py names, in a folder of its choice',
    { 'setup.py': 'setup(name="p", packages=["p", "p.sub"], package_dir={"p": "pkg/p"})', 'pkg/p/__init__.py': '' },
    { module: 'p' },
  ],
  ['a project that is only a library', { ...named('p'), 'CMakeLists.txt': 'add_library(p p.c)' }, { project: 'p' }],
  ['a C extension', named('hash', '[tool.setuptools]\next-modules = [{ name = "hash" }]'), { module: 'hash' }],
  [
    'a CUDA extension',
    { 'setup.py': 'setup(name="p", ext_modules=[CUDAExtension(\n  "q", ["q.cu"])])' },
    { module: 'q', project: 'p' },
  ],
  ['CMake', { ...named('p'), 'CMakeLists.txt': 'nanobind_add_module(q q.cpp)' }, { module: 'q', project: 'p' }],
  ['Meson', { ...named('p'), 'meson.build': "py.extension_module('q', 'q.c')" }, { module: 'q', project: 'p' }],
  ['a crate', { ...named('p-rs'), 'Cargo.toml': '[package]\nname = "p-rs"' }, { module: 'p_rs' }],
  [
    "a crate's library",
    { ...named('p'), 'Cargo.toml': '[package]\nname = "p"\n[lib]\ncrate-type = ["cdylib"]\nname = "q"' },
    { module: 'q', project: 'p' },
  ],
  [
    'a byte order mark and CRLF',
    { 'pyproject.toml': '\ufeff[project]\r\nname = "3d"\r\n', 'q/__init__.py': '' },
    { module: 'q', project: '3d' },
  ],
])('finds the module of %s', (_, files, wheel) => {
  const { module, project } = pipelineFor(files).wheels.wheel;
  expect({ module, project }).toEqual(wheel);
});

test('asks rather than guess between two packages', () => {
  const files = { ...named('a'), 'x/__init__.py': '', 'y/__init__.py': '' };
  expect(() => pipelineFor(files)).toThrow('it could be x or y. Name it with --module.');
  expect(pipelineFor(files, { module: 'y' }).wheels.wheel.module).toBe('y');
});

test.each([
  [{}, [], /has no pyproject.toml or setup.py/],
  [{ 'pyproject.toml': '[project\n' }, [], /pyproject.toml cannot be read/],
  [named('my lib'), [], /"my lib" cannot name a wheel/],
  [named('a'), ['--module', 'a"; import os'], /module/],
])('refuses %j %j, and writes nothing', async (files, args, message) => {
  const cwd = tempFolder(files);
  expect(await gpuWheels(['init', ...args], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(message),
  });
  expect(readdirSync(cwd)).toEqual(Object.keys(files));
});

test('never overwrites, and --cdk adds an app to a pipeline file that is there', async () => {
  const mine = 'name: my-models\nfixtures: { a: { command: "true" } }\n';
  const cwd = tempFolder({ ...named('a'), 'a.py': '', 'pipeline.yaml': mine });
  expect(await gpuWheels(['init'], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('exists already'),
  });

  const { stdout } = await gpuWheels(['init', '--cdk'], { cwd });
  expect(stdout).toContain('is not on a registry');
  expect(stdout).toContain('start --stack MyModelsWheels');
  writeFiles(cwd, { 'cdk-app/app.js': 'edited' });
  expect((await gpuWheels(['init', '--cdk'], { cwd })).code).toBe(2);
  expect(['pipeline.yaml', 'cdk-app/app.js'].map((file) => readFileSync(join(cwd, file), 'utf8'))).toEqual([
    mine,
    'edited',
  ]);
});

describe('--cdk in a repository', () => {
  /** The arguments with which the app calls each factory of a definition. */
  async function appFor(remote: string, pipeline?: string) {
    const files = { ...named('a'), 'a.py': '', ...(pipeline && { 'pipeline.yaml': pipeline }) };
    const repository = makeRepository(
      Object.fromEntries(Object.entries(files).map(([path, text]) => [`py/${path}`, text])),
    );
    repository.git('remote', 'add', 'origin', remote);
    const cwd = join(repository.folder, 'py');
    await gpuWheels(['init', '--cdk'], { cwd });
    const calls: Record<string, [string, FromRepositoryOptions]> = {};
    const PipelineDefinition = new Proxy(
      {},
      {
        get:
          (_, name: string) =>
          (...args: never) =>
            (calls[name] = args),
      },
    );
    const modules = { App: Object, Stack: Object, WheelPipeline: Object, PipelineDefinition, join };
    runInNewContext(readFileSync(join(cwd, 'cdk-app/app.js'), 'utf8'), { require: () => modules, __dirname: '' });
    return { calls: JSON.parse(JSON.stringify(calls)), text: readFileSync(join(cwd, 'pipeline.yaml'), 'utf8') };
  }

  const demanding = `name: "it's"
sources:
  code: { url: .., secret: ci/git }
  rules: { url: https://git.example/rules.git, ref: v1, paths: [src] }
registries: { nvcr.io: { secret: ci/ngc } }
instanceTypes: { g99.xlarge: { vcpus: 4, memoryGib: 16, gpus: 1 } }
fixtures: { a: { command: x, compute: g99.xlarge, spot: true, awsCredentials: true, secrets: { A: ci/hf } } }`;

  test.each([
    ['git@github.com:example/a.git', undefined],
    ['https://me:hunter2@github.com/example/a.git', demanding],
  ])('with the remote %s writes limits that the file keeps to', async (remote, pipeline) => {
    const { calls, text } = await appFor(remote, pipeline);
    const [url, options] = calls.fromRepository;
    expect([url, options.file]).toEqual(['https://github.com/example/a.git', 'py/pipeline.yaml']);
    const limits = { ...PipelineDefinition.fromRepository(url, options)._limits!, timeoutSeconds: 1e5 };
    const deployment = new Simulation(tempFolder(), text).deployment({ host: 'aws' });
    const { diagnostics } = validateWithin(text, { ...deployment, limits });
    expect(diagnostics.filter(({ severity }) => severity === 'error')).toEqual([]);
  });

  test.each([
    ['/srv/git/a.git', undefined],
    ['https://github.com/example/a.git', 'sources: { a: { path: ../.. } }\nfixtures: { a: { command: x } }'],
  ])('deploys the file itself if a stack could not take it all from %s', async (remote, pipeline) => {
    expect(Object.keys((await appFor(remote, pipeline)).calls)).toEqual(['fromFile']);
  });
});

test('what it writes builds, tests and publishes a flat project that leaves its packages to setuptools', async () => {
  const cwd = join(tempFolder(), 'mon projét');
  writeFiles(cwd, {
    ...named('doubler'),
    'doubler/__init__.py': 'def double(x): return 2 * x\n',
    'tests/test_double.py': 'from doubler import double\ndef test_double(): assert double(2) == 4\n',
  });
  expect((await gpuWheels(['init', cwd, '--cdk'])).code).toBe(0);
  expect(existsSync(join(cwd, 'cdk-app', 'cdk.json'))).toBe(true);
  const { stdout, stderr } = await gpuWheels(['run', 'pipeline.yaml', '--cpu', '--json'], { cwd });
  expect({ stderr, ...JSON.parse(stdout) }).toMatchObject({
    status: 'passed',
    published: [{ filename: expect.stringMatching(/^doubler-[\d.]+dev\d+-py3-none-any\.whl$/) }],
  });

  expect((await gpuWheels(['download'], { cwd })).code).toBe(0);
  appendFileSync(join(cwd, 'pipeline.yaml'), '# edited\n');
  appendFileSync(join(cwd, 'cdk-app', 'app.js'), '// edited\n');
  expect((await gpuWheels(['plan', '--cpu'], { cwd })).stdout).toContain('0 to run, 2 cached.');
});

describe('a project whose version comes from git', () => {
  const versioned = (root: string) => `[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[project]
name = "a"
dynamic = ["version"]
[tool.hatch.version]
source = "vcs"
raw-options = { root = "${root}" }`;

  test('is built from its repository, also from a subfolder, and is told what is not committed', async () => {
    const { folder, git } = makeRepository({ 'my lib/pyproject.toml': versioned('..'), 'my lib/a/__init__.py': '' });
    git('tag', 'v2.5');
    const cwd = join(folder, 'my lib');
    await gpuWheels(['init'], { cwd });
    const first = await gpuWheels(['run', '--cpu', '--channel', 'stable'], { cwd });
    expect(first.stdout).toContain('a==2.5');
    expect(first.stderr).not.toContain('not committed');

    writeFiles(cwd, { 'a/__init__.py': 'edited = True' });
    for (const command of ['plan', 'run']) {
      expect((await gpuWheels([command, '--cpu', '--channel', 'stable'], { cwd })).stderr).toMatch(
        /The source "code" is the last commit of .*Your changes to my lib\/a\/__init__.py are not committed/,
      );
    }
    // A long run scrolls that out of sight, so its summary says it again.
    expect((await gpuWheels(['status'], { cwd })).stdout).toMatch(
      /: passed\.\n(Warning: .*\n)*Warning: The source "code" is the last/,
    );
  });

  test('is a plain folder where no commit holds it, as with an unpacked sdist', () => {
    expect(pipelineFor({ 'pyproject.toml': versioned('.'), 'a.py': '' }).sources.code).toMatchObject({ path: '.' });
  });
});
