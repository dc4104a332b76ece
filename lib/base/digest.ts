// Apart from hash.ts, so that a command that only hashes files does not load zod.
import * as z from 'zod';

export const Sha256 = z.string().regex(/^[0-9a-f]{64}$/);

/** What names some bytes, wherever they are kept. */
export const Digest = z.object({ sha256: Sha256, size: z.int() });
export type Digest = z.infer<typeof Digest>;
