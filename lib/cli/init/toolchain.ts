// The image, Python, CUDA toolkit and framework with which a first pipeline builds and tests a package.
import { admits } from '../../wheels';
import type { CudaBuild } from './native-build';
import { requires } from './project-files';
import type { Package } from './python-project';

export interface Toolchain {
  /** Undefined for a build on the machine itself. */
  readonly image?: string;
  /** Empty for whichever Python the machine has. */
  readonly pythons: readonly string[];
  /** Lines of shell that install a CUDA toolkit, where neither the image nor the project brings one. */
  readonly setup: readonly string[];
  /** The requirement for torch, which the build and the tests share. */
  readonly torch?: string;
  /** The requirement that lets JAX use a GPU. Without it, JAX from PyPI runs on the CPU. */
  readonly jax?: string;
}

/** A CUDA toolkit, and the releases on PyPI that go with it. torch refuses to compile with another major version. */
const CUDA_IN_IMAGE = {
  // CUDA 12, since 13 needs a newer driver than many machines have.
  image: 'quay.io/manylinux_cuda/manylinux_2_28_x86_64_cuda12_9',
  // PyTorch builds this release in this image, which has all the CUDA headers that torch's own include.
  torchImage: 'pytorch/manylinux2_28-builder:cuda12.8',
  torch: '2.10.0',
  jax: 'jax[cuda12]',
};
/** PyPI has the whole compiler only from CUDA 13 on. This release of torch requires this very toolkit. */
const CUDA_FROM_PYPI = { toolkit: '13.0.2', torch: '2.11.0', jax: 'jax[cuda13]' };
export const MANYLINUX_IMAGE = 'quay.io/pypa/manylinux_2_28_x86_64';

const PYTHONS = ['3.10', '3.11', '3.12', '3.13', '3.14'];
const USUAL_PYTHON = '3.12';

export function chooseToolchain(own: Package, mayUseImage: boolean): Toolchain {
  const { native, cibuildwheel, framework } = own;
  if (!native) return { pythons: [], setup: [] };
  const { cuda, linksTorch } = native;
  const needsToolkit = cuda !== undefined && !cuda.bringsCompiler;
  const releases = mayUseImage && !cuda?.bringsCompiler ? CUDA_IN_IMAGE : CUDA_FROM_PYPI;
  const torch = linksTorch || (cuda && framework === 'torch') ? torchRequirement(own, releases.torch) : undefined;
  const jax = cuda && framework === 'jax' ? releases.jax : undefined;
  if (!mayUseImage) return { pythons: [], setup: needsToolkit ? toolkitFromPypi(cuda) : [], torch, jax };

  const hasToolkit = cibuildwheel && (!cibuildwheel.isPlainImage || /cuda/i.test(cibuildwheel.build.setup.join()));
  const cudaImage = torch ? CUDA_IN_IMAGE.torchImage : CUDA_IN_IMAGE.image;
  const image = needsToolkit && !hasToolkit ? cudaImage : cibuildwheel?.image;
  return { image, pythons: image ? pythonsOf(own) : [], setup: [], torch, jax };
}

function toolkitFromPypi({ libraries }: CudaBuild): string[] {
  const parts = ['nvcc', 'crt', 'nvvm', 'cccl', 'cudart', ...libraries];
  return [
    "# NVIDIA's compiler, from PyPI. It is CUDA 13, so the wheel's users need driver 580 or later.",
    '# Remove these lines to use a toolkit that the machine has, such as CUDA 12.',
    `pip install "cuda-toolkit[${parts.join(',')}]==${CUDA_FROM_PYPI.toolkit}"`,
    `export CUDA_HOME=$(python -c 'import nvidia.cu13; print(*nvidia.cu13.__path__)')`,
    'export PATH="$CUDA_HOME/bin:$PATH"',
    "# NVIDIA's packages lack the symbolic links that the linker looks for, so add them.",
    'ln -s lib "$CUDA_HOME/lib64"',
    'for library in "$CUDA_HOME"/lib/*.so.*; do ln -sf "$library" "${library%.so.*}.so"; done',
  ];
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

function torchRequirement({ requirements, buildRequirements }: Package, version: string): string {
  const own = [...buildRequirements, ...requirements].filter((requirement) => requires([requirement], 'torch'));
  const refusing = own.find((requirement) => !admits(requirement.replace(/^[^<>=!~]*|;.*/g, ''), version));
  return refusing ?? `torch==${version}`;
}
