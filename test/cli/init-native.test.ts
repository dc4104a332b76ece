import { readCibuildwheel } from '../../lib/cli/init/cibuildwheel';
import { ProjectFiles } from '../../lib/cli/init/project-files';
import { tempFolder } from '../support/paths';
import { named, pipelineFor } from './init-support';

const project = (backend: string, rest = '') => ({
  ...named('demo', `${rest}\n[build-system]\nrequires = [${backend}]`),
  'demo/__init__.py': '',
  'tests/test_demo.py': '',
});
const ARCHS = ['7.5', '8.0', '9.0+PTX'];
const CMAKE = project('"scikit-build-core"');

describe('a CUDA project', () => {
  test('is built in manylinux with a toolkit, repaired and checked, and may skip few tests', () => {
    const { wheels, tests } = pipelineFor({ ...CMAKE, 'CMakeLists.txt': 'project(demo LANGUAGES CXX CUDA)' });
    expect(wheels.wheel).toEqual({
      source: 'code',
      module: 'demo',
      compute: 'cpu-large',
      image: expect.stringMatching(/manylinux_2_28_x86_64_cuda12/),
      python: '3.12',
      cudaArchs: ARCHS,
      repair: true,
      checkInstall: true,
    });
    expect(tests.gpu).toMatchObject({ python: '3.12', maxSkipped: '25%' });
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

  test.each([
    ['torch>=2', expect.stringMatching(/^torch==/), ['torch-unpinned']],
    ['torch==2.4.1', 'torch==2.4.1', undefined],
  ])('that extends %s is built and tested with one release of it', (requirement, torch, allow) => {
    const { wheels, tests } = pipelineFor({
      ...project('"setuptools", "torch"', `dependencies = ["${requirement}"]`),
      'setup.py': 'from torch.utils.cpp_extension import CUDAExtension',
    });
    expect(wheels.wheel).toMatchObject({ isolation: false, install: [torch, 'ninja', 'setuptools'], cudaArchs: ARCHS });
    expect(wheels.wheel.allow).toEqual(allow);
    expect(tests.gpu).toMatchObject({ framework: 'torch', install: [wheels.wheel.install[0], 'pytest'] });
  });

  test.each(['nvidia-cuda-nvcc==13.0.88', 'cuda-toolkit[cudart, nvcc]'])('that requires %s needs no image', (nvcc) => {
    const { wheel } = pipelineFor({ ...project(`"scikit-build-core", "${nvcc}"`), 'k.cu': '' }).wheels;
    expect(wheel).toMatchObject({ cudaArchs: ARCHS, repair: true });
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
    ['ships them to be compiled later', { ...project('"hatchling"'), 'demo/k.cu': '' }, {}],
    ['has them only in its examples', { ...CMAKE, 'examples/k.cu': '' }, { repair: true, checkInstall: true }],
  ])('is not what has .cu files and %s', (_, files, job) => {
    expect(pipelineFor(files).wheels.wheel).toEqual({ source: 'code', module: 'demo', ...job });
  });
});

describe('[tool.cibuildwheel]', () => {
  const jobsFor = (settings: string, files = {}) => {
    const { wheels, tests } = pipelineFor({ ...project('"setuptools"', settings), ...files });
    return { ...wheels, ...tests };
  };

  test('is carried over as it applies to Linux', () => {
    const { wheel, gpu } = jobsFor(`requires-python = ">=3.11"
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
    expect(gpu).toMatchObject({
      ...pythons,
      install: ['pytest', 'numpy', 'hypothesis'],
      extras: ['a', 'b'],
      command: 'pytest ./tests',
    });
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
    const { wheel, gpu } = jobsFor(`[tool.cibuildwheel]
environment = { PATH = "$HOME/.cargo/bin:$PATH" }
repair-wheel-command = ""
test-command = "python -m unittest"`);
    expect(wheel.setup).toContain('export PATH="$HOME/.cargo/bin:$PATH"');
    expect([wheel.env, wheel.repair, gpu.results]).toEqual([undefined, undefined, 'exit-code']);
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
  expect([wheels.wheel.subdirectory, tests.gpu.subdirectory]).toEqual(['bindings/python', 'bindings/python']);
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
      command: 'python -m pytest tests',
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
