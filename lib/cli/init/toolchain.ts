// The image, Python, CUDA toolkit and framework with which a first pipeline builds and tests a package.
import { spawnSync } from 'node:child_process';
import { admits } from '../../wheels/version';
import type { CudaBuild } from './native-build';
import { requires } from './project-files';
import type { Package, PythonProject } from './python-project';
import { word } from './yaml-lines';

interface Toolchain {
  /** Undefined for a build on the machine itself. */
  readonly image?: string;
  /** Empty for whichever Python the machine has. */
  readonly pythons: readonly string[];
  /** Lines of shell that install a CUDA toolkit, where neither the image nor the project brings one. */
  readonly setup: readonly string[];
  /** The requirements for the torch to build with. The tests get theirs through the wheel. */
  readonly torch: readonly string[];
  /** The requirement that lets JAX use a GPU. Without it, JAX from PyPI runs on the CPU. */
  readonly jax?: string;
  /** The build needs CUDA 12 from the machine, since it has no image and PyPI has no such compiler. */
  readonly needsOwnToolkit?: boolean;
}

/** A package, with what is to build it. */
export type Build = Package & { readonly toolchain: Toolchain };

export const MANYLINUX_IMAGE = 'quay.io/pypa/manylinux_2_28_x86_64';
/** CUDA 12, since 13 needs a newer driver than many machines have. */
const CUDA_IMAGE = 'quay.io/manylinux_cuda/manylinux_2_28_x86_64_cuda12_9';
/** PyTorch builds its releases for CUDA 12 in this image, which has all the CUDA headers that torch's own include. */
const TORCH_CUDA_12_IMAGE = 'pytorch/manylinux2_28-builder:cuda12.8';
/** From this release on, PyPI's torch is built with CUDA 13 or later. It refuses to compile with another major version. */
const FIRST_TORCH_AFTER_CUDA_12 = '2.11';
/** PyPI has the whole compiler only from CUDA 13 on, and what 13.0 compiles runs on the most drivers. */
const TOOLKIT_FROM_PYPI = '13.0.2';

const PYTHONS = ['3.10', '3.11', '3.12', '3.13', '3.14'];
const USUAL_PYTHON = '3.12';

export function buildsOf({ packages }: PythonProject, mayUseImage: boolean): Build[] {
  return packages.map((own) => ({ ...own, toolchain: chooseToolchain(own, mayUseImage) }));
}

function chooseToolchain(own: Package, mayUseImage: boolean): Toolchain {
  const { native, cibuildwheel, framework } = own;
  const cuda = native?.cuda;
  const asked = native?.linksTorch || (cuda && framework === 'torch') ? torchRequirements(own) : [];
  const ownImage = mayUseImage ? cibuildwheel?.image : undefined;
  const imageHasToolkit = ownImage && (!cibuildwheel?.isPlainImage || /cuda/i.test(cibuildwheel.build.setup.join()));
  const on = (image: string | undefined): Pick<Toolchain, 'image' | 'pythons'> =>
    image && mayUseImage ? { image, pythons: pythonsOf(own) } : { pythons: pythonsOnMachine(own) };
  const jaxFor = (major: number): string | undefined => (framework === 'jax' ? `jax[cuda${major}]` : undefined);

  if (!cuda || cuda.bringsCompiler) return { ...on(ownImage), setup: [], torch: asked, jax: jaxFor(13) };
  if (imageHasToolkit) {
    const isCuda12 = /cuda[\w:-]*?12[._-]\d/i.test(`${ownImage} ${cibuildwheel?.build.setup.join(' ')}`);
    const cap = isCuda12 && asked.length > 0 && admitsTorch(asked, false) ? [`torch<${FIRST_TORCH_AFTER_CUDA_12}`] : [];
    return { ...on(ownImage), setup: [], torch: [...asked, ...cap], jax: jaxFor(isCuda12 ? 12 : 13) };
  }
  if (asked.length > 0) {
    return admitsTorch(asked, true)
      ? { ...on(ownImage ?? MANYLINUX_IMAGE), setup: toolkitOfTorch(cuda, asked), torch: asked }
      : { ...on(TORCH_CUDA_12_IMAGE), setup: [], torch: asked, needsOwnToolkit: !mayUseImage };
  }
  return {
    ...on(CUDA_IMAGE),
    setup: mayUseImage ? [] : fixedToolkit(cuda),
    torch: [],
    jax: jaxFor(mayUseImage ? 12 : 13),
  };
}

