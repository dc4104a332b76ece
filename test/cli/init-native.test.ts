import { readCibuildwheel } from '../../lib/cli/init/cibuildwheel';
import { ProjectFiles } from '../../lib/cli/init/project-files';
import { MANYLINUX_IMAGE } from '../../lib/cli/init/toolchain';
import { tempFolder } from '../support/paths';
import { named, notesFor, pipelineFor } from './init-support';

const project = (backend: string, rest = '') => ({
  ...named('demo', `${rest}\n[build-system]\nrequires = [${backend}]`),
  'demo/__init__.py': '',
  'tests/test_demo.py': '',
});
const ARCHS = ['7.5', '8.0', '9.0+PTX'];
const CMAKE = project('"scikit-build-core"');

describe('a CUDA project', () => {
  test('is built in manylinux with a toolkit and tested on a GPU, with no key that repeats a default', () => {
    const { wheels, tests } = pipelineFor({ ...CMAKE, 'CMakeLists.txt': 'project(demo LANGUAGES CXX CUDA)' });
    expect(wheels.wheel).toEqual({
      source: 'code',
      module: 'demo',
      repair: true,
      compute: 'cpu-large',
      image: expect.stringMatching(/manylinux_2_28_x86_64_cuda12/),
      python: '3.12',
      cudaArchs: ARCHS,
    });
    expect(tests).toEqual({
      gpu: { source: 'code', python: '3.12', install: ['pytest'], command: 'python -m pytest' },
    });
  });

  test.each<[string, Record<string, string>, object]>([
    [
      'an option of CMake that is off',
      {
        ...CMAKE,
        'k.cu': '',
        'CMakeLists.txt': 'OPTION(DEMO_USE_CUDA "GPU" OFF)\r\noption(DEMO_NO_CUDA "" OFF)\r\noption(CUDA_LTO "" OFF)',
      },
      { env: { CMAKE_ARGS: '-DDEMO_USE_CUDA=ON' } },
    ],
    [
      'a choice of backends, and a list of architectures under another name',
      {
        ...CMAKE,
        'CMakeLists.txt': `set(BACKEND "cpu" CACHE STRING "One of cpu, cuda, hip")
  enable_language(CUDA)
  set(COMPUTE_CAPABILITY "\${ALL}" CACHE STRING "Targets")`,
      },
      { env: { CMAKE_ARGS: '-DBACKEND=cuda -DCOMPUTE_CAPABILITY=75;80;90' }, cudaArchs: ARCHS },
    ],
    [
      'architectures that CMake fixes',
      { ...CMAKE, 'k.cu': '', 'CMakeLists.txt': 'set(CMAKE_CUDA_ARCHITECTURES "80-real;89-real;120")' },
      { cudaArchs: ['8.0', '8.9'] },
    ],
    [
      'architectures that setup.py fixes, and a download that it would prefer',
      {
        ...project('"setuptools"'),
        'setup.py': `FORCE = os.getenv("DEMO_FORCE_BUILD", "FALSE") == "TRUE"
SKIP = os.getenv("DEMO_SKIP_CUDA", "0") == "1"
# "arch=compute_75,code=sm_75"
Extension("demo._C", ["k.cu"], ["-gencode", "arch=compute_90a,code=sm_90a"])`,
      },
      { env: { DEMO_FORCE_BUILD: 'TRUE' }, cudaArchs: ['9.0a'] },
    ],
    [
      'a CMakeLists.txt that setup.py does not run, and a switch that would drop the CPU code',
      {
        ...project('"setuptools"'),
        'CMakeLists.txt': 'option(WITH_CUDA "" OFF)',
        'setup.py': 'os.getenv("FORCE_ONLY_CUDA", "0") == "1"\nCUDAExtension("demo._C", ["k.cu"])',
      },
      { env: undefined, cudaArchs: ARCHS },
    ],
    [
      'Meson, which reads no list of architectures',
      {
        ...project('"meson-python"'),
        'src/k.cu': '',
        'meson.options': "option('cuda', type: 'feature', value: 'auto')",
      },
      {
        command: 'pip wheel --no-deps --verbose -C setup-args=-Dcuda=enabled -w "$OUTPUT_DIR" .',
        env: { NVCC_APPEND_FLAGS: expect.stringContaining('-gencode=arch=compute_80,code=sm_80 ') },
      },
    ],
  ])('is told what it needs, with %s', (_, files, job) => {
    const { wheel } = pipelineFor(files).wheels;
    expect(Object.fromEntries(Object.keys(job).map((key) => [key, wheel[key]]))).toEqual(job);
  });

  const extending = (requirement: string, rest = '') => ({
    ...project('"setuptools", "torch"', `dependencies = ["${requirement}"]\n${rest}`),
    'setup.py': 'from torch.utils.cpp_extension import CUDAExtension',
  });

  test.each(['torch', 'torch>=2', 'torch==2.14.0', 'torch>2.11,<2.13', 'torch~=2.9'])(
    'that extends %s is built with the newest such torch, and with the toolkit of that torch',
    (requirement) => {
      for (const image of [true, false]) {
        const { wheels, tests } = pipelineFor(extending(requirement), { image });
        expect(wheels.wheel).toMatchObject({ isolation: false, install: [requirement, 'ninja', 'setuptools'] });
        expect(wheels.wheel.setup).toMatch(/^pip install .*torch.*\ncuda=.*torch.version.cuda.*\n.*\]==\$cuda\.\*"$/m);
        expect(wheels.wheel.setup).toContain(requirement);
        expect([wheels.wheel.image, wheels.wheel.allow]).toEqual([image ? MANYLINUX_IMAGE : undefined, undefined]);
        // The wheel brings the torch that built it, whatever has been released since.
        expect(tests.gpu).toMatchObject({ framework: 'torch', install: ['pytest'] });
      }
    },
  );

  test('that compiles its kernels only beside a GPU is told how to compile them anywhere', () => {
    const notesOn = (condition: string) =>
      notesFor({ ...extending('torch'), 'setup.py': `if ${condition}: CUDAExtension()` });
    expect(notesOn('torch.cuda.is_available()')).toContain('or os.getenv("FORCE_CUDA") == "1"');
    expect(notesOn('torch.cuda.is_available() or os.getenv("FORCE_CUDA") == "1"')).toBe('');
  });

  test.each(['torch==2.4.1', 'torch>=2.1,<2.11', 'torch==2.8.*', 'torch==2.6.0+cu124'])(
    'that extends %s gets CUDA 12 from an image, or is told to bring it',
    (requirement) => {
      const files = extending(requirement);
      const { image, install, setup } = pipelineFor(files).wheels.wheel;
      expect([image, install[0], setup]).toEqual([expect.stringContaining('cuda12'), requirement, undefined]);
      expect(pipelineFor(files, { image: false }).wheels.wheel.setup).toBeUndefined();
      expect([notesFor(files), notesFor(files, { image: false })]).toEqual([
        '',
        expect.stringContaining('nvcc on PATH'),
      ]);
    },
  );

  test.each([
    ['example.com/builder:cuda12.6', ['torch', 'torch<2.11']],
    ['example.com/builder:cuda13.0', ['torch']],
  ])('that builds in %s gets the newest torch that suits that toolkit', (image, torch) => {
    const { wheel } = pipelineFor(
      extending('torch', `[tool.cibuildwheel]\nmanylinux-x86_64-image = "${image}"`),
    ).wheels;
    expect(wheel).toMatchObject({ image, install: [...torch, 'ninja', 'setuptools'] });
  });

  test.each([
    { 'setup.py': 'setup(name="p", install_requires=["numpy", "torch<2.14"], ext_modules=[CUDAExtension("p", [])])' },
    {
      'setup.py': 'setup(name="p", install_requires=read("requirements.txt"), ext_modules=[CUDAExtension("p", [])])',
      'requirements.txt': 'numpy\r\ntorch<2.14 # for now\r\n',
    },
  ])('may ask for its torch through setup.py', (files) => {
    expect(pipelineFor(files as Record<string, string>).wheels.wheel.install[0]).toBe('torch<2.14');
  });

  test.each(['nvidia-cuda-nvcc==13.0.88', 'cuda-toolkit[cudart, nvcc]'])('that requires %s needs no image', (nvcc) => {
    const { wheel } = pipelineFor({ ...project(`"scikit-build-core", "${nvcc}"`), 'k.cu': '' }).wheels;
    expect(wheel).toMatchObject({ cudaArchs: ARCHS });
    expect([wheel.image, wheel.python, wheel.setup]).toEqual([undefined, undefined, undefined]);
  });

  test('gets its toolkit from PyPI under --no-image, with the libraries that it names and a JAX to match', () => {
    const files = {
      ...project('"scikit-build-core"', 'dependencies = ["jax"]\n[tool.cibuildwheel]\nbuild = "cp31*"'),
      'CMakeLists.txt': 'enable_language(CUDA)\ntarget_link_libraries(k CUDA::cufft)',
    };
    const { wheels, tests } = pipelineFor(files, { image: false });
    expect(wheels.wheel.setup).toMatch(/cuda-toolkit\[nvcc,.*,cufft\]==13/);
    expect([wheels.wheel.image, wheels.wheel.matrix, tests.gpu.python]).toEqual([undefined, undefined, undefined]);
    expect(tests.gpu.install).toContain('jax[cuda13]');
  });

  test.each([
    ['ships them to be compiled later', { ...project('"hatchling"'), 'demo/k.cu': '' }, undefined],
    ['has them only in its examples', { ...CMAKE, 'examples/k.cu': '' }, true],
  ])('is not what has .cu files and %s', (_, files, repair) => {
    expect(pipelineFor(files).wheels.wheel).toEqual({ source: 'code', module: 'demo', repair });
  });
});

