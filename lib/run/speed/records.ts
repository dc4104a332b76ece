// What a test's benchmarks measured, and what they are compared with.
import * as z from 'zod';
import { Figure, Figures } from '../../channel/records/figures';

const Origin = z.object({ release: z.string(), runId: z.string() });

/** What one benchmark is held to. */
export const Standard = Figure.extend({
  /** Where the figure is from, if the newest release lacks this benchmark. */
  since: Origin.optional(),
  /** Its best figure of late. A time that is more than `maxSlowdown` over `level` has drifted too far from it. */
  best: Origin.extend({ seconds: z.number(), level: z.number() }).optional(),
});
export type Standard = z.infer<typeof Standard>;

/** What one cell is held to on one kind of hardware. `release` is the newest that has figures of it. */
export const Baseline = Figures.extend({ ...Origin.shape, benchmarks: z.array(Standard) });
export type Baseline = z.infer<typeof Baseline>;

/** What a task with `maxSlowdown` is judged by. */
export const Gate = z.object({
  /** In percent. */
  maxSlowdown: z.number(),
  /** One for each kind of hardware, since only the attempt finds out which it has. */
  baselines: z.array(Baseline),
  /** The run's input accepts a slowdown. */
  accepted: z.boolean().optional(),
  /** The job is meant for a GPU and runs without one, so its figures are not judged. */
  lacksGpu: z.boolean().optional(),
  /** What the attempt before this one measured, if that was too slow. */
  earlier: Figures.optional(),
});
export type Gate = z.infer<typeof Gate>;

export const Benchmark = Figure.extend({
  /** Its seconds in the baseline. */
  baseline: z.number().optional(),
  /** Where `baseline` is from, if not from the job's baseline. */
  since: Origin.optional(),
  /** It is slower than `maxSlowdown` allows. */
  slow: z.boolean().optional(),
});
export type Benchmark = z.infer<typeof Benchmark>;

/** In a result: an attempt's figures and, under a gate, how they compare. */
export const Speed = Figures.extend({
  benchmarks: z.array(Benchmark),
  maxSlowdown: z.number().optional(),
  baseline: Origin.optional(),
});
export type Speed = z.infer<typeof Speed>;

/** In a summary: what a cell's benchmarks measured in earlier releases, on the same hardware. */
export const SpeedHistory = z.object({
  /** Oldest first. */
  releases: z.array(z.string()),
  /** The benchmarks that the report plots, each with a figure or null for each release. */
  series: z.array(z.object({ name: z.string(), seconds: z.array(z.number().nullable()) })),
});
export type SpeedHistory = z.infer<typeof SpeedHistory>;
