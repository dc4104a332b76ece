import { type Content, html, type Markup } from '../base/markup';
import type { JobSummary } from '../run/summary';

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