describe('[tool.cibuildwheel]', () => {
  const jobsFor = (settings: string, files = {}) => {
    const { wheels, tests } = pipelineFor({ ...project('"setuptools"', settings), ...files });
    return { ...wheels, ...tests };
  };

  test('is carried over as it applies to Linux', () => {
    const { wheel, cpu } = jobsFor(`requires-python = ">=3.11"
[dependency-groups]
ci = ["hypothesis"]
[tool.cibuildwheel]
build = "cp3{10,11,12,13}-*"
skip = ["*-musllinux*", "cp312-*"]
before-all = "brew install fftw"
before-build = ["python {package}/generate.py"]
environment = 'FAST=1 CFLAGS="-O2 -g0"'
test-command = "pytest {project}/tests"
test-requires = "pytest numpy"
test-extras = "a,b"
test-groups = ["ci"]
[tool.cibuildwheel.linux]
manylinux-x86_64-image = "manylinux2014"
before-all = "yum install -y fftw-devel"
repair-wheel-command = "auditwheel repair --exclude 'libmpi.so.*' --plat=manylinux2014_x86_64 -w {dest_dir} {wheel}"`);
    const pythons = { matrix: { python: ['3.11', '3.13'] }, python: '${{ matrix.python }}' };
    expect(wheel).toMatchObject({
      ...pythons,
      image: 'quay.io/pypa/manylinux2014_x86_64',
      env: { FAST: '1', CFLAGS: '-O2 -g0' },
      setup: 'yum install -y fftw-devel\npython ./generate.py\n',
      repairExclude: ['libmpi.so.*'],
      repairPlatform: 'manylinux2014_x86_64',
    });
    expect(cpu).toMatchObject({
      ...pythons,
      install: ['pytest', 'numpy', 'hypothesis'],
      extras: ['a', 'b'],
      command: 'pytest ./tests',
    });
  });

  const SCRIPTS = {
    'ci/deps.sh': '#!/bin/bash\r\nset -e\r\n. "$(dirname "$0")/inner.sh"\r\n',
    'ci/inner.sh': 'dnf -y install zlib-devel',
    'ci/deps.py': 'subprocess.run(["make", "install"])',
    'ci/generate.sh': '#!/usr/bin/env bash\n# Needs no sudo.\npython generate.py > table.h\nbash ci/generate.sh --once',
    'generate.py': 'print("-I/usr/include")',
    Makefile: 'all:\n\tcc -c a.c\ninstall: all\n\tcp a.o /usr/local/lib\n',
  };
  const running = (option: string, command: string) => ({
    ...project('"setuptools"', `[tool.cibuildwheel]\ntest-command = "pytest"\n${option} = ${JSON.stringify(command)}`),
    ...SCRIPTS,
  });

  test.each([
    'yum install -y libffi-devel',
    'apt-get update',
    '/usr/bin/apk add libffi-dev',
    'command -v brew >/dev/null || exit 0; brew install fftw',
    'sudo true',
    'cp libz.so /usr/local/lib',
    'echo x >/etc/ld.so.conf.d/x.conf',
    'mkdir -p /deps',
    'cd zlib && ./configure && make -j2 install',
    'cmake --build build --target install',
    'curl -sSf https://example.com/get | sh -s -- -y',
    'pip install --user cython',
    'bash {project}/ci/deps.sh',
    'CC=gcc ./ci/deps.sh',
    'sh -c "bash ci/inner.sh"',
    'python ci/deps.py',
    'python -X utf8 -I ci/deps.py',
    'bash --login -eo pipefail ci/inner.sh',
    'echo "step # 1" || yum install -y gdb',
    'python -m ci.deps',
    'bash ci/absent.sh',
  ])('has %j run in an image, and never on the machine itself', (command) => {
    const files = running('before-all', command);
    const written = command.replace('{project}', '.');
    expect([pipelineFor(files).wheels.wheel.setup, notesFor(files)]).toEqual([written, '']);
    expect(pipelineFor(files, { image: false }).wheels.wheel.setup).toBeUndefined();
    expect(notesFor(files, { image: false })).toContain(`\n  ${written}`);
  });

  test.each([
    'pip install -r requirements/build.txt cmake',
    'python -m pip install "apt-repo>=0.5"',
    'git submodule update --init',
    'rm -rf ./build ./lib/*.so 2>/dev/null',
    'make',
    'python -Ic "import sys"',
    'bash ci/generate.sh',
  ])('has %j run on the machine too', (command) => {
    const files = running('before-build', command);
    const onMachine = { image: false };
    expect([pipelineFor(files, onMachine).wheels.wheel.setup, notesFor(files, onMachine)]).toEqual([command, '']);
  });

  test('keeps the harmless commands beside one that changes the machine', () => {
    const files = running('before-build', 'yum install -y zlib-devel && pip install cython');
    expect(pipelineFor(files, { image: false }).wheels.wheel.setup).toBe('pip install cython');
  });

  test('keeps a variable that names a system folder, but not one whose value installs something', () => {
    const files = running('environment', 'PATH=/usr/local/cuda/bin:$PATH FFI="$(brew --prefix libffi)"');
    expect(pipelineFor(files, { image: false }).wheels.wheel.setup).toBe(
      'set +u\nexport PATH=/usr/local/cuda/bin:$PATH\n',
    );
  });

  test('changes no machine in a test job, which has no image even where the build has one', () => {
    const settings = '[tool.cibuildwheel]\nbefore-test = "yum install -y gdb"\ntest-command = "sudo pytest"';
    const { cpu } = jobsFor(settings);
    expect([cpu.setup, cpu.command]).toEqual([undefined, 'python -m pytest']);
    expect(notesFor(project('"setuptools"', settings))).toMatch(
      /The test job .*\n {2}yum install -y gdb\n {2}sudo pytest$/,
    );
  });

  test("runs the project's suite where cibuildwheel only tries an import", () => {
    const settings = `[tool.cibuildwheel]\ntest-requires = "mock"\ntest-command = 'python -Ic "import demo"'`;
    expect(jobsFor(settings).cpu).toMatchObject({ install: ['pytest', 'mock'], command: 'python -m pytest' });
    expect(notesFor({ ...named('demo', settings), 'demo.py': '' })).toContain('No tests were found');
    expect(jobsFor(settings.replace('import demo', 'import demo; demo.test()')).cpu.command).toContain('demo.test()');
  });

  test('builds for each Python until the stable ABI takes over', () => {
    const { wheel } = jobsFor('[tool.scikit-build]\nwheel.py-api = "cp312"\n[tool.cibuildwheel]');
    expect(wheel.matrix).toEqual({ python: ['3.10', '3.11', '3.12'] });
  });

  test.each([
    ['*-win_amd64', []],
    ['cp312-*', ['overrides', 'test-skip']],
  ])('with exceptions for %s, names %j as left out', (selector, names) => {
    const settings = `[tool.cibuildwheel]
test-skip = "${selector}"
[[tool.cibuildwheel.overrides]]
select = "${selector}"`;
    expect(readCibuildwheel(new ProjectFiles(tempFolder(named('a', settings))))?.leftOut(['3.12'])).toEqual(names);
  });

  test('leaves variables that need expanding to the shell, and respects a repair that is off', () => {
    const { wheel, cpu } = jobsFor(`[tool.cibuildwheel]
environment = { PATH = "$HOME/.cargo/bin:$PATH" }
repair-wheel-command = ""
test-command = "python -m unittest"`);
    expect(wheel.setup).toContain('export PATH="$HOME/.cargo/bin:$PATH"');
    expect([wheel.env, wheel.repair, cpu.results]).toEqual([undefined, undefined, undefined]);
  });

  test.each([
    ['', /_cuda12/],
    ['manylinux-x86_64-image = "example.com/cuda:1"', /^example.com/],
    ['before-all = "dnf install -y cuda-nvcc-12-6"', /pypa\/manylinux_2_28/],
  ])('of a CUDA project, with %j, gets an image that will have a toolkit', (setting, image) => {
    expect(jobsFor(`[tool.cibuildwheel]\n${setting}`, { 'k.cu': '' }).wheel.image).toMatch(image);
  });
});

