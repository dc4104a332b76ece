import { groupBy } from '../base/collections';
import { type Content, html, type Markup } from '../base/markup';
import { duration } from '../base/text';
import { isTestedOnGpu } from '../channel/records/evidence';
import type { JobSummary } from '../records/summary';
import { GPU_GROUPS } from '../wheels/gpus';
import { runsOn } from '../wheels/runs-on';
import type { WheelInfo } from '../wheels/wheel-info';
import { historyOf } from './changes';
import { type Anchors, section, sign, strip, toneOf } from './markup';
import { statusOf, tally } from './words';

const STAGES = { prepare: 'Prepare', wheel: 'Wheels', fixture: 'Fixtures', test: 'Tests' };
const MAX_COLUMNS = 10;
/** A longer table is cut into pieces that stand side by side, and its tiles lose their times. */
const MAX_ROWS = 20;

/** Every job as a tile, stage by stage. A matrix of two or more keys is a table. */
export function grid(jobs: readonly JobSummary[], anchors: Anchors): Markup {
  const stages = Object.entries(STAGES).map(([kind, title]) => {
    const members = jobs.filter((job) => job.kind === kind);
    const single = members.filter((job) => job.id === job.name).map((job) => tile(job, anchors, job.name));
    const matrices = groupBy(
      members.filter((job) => job.id !== job.name),
      (job) => job.name,
    );
    return (
      members.length > 0 &&
      html`<div class="stage"><h3>${title}</h3><div class="groups">
        ${single.length > 0 && html`<div class="tiles">${single}</div>`}
        ${[...matrices].map(([name, cells]) => matrix(name, cells, anchors))}
      </div></div>`
    );
  });
  return html`<div class="card">${stages}</div>`;
}

function matrix(name: string, cells: readonly JobSummary[], anchors: Anchors): Markup {
  const keys = axes(cells);
  const column = keys.length > 1 ? keys.findLast((key) => valuesOf(cells, key).length <= MAX_COLUMNS) : undefined;
  const body =
    column === undefined
      ? html`<div class="tiles">${cells.map((cell) => tile(cell, anchors, cell.id.slice(name.length + 1, -1)))}</div>`
      : table(cells, keys, column, anchors);
  return html`<figure class="matrix"><figcaption>${name} <small>${tally(cells)}</small></figcaption>${body}</figure>`;
}

