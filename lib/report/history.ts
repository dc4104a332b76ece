// The parts of the page that look back: what has changed since a job last passed, and a cell's last results.
import { groupBy } from '../base/collections';
import { type Content, html, type Markup } from '../base/markup';
import type { JobSummary } from '../run/summary';
import type { PastResult } from '../run/triage/records';
import { type ChangeLine, historyOf, sharedChanges, sharersOf, sinceHeading } from './changes';
import { code, fold, section } from './markup';
import { utcTime } from './words';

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
