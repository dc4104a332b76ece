// The part of the page that plots each benchmark over the channel's releases.
import { type Content, html, type Markup } from '../base/markup';
import { count } from '../base/text';
import { shortTime } from '../base/units';
import { changeInPercent, slowdownOf, slowest } from '../run/speed/judge';
import type { Benchmark, Speed } from '../run/speed/records';
import type { JobSummary, RunSummary } from '../run/summary';
import { code, foldedList, section } from './markup';

const MAX_OPEN = 3;
const [WIDTH, HEIGHT, MARGIN] = [240, 40, 5];
/** A plot spans at least this share of its highest figure, so that noise does not look like a cliff. */
const LEAST_SPAN = 0.25;

interface Point {
  readonly label: string;
  readonly seconds: number | null;
}

/** A table for each cell that measured something, the one that has slowed most first. */
export function speedSection({ jobs }: RunSummary): Content {
  const cells = jobs
    .flatMap((job) => {
      const speed = job.result?.speed;
      const [worst] = slowest(speed?.benchmarks ?? []);
      return speed && worst ? { job, speed, worst } : [];
    })
    .sort((a, b) => Number(!!b.worst.slow) - Number(!!a.worst.slow) || slowdownOf(b.worst) - slowdownOf(a.worst));
  const tables = cells.map(({ job, speed, worst }, index) => {
    const isOpen = cells.length <= MAX_OPEN || (worst.slow && index < MAX_OPEN);
    return html`<details class="speed ${toneOf(job, worst)}"${isOpen && html` open`}>
      <summary><b>${job.id}</b> <small>${count(speed.benchmarks.length, 'benchmark')} on ${speed.hardware}</small> <span class="change">${worst.baseline !== undefined && `${changeInPercent(worst)} at worst`}</span></summary>
      ${cellTable(job, speed)}</details>`;
  });
  return cells.length > 0 && section('Speed', foldedList(tables), 'lower is faster');
}

function cellTable(job: JobSummary, { benchmarks, baseline, maxSlowdown }: Speed): Markup {
  const { releases = [], series } = job.speedHistory ?? {};
  const past = new Map(series?.map(({ name, seconds }) => [name, seconds]));
  const shown = slowest(benchmarks).filter(({ name }) => !series || past.has(name));
  const rows = shown.map((benchmark) => {
    const { name, seconds } = benchmark;
    const points = releases.map((label, index) => ({ label, seconds: past.get(name)?.[index] ?? null }));
    const limit = benchmark.baseline && maxSlowdown && benchmark.baseline * (1 + maxSlowdown / 100);
    return html`<tr class="${toneOf(job, benchmark)}"><th scope="row">${code(name)}</th><td>${plot([...points, { label: 'this run', seconds }], limit)}</td><td>${shortTime(seconds)}</td><td class="change">${baseline && (benchmark.baseline === undefined ? 'new' : changeInPercent(benchmark))}</td></tr>`;
  });
  const notes = [
    baseline &&
      `The change is since release ${baseline.release}. The dashed line is the limit, ${maxSlowdown}% above that.`,
    benchmarks.length > shown.length &&
      `${benchmarks.length - shown.length} more are listed by "gpu-wheels status --json".`,
  ].filter(Boolean);
  const span = releases.length > 0 ? `${count(releases.length, 'release')}, then this run` : 'This run';
  return html`<table><thead><tr><th>Benchmark</th><th>${span}</th><th>Median</th><th>${baseline && 'Change'}</th></tr></thead><tbody>${rows}</tbody></table>${notes.length > 0 && html`<p><small>${notes.join(' ')}</small></p>`}`;
}

function toneOf({ status }: JobSummary, { slow }: Benchmark): string {
  return !slow ? 'skipped' : status === 'failed' ? 'failed' : 'flaky';
}

/** The last point is this run's. A release that lacks the benchmark keeps its place, so that a table's plots line up. */
function plot(points: readonly Point[], limit: number | undefined): Markup {
  const known = points.flatMap(({ label, seconds }, index) => (seconds === null ? [] : { label, seconds, index }));
  const times = known.map(({ seconds }) => seconds);
  const [low, high] = [Math.min(...times), Math.max(...times, limit ?? 0)];
  const span = Math.max(high - low, high * LEAST_SPAN);
  const x = (index: number): number =>
    Math.round(WIDTH - MARGIN - ((points.length - 1 - index) * (WIDTH - 2 * MARGIN)) / Math.max(1, points.length - 1));
  const y = (seconds: number): string =>
    (HEIGHT / 2 - ((seconds - (low + high) / 2) * (HEIGHT - 2 * MARGIN)) / span).toFixed(1);
  const dots = known.map(
    ({ label, seconds, index }) =>
      html`<circle cx="${x(index)}" cy="${y(seconds)}" r="2"><title>${label}: ${shortTime(seconds)}</title></circle>`,
  );
  const line = known.map(({ index, seconds }) => `${x(index)},${y(seconds)}`).join(' ');
  const label = `${count(known.length, 'figure')}, from ${shortTime(low)} to ${shortTime(Math.max(...times))}`;
  return html`<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${label}">${limit !== undefined && html`<path d="M0 ${y(limit)}H${WIDTH}"/>`}<polyline points="${line}"/>${dots}</svg>`;
}
