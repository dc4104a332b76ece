// The part of the page that plots each benchmark over the channel's releases.

import { groupBy } from '../base/collections';
import { type Content, html, type Markup } from '../base/markup';
import { count, duration, shortTime } from '../base/text';
import { type Benchmark, changeInPercent, type Speed, slowdownOf, slowest } from '../records/speed';
import type { JobSummary, RunSummary } from '../records/summary';
import { partsOf } from '../records/summary';
import { code, facts, foldedList, section } from './markup';

const MAX_OPEN = 3;
/** In pixels. A plot is as wide as there is room for, so its x coordinates are percentages. */
const [HEIGHT, MARGIN] = [64, 8];
/** A plot spans at least this share of its highest figure, so that noise does not look like a cliff. */
const LEAST_SPAN = 0.25;

interface Point {
  readonly label: string;
  readonly seconds: number | null;
}

/** A list for each cell that measured something, the one that has slowed most first. */
export function speedSection({ jobs }: RunSummary): Content {
  const cells = jobs
    .flatMap((job) => {
      const speed = job.result?.speed;
      const [worst] = slowest(speed?.benchmarks ?? []);
      return speed && worst ? { job, speed, worst } : [];
    })
    .sort((a, b) => Number(!!b.worst.slow) - Number(!!a.worst.slow) || slowdownOf(b.worst) - slowdownOf(a.worst));
  const lists = cells.map(({ job, speed, worst }, index) => {
    const isOpen = cells.length <= MAX_OPEN || (worst.slow && index < MAX_OPEN);
    return html`<details class="speed ${toneOf(job, worst)}"${isOpen && html` open`}>
      <summary><b>${job.id}</b> <small class="hardware">${count(speed.benchmarks.length, 'benchmark')} on ${speed.hardware}</small> <span class="change">${worst.baseline !== undefined && `${changeInPercent(worst)} at worst`}</span></summary>
      ${benchmarkList(job, speed)}</details>`;
  });
  return cells.length > 0 && section('Speed', foldedList(lists), 'median times; lower is faster');
}

function benchmarkList(job: JobSummary, { benchmarks, baseline, maxSlowdown }: Speed): Markup {
  const { releases = [], series } = job.speedHistory ?? {};
  const past = new Map(series?.map(({ name, seconds }) => [name, seconds]));
  const shown = slowest(benchmarks).filter(({ name }) => !series || past.has(name));
  const rows = shown.map((benchmark) => {
    const { name, seconds } = benchmark;
    const points = releases.map((label, index) => ({ label, seconds: past.get(name)?.[index] ?? null }));
    const limit = benchmark.baseline && maxSlowdown && benchmark.baseline * (1 + maxSlowdown / 100);
    const all = [...points, { label: 'this run', seconds }];
    const change = baseline && (benchmark.baseline === undefined ? 'new' : changeInPercent(benchmark));
    return html`<li class="${toneOf(job, benchmark)}"><p class="benchmark">${code(name)} <b>${shortTime(seconds)}</b> <span class="change">${change}</span></p>${benchmark.since && html`<small>This change is since release ${benchmark.since.release}.</small>`}${releases.length > 0 && [plot(all, limit), figures(name, all, limit)]}</li>`;
  });
  const notes = [
    baseline &&
      `The change is since release ${baseline.release}. The dashed line is the limit, ${maxSlowdown}% above that.`,
    benchmarks.length > shown.length &&
      `${benchmarks.length - shown.length} more are listed by "gpu-wheels status --json".`,
  ].filter(Boolean);
  return html`<ul>${rows}</ul>${notes.length > 0 && html`<p><small>${notes.join(' ')}</small></p>`}`;
}

function toneOf({ status }: JobSummary, { slow }: Benchmark): string {
  return !slow ? 'skipped' : status === 'failed' ? 'failed' : 'flaky';
}

