// Which NVIDIA driver a wheel needs. A driver is named by the CUDA version that `nvidia-smi` shows for it.
// The wheel needs the newest of these: the first driver for its major version of CUDA, the first that can unpack its
// kernels, the first that knows its PTX if the GPU needs JIT, and the first that knows the GPU.
import { groupBy } from '../../base/collections';
import { parseCudaArch } from '../gpus';
import { bestSupport, librarySupport } from '../runs-on';
import type { AuditSummary, CudaBuild } from '../wheel-info';
import type { Library } from './library';
import { compareDotted } from './manylinux';
import { cudaMajorOf } from './providers';

/** The first driver branch of each CUDA version. */
const BRANCHES: Record<string, number> = {
  '8.0': 367,
  '9.0': 384,
  '9.1': 390,
  '9.2': 396,
  '10.0': 410,
  '10.1': 418,
  '10.2': 440,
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
  70: '9.0',
  75: '10.0',
  80: '11.0',
  86: '11.1',
  89: '11.8',
  90: '11.8',
  100: '12.8',
  103: '12.9',
  120: '12.8',
  121: '12.9',
};
/** The CUDA version that brought each version of PTX, before the two were numbered in step. */
const OLD_PTX: Record<number, string> = { 60: '9.0', 61: '9.1', 62: '9.2', 63: '10.0', 64: '10.1', 65: '10.2' };
/** From this major version on, a cubin runs on every driver of its major version. */
const FIRST_WITH_ONE_FLOOR = 11;
/** As in `libbitsandbytes_cuda128.so`, or in a folder `cu12`. */
const CUDA_IN_PATH = /(?<![a-z])cu(da)?[-_.]?\d{2,}([._]\d(?!\d))?/gi;

/** The first driver that has a CUDA version, if we know it: 550 for `12.4`. */
export function driverBranch(cuda: string): number | undefined {
  return BRANCHES[cuda];
}

/** `550 (CUDA 12.4)`, or only the CUDA version if it is newer than any that we know the driver of. */
export function driverText(cuda: string): string {
  const branch = driverBranch(cuda);
  return branch ? `${branch} (CUDA ${cuda})` : `one for CUDA ${cuda}`;
}

type Audited = Pick<AuditSummary, 'cudaLibraries' | 'kernels' | 'driverCuda' | 'jitCuda'> | undefined;

/** The oldest driver for an audited wheel on a capability such as `8.6`. Undefined if none of its code runs there. */
export function driverNeeded(audit: Audited, capability: string): string | undefined {
  // A record without `cudaLibraries` has one pair of floors for all of its libraries.
  const libraries = audit?.cudaLibraries ?? [[{ ...audit, kernels: audit?.kernels?.flat() ?? [] }]];
  return floorOf(libraries, parseCudaArch(capability)?.sm);
}

/** The oldest driver for a wheel's libraries, on the GPU of `gpuSm` if that is given. */
export function lowestDriver(libraries: readonly Library[], gpuSm?: number): string | undefined {
  return floorOf(cudaLibrariesOf(libraries), gpuSm);
}

/** Each distinct library that uses CUDA, as its builds. Files whose paths differ only in a CUDA version are one library. */
export function cudaLibrariesOf(libraries: readonly Library[]): CudaBuild[][] {
  const named = groupBy(libraries, ({ path }) => path.replace(CUDA_IN_PATH, '*'));
  const all = Array.from(named.values(), (same) => distinct(same.flatMap((library) => buildOf(library) ?? [])));
  return distinct(all.filter(({ length }) => length > 0));
}

/** Libraries of different major versions of CUDA are taken for alternatives too, so those of the oldest decide. */
function floorOf(libraries: readonly (readonly CudaBuild[])[], gpuSm: number | undefined): string | undefined {
  const needs = libraries.flatMap((builds) => floorOfLibrary(builds, gpuSm) ?? []).sort(compareDotted);
  const own = needs.findLast((cuda) => majorOf(cuda) === majorOf(needs[0] ?? ''));
  return own && newest([own, FIRST_FOR_GPU[gpuSm ?? 0]]);
}

/** The lowest floor among the builds that serve the GPU best. */
function floorOfLibrary(builds: readonly CudaBuild[], gpuSm: number | undefined): string | undefined {
  const withKernels = builds.filter(({ kernels }) => kernels.length > 0);
  if (gpuSm === undefined || withKernels.length === 0) return oldest(builds.map(({ driverCuda }) => driverCuda));
  const support = bestSupport(withKernels, gpuSm);
  if (support === 'no') return undefined;
  const needsJit = ({ kernels }: CudaBuild) => kernels.some((unit) => librarySupport([unit], gpuSm) === 'jit');
  const usable = withKernels.filter(({ kernels }) => librarySupport(kernels, gpuSm) === support);
  return oldest(usable.map((build) => (needsJit(build) && build.jitCuda) || build.driverCuda));
}

function buildOf({ needed, cuda }: Library): CudaBuild | undefined {
  const ofPtx = cuda?.ptxVersion === undefined ? undefined : cudaOfPtx(cuda.ptxVersion);
  const linked = needed.map((name) => cudaMajorOf(name) && /\.so\.(\d+(\.\d+)?)/.exec(name)?.[1]);
  const toolkits = [...linked, cuda?.toolkit, ofPtx].flatMap((version) => (version ? String(version) : []));
  const driverCuda = newest([
    ...toolkits.map((version) =>
      majorOf(version) < FIRST_WITH_ONE_FLOOR && version.includes('.') ? version : `${majorOf(version)}.0`,
    ),
    cuda?.usesZstd ? FIRST_WITH_ZSTD : undefined,
    cuda?.cubins.length === 0 ? ofPtx : undefined,
  ]);
  if (!driverCuda && !cuda?.kernels.length) return undefined;
  // PTX needs a driver that knows its version of the language.
  const jitCuda = newest([driverCuda, ofPtx]);
  return { kernels: [...(cuda?.kernels ?? [])], driverCuda, ...(jitCuda !== driverCuda && { jitCuda }) };
}

/** PTX 7.n came with CUDA 11.n, and so on, except that CUDA 12.6 brought no new version. */
function cudaOfPtx(version: number): string {
  if (version < 70) return OLD_PTX[version] ?? '8.0';
  const [major, minor] = [Math.floor(version / 10) + 4, version % 10];
  return `${major}.${major === 12 && minor >= 6 ? minor + 1 : minor}`;
}

const majorOf = (cuda: string): number => Number.parseInt(cuda, 10);
const inOrder = (versions: readonly (string | undefined)[]) => versions.flatMap((one) => one ?? []).sort(compareDotted);
const oldest = (versions: readonly (string | undefined)[]) => inOrder(versions)[0];
const newest = (versions: readonly (string | undefined)[]) => inOrder(versions).at(-1);
const distinct = <Item>(items: Item[]): Item[] => [...new Map(items.map((one) => [JSON.stringify(one), one])).values()];
