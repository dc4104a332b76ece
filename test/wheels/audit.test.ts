import { acceptWheels, inspectWheel, inspectWheels } from '../../lib/wheels/audit';
import { cudaArchVariables, parseCudaArch } from '../../lib/wheels/gpus';
import { lowestDriver } from '../../lib/wheels/native/driver';
import { providerOf } from '../../lib/wheels/native/providers';
import { builtFor, gpuRefusal, runsOn } from '../../lib/wheels/runs-on';
import { type ElfOptions, makeContainer, makeCudaLibrary, makeElf, PACKED_CUBIN } from '../support/binaries';
import { auditOf, demoWheel, matching, told } from './support';

const CP311 = 'demo/_c.cpython-311-x86_64-linux-gnu.so';
const extension = (options: ElfOptions = {}) => makeElf({ exports: ['PyInit__c'], ...options });
const needing = (...needed: string[]) => ({ [CP311]: extension({ needed }) });
const glibc = (...names: string[]) => ({ needed: ['libc.so.6'], versions: { 'libc.so.6': names } });

type Case = [
  name: string,
  files: Parameters<typeof auditOf>[0],
  options: Parameters<typeof auditOf>[1],
  findings: RegExp[],
];
const check = (cases: Case[]) =>
  test.each(cases)('%s', async (_, files, options, findings) => {
    expect(told(await auditOf(files, options))).toEqual(matching(findings));
  });

