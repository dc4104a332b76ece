// What a test's benchmarks measured, what they are compared with, and how they are judged.

import * as z from 'zod';
import { count, firstOf, shortTime } from '../base/text';
import { Figure, Figures } from '../channel/records/evidence';
import type { Failure, JobWarning } from './codes';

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

type Named = Pick<Figure, 'name' | 'file'>;

/** The name of a benchmark that shares its own with one in another file. */
export const nameWithFile = (name: string, file: string): string => `${name} (${file})`;

/** The name that the benchmark's program gave it. */
export function ownName({ name, file = '' }: Named): string {
  const suffix = nameWithFile('', file);
  return name.endsWith(suffix) ? name.slice(0, -suffix.length) : name;
}

/** Finds a benchmark among `figures`. A name that is alone in both runs needs no file, since that may have a date in it. */
export function finderIn<One extends Named>(figures: readonly One[] = []): (wanted: Named) => One | undefined {
  const fullName = (figure: Named): string => nameWithFile(ownName(figure), figure.file ?? '');
  const newestLast = figures.toReversed();
  const byFullName = new Map(newestLast.map((figure) => [fullName(figure), figure]));
  const byName = new Map(newestLast.map((figure) => [figure.name, figure]));
  return (wanted) => byFullName.get(fullName(wanted)) ?? byName.get(wanted.name);
}

/** By the speed gate's rule. A runner applies that to an attempt, and a run to a pass that it finds in the cache. */
export interface Judgement {
  readonly speed?: Speed;
  readonly failure?: Failure;
  readonly warnings: JobWarning[];
}

/** The codes of all the warnings that `judgeSpeed` gives. */
export const SPEED_WARNINGS = ['no-baseline', 'benchmark-missing', 'slowdown-accepted', 'speed-not-judged'] as const;

const MOST_NAMED = 3;

const NO_FIGURES =
  'The job has "maxSlowdown", and it measured nothing. Use pytest-benchmark, which is off under xdist and ' +
  '--benchmark-disable, or run a Google Benchmark program with --benchmark_out="$BENCHMARK_DIR/NAME.json".';

const NO_GPU = 'The job has "maxSlowdown", which was not checked, since the job ran without its GPU (--cpu).';

export function judgeSpeed(measured: Figures | undefined, gate: Gate): Judgement {
  const warnings: JobWarning[] = [];
  const warn = (code: (typeof SPEED_WARNINGS)[number], message: string) => warnings.push({ code, message });
  if (gate.lacksGpu) {
    warn('speed-not-judged', NO_GPU);
    return { speed: measured, warnings };
  }
  if (!measured) return { failure: { code: 'no-benchmarks', message: NO_FIGURES }, warnings };
  const { hardware, measuredIn } = measured;
  const { maxSlowdown } = gate;
  const baseline = gate.baselines.find((one) => one.hardware === hardware);
  const isSecond = gate.earlier?.hardware === hardware;
  const earlierOf = finderIn(isSecond ? gate.earlier?.benchmarks : []);
  const standardOf = finderIn(baseline?.benchmarks);
  const benchmarks = measured.benchmarks.map((figure) => {
    // Noise only ever adds time, so a benchmark is slow only if the better of two attempts is.
    const seconds = Math.min(figure.seconds, earlierOf(figure)?.seconds ?? figure.seconds);
    return compare({ name: figure.name, file: figure.file, seconds }, standardOf(figure), gate);
  });

  if (!baseline) {
    warn('no-baseline', `There is no baseline: no recent release has this job's figures on ${hardware}.`);
    return { speed: { hardware, measuredIn, benchmarks, maxSlowdown }, warnings };
  }
  const { release, runId } = baseline;
  const speed = { hardware, measuredIn, benchmarks, maxSlowdown, baseline: { release, runId } };
  const found = new Set(benchmarks.map(standardOf));
  const missing = baseline.benchmarks.filter((one) => !one.since && !found.has(one)).map(({ name }) => name);
  if (missing.length > 0) {
    const names = firstOf(missing, MOST_NAMED);
    warn('benchmark-missing', `Release ${release} has figures that this run did not measure: ${names}.`);
  }

  const slow = slowest(benchmarks).filter(({ slow }) => slow);
  if (slow.length === 0) return { speed, warnings };
  const since = new Set(slow.map(({ since }) => since?.release ?? release));
  const which = `${count(slow.length, 'benchmark')} slowed by more than ${maxSlowdown}% since release ${[...since].slice(0, MOST_NAMED).join(' or ')}`;
  const what = `${which}${isSecond ? ', in two attempts' : ''}: ${firstOf(slow.map(describeSlowdown), MOST_NAMED)}.`;
  if (gate.accepted) {
    warn('slowdown-accepted', `${what} The run's input accepts that.`);
    return { speed, warnings };
  }
  const message = `${what} Find the cause with "gpu-wheels bisect", or rerun with --accept-slowdown.`;
  return { speed, warnings, failure: { code: 'slowdown', message } };
}

/** A benchmark is compared with its newest figure or, if it has drifted too far in smaller steps, with its best. */
function compare(figure: Figure, standard: Standard | undefined, { maxSlowdown, accepted }: Gate): Benchmark {
  const isOver = (baseline?: number): boolean => slowdownOf({ ...figure, baseline }) > maxSlowdown;
  const { seconds: baseline, since, best } = standard ?? {};
  const slow = { slow: true, accepted: accepted || undefined };
  if (isOver(baseline)) return { ...figure, baseline, since, ...slow };
  if (!best || !isOver(best.level)) return { ...figure, baseline, since };
  return { ...figure, baseline: best.seconds, since: { release: best.release, runId: best.runId }, ...slow };
}

/** In percent, without the error of floating point. It is negative if faster, and 0 with no baseline. */
export function slowdownOf({ seconds, baseline = seconds }: Benchmark): number {
  return Math.round((seconds / baseline - 1) * 1e8) / 1e6;
}

/** The one that has slowed most comes first. */
export function slowest(benchmarks: readonly Benchmark[]): Benchmark[] {
  return benchmarks.toSorted((a, b) => slowdownOf(b) - slowdownOf(a));
}

/** `+30.2%` */
export function changeInPercent(benchmark: Benchmark): string {
  const percent = slowdownOf(benchmark);
  return `${percent < 0 ? '−' : '+'}${Math.abs(percent).toFixed(1)}%`;
}

/** `test_sum +30.0% (1.00 ms → 1.30 ms)` */
export function describeSlowdown(benchmark: Benchmark): string {
  const { name, seconds, baseline = seconds } = benchmark;
  return `${name} ${changeInPercent(benchmark)} (${shortTime(baseline)} → ${shortTime(seconds)})`;
}
