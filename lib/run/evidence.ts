import * as z from 'zod';

/** What the runner saw of an attempt while it ran. */
export const JobEvidence = z.object({
  /** The sums of the JUnit files, and the first few failures. */
  tests: z
    .object({
      passed: z.int(),
      failed: z.int(),
      skipped: z.int(),
      failures: z.array(z.object({ name: z.string(), message: z.string() })),
    })
    .optional(),
  gpu: z.object({ model: z.string(), count: z.int(), driver: z.string(), cuda: z.string().optional() }).optional(),
});
