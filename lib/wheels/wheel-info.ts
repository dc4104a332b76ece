import * as z from 'zod';
import { Digest, Sha256 } from '../base/digest';

export const Finding = z.object({
  severity: z.enum(['error', 'warning']),
  /** One of `FINDING_CODES`, or a code of a later release. */
  code: z.string(),
  /** What is wrong, and then what to do about it. */
  message: z.string(),
  /** The file in the wheel that it is about. */
  path: z.string().optional(),
});
export type Finding = z.infer<typeof Finding>;

/** One file of a library that uses CUDA. Its members mean what those of `AuditSummary` do for a whole wheel. */
export const CudaBuild = z.object({
  kernels: z.array(z.string()),
  driverCuda: z.string().optional(),
  jitCuda: z.string().optional(),
});
export type CudaBuild = z.infer<typeof CudaBuild>;

/** The part of an audit that travels with a wheel. What does not apply is left out, so most pure wheels have `{}`. */
export const AuditSummary = z.object({
  /** The oldest manylinux tag that the symbols allow. */
  platformTag: z.string().optional(),
  /** The targets of each distinct CUDA library. Read it through `runsOn` and `builtFor`. */
  kernels: z.array(z.array(z.string())).optional(),
  /** The oldest CUDA version, such as `12.4`, that `nvidia-smi` may show on a machine that runs the wheel. */
  driverCuda: z.string().optional(),
  /** Like `driverCuda`, for a GPU that must compile the wheel's PTX. Set only if it is newer than `driverCuda`. */
  jitCuda: z.string().optional(),
  /** For each CUDA library, the builds of which the wheel loads one. Read it through `runsOn` and `driverNeeded`. */
  cudaLibraries: z.array(z.array(CudaBuild)).optional(),
  /** Which of torch's binary interfaces it uses: `stable`, `cxx11`, `pre-cxx11`, or `c++` where that does not show. */
  torchAbi: z.string().optional(),
  /** The version of the torch that built it, such as `2.8.0+cu128`, where a wheel job saw that. */
  torch: z.string().optional(),
  /** At most one for each code, and none that was allowed. */
  findings: z.array(Finding).optional(),
  /** The codes that its job or command allowed. */
  allowed: z.array(z.string()).optional(),
  /** Those of `allowed` that let an error pass. Earlier releases stored only `allowed`. */
  accepted: z.array(z.string()).optional(),
});
export type AuditSummary = z.infer<typeof AuditSummary>;

/** What an index needs to know of a wheel that passed its checks, or of an sdist. */
export const WheelInfo = z.object({
  filename: z.string(),
  ...Digest.shape,
  /** Normalised as in PEP 503. */
  project: z.string(),
  version: z.string(),
  requiresPython: z.string().optional(),
  /** The wheel's METADATA file, which is served beside it, or the sdist's PKG-INFO. */
  metadata: Digest,
  /** A short hash of its `Requires-Dist` lines, which all files of a version should share. */
  requiresDigest: z.string().optional(),
  /** For an sdist, a hash of the files that it took from its source. What its build generated does not count. */
  sourceDigest: Sha256.optional(),
  /** Absent from what version 0.1.0 stored. */
  audit: AuditSummary.optional(),
});
export type WheelInfo = z.infer<typeof WheelInfo>;

/** What one test job did with one wheel that it installed. Extensions are named by their paths in the wheel. */
export const WheelUse = z.object({
  /** Whether any Python process of the job's command loaded a module of the wheel. */
  imported: z.boolean(),
  /** The compiled extensions that such a process loaded. */
  loaded: z.array(z.string()),
  /** The compiled extensions that none did. */
  neverLoaded: z.array(z.string()),
  /** False for a wheel that holds only libraries, programs or data, which a test can use without importing anything. */
  importable: z.boolean().optional(),
  /** Whether an extension module was among `loaded`. Absent if the wheel has none, or the record does not say. */
  extensionLoaded: z.boolean().optional(),
  /** The job had no GPU, and the import or an extension failed for want of the GPU's driver. */
  lackedDriver: z.boolean().optional(),
});
export type WheelUse = z.infer<typeof WheelUse>;

/** Why a test that passed shows too little of a wheel, if it does. */
export function shortfallOf(use: WheelUse): 'never-imported' | 'extension-untested' | undefined {
  if (!use.imported && use.importable !== false) return 'never-imported';
  return use.extensionLoaded === false ? 'extension-untested' : undefined;
}

/** What several tests did with one wheel between them: an extension was never loaded if none of them loaded it. */
export function combineUse(uses: readonly WheelUse[]): WheelUse {
  const loaded = new Set(uses.flatMap((use) => use.loaded));
  const neverLoaded = new Set(uses.flatMap((use) => use.neverLoaded).filter((path) => !loaded.has(path)));
  return {
    imported: uses.some((use) => use.imported),
    loaded: [...loaded].sort(),
    neverLoaded: [...neverLoaded].sort(),
  };
}
