import * as z from 'zod';
import { Accepted } from '../channel/records/evidence';
import { WheelUse } from '../wheels/use';
import { Sha256 } from '../wheels/wheel-info';

/** What the runner saw of an attempt while it ran. */
export const JobEvidence = z.object({
  /** How many tests ended in each way, and the first few failures. */
  tests: z
    .object({
      passed: z.int(),
      failed: z.int(),
      skipped: z.int(),
      failures: z.array(z.object({ name: z.string(), message: z.string() })),
      /** The few commonest reasons for a skip, commonest first. */
      skipReasons: z.array(z.object({ reason: z.string(), count: z.int() })).optional(),
    })
    .optional(),
  /** In a probe, how the command ended each time that it was run again. */
  repeats: z.array(z.enum(['passes', 'fails'])).optional(),
  gpu: z
    .object({
      model: z.string(),
      count: z.int(),
      driver: z.string(),
      cuda: z.string().optional(),
      capability: z.string().optional(),
    })
    .optional(),
  /** What `nvidia-smi` showed of the job's GPUs while the command ran. Absent if it showed nothing. */
  gpuUse: z
    .object({
      used: z.boolean(),
      /** The most memory in use on one GPU, beyond what was in use before the command. */
      peakMemoryMiB: z.number().optional(),
      /** The highest utilisation of one GPU, from 0 to 100. */
      peakUtilisation: z.number().optional(),
    })
    .optional(),
  /** For a test, what its command did with each wheel that it installed. */
  wheelUse: z.array(WheelUse.extend({ sha256: Sha256, filename: z.string() })).optional(),
  /** What would have failed the attempt, had its `allow` not listed the code. */
  accepted: z.array(Accepted).optional(),
});
export type JobEvidence = z.infer<typeof JobEvidence>;
