// The speed gate's rule. A runner applies it to an attempt, and a run to a pass that it finds in the cache.
import { count, firstOf } from '../../base/text';
import { shortTime } from '../../base/units';
import type { Figure, Figures } from '../../channel/records/figures';
import type { Failure, JobWarning } from '../records';
import type { Benchmark, Gate, Speed } from './records';

export interface Judgement {
  readonly speed?: Speed;
  readonly failure?: Failure;
  readonly warnings: JobWarning[];
}

/** The codes of all the warnings that `judgeSpeed` gives. */
export const SPEED_WARNINGS = ['no-baseline', 'benchmark-missing', 'slowdown-accepted'] as const;

const MOST_NAMED = 3;

const NO_FIGURES =
  'The job has "maxSlowdown", and it measured nothing. Use pytest-benchmark, which is off under xdist and ' +
  '--benchmark-disable, or run a Google Benchmark program with --benchmark_out="$BENCHMARK_DIR/NAME.json".';

export function judgeSpeed(measured: Figures | undefined, gate: Gate): Judgement {
  if (!measured) return { failure: { code: 'no-benchmarks', message: NO_FIGURES }, warnings: [] };
  const { hardware } = measured;
  const { maxSlowdown } = gate;
  const baseline = gate.baselines.find((one) => one.hardware === hardware);
  const earlier = secondsByName(gate.earlier?.hardware === hardware ? gate.earlier : undefined);
  const before = secondsByName(baseline);
  const benchmarks = measured.benchmarks.map(({ name, seconds: now }): Benchmark => {
    // Noise only ever adds time, so a benchmark is slow only if the better of two attempts is.
    const figure = { name, seconds: Math.min(now, earlier.get(name) ?? now), baseline: before.get(name) };
    return { ...figure, slow: slowdownOf(figure) > maxSlowdown || undefined };
  });

  const warnings: JobWarning[] = [];
  const warn = (code: (typeof SPEED_WARNINGS)[number], message: string) => warnings.push({ code, message });
  if (!baseline) {
    warn('no-baseline', `There is no baseline: no recent release has this job's figures on ${hardware}.`);
    return { speed: { hardware, benchmarks, maxSlowdown }, warnings };
  }
  const { release, runId } = baseline;
  const speed = { hardware, benchmarks, maxSlowdown, baseline: { release, runId } };
  for (const { name } of benchmarks) before.delete(name);
  if (before.size > 0) {
    const names = firstOf([...before.keys()], MOST_NAMED);
    warn('benchmark-missing', `Release ${release} has figures that this run did not measure: ${names}.`);
  }

  const slow = slowest(benchmarks).filter(({ slow }) => slow);
  if (slow.length === 0) return { speed, warnings };
  const which = `${count(slow.length, 'benchmark')} slowed by more than ${maxSlowdown}% since release ${release}`;
  const what = `${which}${earlier.size > 0 ? ', in two attempts' : ''}: ${firstOf(slow.map(describeSlowdown), MOST_NAMED)}.`;
  if (gate.accepted) {
    warn('slowdown-accepted', `${what} The run's input accepts that.`);
    return { speed, warnings };
  }
  const message = `${what} Find the cause with "gpu-wheels bisect", or rerun with --accept-slowdown.`;
  return { speed, warnings, failure: { code: 'slowdown', message } };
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

export function secondsByName(figures?: { readonly benchmarks: readonly Figure[] }): Map<string, number> {
  return new Map(figures?.benchmarks.map(({ name, seconds }) => [name, seconds]));
}
