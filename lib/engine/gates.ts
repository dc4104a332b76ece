// Gives a job with `maxSlowdown` its gate, and holds a cached pass to that too.

import { groupBy } from '../base/collections';
import type { Channel } from '../channel/channel';
import { type Figure, Figures } from '../channel/records/evidence';
import type { RecentRelease } from '../channel/records/history';
import { type RunContext, workKeys } from '../records/layout';
import type { RunPlan } from '../records/plan';
import { Frozen, type JobResult } from '../records/result';
import {
  type Baseline,
  finderIn,
  type Gate,
  type Judgement,
  judgeSpeed,
  SPEED_WARNINGS,
  type Standard,
  slowdownOf,
} from '../records/speed';
import { readRecord } from '../store/records';
import type { JobState, RunState } from './state';

export class Gates {
  private readonly past: PastFigures;

  constructor(
    private readonly context: RunContext,
    plan: RunPlan,
    channel: Channel | undefined,
  ) {
    this.past = new PastFigures(channel, plan);
  }

  /** The gate of a job's next attempt, if it has one. */
  async of(state: RunState, current: JobState): Promise<Gate | undefined> {
    const gate = await this.choose(state, current);
    const slow = current.attempts.findLast(({ ending }) => ending?.failure === 'slowdown');
    if (!gate || !slow) return gate;
    const frozen = await readRecord(this.context.work, workKeys.frozen(state.addressOf(current, slow.attempt)), Frozen);
    return { ...gate, earlier: frozen?.result.speed };
  }

  private async choose(state: RunState, current: JobState): Promise<Gate | undefined> {
    const { id, gate } = current.job;
    if (!gate) return undefined;
    if (gate.baselines) return { ...gate, baselines: gate.baselines };
    const { maxSlowdown } = gate;
    // Under --cpu, the benchmarks of a GPU job are expected to skip.
    if (current.machine.gpus && !state.usesGpu(current)) return { maxSlowdown, baselines: [], lacksGpu: true };
    const byHardware = groupBy(await this.past.of(id), ({ hardware }) => hardware);
    const baselines = [...byHardware.values()].flatMap((releases) => baselineOf(releases, maxSlowdown) ?? []);
    return { ...gate, baselines };
  }
}

/**
 * A cached pass as this run's gate sees it, since it may have had another baseline, or been accepted. Undefined if it
 * would fail, so that the job is measured again.
 */
export function judgeAgain(pass: JobResult, gate: Gate | undefined): JobResult | undefined {
  if (!gate && !pass.speed) return pass;
  const figures = pass.speed && Figures.parse(pass.speed);
  const { speed, failure, warnings }: Judgement = gate ? judgeSpeed(figures, gate) : { speed: figures, warnings: [] };
  const others = (pass.warnings ?? []).filter(({ code }) => !SPEED_WARNINGS.some((own) => own === code));
  return failure ? undefined : { ...pass, speed, warnings: [...others, ...warnings] };
}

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

/** How many releases back a baseline is looked for, and a plot reaches. */
const RELEASES_READ = 30;

/** The figures in the newest releases of a run's channel. They are read once, and only if some job asks. */
export class PastFigures {
  private byJob?: Promise<Map<string, Baseline[]>>;

  constructor(
    private readonly channel: Channel | undefined,
    private readonly plan: RunPlan,
  ) {}

  /** Newest first. */
  async of(jobId: string): Promise<Baseline[]> {
    this.byJob ??= this.read();
    return (await this.byJob).get(jobId) ?? [];
  }

  private async read(): Promise<Map<string, Baseline[]>> {
    const { graph, pipeline, id } = this.plan;
    const releases = (await this.channel?.recentReleases(RELEASES_READ, graph.channel.newestBaseline)) ?? [];
    const own = releases.filter(({ provenance }) => provenance?.pipeline === pipeline && provenance.runId !== id);
    const jobs = new Set(
      own.flatMap(({ provenance }) => provenance?.tests.filter(({ figures }) => figures).map(({ job }) => job) ?? []),
    );
    return new Map([...jobs].map((job) => [job, figuresOf(job, own)]));
  }
}

/**
 * A wheel may have been yanked for being wrong, and so too fast. The release that brought it therefore counts only if no
 * other does, and never if the job tested nothing else. A yank of a wheel that a release merely kept says nothing of it.
 */
function figuresOf(job: string, newestFirst: readonly RecentRelease[]): Baseline[] {
  const sound: Baseline[] = [];
  const suspect: Baseline[] = [];
  const seen = new Set<string>();
  let isSuspect = false;
  for (const { id: release, provenance, wheels, yanked } of newestFirst.toReversed()) {
    const tested = wheels.filter(({ testedBy }) => testedBy.includes(job));
    const brought = tested.filter(({ sha256 }) => !seen.has(sha256));
    for (const { sha256 } of brought) seen.add(sha256);
    if (brought.length > 0) isSuspect = brought.some((wheel) => yanked.includes(wheel));
    const figures = provenance?.tests.find((test) => test.job === job)?.figures;
    const isWithdrawn = tested.length > 0 && tested.every((wheel) => yanked.includes(wheel));
    if (figures && !isWithdrawn)
      (isSuspect ? suspect : sound).unshift({ ...figures, release, runId: provenance.runId });
  }
  const kindsOfHardware = new Set(sound.map(({ hardware }) => hardware));
  return [...sound, ...suspect.filter(({ hardware }) => !kindsOfHardware.has(hardware))];
}
