// Whether the GPU code is what the job declared, and the same throughout.

import { error, listed, warning } from '../finding-codes';
import { formatCudaArch, formatTarget, GPUS, parseCudaArch } from '../gpus';
import { isDriverLibrary, toolkitPart, withoutHash } from '../native/providers';
import { builtFor, librarySupport } from '../runs-on';
import type { Finding } from '../wheel-info';
import type { Subject } from './subject';

/** What a job says about the GPU code of its wheels. */
export interface CudaExpectations {
  readonly cudaArchs?: readonly string[];
  /** The variant index that they go to. */
  readonly index?: string;
  readonly label?: string;
}

const NAMES_CUDA = /(^|[^a-z])cu(da)?[-_.]?\d/i;
const LOOSE_GPU_CODE = /\.(cubin|fatbin|ptx|ltoir)$/;
export const LEFT_OUT =
  'Builds often leave their CUDA code out when they find no nvcc or no GPU. Look for that in the log, and for ' +
  'torch.cuda.is_available() in setup.py.';

/** `job` is all the wheels of the job, since a pure Python wheel may come with another wheel that holds the kernels. */
export function checkKernels(subject: Subject, job: readonly Subject[], expectations: CudaExpectations): Finding[] {
  return [
    ...checkPresence(job, expectations),
    ...checkArchs(subject, expectations.cudaArchs ?? []),
    ...checkLibraries(subject),
  ];
}

function* checkPresence(job: readonly Subject[], { cudaArchs, index, label }: CudaExpectations): Iterable<Finding> {
  const mayHaveKernels = ({ native, paths, isIncomplete }: Subject): boolean =>
    isIncomplete || native.some(({ cuda }) => cuda) || paths.some((path) => LOOSE_GPU_CODE.test(path));
  if (job.some(mayHaveKernels)) return;
  if (cudaArchs?.length) {
    yield error('no-kernels', `cudaArchs declares ${listed(cudaArchs)}, but the wheel holds no CUDA code. ${LEFT_OUT}`);
    return;
  }
  // A wheel of Python alone may be in a CUDA's index for the sake of the wheels that it requires.
  const isFrontEnd = job.every(({ native, requirements }) => native.length === 0 && requirements.length > 0);
  const variant = (isFrontEnd ? [label] : [index, label]).find((name) => name !== undefined && NAMES_CUDA.test(name));
  if (variant === undefined || job.some(usesCuda)) return;
  yield error('no-kernels', `The wheel is published as ${variant}, but it holds no CUDA code. ${LEFT_OUT}`);
}

/** A wheel can be made for one CUDA and have no kernels: it may compile them as it runs, or call other libraries. */
function usesCuda({ native, paths, requirements }: Subject): boolean {
  return (
    native.some(({ needed }) => needed.some((name) => toolkitPart(name) || isDriverLibrary(name))) ||
    requirements.some(({ project }) => /^(nvidia|cuda|cupy)-|-cu\d+$|^triton$/.test(project)) ||
    paths.some((path) => path.endsWith('.cuh'))
  );
}

function* checkArchs({ native, isIncomplete }: Subject, cudaArchs: readonly string[]): Iterable<Finding> {
  const withCode = native.filter(({ cuda }) => cuda);
  // A bundled cuBLAS has every architecture, which says nothing of the project's own kernels.
  const own = withCode.filter(({ path }) => !toolkitPart(path.replace(/.*\//, '')) && withoutHash(path) === path);
  const judged = own.length > 0 ? own : withCode;
  if (judged.length === 0 || isIncomplete) return;
  const held = (kind: 'cubins' | 'ptx') => new Set(judged.flatMap(({ cuda }) => cuda?.[kind] ?? []));
  const [cubins, ptx] = [held('cubins'), held('ptx')];
  const missing = cudaArchs
    .flatMap((text) => parseCudaArch(text) ?? [])
    .flatMap((arch) => {
      // Builds add `a` or `f` by themselves where their kernels need it, and that serves the GPU as well.
      const names = (['a', 'f', arch.suffix] as const).map((suffix) =>
        formatTarget({ kind: 'sm', sm: arch.sm, suffix: arch.suffix || suffix }),
      );
      if (!names.some((name) => cubins.has(name))) return formatCudaArch(arch);
      return arch.ptx && !names.some((name) => ptx.has(name))
        ? `the PTX of ${formatCudaArch({ ...arch, ptx: false })}`
        : [];
    });
  if (missing.length === 0) return;
  const kernels = [[...cubins], [...ptx].map((name) => name.replace('sm', 'compute'))];
  const message =
    `The wheel lacks ${listed(missing)}, which cudaArchs declares: it is built for ${builtFor({ kernels }).join(', ')}. ` +
    'Make the build follow $TORCH_CUDA_ARCH_LIST or $CUDAARCHS in place of a list of its own, or correct cudaArchs.';
  yield error('missing-cuda-arch', message, judged[0]?.path);
}

function* checkLibraries({ native }: Subject): Iterable<Finding> {
  for (const { path, cuda } of native) {
    if (!cuda) continue;
    const partly = GPUS.map(({ capability }) => capability).filter(
      (capability) => librarySupport(cuda.kernels, Math.round(10 * Number(capability))) === 'partly',
    );
    if (partly.length > 0) {
      const message =
        `Only some of the kernels of ${path} run on compute capability ${listed(partly)}, because its source files were ` +
        'compiled for different GPUs. Give them all the same architectures, unless the code chooses kernels by GPU.';
      yield warning('uneven-kernels', message, path);
    }
    if (cuda.isDebug) {
      const message = `Kernels of ${path} were compiled with -G, which makes them many times slower. Use -lineinfo for a release.`;
      yield warning('debug-kernels', message, path);
    }
  }
}
