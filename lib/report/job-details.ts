import { type Content, html, type Markup } from '../base/markup';
import { duration } from '../base/units';
import type { JobSummary } from '../run/summary';
import { historyOf } from './changes';
import { strip } from './history';
import { logUrl, type StoreLinks } from './logs';
import { code, facts, fold, preformatted, sign, toneOf, warning } from './markup';
import { jobWarnings } from './warnings';
import { buildUrl, gpuUseOf, reasonOf, statusOf, testCounts } from './words';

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
function logLinks({ attempts, result }: JobSummary, links: StoreLinks): Content {
  const results = attempts.length > 1 ? attempts.map((attempt) => attempt.result) : [result];
  const anchors = results.flatMap((one, nth) => {
    const url = logUrl(one, links);
    return url ? html`<a href="${url}">Whole log${results.length > 1 && ` of attempt ${nth + 1}`}</a>` : [];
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
    ['Last results', past && html`${past} ${historyOf(job.history ?? [])}`],
    ['Skipped', lines(tests?.skipReasons?.map(({ reason, count }) => `${count} × ${reason}`))],
    ['Compute', job.kind !== 'prepare' && job.compute],
    ['GPU', gpu && `${gpu.count} × ${gpu.model}, driver ${gpu.driver}${gpu.cuda ? `, CUDA ${gpu.cuda}` : ''}`],
    ['GPU use', gpuUseOf(job)],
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
