// The image, Python and torch with which a first pipeline builds a package.
import { satisfies, validRange } from '@renovatebot/pep440';
import { requires } from './project-files';
import type { Package } from './python-project';

export interface Toolchain {
  /** Undefined for a build on the machine itself. */
  readonly image?: string;
  /** Empty for whichever Python the machine has. */
  readonly pythons: readonly string[];
  /** The requirement that the build and the tests share. */
  readonly torch?: string;
}

// CUDA 12, since 13 needs a newer driver than many machines have.
const CUDA_IMAGE = 'quay.io/manylinux_cuda/manylinux_2_28_x86_64_cuda12_9';
/** The image in which PyTorch builds this release for PyPI. It has all the CUDA headers that torch's own include. */
const TORCH = { image: 'pytorch/manylinux2_28-builder:cuda12.8', version: '2.10.0' };
export const MANYLINUX_IMAGE = 'quay.io/pypa/manylinux_2_28_x86_64';

const PYTHONS = ['3.10', '3.11', '3.12', '3.13', '3.14'];
const USUAL_PYTHON = '3.12';

export function chooseToolchain(own: Package): Toolchain {
  const { native, cibuildwheel, framework } = own;
  if (!native) return { pythons: [] };
  const withTorch = native.linksTorch || (native.cuda !== undefined && framework === 'torch');
  const torch = withTorch ? torchRequirement(own) : undefined;
  const bringsToolkit = cibuildwheel && (!cibuildwheel.isPlainImage || /cuda/i.test(cibuildwheel.build.setup.join()));
  const image = native.cuda && !bringsToolkit ? (withTorch ? TORCH.image : CUDA_IMAGE) : cibuildwheel?.image;
  return { image, pythons: image ? pythonsOf(own) : [], torch };
}

function pythonsOf({ requiresPython = '', cibuildwheel, isStableAbi }: Package): string[] {
  // A high patch number stands for the newest release of each version.
  const allowed = PYTHONS.filter((python) => admits(requiresPython, `${python}.99`));
  const selected = allowed.filter((python) => cibuildwheel?.builds(python));
  if (selected.length > 0) return isStableAbi ? selected.slice(0, 1) : selected;
  return [allowed.includes(USUAL_PYTHON) ? USUAL_PYTHON : (allowed[0] ?? USUAL_PYTHON)];
}

function torchRequirement({ requirements, buildRequirements }: Package): string {
  const own = [...buildRequirements, ...requirements].filter((requirement) => requires([requirement], 'torch'));
  const refusing = own.find((requirement) => !admits(requirement.replace(/^[^<>=!~]*|;.*/g, ''), TORCH.version));
  return refusing ?? `torch==${TORCH.version}`;
}

function admits(range: string, version: string): boolean {
  return !validRange(range) || satisfies(version, range);
}