test('bindings that compile a crate from further up get the folder that holds both', () => {
  const files = {
    'bindings/python/pyproject.toml': project('"maturin"')['pyproject.toml'],
    'bindings/python/Cargo.toml': '[package]\nname = "demo"\n[dependencies]\ncore = { path = "../../core" }',
  };
  const { sources, wheels, tests } = pipelineFor(files, { folder: 'bindings/python' });
  expect(sources.code).toEqual({
    path: '../..',
    paths: ['!bindings/python/pipeline.yaml', '!bindings/python/cdk-app'],
  });
  expect([wheels.wheel.subdirectory, tests.cpu.subdirectory]).toEqual(['bindings/python', 'bindings/python']);
});

describe('a uv workspace', () => {
  const member = (name: string, rest = '') => ({
    [`libs/${name}/pyproject.toml`]: named(name, `${rest}\n[build-system]\nrequires = ["uv_build"]`)['pyproject.toml'],
    [`libs/${name}/src/${name}/__init__.py`]: '',
  });
  const files = {
    'pyproject.toml': '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["./libs/old/"]',
    ...member('core'),
    ...member('plugin', 'dependencies = ["Core==1.0"]'),
    ...member('other'),
    ...member('old'),
    'libs/scripts/pyproject.toml': named('scripts')['pyproject.toml'],
    'libs/plugin/tests/test_plugin.py': '',
  };

  test('gets a wheel job for each package, and each test needs only what its package depends on', () => {
    const { wheels, tests } = pipelineFor(files);
    expect(Object.keys(wheels)).toEqual(['core', 'other', 'plugin']);
    expect(wheels.plugin).toEqual({ source: 'code', subdirectory: 'libs/plugin', needs: ['core'], module: 'plugin' });
    expect(tests['plugin-tests']).toMatchObject({
      needs: ['plugin', 'core'],
      subdirectory: 'libs/plugin',
      command: 'python -m pytest',
    });
    expect(tests['other-tests']).toMatchObject({ needs: ['other'], results: 'exit-code' });
  });

  test('runs the tests at its top with every wheel', () => {
    const { tests } = pipelineFor({ ...files, 'tests/test_all.py': '' });
    expect(Object.keys(tests)).toEqual(['all-tests', 'plugin-tests']);
    expect(tests['all-tests'].needs).toBeUndefined();
  });

  test('takes none of its own packages from PyPI for the tests', () => {
    const groups = '[dependency-groups]\ndev = ["core", "numpy"]';
    const top = { 'pyproject.toml': `${files['pyproject.toml']}\n${groups}`, 'tests/test_all.py': '' };
    expect(pipelineFor({ ...files, ...top }).tests['all-tests'].install).toEqual(['pytest', 'numpy']);
  });

  test('may have at its top a package with no module, and packages that require each other', () => {
    const top = named(
      'all',
      `dynamic = ["dependencies"]
[build-system]
requires = ["hatchling"]
[tool.hatch.metadata.hooks.uv-dynamic-versioning]
dependencies = ["plugin[x]=={{ version }}"]
${files['pyproject.toml']}`,
    );
    const circular = member('core', 'dependencies = ["plugin"]');
    const { wheels, tests } = pipelineFor({ ...files, ...top, ...circular, 'tests/test_all.py': '' });
    expect(Object.keys(tests)).toEqual(['all-tests', 'plugin-tests']);
    expect(wheels.all).toEqual({ source: 'code', needs: ['core', 'plugin'] });
    expect([wheels.core.needs, wheels.plugin.needs]).toEqual([undefined, undefined]);
  });

  test('seen from one package, is that package and those that it depends on', () => {
    const { sources, wheels } = pipelineFor(files, { folder: 'libs/plugin' });
    expect([sources.code.path, Object.keys(wheels)]).toEqual(['../..', ['plugin', 'core']]);
  });
});