describe('tags', () => {
  const plain = { [CP311]: extension() };
  const abi3 = (...imports: string[]) => ({ 'demo/_c.abi3.so': extension({ imports }) });
  const tag = (python: string, platform = 'manylinux_2_28_x86_64') => ({ tag: `${python}-${platform}` });
  const cp311 = (platform: string) => tag('cp311-cp311', platform);
  check([
    ['an honest extension', { [CP311]: extension(glibc('GLIBC_2.28')) }, {}, []],
    [
      'renamed for another Python and processor',
      plain,
      tag('cp313-cp313', 'manylinux_2_17_aarch64'),
      [/^error wrong-architecture: .* x86_64/, /^error wrong-python: Only CPython 3.11/],
    ],
    ['renamed for free threading', plain, tag('cp311-cp311t'), [/^error wrong-python/]],
    ['renamed for PyPy', plain, tag('pp311-pypy311_pp73'), [/^error wrong-python/]],
    ['renamed for macOS', plain, cp311('macosx_11_0_arm64'), [/^error wrong-architecture/]],
    [
      'a macOS module renamed for Linux',
      { 'demo/_c.cpython-311-darwin.so': '' },
      {},
      [/^error wrong-architecture: .* is for macOS/],
    ],
    [
      'a Windows module renamed',
      { 'demo/_c.cp311-win_amd64.pyd': 'MZ' },
      tag('cp312-cp312', 'win_amd64'),
      [/^error wrong-python/],
    ],
    [
      'a module without a suffix, for Arm',
      { 'demo/_c.so': extension({ machine: 'aarch64' }) },
      {},
      [/^error wrong-architecture/],
    ],
    ['a plain library for Arm', { 'demo/lib.so': makeElf({ machine: 'aarch64' }) }, {}, [/^error wrong-architecture/]],
    ['a tool for another processor beside the module', { ...plain, 'demo/tool': makeElf({ machine: 'i686' }) }, {}, []],
    ['a cubin, which is ELF too', { 'demo/k.cubin': makeElf({ machine: 'cuda' }) }, { tag: 'py3-none-any' }, []],
    ['a module for each of two Pythons', { ...plain, [CP311.replace('311', '312')]: extension() }, tag('py3-none'), []],
    ['one Python under py3', plain, tag('py3-none'), [/^error wrong-python/]],
    ['a library that only has the name of a module', { [CP311]: makeElf() }, tag('py3-none'), []],
    [
      'a stale module beside a good one',
      { ...plain, 'demo/old.cpython-39-x86_64-linux-gnu.so': makeElf() },
      {},
      [/^warning wrong-python/],
    ],
    [
      'an op library with no init, for one Python under abi3',
      { [CP311]: makeElf() },
      tag('cp310-abi3'),
      [/^error wrong-python/],
    ],
    [
      'the same, beside an abi3 module',
      { ...abi3(), 'demo/_k.cpython-311-x86_64-linux-gnu.so': makeElf() },
      tag('cp310-abi3'),
      [/^error wrong-python/],
    ],
    ['the same, named for every Python', { 'demo/_c.abi3.so': makeElf() }, tag('cp310-abi3'), []],
    ['the same, renamed for another Python', { [CP311]: makeElf() }, tag('cp312-cp312'), [/^error wrong-python/]],
    ['the same, under its own tag', { [CP311]: makeElf() }, {}, []],
    [
      'the same, under py3, that calls Python',
      { [CP311]: makeElf({ imports: ['PyList_New'] }) },
      tag('py3-none'),
      [/^error wrong-python/],
    ],
    ['one Python under abi3', plain, tag('cp39-abi3'), [/^error wrong-python/]],
    ['one Python under py3, and no other admitted', plain, { ...tag('py3-none'), requiresPython: '==3.11.*' }, []],
    [
      'a Python that Requires-Python rules out',
      plain,
      { requiresPython: '<3.11' },
      [/^error wrong-python: .* no Python can/],
    ],
    ['a Python of which a few releases are admitted', plain, { requiresPython: '>=3.11.4,<3.11.8' }, []],
    ['abi3 from an older Python than is admitted', abi3(), { ...tag('cp38-abi3'), requiresPython: '>=3.12' }, []],
    [
      'abi3 from a newer Python than is admitted',
      abi3(),
      { ...tag('cp312-abi3'), requiresPython: '<3.12' },
      [/^error wrong-python/],
    ],
    [
      'libraries for several systems in a pure wheel',
      { 'demo/lib.so': makeElf(), 'demo/lib.dll': 'MZ' },
      { tag: 'py3-none-any' },
      [/^warning native-in-pure/],
    ],
    [
      'glibc past the tag, in a library that no module needs',
      { ...plain, 'demo/libxpu.so': makeElf(glibc('GLIBC_2.36')) },
      {},
      [/^warning newer-than-tag/],
    ],
    ['an older Python under abi3', plain, tag('cp312-abi3'), [/^error wrong-python/]],
    ['an honest abi3 module', abi3('PyList_New', '_Py_Dealloc', 'PyType_GetName'), tag('cp311-abi3'), []],
    [
      'an abi3 module that uses more',
      abi3('PyList_New', 'PyType_GetName', 'PyCode_New'),
      tag('cp39-abi3'),
      [/^error outside-abi3: .* uses PyType_GetName and PyCode_New,.*0x03090000/],
    ],
    ['a library in a pure wheel', { 'demo/lib.so': makeElf() }, { tag: 'py3-none-any' }, [/^error native-in-pure/]],
    [
      'a plain linux tag',
      { [CP311]: extension(glibc('GLIBC_2.14')) },
      cp311('linux_x86_64'),
      [/^warning unportable-tag: .* allow manylinux_2_17_x86_64/],
    ],
    [
      'glibc past the tag',
      { [CP311]: extension(glibc('GLIBC_2.36', 'GLIBC_2.25')) },
      cp311('manylinux2014_x86_64.manylinux_2_28_x86_64'),
      [/^error newer-than-tag: .* needs GLIBC_2.36, .*manylinux_2_17 .* manylinux_2_36_x86_64/],
    ],
    [
      'libstdc++ past the tag',
      { [CP311]: extension({ versions: { 'libstdc++.so.6': ['GLIBCXX_3.4.29'] } }) },
      {},
      [/^error newer-than-tag: .*GLIBCXX_3.4.29.* manylinux_2_34_x86_64/],
    ],
    [
      'glibc under a musl tag',
      { [CP311]: extension(glibc('GLIBC_2.17')) },
      cp311('musllinux_1_2_x86_64'),
      [/^error newer-than-tag: .* needs glibc/],
    ],
    [
      'an honest musl wheel',
      { [CP311]: extension({ needed: ['libc.musl-x86_64.so.1'], imports: ['malloc'] }) },
      cp311('musllinux_1_2_x86_64'),
      [],
    ],
  ]);
});

