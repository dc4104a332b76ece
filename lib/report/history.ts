// The parts of the page that look back: what has changed since a job last passed, and a cell's last results.
import { type Content, html, type Markup } from '../base/markup';
import type { JobSummary } from '../run/summary';
import type { PastResult } from '../run/triage/records';
import { type ChangeLine, changeLines, historyOf, sinceHeading, sinceRemark } from './changes';
import { code, fold } from './markup';
import { utcTime } from './words';

/** With more lines of one kind than this, the rest start folded. */
const MAX_OPEN = 5;
/** Hundreds of cells may each have hundreds of changes. `--json` has them all. */
const MAX_LISTED = 40;

export function sinceLastPass(job: JobSummary): Content {
  const since = job.sinceLastPass;
  if (!since) return undefined;
  const lines = changeLines(job);
  const kinds = [...new Set(lines.map(({ kind }) => kind))].map((kind) => {
    const same = lines.filter((line) => line.kind === kind);
    return html`<dt>${kind}</dt><dd>${fold(same.slice(0, MAX_LISTED).map(changeLine), MAX_OPEN, same.length)}</dd>`;
  });
  const remark = sinceRemark(since);
  return html`<div class="since"><h3>${sinceHeading(since)}</h3>${kinds.length > 0 && html`<dl class="facts">${kinds}</dl>`}${remark && html`<p>${remark}</p>`}</div>`;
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
