import { type Content, html, type Markup } from '../base/markup';
import type { JobSummary } from '../run/summary';

export function section(title: string, body: Content, aside?: string): Markup {
  return html`<section><h2>${title}${aside && html` <small>${aside}</small>`}</h2>${body}</section>`;
}

/** With more rows than this, a list would push all that follows it out of sight. */
const MAX_ROWS = 8;

export function foldedList(rows: readonly Markup[]): Markup {
  const rest = rows.slice(MAX_ROWS);
  const folded = rest.length > 0 && html`<details class="more"><summary>${rest.length} more</summary>${rest}</details>`;
  return html`<div class="card list">${rows.slice(0, MAX_ROWS)}${folded}</div>`;
}

/** Leaves out the facts that have no value. */
export function facts(pairs: readonly (readonly [string, Content])[]): Markup {
  return html`<dl class="facts">${pairs.map(([name, value]) => value && html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`;
}

export const code = (text: string | undefined): Content => text && html`<code>${text}</code>`;

/** It may scroll, so the keyboard has to reach it. */
export const preformatted = (text: string): Markup => html`<pre tabindex="0"><code>${text}</code></pre>`;

/** Ids are numbers, so that no text of the user's ends up in an address. */
export type Anchors = (job: JobSummary) => string;

const SIGNS = { passed: '✓', failed: '✕', cached: '↺', skipped: '–', running: '▸', waiting: '…', flaky: '!' };

export const toneOf = (job: JobSummary): keyof typeof SIGNS => (job.flaky ? 'flaky' : job.status);

/** Says by its shape what the colour says. */
export const sign = (tone: keyof typeof SIGNS): Markup => html`<i class="sign" aria-hidden="true">${SIGNS[tone]}</i>`;

export const warning = (text: string): Markup =>
  html`<p class="warning flaky">${sign('flaky')}<span>${text}</span></p>`;
