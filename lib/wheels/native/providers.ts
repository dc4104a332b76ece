import { isSystemLibrary } from './manylinux';

const DRIVER = /^lib(cuda|nvcuvid|nvoptix|cudadebugger|nvidia-[\w-]+)\.so/;
const TORCH = /^lib(torch(_(cpu|cuda|hip|xpu|python|cuda_\w+|global_deps|nvshmem))?|c10(_\w+)?|shm|caffe2_nvrtc)\.so/;

/** The `nvidia-*` project on PyPI that holds each library of the toolkit, without its `-cu12`. */
const TOOLKIT: readonly (readonly [library: RegExp, project: string])[] = [
  [/^cudart$/, 'cuda-runtime'],
  [/^nvrtc(-builtins)?$/, 'cuda-nvrtc'],
  [/^(cupti|nvperf_\w+)$/, 'cuda-cupti'],
  [/^(cublas(Lt)?|nvblas)$/, 'cublas'],
  [/^cudnn(_\w+)?$/, 'cudnn'],
  [/^cufftw?$/, 'cufft'],
  [/^cufile(_rdma)?$/, 'cufile'],
  [/^curand$/, 'curand'],
  [/^cusolver(Mg)?$/, 'cusolver'],
  [/^cusparse$/, 'cusparse'],
  [/^cusparseLt$/, 'cusparselt'],
  [/^nccl$/, 'nccl'],
  [/^nvJitLink$/, 'nvjitlink'],
  [/^nvshmem(_\w+)?$/, 'nvshmem'],
  [/^(nvToolsExt|nvtx3interop)$/, 'nvtx'],
  [/^npp\w+$/, 'npp'],
  [/^nvjpeg$/, 'nvjpeg'],
];
/** The parts whose file names carry CUDA's major version. The other parts have version numbers of their own. */
const NUMBERED_AS_CUDA = ['cuda-runtime', 'cuda-nvrtc', 'cublas', 'nvjitlink'];
/** Since CUDA 13 only these projects, which are not released with the toolkit, have a suffix such as `-cu13`. */
const RELEASED_APART = ['cudnn', 'cusparselt', 'nccl', 'nvshmem'];
const NOT_WITH_TORCH = ['npp', 'nvjpeg'];

export const isDriverLibrary = (name: string): boolean => DRIVER.test(name);
export const isTorchLibrary = (name: string): boolean => TORCH.test(name);

/**
 * Who gives users a library that a wheel needs and does not hold: `system`, `driver`, one of the `required` projects
 * (whose names are normalised), or nobody.
 */
export function providerOf(library: string, required: readonly string[]): string | undefined {
  if (isSystemLibrary(library)) return 'system';
  if (isDriverLibrary(library)) return 'driver';
  const torch = required.find((project) => project === 'torch');
  if (isTorchLibrary(library) || library === 'libgomp.so.1') return torch;
  const part = toolkitPart(library);
  if (!part) return required.find((project) => isNamedAfter(project, library));
  const major = cudaMajorOf(library);
  const own = required.find((project) => {
    const [, name, cuda = '13'] = /^nvidia-(.+?)(?:-cu(\d+))?$/.exec(project) ?? [];
    // Since CUDA 13 the projects have no suffix.
    return name === part && (major === undefined || Math.min(major, 13) === Number(cuda));
  });
  return (
    own ?? required.find((project) => project === 'cuda-toolkit') ?? (NOT_WITH_TORCH.includes(part) ? undefined : torch)
  );
}

/** The project on PyPI that holds a library of torch or of the CUDA toolkit, if we know which CUDA that is. */
export function projectWith(library: string, wheelCuda: number | undefined): string | undefined {
  if (isTorchLibrary(library)) return 'torch';
  const [part, major] = [toolkitPart(library), cudaMajorOf(library) ?? wheelCuda];
  if (part === undefined || major === undefined) return undefined;
  return `nvidia-${part}${major < 13 || RELEASED_APART.includes(part) ? `-cu${major}` : ''}`;
}

/** The CUDA version that a library belongs to, where its file name tells: 12 for `libcudart.so.12`. */
export function cudaMajorOf(library: string): number | undefined {
  const major = /\.so\.(\d+)/.exec(library)?.[1];
  return major && NUMBERED_AS_CUDA.includes(toolkitPart(library) ?? '') ? Number(major) : undefined;
}

export function toolkitPart(library: string): string | undefined {
  return TOOLKIT.find(([pattern]) => pattern.test(stemOf(library)))?.[1];
}

/** A library's name before `auditwheel repair`, or a tool like it, put a hash into it. */
export function withoutHash(library: string): string {
  return library.replace(/([-.][0-9a-f]{8})+(?=\.so)/, '');
}

function stemOf(library: string): string {
  return withoutHash(library).replace(/^lib|\.so(\..*)?$/g, '');
}

/** `libcudf.so` comes from `libcudf-cu12`, `libarrow_python.so` from `pyarrow`, `libmkl_rt.so` from `mkl`. */
function isNamedAfter(project: string, library: string): boolean {
  const core = project.replace(/^(nvidia-|apache-)?(lib|py)?|-cu(da)?\d+x?$/g, '');
  return `${stemOf(library).toLowerCase().replaceAll('_', '-')}-`.startsWith(`${core}-`);
}

// A module may use these symbols without naming a library, because the interpreter has loaded them before it.

const PYTHON_API = /^(_?Py|_?HPy|_cffi)/;
/** Before glibc 2.34 these were in libpthread, libdl, librt and libutil, which builds often forget to link. */
const SPLIT_FROM_LIBC = /^(_*pthread_|(sem|clock|shm|timer|aio|lio|mq)_|dl[a-z]+1?$|(open|fork)pty$|__tls_get_addr$)/;

const MATHS_FUNCTIONS = [
  'a?(sin|cos|tan)(h|pi)?|atan2(pi)?|sincos|exp(2|10)?(m1)?|log(2|10)?(p1)?|log1p|[il]?logb|pow(10|n|r)?|sqrt|cbrt|hypot',
  'erfc?|[lt]?gamma|signgam|[jy][01n]|ceil|floor|trunc|l{0,2}(round|rint)|roundeven|nearbyint|fmod|remainder|remquo|drem',
  'f?abs|fma|f(max|min)(imum)?(_?mag)?(_num)?|fdim|next(after|toward|up|down)|nan|arg|proj|onj|real|imag|significand',
  'scalb(l?n)?|ldexp|frexp|modf|copysign|fpclassify|finite|signbit|issignaling|iseqsig',
].join('|');
/** libm has each function for complex numbers (`c`), and for several precisions. */
const MATHS = new RegExp(`^(__)?c?(${MATHS_FUNCTIONS})([fl]|f(32|64|128)x?)?(_r)?(_finite)?$`);
const VECTOR_MATHS_AND_ROUNDING = /^(_ZGV[a-z]|fe[a-z]+(except|exceptflag|env|round|mode)$)/;

export function isPreloaded(symbol: string): boolean {
  return [PYTHON_API, SPLIT_FROM_LIBC, MATHS, VECTOR_MATHS_AND_ROUNDING].some((pattern) => pattern.test(symbol));
}
