import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { mapConcurrently } from '../base/collections';
import { codeOf, InputError, messageOf } from '../base/errors';
import { sha256 } from '../base/hash';
import { oneLine } from '../base/text';
import type { Channel } from '../channel/channel';
import type { Release } from '../channel/records/release';
import { MERGED_FIXTURES } from '../config/pipeline';
import { ignoreLost } from '../records/layout';
import { constraintsFile, readLock } from '../records/lock';
import type { JobSummary, RunSummary } from '../records/summary';
import { partsOf } from '../records/summary';
import { renderHtml } from '../report/page';
import { linksInto } from '../report/words';
import { mergeTrees, restoreFolder } from '../runner/archive';
import { Port } from '../runner/port';
import { locateBlob, streamFile, writeWhole } from '../store/blobs';
import type { StoredFile } from '../store/store';
import { unpackTar } from '../system/unpack';
import { attemptLogs, type Host } from './hosts/host';

/** In the order of download. The parts that are small and least likely to fail come first. */
export const PARTS = ['report', 'locks', 'logs', 'artifacts', 'wheels', 'fixtures'] as const;
export type Part = (typeof PARTS)[number];

/** How to write each part to a path, if there is anything to write. */
export type Parts = Partial<Record<Part, (path: string) => Promise<void>>>;

const nameOf = (part: Part): string => (part === 'report' ? 'report.html' : part);

/** Yields the path of each part once it is whole. Nothing is replaced, and no part is left half-written. */
export async function* saveParts(parts: Parts, wanted: readonly Part[], out: string): AsyncGenerator<[Part, string]> {
  const taken = wanted
    .filter((part) => parts[part])
    .map((part) => join(out, nameOf(part)))
    .find(existsSync);
  if (taken) throw new InputError(`${taken} exists already. Remove it, or choose another folder with --out.`);
  await mkdir(out, { recursive: true }).catch((error: unknown) => {
    throw new InputError(`Cannot download to ${out}: ${messageOf(error)}. Choose another folder with --out.`);
  });
  const staging = await mkdtemp(join(out, '.download-'));
  try {
    for (const part of wanted) {
      const [draft, path] = [join(staging, nameOf(part)), join(out, nameOf(part))];
      await parts[part]?.(draft);
      if (!existsSync(draft)) continue;
      await rename(draft, path);
      yield [part, path];
    }
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

const AT_ONCE = 8;
const MAX_BYTES = 200;

/**
 * Makes any text safe as a file name. A cell's id may hold slashes, and names in a run's records were written by its
 * jobs.
 */
export function fileName(text: string): string {
  const name = text.replace(/[\p{Cc}%/\\:*?"<>|]|^\./gu, (character) => `%${Buffer.from(character).toString('hex')}`);
  if (Buffer.byteLength(name) <= MAX_BYTES) return name;
  return `${[...name].slice(0, 40).join('')}-${sha256(text).slice(0, 16)}`;
}

/** Writes the lock of each job as `<job>.txt`. One that has expired is left out. */
async function saveLocks(locks: ReadonlyMap<string, StoredFile>, folder: string): Promise<void> {
  await mapConcurrently(locks, AT_ONCE, async ([job, file]) => {
    const lock = await readLock(() => buffer(streamFile(file)), file).catch(ignoreLost);
    if (!lock) return;
    await mkdir(folder, { recursive: true });
    await writeFile(join(folder, `${fileName(job)}.txt`), `# ${oneLine(job, 500)}\n${constraintsFile(lock)}`);
  });
}

export function releaseParts(channel: Channel, release: Release): Parts {
  return {
    locks: (folder) => saveLocks(channel.locateLocks(release), folder),
    async wheels(folder) {
      await mapConcurrently(release.wheels, AT_ONCE, (wheel) => {
        const path = join(folder, fileName(wheel.index ?? ''), fileName(wheel.filename));
        return writeWhole(streamFile(channel.locate(wheel).wheel), path);
      });
    },
    async fixtures(folder) {
      const archive = channel.locateFixtures(release)?.archive;
      if (archive) await unpackTar(streamFile(archive), folder);
    },
  };
}

export function runParts(host: Host, summary: RunSummary, jobs: readonly JobSummary[]): Parts {
  const { work } = host.context;
  const port = new Port(work);
  const locks = jobs.flatMap(({ id, result }) => (result?.lock ? [[id, locateBlob(work, result.lock)] as const] : []));
  return {
    report: (path) => writeFile(path, renderHtml(summary, host.links ?? linksInto(work.location))),
    locks: (folder) => saveLocks(new Map(locks), folder),
    logs: (folder) => logs(host, summary.id, jobs, folder),
    artifacts: (folder) => artifacts(port, jobs, folder),
    wheels: (folder) => wheels(port, jobs, folder),
    fixtures: (folder) => fixtures(port, jobs, folder),
  };
}

async function logs(host: Host, runId: string, jobs: readonly JobSummary[], folder: string): Promise<void> {
  const all = jobs.flatMap((job) => attemptLogs(host, runId, job));
  await mapConcurrently(all, AT_ONCE, async ({ title, open }) => {
    await mkdir(folder, { recursive: true });
    await pipeline(open()(), createWriteStream(join(folder, `${fileName(title)}.log`)));
  });
}

async function artifacts(port: Port, jobs: readonly JobSummary[], folder: string): Promise<void> {
  await mapConcurrently(jobs.flatMap(partsOf), AT_ONCE, async ({ id, result }) => {
    if (result?.artifacts) await restoreFolder(port, result.artifacts, join(folder, fileName(id)));
  });
}

async function wheels(port: Port, jobs: readonly JobSummary[], folder: string): Promise<void> {
  const built = jobs.flatMap(({ id, result }) => (result?.outputs.wheels ?? []).map((wheel) => ({ id, wheel })));
  const places = built.map(({ id, wheel }) => {
    // The builds for different indexes may share a file name.
    const clashes = built.some(
      ({ wheel: other }) => other.filename === wheel.filename && other.sha256 !== wheel.sha256,
    );
    return [join(folder, clashes ? fileName(id) : '', fileName(wheel.filename)), wheel] as const;
  });
  await mapConcurrently(new Map(places), AT_ONCE, ([path, wheel]) => port.fetch(wheel, path));
}

async function fixtures(port: Port, jobs: readonly JobSummary[], folder: string): Promise<void> {
  const trees = jobs.flatMap(({ id, status, result }) =>
    status !== 'failed' && result?.outputs.fixture ? [{ job: id, ...result.outputs.fixture }] : [],
  );
  if (trees.length === 0) return;
  const merged = trees.filter(({ job }) => job === MERGED_FIXTURES);
  await mergeTrees(port, merged.length > 0 ? merged : trees, folder).catch((error: unknown) => {
    if (codeOf(error) !== 'fixture-clash') throw error;
    throw new InputError(`${messageOf(error)} Choose the jobs to merge with --fixtures --job.`, 'fixture-clash');
  });
}
