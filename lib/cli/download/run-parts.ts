// Each part of a run that can be downloaded. One that the run does not have writes nothing.
import { createWriteStream } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { mapConcurrently } from '../../base/concurrency';
import { codeOf, InputError, messageOf } from '../../base/errors';
import { MERGED_FIXTURES } from '../../config/pipeline';
import { linksInto, renderHtml } from '../../report';
import type { JobSummary, RunSummary } from '../../run/summary';
import { mergeTrees, restoreFolder } from '../../runner/archive';
import { fetchBlob, locateBlob } from '../../store';
import type { Host } from '../hosts/host';
import { attemptLogs } from '../job-logs';
import { fileName } from './file-name';
import { saveLocks } from './locks';
import type { Parts } from './parts';

const AT_ONCE = 8;

export function runParts(host: Host, summary: RunSummary, jobs: readonly JobSummary[]): Parts {
  return {
    report: (path) => writeFile(path, renderHtml(summary, host.links ?? linksInto(host.context.work.location))),
    locks: (folder) => locks(host, jobs, folder),
    logs: (folder) => logs(host, summary.id, jobs, folder),
    artifacts: (folder) => artifacts(host, jobs, folder),
    wheels: (folder) => wheels(host, jobs, folder),
    fixtures: (folder) => fixtures(host, jobs, folder),
  };
}

function locks({ context }: Host, jobs: readonly JobSummary[], folder: string): Promise<void> {
  const files = jobs.flatMap(({ id, result }) =>
    result?.lock ? [[id, locateBlob(context.work, result.lock)] as const] : [],
  );
  return saveLocks(new Map(files), folder);
}

async function logs(host: Host, runId: string, jobs: readonly JobSummary[], folder: string): Promise<void> {
  const all = jobs.flatMap((job) => attemptLogs(host, runId, job));
  await mapConcurrently(all, AT_ONCE, async ({ title, open }) => {
    await mkdir(folder, { recursive: true });
    await pipeline(open()(), createWriteStream(join(folder, `${fileName(title)}.log`)));
  });
}

async function artifacts({ context }: Host, jobs: readonly JobSummary[], folder: string): Promise<void> {
  await mapConcurrently(jobs, AT_ONCE, async ({ id, result }) => {
    if (result?.artifacts) await restoreFolder(context.work, result.artifacts, join(folder, fileName(id)));
  });
}

async function wheels({ context }: Host, jobs: readonly JobSummary[], folder: string): Promise<void> {
  const built = jobs.flatMap(({ id, result }) => (result?.outputs.wheels ?? []).map((wheel) => ({ id, wheel })));
  const places = built.map(({ id, wheel }) => {
    // The builds for different indexes may share a file name.
    const clashes = built.some(
      ({ wheel: other }) => other.filename === wheel.filename && other.sha256 !== wheel.sha256,
    );
    return [join(folder, clashes ? fileName(id) : '', fileName(wheel.filename)), wheel] as const;
  });
  await mapConcurrently(new Map(places), AT_ONCE, ([path, wheel]) => fetchBlob(context.work, wheel, path));
}

async function fixtures({ context }: Host, jobs: readonly JobSummary[], folder: string): Promise<void> {
  const trees = jobs.flatMap(({ id, status, result }) =>
    status !== 'failed' && result?.outputs.fixture ? [{ job: id, ...result.outputs.fixture }] : [],
  );
  if (trees.length === 0) return;
  const merged = trees.filter(({ job }) => job === MERGED_FIXTURES);
  await mergeTrees(context.work, merged.length > 0 ? merged : trees, folder).catch((error: unknown) => {
    if (codeOf(error) !== 'fixture-clash') throw error;
    throw new InputError(`${messageOf(error)} Choose the jobs to merge with --fixtures --job.`, 'fixture-clash');
  });
}
