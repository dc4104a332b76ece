// Whether a project compiles anything, and what its build must be told in order to compile its CUDA code too.
import { type ProjectFiles, requires } from './project-files';

export interface NativeBuild {
  /** It is compiled against torch's headers, and so loads only with that release. */
  readonly linksTorch: boolean;
  readonly cuda?: CudaBuild;
}

export interface CudaBuild {
  readonly archs: readonly string[];
  /** The build file that hard-codes the architectures, and so ignores `cudaArchs`. */
  readonly archsFixedBy?: string;
  /** Variables that turn the CUDA part on, or pass it the architectures. */
  readonly env: Readonly<Record<string, string>>;
  /** Settings of the build backend that turn the CUDA part on, each `name=value`. */
  readonly configSettings: readonly string[];
  /** Its `setup.py` asks torch whether there is a GPU, and has no `FORCE_CUDA` with which to overrule the answer. */
  readonly asksForGpu: boolean;
  /** NVIDIA's compiler is among its build requirements, so it needs no toolkit from the machine or an image. */
  readonly bringsCompiler: boolean;
  /** The toolkit's libraries that its build files name, such as `cublas`. */
  readonly libraries: readonly string[];
}

/** A cubin also runs on later GPUs of its major version, and PTX on any later GPU: this serves the T4 and all since. */
const DEFAULT_ARCHS = ['7.5', '8.0', '9.0+PTX'];
const DEFAULT_GENCODES = ['75,code=sm_75', '80,code=sm_80', '90,code=sm_90', '90,code=compute_90'];
const COMMON_ARCHS = ['7.5', '8.0', '8.6', '8.9', '9.0'];

const CUDA_LIBRARIES = ['cublas', 'cufft', 'curand', 'cusolver', 'cusparse', 'nvjitlink', 'nvrtc', 'nvtx'];

const CMAKE_TOOLS = ['scikit-build-core', 'scikit-build', 'py-build-cmake', 'cmeel'];
const NATIVE_TOOLS = [...CMAKE_TOOLS, 'meson-python', 'maturin', 'setuptools-rust'];
const NATIVE_TABLES = [
  'tool.scikit-build',
  'tool.meson-python',
  'tool.maturin',
  'tool.setuptools.ext-modules',
  'tool.cibuildwheel',
];
const NOT_BUILT = /(?:^|\/)(?:tests?|docs?|examples?|samples?|benchmarks?|tutorials?)\//;
const CMAKE_CUDA = /\b(?:enable_language|project)\s*\([^)]*\bCUDA\b/i;
/** The name of a switch such as USE_CUDA or DEMO_WITH_GPU. */
const CUDA_SWITCH =
  /^(?!.*(?:^|_)(?:NO|SKIP|DISABLE|WITHOUT|ONLY|TESTS?)_)(?:.*_)?(?:CUDA|GPU)(?:_ENABLED?|_SUPPORT)?$/i;

