// Which NVIDIA driver a wheel needs. A driver is named by the CUDA version that `nvidia-smi` shows for it.
import { librarySupport } from '../runs-on';
import type { Library } from './library';
import { compareDotted } from './manylinux';
import { cudaMajorOf } from './providers';

/** The first driver branch of each CUDA version. */
const BRANCHES: Record<string, number> = {
  '11.0': 450,
  '11.1': 455,
  '11.2': 460,
  '11.3': 465,
  '11.4': 470,
  '11.5': 495,
  '11.6': 510,
  '11.7': 515,
  '11.8': 520,
  '12.0': 525,
  '12.1': 530,
  '12.2': 535,
  '12.3': 545,
  '12.4': 550,
  '12.5': 555,
  '12.6': 560,
  '12.7': 565,
  '12.8': 570,
  '12.9': 575,
  '13.0': 580,
  '13.1': 590,
  '13.2': 595,
  '13.3': 610,
};
const FIRST_WITH_ZSTD = '12.4';
/** No driver that is older than a GPU can drive it. */
const FIRST_FOR_GPU: Record<number, string> = {
  86: '11.1',
  89: '11.8',
  90: '11.8',
  100: '12.8',
  103: '12.9',
  120: '12.8',
};

/** The first driver that has a CUDA version, if we know it: 550 for `12.4`. */
export function driverBranch(cuda: string): number | undefined {
  return BRANCHES[cuda];
}

/**
 * The oldest driver for a wheel, on the GPU of `gpuSm` if that is given. Libraries of different major versions of
 * CUDA are alternatives, of which the wheel loads one, so those of the oldest major version decide.
 */
export function lowestDriver(libraries: readonly Library[], gpuSm?: number): string | undefined {
  const needs = libraries.flatMap((library) => driverFor(library, gpuSm) ?? []).sort(compareDotted);
  const own = needs.findLast((cuda) => Number.parseInt(cuda, 10) === Number.parseInt(needs[0] ?? '', 10));
  const first = FIRST_FOR_GPU[gpuSm ?? 0];
  return own && first && compareDotted(first, own) > 0 ? first : own;
}

function driverFor({ needed, cuda }: Library, gpuSm: number | undefined): string | undefined {
  const support = gpuSm !== undefined && cuda?.kernels.length ? librarySupport(cuda.kernels, gpuSm) : undefined;
  if (support === 'no') return undefined;
  const ofPtx = cuda?.ptxVersion === undefined ? undefined : cudaOfPtx(cuda.ptxVersion);
  const majors = [...needed.map(cudaMajorOf), cuda?.toolkit, ofPtx && Number.parseInt(ofPtx, 10)];
  // Cubins run on every driver of their major version. PTX needs one that knows its version of the language.
  const floors = majors.flatMap((major) => (major ? `${major}.0` : []));
  if (cuda?.usesZstd) floors.push(FIRST_WITH_ZSTD);
  if (ofPtx && (support === 'jit' || cuda?.cubins.length === 0)) floors.push(ofPtx);
  return floors.sort(compareDotted).at(-1);
}

/** PTX 7.n came with CUDA 11.n, and so on, except that CUDA 12.6 brought no new version. */
function cudaOfPtx(version: number): string {
  const [major, minor] = [Math.floor(version / 10) + 4, version % 10];
  return `${major}.${major === 12 && minor >= 6 ? minor + 1 : minor}`;
}
