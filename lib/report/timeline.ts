import { groupBy } from '../base/collections';
import { html, type Markup } from '../base/markup';
import { duration } from '../base/units';
import type { JobSummary } from '../run/summary';

/** With more attempts than this, the cells of a matrix share a row. */
const MAX_ROWS = 30;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400];

/** One attempt at a job, in seconds. */
interface Span {
  readonly job: JobSummary;
  readonly start: number;
  readonly end: number;
  readonly failed: boolean;
}

/** When each attempt ran, or nothing if none has ended. */
export function timeline(jobs: readonly JobSummary[]): Markup | undefined {
  const spans = jobs.flatMap(spansOf).sort((a, b) => a.start - b.start);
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

function spansOf(job: JobSummary): Span[] {
  return job.attempts.flatMap(({ result }) => {
    if (!result) return [];
    const start = Date.parse(result.startedAt) / 1000;
    return [{ job, start, end: start + result.seconds, failed: result.failure !== undefined }];
  });
}

/** Spreads spans, given in order of their start, over as few lanes as keep them from overlapping. */
function intoLanes(spans: readonly Span[]): Span[][] {
  const lanes: Span[][] = [];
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