function fixedToolkit(cuda: CudaBuild): string[] {
  return [
    "# NVIDIA's compiler, from PyPI. It is CUDA 13, so the wheel's users need driver 580 or later.",
    '# Remove these lines to use a toolkit that the machine has, such as CUDA 12.',
    ...installToolkit(cuda, TOOLKIT_FROM_PYPI, '13'),
  ];
}

/** The toolkit follows torch, so the pipeline names the version of neither. */
function toolkitOfTorch(cuda: CudaBuild, torch: readonly string[]): string[] {
  return [
    "# The newest torch that the project admits, and NVIDIA's compiler for the CUDA that this torch was built with.",
    `pip install --no-compile ${torch.map(word).join(' ')}`,
    `cuda=$(python -c 'import torch; print(torch.version.cuda)')`,
    ...installToolkit(cuda, '$cuda.*', '${cuda%%.*}'),
  ];
}

/** `version` and `major` are words of shell. */
function installToolkit({ libraries }: CudaBuild, version: string, major: string): string[] {
  const parts = ['nvcc', 'crt', 'nvvm', 'cccl', 'cudart', ...libraries];
  return [
    `pip install "cuda-toolkit[${parts.join(',')}]==${version}"`,
    `export CUDA_HOME=$(python -c "import nvidia.cu${major} as toolkit; print(*toolkit.__path__)")`,
    'export PATH="$CUDA_HOME/bin:$PATH"',
    "# NVIDIA's packages lack the symbolic links that the linker looks for, so add them.",
    'ln -s lib "$CUDA_HOME/lib64"',
    'for library in "$CUDA_HOME"/lib/*.so.*; do ln -sf "$library" "${library%.so.*}.so"; done',
  ];
}

/** A job takes the machine's Python, unless the project refuses this machine's or the usual one. */
function pythonsOnMachine(own: Package): string[] {
  const { requiresPython } = own;
  if (!requiresPython) return [];
  const local = /3\.\d+\.\d+/.exec(spawnSync('python3', ['--version'], { encoding: 'utf8' }).stdout ?? '') ?? [];
  const suits = [`${USUAL_PYTHON}.99`, ...local].every((python) => admits(requiresPython, python));
  return suits ? [] : pythonsOf({ ...own, cibuildwheel: undefined });
}

function pythonsOf({ requiresPython = '', cibuildwheel, stableAbiFrom }: Package): string[] {
  // A high patch number stands for the newest release of each version.
  const allowed = PYTHONS.filter((python) => admits(requiresPython, `${python}.99`));
  const selected = allowed.filter((python) => cibuildwheel?.builds(python));
  if (selected.length === 0) return [allowed.includes(USUAL_PYTHON) ? USUAL_PYTHON : (allowed[0] ?? USUAL_PYTHON)];
  // The first wheel for the stable ABI serves every later Python too.
  const last = stableAbiFrom ? selected.findIndex((python) => admits(`>=${stableAbiFrom}`, python)) : -1;
  return last < 0 ? selected : selected.slice(0, last + 1);
}

function torchRequirements({ requirements, buildRequirements }: Package): string[] {
  const own = [...buildRequirements, ...requirements].filter((each) => requires([each], 'torch') && /[<>=]/.test(each));
  return own.length > 0 ? [...new Set(own)] : ['torch'];
}

/** Whether the requirements admit some release of torch from after CUDA 12, or else some release from before. */
function admitsTorch(requirements: readonly string[], afterCuda12: boolean): boolean {
  const ranges = requirements.map((each) => each.replace(/;.*/, '').replace(/^[^<>=!~]*|[()]/g, ''));
  // If a range admits any release on one side, it admits one at or just above an end of the range or of that side.
  const ends = ['2.0', FIRST_TORCH_AFTER_CUDA_12, ...(ranges.join().match(/\d+(?:\.\d+)*(?:\+\w+)?/g) ?? [])];
  return [...ends, ...ends.map((end) => `${end.replace(/\+.*/, '')}.1`)]
    .filter((version) => admits(`>=${FIRST_TORCH_AFTER_CUDA_12}`, version) === afterCuda12)
    .some((version) => ranges.every((range) => admits(range, version)));
}
