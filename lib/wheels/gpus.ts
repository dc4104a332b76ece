import { groupBy } from '../base/collections';

export interface Gpu {
  /** The last word of the name that `nvidia-smi` gives, more or less: `A10G`. */
  readonly name: string;
  /** NVIDIA's compute capability, such as `8.6`. */
  readonly capability: string;
  /** The families of EC2 instances that have it. */
  readonly families: readonly string[];
}

/** The GPUs that AWS rents out, oldest first. */
export const GPUS: readonly Gpu[] = [
  { name: 'V100', capability: '7.0', families: ['p3', 'p3dn'] },
  { name: 'T4', capability: '7.5', families: ['g4dn'] },
  { name: 'T4G', capability: '7.5', families: ['g5g'] },
  { name: 'A100', capability: '8.0', families: ['p4d', 'p4de'] },
  { name: 'A10G', capability: '8.6', families: ['g5'] },
  { name: 'L4', capability: '8.9', families: ['g6', 'g6f', 'gr6', 'gr6f'] },
  { name: 'L40S', capability: '8.9', families: ['g6e'] },
  { name: 'H100', capability: '9.0', families: ['p5'] },
  { name: 'H200', capability: '9.0', families: ['p5e', 'p5en'] },
  { name: 'B200', capability: '10.0', families: ['p6-b200'] },
  { name: 'GB200', capability: '10.0', families: ['p6e-gb200'] },
  { name: 'B300', capability: '10.3', families: ['p6-b300'] },
  { name: 'RTX PRO 4500', capability: '12.0', families: ['g7'] },
  { name: 'RTX PRO 6000', capability: '12.0', families: ['g7e'] },
];

/** Those with one capability run the same code, so tables list them together. */
export const GPU_GROUPS = Array.from(
  groupBy(GPUS, ({ capability }) => capability),
  ([capability, gpus]) => {
    const names = gpus.map(({ name }) => name);
    return { capability, names, name: names.join(', ') };
  },
);

/** What code is compiled for, in nvcc's words: `sm_86` is a cubin (machine code) and `compute_86` is PTX. */
export interface Target {
  readonly kind: 'sm' | 'compute';
  /** Ten times the major number of the capability, plus the minor one. */
  readonly sm: number;
  /** `a` ties the code to that very capability, and `f` to its family. */
  readonly suffix: '' | 'a' | 'f';
}

export function formatTarget({ kind, sm, suffix }: Target): string {
  return `${kind}_${sm}${suffix}`;
}

export function parseTarget(text: string): Target | undefined {
  const [, kind, sm, suffix] = /^(sm|compute)_(\d+)([af]?)$/.exec(text) ?? [];
  return kind ? ({ kind, sm: Number(sm), suffix } as Target) : undefined;
}

/** One item of `cudaArchs`: a cubin for the capability, and perhaps PTX too. */
export interface CudaArch extends Omit<Target, 'kind'> {
  readonly ptx: boolean;
}

/** Reads PyTorch's spelling, in any letter case: `8.6`, `9.0a`, `12.0f`, `9.0+PTX`. */
export function parseCudaArch(text: string): CudaArch | undefined {
  const [, major, minor, suffix, ptx] = /^([1-9]\d?)\.(\d)([af]?)(\+ptx)?$/.exec(text.trim().toLowerCase()) ?? [];
  return major ? ({ sm: Number(`${major}${minor}`), suffix, ptx: ptx !== undefined } as CudaArch) : undefined;
}

export function formatCudaArch({ sm, suffix, ptx }: CudaArch): string {
  return `${Math.floor(sm / 10)}.${sm % 10}${suffix}${ptx ? '+PTX' : ''}`;
}

/** The variables by which PyTorch's and CMake's builds learn of `cudaArchs`, whose items must all be valid. */
export function cudaArchVariables(cudaArchs: readonly string[]): Record<string, string> {
  const archs = cudaArchs.flatMap((text) => parseCudaArch(text) ?? []);
  return {
    TORCH_CUDA_ARCH_LIST: archs.map(formatCudaArch).join(';'),
    // To CMake, a bare number means the cubin and its PTX.
    CUDAARCHS: archs.map(({ sm, suffix, ptx }) => `${sm}${suffix}${ptx ? '' : '-real'}`).join(';'),
    FORCE_CUDA: '1',
  };
}
