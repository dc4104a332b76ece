// The part of the page that sets the GPUs which each wheel was built for beside those on which it was tested.
import { groupBy } from '../base/collections';
import { type Content, html, type Markup } from '../base/markup';
import { isTestedOnGpu } from '../channel';
import type { JobSummary } from '../run/summary';
import { GPU_GROUPS, runsOn, type WheelInfo } from '../wheels';
import { type Anchors, section, sign } from './markup';

const UNTESTED = { yes: 'built', jit: 'by JIT', partly: 'partly', no: 'no' };
const LEGEND =
  '"Built" means that the wheel has code for that GPU and no test ran there. "By JIT" means that the driver must first compile ' +
  'its kernels, and "partly" that only some of them can run.';

/** A row for each wheel that has kernels or was tested on a GPU, and a column for each compute capability. */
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
