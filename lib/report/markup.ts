// The pieces that the report is built from, and those that look back: what has changed, and a cell's last results.

import { groupBy } from '../base/collections';
import { type Content, html, type Markup } from '../base/markup';
import type { JobSummary, PastResult } from '../records/summary';
import { type ChangeLine, historyOf, sharedChanges, sharersOf, sinceHeading } from './changes';
import { utcTime } from './words';

export function section(title: string, body: Content, aside?: string): Markup {
  return html`<section><h2>${title}${aside && html` <small>${aside}</small>`}</h2>${body}</section>`;
}

/** With more rows than this, a list would push all that follows it out of sight. */
const MAX_ROWS = 8;

export function foldedList(rows: readonly Markup[]): Markup {
  return html`<div class="card list">${fold(rows, MAX_ROWS)}</div>`;
}

/** Shows the first `open` items, and hides the rest behind their count. `total` also counts items that are not given. */
export function fold(items: readonly Markup[], open: number, total = items.length): Content {
  if (total <= open) return items;
  const unlisted = total > items.length && html`<small>And ${total - items.length} more.</small>`;
  return html`${items.slice(0, open)}<details class="more"><summary>${total - open} more</summary>${items.slice(open)}${unlisted}</details>`;
}

/** Leaves out the facts that have no value. */
export function facts(pairs: readonly (readonly [string, Content])[]): Markup {
  return html`<dl class="facts">${pairs.map(([name, value]) => value && html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`;
}

export const code = (text: string | undefined): Content => text && html`<code>${text}</code>`;

/** The block may scroll, so `tabindex` lets the keyboard reach it. */
export const preformatted = (text: string): Markup => html`<pre tabindex="0"><code>${text}</code></pre>`;

/** Gives a job's anchor in the page. Anchors are numbered, so that no text of the user's ends up in a URL. */
export type Anchors = (job: JobSummary) => string;

const SIGNS = { passed: '✓', failed: '✕', cached: '↺', skipped: '–', running: '▸', waiting: '…', flaky: '!' };

export const toneOf = (job: JobSummary): keyof typeof SIGNS => (job.flaky ? 'flaky' : job.status);

/** A symbol for a status, so that colour is not the only sign of it. */
export const sign = (tone: keyof typeof SIGNS): Markup => html`<i class="sign" aria-hidden="true">${SIGNS[tone]}</i>`;

export const warning = (text: string): Markup =>
  html`<p class="warning flaky">${sign('flaky')}<span>${text}</span></p>`;

/** With more lines of one kind than this, the rest start folded. */
const MAX_OPEN = 5;
/** Hundreds of cells may each have hundreds of changes. `--json` has them all. */
const MAX_LISTED = 40;

/** With more groups of changes than this, the rest start folded. */
const MAX_OPEN_GROUPS = 4;

export function whatChanged(failed: readonly JobSummary[]): Content {
  const groups = sharedChanges(failed).map((shared) => {
    const kinds = Array.from(
      groupBy(shared.lines, ({ kind }) => kind),
      ([kind, same]) =>
        html`<dt>${kind}</dt><dd>${fold(same.slice(0, MAX_LISTED).map(changeLine), MAX_OPEN, same.length)}</dd>`,
    );
    return html`<div class="since"><h3>${failed.length > 1 && html`<b>${sharersOf(shared)}.</b> `}${sinceHeading(shared)}</h3>${kinds.length > 0 && html`<dl class="facts">${kinds}</dl>`}${shared.remark && html`<p>${shared.remark}</p>`}</div>`;
  });
  return (
    groups.length > 0 && section('What changed', html`<div class="card list">${fold(groups, MAX_OPEN_GROUPS)}</div>`)
  );
}

function changeLine({ name, text, details, total }: ChangeLine): Markup {
  const items = details.slice(0, MAX_LISTED).map((detail) => html`<div>${code(detail)}</div>`);
  return html`<div><b>${name}</b> ${text}${total > 0 && html`<div class="within">${fold(items, MAX_OPEN, total)}</div>`}</div>`;
}

const TONES: Record<PastResult['status'], string> = {
  passed: 'passed',
  flaky: 'flaky',
  failed: 'failed',
  lost: 'skipped',
};

/** A bar for each result, oldest first. Both its height and its colour show the status. A single result gets no bar. */
export function strip({ history = [] }: JobSummary, { dated = false } = {}): Content {
  if (history.length < 2) return undefined;
  const bars = history.map(({ status, startedAt, runId }) =>
    dated
      ? html`<i class="${TONES[status]}" title="${status}, ${utcTime(startedAt)}, run ${runId}"></i>`
      : html`<i class="${TONES[status]}"></i>`,
  );
  return html`<span class="strip" role="img" aria-label="The last ${history.length} results: ${historyOf(history)}">${bars}</span>`;
}
