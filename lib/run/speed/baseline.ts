// What a cell's figures in past releases hold its next ones to.
import type { Figure } from '../../channel/records/figures';
import { slowdownOf } from './judge';
import { finderIn } from './names';
import type { Baseline, Standard } from './records';

/** One benchmark in one release. */
interface Point extends Figure {
  readonly origin: Pick<Baseline, 'release' | 'runId'>;
  readonly measuredIn?: string;
}

/** How many standard deviations of a benchmark's noise are put down to luck. */
const LUCK = 3;
/** How many of the newest figures show what a benchmark usually takes. */
const RECENT = 5;

/** `releases` are of one cell on one kind of hardware, newest first. */
export function baselineOf(releases: readonly Baseline[], maxSlowdown: number): Baseline | undefined {
  const [newest] = releases;
  const benchmarks = seriesOf(releases).map(([head, ...older]): Standard => {
    const { name, file, origin } = head;
    const since = origin.release === newest?.release ? undefined : origin;
    return { name, file, since, ...limitsOf([head, ...older], maxSlowdown) };
  });
  return newest && { hardware: newest.hardware, release: newest.release, runId: newest.runId, benchmarks };
}

/** Each benchmark's measurements, newest first. */
function seriesOf(releases: readonly Baseline[]): [Point, ...Point[]][] {
  const all: [Point, ...Point[]][] = [];
  for (const { benchmarks, release, runId, measuredIn } of releases) {
    const pointOf = (figure: Figure): Point => ({ ...figure, origin: { release, runId }, measuredIn });
    const find = finderIn(benchmarks);
    const unclaimed = new Set(benchmarks);
    for (const series of all) {
      const figure = find(series[0]);
      if (!figure || !unclaimed.delete(figure)) continue;
      const last = series.at(-1);
      const wasCached = last?.seconds === figure.seconds && last.measuredIn === measuredIn;
      if (!wasCached || figure.accepted) series.push(pointOf(figure));
    }
    for (const figure of unclaimed) all.push([pointOf(figure)]);
  }
  return all;
}

function limitsOf(series: readonly [Point, ...Point[]], maxSlowdown: number): Pick<Standard, 'seconds' | 'best'> {
  const [{ seconds: newest }] = series;
  const leeway = Math.exp(LUCK * noiseOf(series));
  const points = sinceAcceptance(series, maxSlowdown);
  const usual = median(points.slice(0, RECENT).map(({ seconds }) => seconds));
  const wasLucky = newest < usual && usual <= newest * Math.min(leeway, 1 + maxSlowdown / 100);

  // One fast night proves little, so a level is the middle one of three figures in a row. The oldest has nothing
  // before it, and is trusted to within half the limit.
  const levels = points.map((point, at) => {
    const [after, before] = [points[at - 1], points[at + 1]];
    const doubted = point.seconds * (1 + maxSlowdown / 200);
    const level = Math.max(point.seconds, Math.min(after?.seconds ?? Infinity, before?.seconds ?? doubted));
    return { ...point.origin, seconds: point.seconds, level: level * leeway };
  });
  const best = levels.reduce((best, one) => (one.level < best.level ? one : best));
  const seconds = wasLucky ? usual : newest;
  return { seconds, best: best.level < seconds ? best : undefined };
}

/** A release that was slower than the limit allows, and was published all the same, counts as accepted too. */
function sinceAcceptance(series: readonly Point[], maxSlowdown: number): readonly Point[] {
  const at = series.findIndex(
    (point, at) => point.accepted || slowdownOf({ ...point, baseline: series[at + 1]?.seconds }) > maxSlowdown,
  );
  return at < 0 ? series : series.slice(0, at + 1);
}

/**
 * The standard deviation of a benchmark's noise, as a share of its time. It comes from how much the steps between
 * releases differ, by their median, so neither a steady drift nor a rare real change counts as noise.
 */
function noiseOf(series: readonly Point[]): number {
  const steps = series.slice(1).map(({ seconds }, at) => Math.log((series[at]?.seconds ?? seconds) / seconds));
  // Noise goes both ways, so there is no sign of it until the benchmark has twice got faster.
  if (steps.filter((step) => step < 0).length < 2) return 0;
  const drift = median(steps);
  // For normal noise, the median of those differences is within 5% of the standard deviation.
  return median(steps.map((step) => Math.abs(step - drift)));
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const [lower = 0, upper = 0] = [Math.floor, Math.ceil].map((round) => sorted[round((sorted.length - 1) / 2)]);
  return (lower + upper) / 2;
}
