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
