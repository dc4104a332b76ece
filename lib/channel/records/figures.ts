// What a release's record keeps of a test's benchmarks, for later runs to compare theirs with.
import * as z from 'zod';

export const Figure = z.object({
  /** If several files of a job have the same name, it is followed by its file: `BM_gemm (fp16.json)`. */
  name: z.string(),
  /** The median time of one call. */
  seconds: z.number().positive(),
  /** The file that it was read from, or the call of pytest that measured it. */
  file: z.string().optional(),
  /** It was too slow, and its run accepted that. Faster figures from before it count no longer. */
  accepted: z.boolean().optional(),
});
export type Figure = z.infer<typeof Figure>;

export const Figures = z.object({
  /** The model of the GPU or, for a job without one, of the processor. */
  hardware: z.string(),
  /** The run that measured them. A cached pass brings the same figures to several releases. */
  measuredIn: z.string().optional(),
  benchmarks: z.array(Figure),
});
export type Figures = z.infer<typeof Figures>;
