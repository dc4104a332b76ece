import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { toolEnvironment } from './installers';

/** NVIDIA's packages on PyPI that make up a toolkit: nvcc with its parts, the runtime, and cuobjdump. */
export const CUDA_PACKAGES = [
  'nvidia-cuda-nvcc==13.0.88',
  'nvidia-cuda-crt==13.0.88',
  'nvidia-nvvm==13.0.88',
  'nvidia-cuda-cccl==13.0.85',
  'nvidia-cuda-runtime==13.0.96',
  'nvidia-cuda-cuobjdump==13.2.51',
];

/**
 * A real CUDA 13 toolkit, which needs no GPU. `home` is what `CUDA_HOME` would be. Its `lib` is not where nvcc looks,
 * and has no `libcudart.so`: link with `-L<lib>`, and for the shared runtime with `-cudart none -l:libcudart.so.13`.
 */
export async function cudaToolkit() {
  const pythonLib = join(await toolEnvironment(...CUDA_PACKAGES), '..', 'lib');
  const home = join(pythonLib, readdirSync(pythonLib)[0], 'site-packages', 'nvidia', 'cu13');
  return { home, lib: join(home, 'lib'), nvcc: join(home, 'bin', 'nvcc'), cuobjdump: join(home, 'bin', 'cuobjdump') };
}
