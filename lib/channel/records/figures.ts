// What a release's record keeps of a test's benchmarks, for later runs to compare theirs with.
import * as z from 'zod';

/** `seconds` is the median time of one call. */
export const Figure = z.object({ name: z.string(), seconds: z.number().positive() });
export type Figure = z.infer<typeof Figure>;

export const Figures = z.object({
  /** The model of the GPU or, for a job without one, of the processor. */
  hardware: z.string(),
  benchmarks: z.array(Figure),
});
export type Figures = z.infer<typeof Figures>;
