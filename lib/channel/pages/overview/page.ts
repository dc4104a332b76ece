// Renders a channel's overview page. It is one file that loads nothing else, so it works wherever the channel is
// served.
import { createHash } from 'node:crypto';
import { groupBy } from '../../../base/collections';
import { type Content, html, Markup } from '../../../base/markup';
import palette from '../../../base/palette.css';
import { count, firstOf } from '../../../base/text';
import { countFiles } from '../../../wheels/names';
import { compareVersions, isPrerelease } from '../../../wheels/version';
import { channelKeys, urlPathOf } from '../../layout';
import { publicVersion } from '../../records/project';
import { buildCard, commitList, GPU_KINDS, type Surroundings, shelvesOf } from './build-card';
import { type Asked, questionsFor } from './fit';
import script from './script.html';
import styles from './styles.css';
import type { Overview, ProjectSummary, ReleaseSummary } from './summary';

const GENERATOR = '<meta name="generator" content="gpu-wheels">';
/** A page whose data has another format is made again from the records. */
const DATA_START = '<script type="application/json" id="overview" data-format="2">';
/** With more projects than this, the page starts with links to them. */
const PROJECTS_AT_A_GLANCE = 2;
const UNFOLDED_YANKS = 10;

export const isOverviewPage = (page: string): boolean => page.includes(GENERATOR);

/** The JSON that a page was made from, or an empty text. */
export function embeddedData(page: string): string {
  return page.split(DATA_START)[1]?.split('</script>')[0] ?? '';
}

export function renderOverview(overview: Overview): string {
  const projects = [...groupBy(overview.projects, ({ project }) => project)].sort(([a], [b]) => (a < b ? -1 : 1));
  const names = projects.map(([name]) => name);
  const hasMany = names.length > PROJECTS_AT_A_GLANCE;
  const subject = hasMany ? count(names.length, 'project') : names.join(' and ');
  const title = subject ? `Wheels of ${subject}` : 'No wheels yet';
  const hasKernels = overview.projects.some(({ builds }) => builds.some(({ audit }) => audit?.kernels?.length));
  const questions = questionsFor(
    projects.map(([, variants]) => variants.flatMap(({ builds }) => builds)),
    hasKernels,
  );
  const channel = shelvesOf(overview.projects);
  const scriptHash = createHash('sha256')
    .update(script.trim().replace(/^<script[^>]*>|<\/script>$/g, ''))
    .digest('base64');
  // With every "<" escaped, nothing in the data can close the script element that holds it.
  const data = JSON.stringify(overview).replaceAll('<', '\\u003c');
  return html`<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
${new Markup(GENERATOR)}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-${scriptHash}'">
<link rel="icon" href="data:,">
<title>${title}</title>
<style>${new Markup(palette + styles)}</style>
</head>
<body>
<header>
<div><h1>${title}</h1><p class="quiet">${totals(overview)}</p></div>
${questions.length > 0 && picker(hasKernels, questions)}
${hasMany && html`<nav aria-label="Projects">${names.map((name) => html`<a href="#project-${name}">${name}</a>`)}</nav>`}
</header>
<main>
<noscript><p>In the lines below, put the address of this page's folder in place of <code>CHANNEL/</code>.</p></noscript>
${projects.map(([name, variants]) => projectSection(name, variants, { channel, questions }))}
${hasKernels && legend()}
${overview.releases.length > 0 && releaseSection(overview.releases)}
</main>
${new Markup(`${DATA_START}${data}</script>\n${script}`)}</body>
</html>
`.text;
}

function totals({ projects, releases: [newest] }: Overview): string {
  const wheels = projects.reduce((sum, summary) => sum + summary.wheels, 0);
  const last = newest ? ` The last release was on ${newest.createdAt.slice(0, 10)}.` : '';
  return `An index for pip and uv, with ${count(wheels, 'wheel')}.${last}`;
}

function picker(asksGpu: boolean, questions: readonly Asked[]): Markup {
  const gpus = GPU_KINDS.map(
    ({ capability, names }) => html`<option value="${capability}">${names.join(', ')} (${capability})</option>`,
  );
  const hardware = html`<label class="wide">Your GPU<select name="gpu"><option value="">Choose one</option>${gpus}</select></label>
<label>Your driver<input name="driver" placeholder="e.g. 550" autocomplete="off" aria-describedby="hint"></label>`;
  const others = questions.map(
    ({ name, noun, answers }) =>
      html`<label>Your ${noun}<select name="${name}" data-noun="${noun}"><option value="">Any</option>${answers.map((answer) => html`<option>${answer}</option>`)}</select></label>`,
  );
  const hint = html`<small id="hint"><span class="caution" role="alert"></span> <code>nvidia-smi</code> shows your GPU, its driver and that driver's CUDA version.</small>`;
  return html`<form class="picker" hidden>${asksGpu && hardware}${others}${asksGpu && hint}</form>`;
}

