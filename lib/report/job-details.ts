import { groupBy } from '../base/collections';
import { type Content, html, type Markup } from '../base/markup';
import { duration, oneLine } from '../base/text';
import type { JobSummary } from '../records/summary';
import { historyOf } from './changes';
import {
  type Anchors,
  code,
  facts,
  fold,
  foldedList,
  preformatted,
  section,
  sign,
  strip,
  toneOf,
  warning,
  whatChanged,
} from './markup';
import {
  buildUrl,
  compilerUseOf,
  gpuUseOf,
  jobWarnings,
  logUrl,
  reasonOf,
  type StoreLinks,
  statusOf,
  testCounts,
} from './words';

const MAX_OPEN_TESTS = 3;

/** All that is known of one job. The anchor is inside, since a link to hidden content makes the browser unfold it. */
export function jobDetails(job: JobSummary, anchor: string, links: StoreLinks, open = false): Markup {
  const reason = reasonOf(job);
  // A flaky job's last attempt passed, and what went wrong is in an earlier one.
  const failed = job.flaky ? job.attempts.findLast(({ result }) => result?.failure)?.result : job.result;
  const failures = failed?.tests?.failures ?? [];
  const unlisted = (failed?.tests?.failed ?? 0) - failures.length;
  const tests = failures.map(
    ({ name, message }) => html`<div class="test"><h3>${code(name)}</h3>${message && preformatted(message)}</div>`,
  );
  return html`<details class="job ${toneOf(job)}"${open && html` open`}>
    <summary>${sign(toneOf(job))}<b>${job.id}</b><span class="status">${statusOf(job)}</span><span class="reason">${reason}</span><small>${job.seconds > 0 && duration(job.seconds)}</small></summary>
    <div id="${anchor}">
      ${reason && html`<p class="why">${job.failure && html`<span class="tag">${job.failure.code}</span> `}${reason}</p>`}
      ${logLinks(job, links)}
      ${fold(tests, MAX_OPEN_TESTS)}
      ${unlisted > 0 && html`<p><small>And ${unlisted} more, in the log.</small></p>`}
      ${failed?.logTail && html`<details class="log"${failures.length === 0 && html` open`}><summary>End of the log</summary>${preformatted(failed.logTail)}</details>`}
      ${jobWarnings(job).map(({ message }) => warning(message))}
      ${jobFacts(job)}
    </div>
  </details>`;
}

/** A link for each attempt that stored a log or, for a cached job, for the pass that stands in for it. */
function logLinks({ attempts, result, shards }: JobSummary, links: StoreLinks, of = ''): Content {
  if (shards) return shards.map((shard, nth) => logLinks(shard, links, ` of shard ${nth + 1}`));
  const results = attempts.length > 1 ? attempts.map((attempt) => attempt.result) : [result];
  const anchors = results.flatMap((one, nth) => {
    const url = logUrl(one, links);
    return url ? html`<a href="${url}">Whole log${results.length > 1 && ` of attempt ${nth + 1}`}${of}</a>` : [];
  });
  return anchors.length > 0 && html`<p class="cell">${anchors}</p>`;
}

function jobFacts(job: JobSummary): Markup {
  const { gpu, build, phases = {}, outputs, tests, wheelUse } = job.result ?? {};
  const url = buildUrl(job);
  const past = strip(job, { dated: true });
  const slowPhases = Object.entries(phases).filter(([, seconds]) => seconds >= 0.05);
  return facts([
    ['Tests', testCounts(job)],
    [
      'Shards',
      lines(
        job.shards?.map(
          (shard) =>
            `${shard.id}: ${statusOf(shard)}, ${testCounts(shard) || 'no tests'}, ${duration(shard.result?.seconds ?? 0)}`,
        ),
      ),
    ],
    ['Last results', past && html`${past} ${historyOf(job.history ?? [])}`],
    ['Skipped', lines(tests?.skipReasons?.map(({ reason, count }) => `${count} × ${reason}`))],
    ['Compute', job.kind !== 'prepare' && job.compute],
    ['GPU', gpu && `${gpu.count} × ${gpu.model}, driver ${gpu.driver}${gpu.cuda ? `, CUDA ${gpu.cuda}` : ''}`],
    ['GPU use', gpuUseOf(job)],
    ['Compiler cache', compilerUseOf([job])],
    ['Image', code(job.image)],
    ['Attempts', job.attempts.length > 1 && job.attempts.length],
    ['Phases', slowPhases.map(([phase, seconds]) => `${phase} ${duration(seconds)}`).join(' · ')],
    ['Built', lines(outputs?.wheels.map((wheel) => wheel.filename))],
    ['Installed', lines(outputs?.installed.map((sha256) => `sha256:${sha256}`))],
    ['Imported', lines(wheelUse?.filter(({ imported }) => imported).map(({ filename }) => filename))],
    ['Build', url ? html`<a href="${url}">${build?.id}</a>` : build?.id],
  ]);
}

function lines(texts: readonly string[] = []): Content {
  return texts.length > 0 && texts.map((text) => html`<div>${code(text)}</div>`);
}

/** With more failures than this, only the first starts unfolded. */
const MAX_OPEN_FAILURES = 3;
const MAX_OPEN_CELLS = 3;
const MAX_CHARACTERS = { reason: 300, test: 160 };

/** Why each cell failed, and what has changed. A single failure's details begin with its reason, so it needs no list. */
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
