// What an attempt is told of its compiler cache, and what it tells. A pack is an archive of sccache's entries.

import * as z from 'zod';
import { Digest } from '../base/digest';

export const CompilerCacheOrder = z.object({
  /** What to start from. Any of them may have expired. */
  packs: z.array(Digest),
  /** Names the job's folder on its machine. A compiler's input holds paths, so cells share only if this is equal. */
  folder: z.string(),
  /** The packs are all from other cells of this run, so the attempt shows what it gains by waiting for those. */
  borrowed: z.boolean().optional(),
});
export type CompilerCacheOrder = z.infer<typeof CompilerCacheOrder>;

const Tally = z.object({ compiled: z.int().min(0), reused: z.int().min(0) });

export const CompilerUse = z.object({
  /** A kernel is one CUDA file for one architecture. */
  kernels: Tally,
  /** Object files and Rust crates, with the host's half of each CUDA file. */
  objects: Tally,
  /** What the compilers took for all that was not in the cache. */
  compiledSeconds: z.number().min(0),
  /** What they had taken for all that was. */
  savedSeconds: z.number().min(0),
  pack: Digest.optional(),
});
export type CompilerUse = z.infer<typeof CompilerUse>;