/** Undefined for a project that is pure Python, even if it ships `.cu` files to compile on the user's machine. */
export function findNativeBuild(files: ProjectFiles): NativeBuild | undefined {
  const code = (path: string): string => files.read(path).replace(/^\s*#.*/gm, '');
  const setup = code('setup.py');
  const tools = files.texts('build-system.requires');
  const compiles =
    NATIVE_TOOLS.some((tool) => requires(tools, tool)) ||
    NATIVE_TABLES.some((table) => files.at(table)) ||
    /Extension\b|ext_modules|cythonize|cffi_modules|cmake|nvcc/i.test(setup);
  if (!compiles) return undefined;

  const [cmakeFolder = '.'] = files.texts('tool.scikit-build.cmake.source-dir');
  // Many a project has a CMakeLists.txt only for those who use it from C++.
  const runsCmake = [...CMAKE_TOOLS, 'cmake'].some((tool) => requires(tools, tool)) || /cmake/i.test(setup);
  const cmake = runsCmake ? code(`${cmakeFolder}/CMakeLists.txt`) : '';
  const meson = code('meson.build');
  const linksTorch =
    /torch\.utils\b.*cpp_extension|CUDAExtension/.test(setup) || /find_package\s*\(\s*Torch\b/i.test(cmake);
  const hasCuda =
    /CUDAExtension|\.cu\b/.test(setup) ||
    CMAKE_CUDA.test(cmake) ||
    files.list().some((path) => path.endsWith('.cu') && !NOT_BUILT.test(path));
  if (!hasCuda) return { linksTorch };

  const fixed = fixedArchs({ 'setup.py': setup, 'CMakeLists.txt': cmake, 'meson.build': meson });
  const cmakeArgs = cmakeSwitches(cmake, fixed?.archs ?? DEFAULT_ARCHS).join(' ');
  // PyTorch and CMake get `cudaArchs` through variables of their own. Any other build needs NVCC_APPEND_FLAGS.
  const tellNvcc = !fixed && !linksTorch && cmake === '';
  const env = {
    ...setupSwitches(setup),
    ...(cmakeArgs && { CMAKE_ARGS: cmakeArgs }),
    ...(tellNvcc && { NVCC_APPEND_FLAGS: DEFAULT_GENCODES.map((code) => `-gencode=arch=compute_${code}`).join(' ') }),
  };
  const configSettings = mesonSwitches(code('meson.options') + code('meson_options.txt'));
  const bringsCompiler =
    requires(tools, 'nvidia-cuda-nvcc') || /cuda-toolkit\s*\[[^\]]*\b(?:nvcc|all)\b/.test(tools.join());
  const libraries = CUDA_LIBRARIES.filter((name) => (setup + cmake + meson).toLowerCase().includes(name));
  const asksForGpu = setup.includes('cuda.is_available()') && !setup.includes('FORCE_CUDA');
  const cuda = { archs: DEFAULT_ARCHS, ...fixed, env, configSettings, asksForGpu, bringsCompiler, libraries };
  return { linksTorch, cuda };
}

function fixedArchs(texts: Record<string, string>): Pick<CudaBuild, 'archs' | 'archsFixedBy'> | undefined {
  for (const [file, text] of Object.entries(texts)) {
    // An indented `set` is usually a default, for when CUDAARCHS is absent.
    const lists = text.matchAll(
      /(?:code=\[?|-arch[= ])sm_(\d+[af]?)|^set\s*\(\s*CMAKE_CUDA_ARCHITECTURES\s+"?([\d\s;af-]+(?:real[\d\s;af-]*)*)"?\)/gm,
    );
    const numbers = [...lists].flatMap(([, one, several]) => (one ?? several ?? '').match(/\d{2,3}[af]?/g) ?? []);
    const named = [...new Set(numbers.map((number) => number.replace(/(?=\d[af]?$)/, '.')))];
    // The common architectures are preferred, since a build often adds the rarer ones only for some versions of CUDA.
    const common = COMMON_ARCHS.filter((arch) => named.includes(arch));
    if (named.length > 0) return { archs: common.length > 0 ? common : named, archsFixedBy: file };
  }
  return undefined;
}

function cmakeSwitches(cmake: string, archs: readonly string[]): string[] {
  const options = [...cmake.matchAll(/\boption\s*\(\s*(\w+)\s+"[^"]*"\s*(\w*)\s*\)/gi)]
    .filter(([, name = '', value = '']) => CUDA_SWITCH.test(name) && !/^(?:ON|TRUE|YES|1)$/i.test(value))
    .map(([, name]) => `-D${name}=ON`);
  const settings = [...cmake.matchAll(/\bset\s*\(\s*(\w+)\s+("[^"]*"|\S+)\s+CACHE\s+(?:STRING|BOOL)\s+"([^"]*)"/gi)];
  const choices = settings.flatMap(([, name = '', value = '', help = '']) => {
    const cuda = /\bcuda\b/i.exec(help)?.[0];
    if (cuda && /^"?cpu"?$/i.test(value)) return `-D${name}=${/CPU/.test(value) ? 'CUDA' : 'cuda'}`;
    if (CUDA_SWITCH.test(name) && /^"?(?:OFF|FALSE)"?$/i.test(value)) return `-D${name}=ON`;
    const namesArchs = /COMPUTE_CAPABILIT|CUDA_ARCHITECTURES$/.test(name) && !name.startsWith('CMAKE_');
    return namesArchs ? `-D${name}=${archs.map((arch) => arch.replace(/\.|\+PTX/g, '')).join(';')}` : [];
  });
  return [...new Set([...options, ...choices])];
}

/** Many a `setup.py` leaves CUDA out, or downloads a finished wheel, unless a variable has a certain value. */
function setupSwitches(setup: string): Record<string, string> {
  const comparisons = setup.matchAll(
    /(?:getenv|environ\.get)\(\s*["'](\w+)["'][^()]*\)\s*==\s*["'](1|true|on|yes)["']/gi,
  );
  const switches = [...comparisons].filter(
    ([, name = '']) => name !== 'FORCE_CUDA' && (CUDA_SWITCH.test(name) || name.endsWith('FORCE_BUILD')),
  );
  return Object.fromEntries(switches.map(([, name, value]) => [name, value]));
}

function mesonSwitches(options: string): string[] {
  return [...options.matchAll(/\boption\(\s*'([\w-]+)'[^)]*?\btype\s*:\s*'(boolean|feature)'/g)]
    .filter(([, name = '']) => CUDA_SWITCH.test(name.replaceAll('-', '_')))
    .map(([, name, type]) => `setup-args=-D${name}=${type === 'boolean' ? 'true' : 'enabled'}`);
}