/** The last point is this run's. A release that lacks the benchmark keeps its place, so that a cell's plots line up. */
function plot(points: readonly Point[], limit: number | undefined): Markup {
  const known = points.flatMap(({ seconds }, index) => (seconds === null ? [] : { seconds, index }));
  const times = known.map(({ seconds }) => seconds);
  const [low, high] = [Math.min(...times, limit || Infinity), Math.max(...times, limit ?? 0)];
  const span = Math.max(high - low, high * LEAST_SPAN) || 1;
  const bottom = Math.max(0, (low + high - span) / 2);
  const y = (seconds: number): number =>
    Math.round(HEIGHT - MARGIN - ((seconds - bottom) * (HEIGHT - 2 * MARGIN)) / span);
  const places = known.map(({ index, seconds }) => [`${Math.round((100 * index) / (points.length - 1))}%`, y(seconds)]);
  const rule = (kind: string, seconds: number): Markup =>
    html`<line class="${kind}" x2="100%" y1="${y(seconds)}" y2="${y(seconds)}"/>`;
  const scale = [bottom + span, bottom].map((seconds) => [
    rule('scale', seconds),
    html`<text x="-10" y="${y(seconds) + 4}" text-anchor="end">${shortTime(seconds)}</text>`,
  ]);
  const steps = places
    .slice(1)
    .map(([x2, y2], nth) => html`<line x1="${places[nth]?.[0]}" y1="${places[nth]?.[1]}" x2="${x2}" y2="${y2}"/>`);
  const dots = places.map(([cx, cy]) => html`<circle cx="${cx}" cy="${cy}" r="3"/>`);
  const label = `${count(known.length, 'figure')}, from ${shortTime(Math.min(...times))} to ${shortTime(Math.max(...times))}`;
  return html`<div class="plot"><svg height="${HEIGHT}" role="img" aria-label="${label}">${scale}${limit !== undefined && rule('limit', limit)}${steps}${dots}</svg>
    <small><span>${count(points.length - 1, 'release')} ago</span><span>this run</span></small></div>`;
}

/** The plot's figures as text, newest first, for the keyboard, a screen reader and a finger. */
function figures(name: string, points: readonly Point[], limit: number | undefined): Markup {
  const all = [...(limit ? [{ label: 'limit', seconds: limit }] : []), ...points.toReversed()];
  const pairs = all.map(({ label, seconds }) => [label, seconds !== null && shortTime(seconds)] as const);
  return html`<details class="more"><summary aria-label="Figures of ${name}">Figures</summary>${facts(pairs)}</details>`;
}

/** With more attempts than this, the cells of a matrix share a row. */
const MAX_ROWS = 30;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400];

/** One attempt at a job, in seconds. */
interface Bar {
  readonly job: JobSummary;
  readonly start: number;
  readonly end: number;
  readonly failed: boolean;
}

/** When each attempt ran, or nothing if none has ended. */
export function timeline(jobs: readonly JobSummary[]): Markup | undefined {
  const spans = jobs
    .flatMap(partsOf)
    .flatMap(spansOf)
    .sort((a, b) => a.start - b.start);
  const origin = spans[0]?.start;
  if (origin === undefined) return undefined;
  const length = Math.max(1, ...spans.map(({ end }) => end - origin));
  const percent = (seconds: number): string => `${((100 * seconds) / length).toFixed(2)}%`;

  const rows = [...groupBy(spans, ({ job }) => (spans.length > MAX_ROWS ? job.name : job.id))].map(([label, row]) => {
    const lanes = intoLanes(row);
    const bars = lanes.flatMap((lane, index) =>
      lane.map(
        ({ job, start, end, failed }) =>
          html`<i class="bar ${failed ? 'failed' : 'passed'}" title="${job.id}: ${duration(end - start)}" style="left:${percent(start - origin)};width:${percent(end - start)};--lane:${index}"></i>`,
      ),
    );
    const busy = row.reduce((sum, { start, end }) => sum + end - start, 0);
    return html`<li><span class="label">${label}</span><span class="track" style="--lanes:${lanes.length}">${bars}</span><small class="total">${duration(busy)}</small></li>`;
  });

  const step = TICK_SECONDS.find((seconds) => length / seconds <= 6) ?? length;
  const ticks = Array.from(
    { length: Math.floor(length / step) + 1 },
    (_, index) => html`<small style="left:${percent(index * step)}">${tickLabel(index * step)}</small>`,
  );
  return html`<ol class="card timeline" style="--step:${percent(step)}">${rows}<li aria-hidden="true"><span></span><span class="axis">${ticks}</span></li></ol>`;
}

function spansOf(job: JobSummary): Bar[] {
  return job.attempts.flatMap(({ result }) => {
    if (!result) return [];
    const start = Date.parse(result.startedAt) / 1000;
    return [{ job, start, end: start + result.seconds, failed: result.failure !== undefined }];
  });
}

/** Spreads spans, given in order of their start, over as few lanes as keep them from overlapping. */
function intoLanes(spans: readonly Bar[]): Bar[][] {
  const lanes: Bar[][] = [];
  for (const span of spans) {
    const free = lanes.find((lane) => (lane.at(-1)?.end ?? 0) <= span.start);
    if (free) free.push(span);
    else lanes.push([span]);
  }
  return lanes;
}

function tickLabel(seconds: number): string {
  return seconds < 60 ? `${seconds}s` : duration(seconds).replace(/ 0.$/, '');
}