describe('linking', () => {
  const cudart = needing('libcudart.so.12', 'libcuda.so.1', 'libm.so.6');
  const torch = (...imports: string[]) => ({ [CP311]: extension({ needed: ['libc10.so'], imports }) });
  const CXX11 = '_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE';
  check([
    [
      'an undeclared runtime',
      cudart,
      {},
      [/^error missing-library: \S+ needs libcudart.so.12, .* nvidia-cuda-runtime-cu12/],
    ],
    ['a declared runtime', cudart, { requires: ['NVIDIA_cuda_runtime_cu12; sys_platform == "linux"'] }, []],
    ["another CUDA's runtime", cudart, { requires: ['nvidia-cuda-runtime-cu11'] }, [/missing-library/]],
    ['a runtime that only an extra brings', cudart, { requires: ['torch; extra == "test"'] }, [/missing-library/]],
    ['a bundled runtime', { ...cudart, 'demo.libs/libcudart.so.12': makeElf() }, {}, []],
    ['a library of a sibling', needing('libcore.so'), { provided: ['libcore.so'] }, []],
    [
      'a search path into a requirement',
      { [CP311]: extension({ needed: ['libz3.so'], runpath: '$ORIGIN/../solver/lib' }) },
      { requires: ['solver'] },
      [],
    ],
    [
      'a bundled driver',
      { 'demo.libs/libcuda-0a1b2c3d.so.1': makeElf() },
      {},
      [/^error never-bundle: .*--exclude 'libcuda.so\*'/],
    ],
    ['a bundled torch', { 'demo.libs/libc10-0a1b2c3d.so': makeElf() }, {}, [/^error never-bundle: .*torch/]],
    ["torch's own libraries", { 'torch/lib/libc10.so': makeElf() }, { name: 'torch' }, []],
    [
      'a path of the build',
      { [CP311]: extension({ runpath: '$ORIGIN:/usr/lib64:/build/\x1b[2J' }) },
      {},
      [/^warning build-path: .* in \/build\/\\u\{1b\}\[2J, which/],
    ],
    [
      'a symbol that a library from outside may define',
      {
        [CP311]: extension({ needed: ['libown.so'], imports: ['cuInit'] }),
        'demo/libown.so': makeElf({ needed: ['libcuda.so.1'] }),
      },
      {},
      [],
    ],
    ['an unpinned torch', torch(CXX11), { requires: ['torch>=2'] }, [/^error torch-unpinned/]],
    ['a torch that may be any 2.x', torch(CXX11), { requires: ['torch~=2.8'] }, [/^error torch-unpinned/]],
    ['a torch that is not required', torch(), {}, [/Add torch to the wheel's requirements\.$/]],
    [
      'libraries of the toolkit, and another',
      needing('libcudart.so.13', 'libcufft.so.12', 'libnccl.so.2', 'libz3.so'),
      {},
      [/Add nvidia-cuda-runtime, nvidia-cufft and nvidia-nccl-cu13 to .* bundle the other libraries/],
    ],
    [
      "parts of glibc that Python has loaded, beside a function of the project's own",
      { [CP311]: extension({ imports: ['dlmopen', 'aio_read', 'roundevenf', 'conj', 'fesetround', 'fetch'] }) },
      {},
      [/^error undefined-symbol: \S+ uses fetch, which/],
    ],
    ['a torch of two releases', torch(CXX11), { requires: ['torch>=2.7,<2.9'] }, [/^error torch-unpinned/]],
    [
      'a torch that only the label names',
      torch(CXX11),
      { requires: ['torch'], version: '1+torch2.10' },
      [/^error torch-unpinned/],
    ],
    [
      'a pin on another torch than built it',
      torch(CXX11),
      { requires: ['torch==2.8.*'], torch: '2.9.1' },
      [/^error wrong-torch: .*2\.9\.1/],
    ],
    [
      'a library that a requirement may bring',
      needing('libz3.so'),
      { requires: ['numpy'] },
      [/^warning missing-library/],
    ],
    ['a pinned torch', torch(CXX11), { requires: ['torch (>=2.8, <2.9)'] }, []],
    ["torch's stable ABI", torch('aoti_torch_get_dim'), { requires: ['torch'] }, []],
  ]);

  test.each([
    ['cxx11', CXX11],
    ['pre-cxx11', '_ZN3c106detail14torchCheckFailEPKcS2_jRKSs'],
    ['c++', '_ZNK2at10TensorBase3dimEv'],
    ['stable', 'aoti_torch_get_dim'],
    ['stable', '_ZN5other2atE'],
  ])('finds the torch ABI %s', async (abi, symbol) => {
    expect((await auditOf(torch(symbol))).torchAbi).toBe(abi);
  });

  test.each([
    ['libstdc++.so.6', [], 'system'],
    ['libnvidia-ml.so.1', [], 'driver'],
    ['libcublasLt.so.12', ['torch', 'nvidia-cublas-cu12'], 'nvidia-cublas-cu12'],
    ['libcudart.so.11.0', ['nvidia-cuda-runtime-cu11'], 'nvidia-cuda-runtime-cu11'],
    ['libcudart.so.12', ['nvidia-cuda-runtime'], undefined],
    ['libcufft.so.11', ['nvidia-cufft-cu12'], 'nvidia-cufft-cu12'],
    ['libcurand.so.10', ['torch'], 'torch'],
    ['libnvjpeg.so.12', ['torch'], undefined],
    ['libcudf.so', ['libcudf-cu12'], 'libcudf-cu12'],
    ['libarrow_python.so.1900', ['numpy', 'pyarrow'], 'pyarrow'],
    ['libssl.so.3', ['numpy'], undefined],
  ])('%s, with the requirements %j, comes from %s', (library, required, provider) => {
    expect(providerOf(library, required)).toBe(provider);
  });

  test('wheels of one job hold libraries for those that require them', async () => {
    const core = await demoWheel({ 'base/libengine.so': makeElf() }, { name: 'base' });
    const codes = async (requires: string[]) => {
      const [{ audit }] = await inspectWheels([await demoWheel(needing('libengine.so'), { requires }), core], {});
      return audit.findings.map(({ code }) => code);
    };
    expect([await codes(['base==1.0']), await codes([])]).toEqual([[], ['missing-library']]);
  });
});

describe('packages', () => {
  const pure = { tag: 'py3-none-any' };
  const holding = (...paths: string[]) => Object.fromEntries(paths.map((path) => [path, '']));
  check([
    [
      'tests and benchmarks at the top',
      holding('demo/__init__.py', 'tests/__init__.py', 'benchmarks/run.py'),
      pure,
      [/^error stray-package: .*tests\/ and benchmarks\//],
    ],
    ['tests inside the package', holding('demo/__init__.py', 'demo/tests/__init__.py'), pure, []],
    ['a project that has such a name', holding('build/__init__.py'), { ...pure, name: 'build' }, []],
  ]);
});

describe('kernels', () => {
  const holding = (...files: string[]) => ({ 'demo/lib.so': makeCudaLibrary(files) });
  const pure = { 'demo/__init__.py': '' };
  check([
    [
      'all that is declared, and more',
      holding('sm_75 sm_80 sm_90a compute_90a'),
      { cudaArchs: ['8.0', '9.0+PTX'] },
      [],
    ],
    [
      'less than is declared',
      holding('sm_80 sm_90'),
      { cudaArchs: ['8.0+PTX', '8.6', '9.0a'] },
      [/^error missing-cuda-arch: The wheel lacks the PTX of 8.0, 8.6 and 9.0a,.* built for 8.0, 9.0\./],
    ],
    [
      'a bundled library does not stand in',
      { ...holding('sm_90'), 'demo.libs/libcublas-0a1b2c3d.so.12': makeCudaLibrary(['sm_80']) },
      { cudaArchs: ['8.0'] },
      [/^error missing-cuda-arch/],
    ],
    ['an allowed error', holding('sm_90'), { cudaArchs: ['8.0'], allow: ['missing-cuda-arch'] }, []],
    ['no kernels under cudaArchs', pure, { cudaArchs: ['8.6'], index: 'cu124' }, [/^error no-kernels/]],
    ['no kernels in a CUDA index', pure, { index: 'cu124' }, [/^error no-kernels: .* cu124/]],
    ['no kernels under a CUDA label', pure, { label: 'torch2.cuda12' }, [/^error no-kernels/]],
    ['Python alone in a CUDA index, with a requirement', pure, { index: 'cu124', requires: ['core'] }, []],
    ['the same under a CUDA label', pure, { label: 'cu124', requires: ['core'] }, [/^error no-kernels/]],
    ['no kernels in another index', pure, { index: 'accu2' }, []],
    ['no kernels, but a need for CUDA', pure, { index: 'cu124', requires: ['cupy-cuda12x'] }, []],
  ]);

  test('a pure wheel may go with one that has the kernels, and a job without any is refused', async () => {
    const [helper, native] = [await demoWheel(pure, { name: 'helper' }), await demoWheel(holding('sm_86'))];
    expect(await acceptWheels([helper, native], { cudaArchs: ['8.6'] })).toHaveLength(2);
    await expect(acceptWheels([helper], { cudaArchs: ['8.6'] })).rejects.toMatchObject({
      code: 'bad-wheel',
      message: expect.stringMatching(/^helper-1.0-\S+ is refused \(no-kernels\)/),
    });
  });

  test('a test is refused only where none of the kernels can run', async () => {
    const path = await demoWheel(holding('sm_90 compute_90'));
    const [{ info }, [allowed]] = [
      await inspectWheel(path),
      await acceptWheels([path], { allow: ['unsupported-gpu'] }),
    ];
    const a10g = { name: 'A10G', capability: '8.6' };
    expect(gpuRefusal(info, a10g)).toMatch(/demo-1.0.* A10G.* 8\.6.* built for 9\.0\+PTX/);
    const others = [
      gpuRefusal(info, { capability: '12.0' }),
      gpuRefusal(info, a10g, ['unsupported-gpu']),
      gpuRefusal(allowed.info, a10g),
      gpuRefusal({ filename: info.filename }, a10g),
    ];
    expect(others.filter(Boolean)).toEqual([]);
  });

  test('a wheel is judged over all its libraries', () => {
    const audit = { kernels: [['sm_75 compute_75'], ['sm_80 sm_120f']] };
    expect(['7.0', '7.5', '8.7', '9.0', '12.1'].map((gpu) => runsOn(audit, gpu))).toEqual([
      'no',
      'partly',
      'jit',
      'partly',
      'jit',
    ]);
    expect(builtFor(audit)).toEqual(['7.5+PTX', '8.0', '12.0f']);
  });

  test('the lowest driver depends on the toolkit, on compression, on PTX and on the GPU', async () => {
    const built = (...entries: Parameters<typeof makeContainer>) =>
      makeElf({ needed: ['libcudart.so.12'], sections: { '.nv_fatbin': makeContainer(...entries) } });
    const withPtx = built('sm_80', { target: 'compute_80', ptxVersion: [8, 7] });
    const { info, audit } = await inspectWheel(await demoWheel({ 'demo/a.so': withPtx }));
    expect(info.audit).toMatchObject({ driverCuda: '12.0', jitCuda: '12.8' });
    expect([75, 86, 90, 103].map((sm) => lowestDriver(audit.libraries, sm))).toEqual([
      undefined,
      '12.0',
      '12.8',
      '12.9',
    ]);
    const zstd = built({
      target: 'sm_80',
      payload: PACKED_CUBIN.zstd,
      packed: { as: 'zstd', size: PACKED_CUBIN.size },
    });
    const alternative = makeElf({ needed: ['libcudart.so.13'] });
    const three = await auditOf({ 'demo/a.so': withPtx, 'demo/b.so': zstd, 'demo/c.so': alternative });
    expect(lowestDriver(three.libraries)).toBe('12.4');
  });

  test('cudaArchs reaches the build as PyTorch and CMake spell it', () => {
    expect(cudaArchVariables(['8.0', ' 9.0A', '12.0+ptx'])).toEqual({
      TORCH_CUDA_ARCH_LIST: '8.0;9.0a;12.0+PTX',
      CUDAARCHS: '80-real;90a-real;120',
      FORCE_CUDA: '1',
    });
    expect(['8', '86', 'sm_86', '8.0;8.6', '8.10', 'Ampere'].filter(parseCudaArch)).toEqual([]);
  });
});

test('the summary keeps one finding of each code', async () => {
  const file = makeElf({ runpath: '/build' });
  const { info, audit } = await inspectWheel(await demoWheel({ 'demo/a.so': file, 'demo/b.so': file }));
  expect(audit.findings.map(({ path }) => path)).toEqual(['demo/a.so', 'demo/b.so']);
  expect(info.audit?.findings).toMatchObject([{ path: 'demo/a.so', message: expect.stringContaining('first of 2') }]);
});