/** The keys that name a cell, in the order of its id; not those that `matrixInclude` only adds. */
function axes(cells: readonly JobSummary[]): string[] {
  const naming = cells.flatMap(({ id, matrix }) =>
    [...id.matchAll(/[[,]([^[,=]+)=/g)].flatMap(([, key = '']) => (Object.hasOwn(matrix, key) ? key : [])),
  );
  return [...new Set(naming)];
}

const valueAt = (cell: JobSummary, key: string): string => (Object.hasOwn(cell.matrix, key) && cell.matrix[key]) || '';
const valuesOf = (cells: readonly JobSummary[], key: string): string[] => [
  ...new Set(cells.map((cell) => valueAt(cell, key))),
];

function table(cells: readonly JobSummary[], keys: readonly string[], column: string, anchors: Anchors): Markup {
  const rowKeys = keys.filter((key) => key !== column);
  // Not in order of appearance: a value that the first row excludes would come last.
  const values = valuesOf(cells, column).sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
  const rows = [...groupBy(cells, (cell) => rowKeys.map((key) => valueAt(cell, key)).join(' · '))].map(
    ([label, row]) => {
      const tiles = values.map((value) => row.filter((cell) => valueAt(cell, column) === value));
      return html`<tr><th scope="row">${label}</th>${tiles.map((here) => html`<td>${here.map((cell) => tile(cell, anchors))}</td>`)}</tr>`;
    },
  );
  const head = html`<tr><th scope="col"><small>${rowKeys.join(' · ')}</small></th>
    ${values.map((value) => html`<th scope="col"><small>${column}</small> ${value}</th>`)}</tr>`;
  const pieces = Array.from({ length: Math.ceil(rows.length / MAX_ROWS) }, (_, index) => {
    const body = rows.slice(index * MAX_ROWS, (index + 1) * MAX_ROWS);
    return html`<table><thead>${head}</thead><tbody>${body}</tbody></table>`;
  });
  return html`<div class="tables${pieces.length > 1 && ' dense'}">${pieces}</div>`;
}

function tile(job: JobSummary, anchors: Anchors, label?: string): Markup {
  const { history = [] } = job;
  const name = `${job.id}: ${statusOf(job)}${history.length > 1 ? `. Lately: ${historyOf(history)}` : ''}`;
  return html`<a class="tile ${toneOf(job)}" href="#${anchors(job)}" aria-label="${name}" title="${name}">${sign(toneOf(job))}${label && html`<span>${label}</span>`}<small>${job.seconds > 0 ? duration(job.seconds) : job.status}</small>${strip(job)}</a>`;
}

const UNTESTED = { yes: 'built', jit: 'by JIT', partly: 'partly', no: 'no' };
const LEGEND =
  '"Built" means that the wheel has code for that GPU and no test ran there. "By JIT" means that the driver must first compile ' +
  'its kernels, and "partly" that only some of them can run.';

/** What each wheel was built for beside what it was tested on, with a column for each compute capability. */
export function gpuMatrix(wheels: readonly WheelInfo[], jobs: readonly JobSummary[], anchors: Anchors): Content {
  const trials = jobs.flatMap((job) => {
    const { gpu, gpuUse, outputs, wheelUse = [] } = job.result ?? {};
    if (job.kind !== 'test' || !gpu?.capability || !outputs) return [];
    const { model: name, capability } = gpu;
    const tested = outputs.installed.filter((sha256) => {
      const use = wheelUse.find((each) => each.sha256 === sha256);
      // A failure on a GPU is shown even if it came before the GPU was used.
      return job.failure ? use?.imported !== false : isTestedOnGpu({ gpuUsed: gpuUse?.used ?? false, use });
    });
    return tested.map((sha256) => ({ sha256, job, name, capability }));
  });
  const byWheel = groupBy(trials, ({ sha256 }) => sha256);
  // If a tested GPU has the capability of a known group of GPUs, the column takes the group's name.
  const names = new Map([...trials, ...GPU_GROUPS].map(({ capability, name }) => [capability, name]));
  const columns = [...names].sort(([a], [b]) => Number(a) - Number(b));

  const rows = wheels
    .filter(({ audit, sha256 }) => audit?.kernels?.length || byWheel.has(sha256))
    .map((wheel) => {
      const cells = columns.map(([capability, name]) => {
        const here = byWheel.get(wheel.sha256)?.filter((trial) => trial.capability === capability) ?? [];
        const shown = here.find(({ job }) => job.failure) ?? here[0];
        if (shown) return html`<td data-gpu="${name}">${tested(shown.job, anchors)}</td>`;
        const support = runsOn(wheel.audit, capability);
        return html`<td class="${support}" data-gpu="${name}">${support && UNTESTED[support]}</td>`;
      });
      return html`<tr><th scope="row">${wheel.filename}</th>${cells}</tr>`;
    });
  const head = columns.map(([capability, name]) => html`<th scope="col">${name}<small>${capability}</small></th>`);
  const table = html`<div class="gpus" tabindex="0"><table><thead><tr><td></td>${head}</tr></thead><tbody>${rows}</tbody></table></div>`;
  return rows.length > 0 && section('GPUs', html`<div class="card">${table}<p><small>${LEGEND}</small></p></div>`);
}

function tested(job: JobSummary, anchors: Anchors): Markup {
  const tone = job.failure ? 'failed' : 'passed';
  return html`<a class="tile ${tone}" href="#${anchors(job)}" title="${job.id}">${sign(tone)}${tone}</a>`;
}
