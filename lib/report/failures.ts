// The parts of a red run's page: why each cell failed, what has changed, and all that is known of each.
import { groupBy } from '../base/collections';
import { type Content, html, type Markup } from '../base/markup';
import { oneLine } from '../base/text';
import type { JobSummary } from '../run/summary';
import { whatChanged } from './history';
import { jobDetails } from './job-details';
import { logUrl, type StoreLinks } from './logs';
import { type Anchors, code, fold, foldedList, section, sign } from './markup';
import { buildUrl, reasonOf } from './words';

/** With more failures than this, only the first starts unfolded. */
const MAX_OPEN_FAILURES = 3;
const MAX_OPEN_CELLS = 3;
const MAX_CHARACTERS = { reason: 300, test: 160 };

/** What the page begins with. A single failure's details begin with its reason, so it needs no list of reasons. */
export function failures(failed: readonly JobSummary[], anchors: Anchors, links: StoreLinks): Content {
  if (failed.length === 0) return undefined;
  const body = failed.length === 1 ? details(failed, anchors, links) : reasons(failed, anchors, links);
  return [section('Failures', body), whatChanged(failed)];
}

/** The details that `failures` leaves for later. */
export function eachFailure(failed: readonly JobSummary[], anchors: Anchors, links: StoreLinks): Content {
  return failed.length > 1 && section('Each failed job', details(failed, anchors, links));
}

function details(failed: readonly JobSummary[], anchors: Anchors, links: StoreLinks): Markup {
  const open = failed.length > MAX_OPEN_FAILURES ? 1 : failed.length;
  return foldedList(failed.map((job, nth) => jobDetails(job, anchors(job), links, nth < open)));
}

/** Each reason once, under the cells that failed for it. */
function reasons(failed: readonly JobSummary[], anchors: Anchors, links: StoreLinks): Markup {
  const alike = groupBy(failed, (job) => why(job).text);
  const items = Array.from(alike.values(), (jobs) => {
    const cells = jobs.map((job) => cell(job, anchors, links));
    return html`<li class="failed">${sign('failed')}<div>${fold(cells, MAX_OPEN_CELLS)}${why(jobs[0] as JobSummary)}</div></li>`;
  });
  return html`<ul class="card reasons">${items}</ul>`;
}

function cell(job: JobSummary, anchors: Anchors, links: StoreLinks): Markup {
  // An attempt that was lost stored no log, but its build may show why.
  const url = logUrl(job.result, links) ?? buildUrl(job);
  return html`<div class="cell"><a href="#${anchors(job)}"><b>${job.id}</b></a>${job.optional && html`<small>optional</small>`}${url && html`<a href="${url}" aria-label="Whole log of ${job.id}">Whole log</a>`}</div>`;
}

/** The reason, and the first line of what the first failed test said. */
function why(job: JobSummary): Markup {
  const reason = oneLine(reasonOf(job), MAX_CHARACTERS.reason);
  const [{ name = '', message = '' } = {}] = job.result?.tests?.failures ?? [];
  const parts = [reason.includes(name) ? '' : name, message.trim().split('\n', 1)[0] ?? ''];
  const test = parts.flatMap((part) => oneLine(part, MAX_CHARACTERS.test) || []).join(': ');
  return html`<p>${job.failure && html`<span class="tag">${job.failure.code}</span> `}${reason}</p>${test && html`<p>${code(test)}</p>`}`;
}
