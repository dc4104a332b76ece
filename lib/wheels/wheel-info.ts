import * as z from 'zod';

export const Sha256 = z.string().regex(/^[0-9a-f]{64}$/);

/** What an index needs to know of a wheel that passed its checks. */
export const WheelInfo = z.object({
  filename: z.string(),
  sha256: Sha256,
  size: z.int(),
  /** Normalised as in PEP 503. */
  project: z.string(),
  version: z.string(),
  requiresPython: z.string().optional(),
  /** The wheel's METADATA file, which is served beside it. */
  metadata: z.object({ sha256: Sha256, size: z.int() }),
});
export type WheelInfo = z.infer<typeof WheelInfo>;