function projectSection(
  name: string,
  summaries: readonly ProjectSummary[],
  page: Pick<Surroundings, 'channel' | 'questions'>,
): Markup {
  // The newest CUDA comes first, since variants are usually named after it.
  const variants = summaries.toSorted((a, b) =>
    (b.index ?? '~').localeCompare(a.index ?? '~', 'en', { numeric: true }),
  );
  const hasVariants = variants.some(({ index }) => index !== undefined);
  const builds = variants.flatMap((ref) => ref.builds.map((build) => ({ ref, build })));
  // As installers do, the page prefers a final version to any pre-release.
  const versions = [...new Set(builds.map(({ build }) => publicVersion(build.version)))].sort(
    (a, b) => Number(isPrerelease(a)) - Number(isPrerelease(b)) || compareVersions(b, a),
  );
  const cards = builds
    .map(({ ref, build }) => ({ ref, build, place: versions.indexOf(publicVersion(build.version)) }))
    .sort((a, b) => Number(a.build.isOlder ?? false) - Number(b.build.isOlder ?? false) || a.place - b.place)
    .map(({ ref, build, place }) => buildCard(ref, build, { ...page, hasVariants, place }));
  const links = variants.map(
    (summary) =>
      html` <a href="${urlPathOf(channelKeys.projectPage(summary))}index.html">${countFiles(summary.wheels, summary.sdists)}${summary.index && ` in ${summary.index}`}</a>`,
  );
  return html`<section class="project" id="project-${name}">
<div class="heading"><h2>${name}</h2><p class="files">All files:${links}</p></div>
<p class="advice" role="status"></p>
${cards.length > 0 ? cards : html`<p class="card">Every wheel of this project is yanked.</p>`}
${yankList(variants)}
</section>`;
}

const withoutLabel = (what = ''): string => what.replace(/\+[^-]*$/, '');

/** A version that is yanked in several variants for one reason is one item. */
function yankList(variants: readonly ProjectSummary[]): Content {
  const yanks = variants.flatMap(({ index, yanks }) => yanks.map((yank) => ({ ...yank, index })));
  const items = Array.from(groupBy(yanks, ({ what, reason }) => `${withoutLabel(what)} ${reason}`).values(), (same) => {
    const names =
      new Set(same.map(({ index }) => index)).size > 1
        ? withoutLabel(same[0]?.what)
        : same.map(({ what }) => what).join(', ');
    const indexes = [...new Set(same.flatMap(({ index }) => index ?? []))].join(', ');
    const reason = same[0]?.reason;
    return html`<li><span class="tag">Yanked</span> <b>${names}</b>${indexes && ` in ${indexes}`}${reason && `: ${reason}`}</li>`;
  });
  const [first, rest] = [items.slice(0, UNFOLDED_YANKS), items.slice(UNFOLDED_YANKS)];
  return [
    first.length > 0 && html`<ul class="yanks">${first}</ul>`,
    rest.length > 0 &&
      html`<details><summary>${count(rest.length, 'more yank')}</summary><ul class="yanks">${rest}</ul></details>`,
  ];
}

function legend(): Markup {
  return html`<p class="legend quiet">Each box says whether the wheel's kernels run on that GPU, and gives the oldest driver that they need.
<b>JIT</b> means that the driver compiles the kernels on first use, and <b>partly</b> means that some of them cannot run.
Only <b>Tested on</b> says where tests ran. If several variants fit, take the one with your framework's CUDA version.</p>`;
}

function releaseSection(releases: readonly ReleaseSummary[]): Markup {
  const items = releases.map(({ id, createdAt, holds, tests, cpuOnly, commits }) => {
    const testing = tests === 0 ? 'Untested' : `${count(tests, 'test job')} passed${cpuOnly ? ' without a GPU' : ''}`;
    return html`<li><time datetime="${createdAt}">${createdAt.slice(0, 10)}</time>
<div><b>${firstOf(holds, 4)}</b><small>${id}</small></div><div>${testing}<small>${commitList(commits)}</small></div></li>`;
  });
  return html`<section><div class="heading"><h2>Recent releases</h2></div><ol class="card releases">${items}</ol></section>`;
}
