// What a source holds, and what of that an attempt opened. Both are blobs of JSON.

import * as z from 'zod';
import { Digest } from '../base/digest';

/**
 * A source's files, links and folders, without what lies in `.git`. `shape` is what a job can learn of one without
 * opening it, `content` is a file's hash, and `variables` are the names in it that `COMMIT_VARIABLES` matches.
 */
export const SourceFiles = z.array(
  z.object({
    path: z.string(),
    shape: z.string(),
    content: z.string().optional(),
    variables: z.array(z.string()).optional(),
  }),
);
export type SourceFiles = z.infer<typeof SourceFiles>;

/** The variables that tell a job of a commit. No watcher sees one being read, so it counts wherever it is named. */
export const COMMIT_VARIABLES = /(?<![A-Z\d_])(?:[A-Z\d_]*_COMMIT(?:_PATH)?|SOURCE_DATE_EPOCH)(?![A-Z\d_])/g;

/** By source. One that is absent could not be watched, and counts whole. */
export const Opened = z.record(
  z.string(),
  z.object({
    /** Those that were opened, moved, changed or removed. */
    files: z.array(z.string()),
    /** What was read from `.git`: only what the commit decides, or the tags too. */
    git: z.enum(['commit', 'tags']).optional(),
  }),
);
export type Opened = z.infer<typeof Opened>;

export function isInGit(path: string): boolean {
  return /(?:^|\/)\.git(?:\/|$)/.test(path);
}

// What an attempt is told of its compiler cache, and what it tells. A pack is an archive of sccache's entries.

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
