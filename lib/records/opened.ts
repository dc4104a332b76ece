// What a source holds, and what of that an attempt opened. Both are blobs of JSON.

import * as z from 'zod';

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
