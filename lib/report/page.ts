import { groupBy } from '../base/collections';
import { type Content, html, Markup } from '../base/markup';
import palette from '../base/palette.css';
import { duration, fileSize } from '../base/text';
import { torchAdvices } from '../channel/install/lines';
import { wheelFacts } from '../channel/records/evidence';
import type { RunSummary } from '../records/summary';
import { GPU_GROUPS } from '../wheels/gpus';
import { driverNeeded, driverText } from '../wheels/native/driver';
import type { WheelInfo } from '../wheels/wheel-info';
import { speedSection, timeline } from './charts';
import chartsCss from './charts.css';
import gpuMatrixCss from './gpu-matrix.css';
import { gpuMatrix, grid } from './grid';
import gridCss from './grid.css';
import { eachFailure, failures, jobDetails } from './job-details';
import jobDetailsCss from './job-details.css';
import { type Anchors, code, facts, fold, foldedList, preformatted, section, sign, warning } from './markup';
import pageCss from './page.css';
import {
  compilerLines,
  costLabel,
  dollars,
  elapsedSeconds,
  failedJobs,
  fromRunFolder,
  releaseLine,
  type StoreLinks,
  tally,
  unpriced,
  utcTime,
  VERDICTS,
  warningsOf,
} from './words';

const MAX_OPEN_WARNINGS = 5;

/** The run as one page that has no script and loads nothing. */
export function renderHtml(summary: RunSummary, links: StoreLinks = fromRunFolder): string {
  const ordinals = new Map(summary.jobs.map((job, index) => [job, index]));
  const anchors: Anchors = (job) => `job-${ordinals.get(job)}`;
  const failed = failedJobs(summary);
  const others = summary.jobs.filter((job) => job.status !== 'failed');
  const otherDetails = foldedList(others.map((job) => jobDetails(job, anchors(job), links)));
  const spans = timeline(summary.jobs);

  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${summary.pipeline} ${VERDICTS[summary.status]} &middot; ${summary.id}</title>
<style>${new Markup(palette + pageCss + gridCss + gpuMatrixCss + jobDetailsCss + chartsCss)}</style>
</head>
<body>
${verdict(summary)}
<main>
${failures(failed, anchors, links)}
${warnings(summary)}
${summary.jobs.length > 0 && section('Jobs', grid(summary.jobs, anchors), tally(summary.jobs))}
${eachFailure(failed, anchors, links)}
${gpuMatrix(wheelsOf(summary), summary.jobs, anchors)}
${speedSection(summary)}
${spans && section('Timeline', spans)}
${wheels(summary)}
${inputs(summary)}
${others.length > 0 && section(failed.length > 0 ? 'The other jobs' : 'Each job', otherDetails)}
</main>
</body>
</html>
`.text;
}

function verdict(summary: RunSummary): Markup {
  const { status, usage } = summary;
  const tone = status === 'stopped' ? 'skipped' : status === 'timed-out' ? 'failed' : status;
  const elapsed = elapsedSeconds(summary);
  const figures: [string, Content][] = [
    ['Duration', elapsed === undefined ? '…' : duration(elapsed)],
    ['Wheels published', summary.nothingNew ? 0 : summary.published.length],
    ['GPU minutes', usage.gpuMinutes],
    ['Saved by the cache', html`${usage.savedGpuMinutes} <small>GPU min</small>`],
    [costLabel(summary), html`${dollars(summary)}${unpriced(summary) && html` <small>${unpriced(summary)}</small>`}`],
  ];
  return html`<header class="${tone}">
    <h1>${sign(tone)}<span>${summary.pipeline} <em>${VERDICTS[status]}</em></span></h1>
    ${summary.reason && html`<p class="lead">${summary.reason}</p>`}
    ${summary.nothingNew && html`<p class="lead">${releaseLine(summary)}.</p>`}
    <p class="meta">Run ${code(summary.id)} &middot; ${utcTime(summary.startedAt)} &middot; channel ${summary.channel} &middot; ${summary.host === 'aws' ? 'on AWS' : 'local'}</p>
    ${compilerLines(summary).map((line) => html`<p class="meta">${line}</p>`)}
    <dl class="figures">${figures.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>
  </header>`;
}

function warnings(summary: RunSummary): Content {
  const all = warningsOf(summary).map(warning);
  return all.length > 0 && section('Warnings', html`<div class="card">${fold(all, MAX_OPEN_WARNINGS)}</div>`);
}

/** Each wheel that the run built or published, once. */
function wheelsOf({ jobs, published }: RunSummary): RunSummary['published'] {
  const built = jobs.flatMap((job) => job.result?.outputs.wheels ?? []);
  return [...new Map([...built, ...published].map((wheel) => [wheel.sha256, wheel])).values()];
}

function wheels(summary: RunSummary): Content {
  const published = new Set(summary.published.map((wheel) => wheel.sha256));
  const rows = wheelsOf(summary).map((wheel) => {
    const { filename, sha256, size } = wheel;
    const withheld = summary.withheld.find((other) => other.filename === filename);
    const fate = published.has(sha256) ? 'published' : withheld ? 'withheld' : 'not published';
    const tone = published.has(sha256) ? 'passed' : withheld ? 'flaky' : 'skipped';
    return html`<li class="${tone}"><div><b>${filename}</b> <span class="tag">${fate}</span> <small>${fileSize(size)}</small></div>
      ${withheld && html`<div>${withheld.reason}</div>`}<small>${code(`sha256:${sha256}`)}</small>
      ${facts([...wheelFacts(wheel), ...auditFacts(wheel)])}</li>`;
  });
  const body = html`<div class="card"><ul class="wheels">${rows}</ul>${torchAdvices(summary.published).map((advice) => html`<p>${advice}</p>`)}${summary.install?.map(preformatted)}</div>`;
  return rows.length > 0 && section('Wheels', body, summary.releaseId && `release ${summary.releaseId}`);
}

function auditFacts({ audit }: WheelInfo): [string, Content][] {
  return [
    ['Lowest driver', lowestDrivers(audit)],
    ['Platform', code(audit?.platformTag)],
    ['Built with torch', audit?.torch],
    ['Torch ABI', audit?.torchAbi],
  ];
}

/** One line for each driver, with the GPUs that need it. */
function lowestDrivers(audit: WheelInfo['audit']): Content {
  if (!audit?.kernels?.length) return audit?.driverCuda && driverText(audit.driverCuda);
  const floors = [...groupBy(GPU_GROUPS, ({ capability }) => driverNeeded(audit, capability))];
  const lines = floors.flatMap(([cuda, gpus]) =>
    cuda ? html`<div>${driverText(cuda)} on ${gpus.map(({ name }) => name).join(', ')}</div>` : [],
  );
  return lines.length > 0 && lines;
}

function inputs(summary: RunSummary): Content {
  const images = new Set(summary.jobs.flatMap((job) => job.image ?? []));
  const pairs = [
    ...Object.entries(summary.sources).map(([name, { commit }]) => [`Source ${name}`, code(commit)] as const),
    ...Object.entries(summary.parameters).map(([name, value]) => [`Parameter ${name}`, code(value || '""')] as const),
    ...[...images].map((image) => ['Image', code(image)] as const),
  ];
  return pairs.length > 0 && section('Inputs', html`<div class="card">${facts(pairs)}</div>`);
}
