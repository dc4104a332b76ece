import { createReadStream, createWriteStream, existsSync } from 'node:fs';
import { link, mkdir, readFile, readlink, rm, stat, symlink } from 'node:fs/promises';
import { dirname, join, posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import picomatch from 'picomatch';
import { messageOf } from '../../base/errors';
import { parseJson } from '../../base/json';
import type { Blob } from '../../run/records';
import { saveFolder } from '../archive';
import { type TreeEntry, walk } from '../archives/walk';
import { putBlob } from '../blobs';
import type { Variables } from '../environments/environment';
import { JobFailure } from '../failure';
import { junitFiles } from '../guards/junit';
import type { JobContext } from './job';

const MAX_RESULT_BYTES = 1 << 20;
/** A shorter secret could be in a result by chance. */
const MIN_SECRET = 8;

/** Stores `$RESULT_FILE` byte for byte, if the job wrote one. */
export async function saveResultFile({ work, folders }: JobContext, secrets: Variables): Promise<Blob | undefined> {
  if (!existsSync(folders.resultFile)) return undefined;
  const refuse = (why: string): JobFailure => new JobFailure('bad-output', `$RESULT_FILE ${why}`);
  const stats = await stat(folders.resultFile);
  if (!stats.isFile()) throw refuse('is not a file. Write JSON to it.');
  if (stats.size > MAX_RESULT_BYTES) {
    throw refuse(`holds ${stats.size} bytes, and the limit is 1 MB. Put large data in a fixture or an artifact.`);
  }
  const bytes = await readFile(folders.resultFile);
  for (const [name, value] of secrets) {
    if (value.length >= MIN_SECRET && bytes.includes(value)) throw refuse(`holds the secret ${name}. Leave it out.`);
  }
  try {
    parseJson(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch (error) {
    throw refuse(`is not JSON: ${messageOf(error)}`);
  }
  return putBlob(work, folders.resultFile);
}

/** Archives the job's `artifacts`, its JUnit files and, for a test, `$OUTPUT_DIR`, with secrets masked. */
export async function saveArtifacts(job: JobContext): Promise<Blob | undefined> {
  const { folders, task } = job;
  const staging = join(job.scratch, 'artifacts');
  const keepsOutput = task.kind === 'test' && existsSync(folders.output);
  const groups = [
    { from: folders.working, to: staging, entries: matchingEntries(job) },
    { from: folders.output, to: join(staging, 'output'), entries: keepsOutput ? walk(folders.output) : [] },
    { from: folders.junit, to: join(staging, 'junit'), entries: await junitFiles(folders.junit) },
  ];
  if (groups.every(({ entries }) => entries.length === 0)) return undefined;
  for (const { from, to, entries } of groups) await copyMasked(job, from, entries, to);
  return saveFolder(job.work, staging, job.scratch);
}

export async function copyMasked(
  { log }: JobContext,
  from: string,
  entries: readonly TreeEntry[],
  to: string,
): Promise<void> {
  for (const { path, type, mode } of entries) {
    const [source, target] = [join(from, path), join(to, path)];
    await mkdir(type === 'folder' ? target : dirname(target), { recursive: true });
    if (type === 'folder') continue;
    await rm(target, { force: true });
    if (type === 'link') await symlink(await readlink(source), target);
    else if (log.secrets.isEmpty) await link(source, target);
    else {
      const filter = log.secrets.filter();
      const mask = async function* (chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
        for await (const chunk of chunks) yield filter.push(chunk);
        yield filter.end();
      };
      await pipeline(createReadStream(source), mask, createWriteStream(target, { mode }));
    }
  }
}

function matchingEntries({ task, folders, log }: JobContext): TreeEntry[] {
  const { artifacts } = task.settings;
  const all = artifacts.length > 0 && existsSync(folders.working) ? walk(folders.working) : [];
  const matching = (written: string): TreeEntry[] => {
    const glob = posix.join('.', written, '.');
    const matches = picomatch(glob === '.' ? '**' : [glob, `${glob}/**`], { dot: true });
    return all.filter(({ path }) => matches(path));
  };
  const dropped = new Set(artifacts.filter((glob) => glob.startsWith('!')).flatMap((glob) => matching(glob.slice(1))));
  const kept = artifacts
    .filter((glob) => !glob.startsWith('!'))
    .flatMap((glob) => {
      const entries = matching(glob);
      if (entries.length === 0) log.line(`No artifact matches ${glob}`);
      return entries;
    });
  return [...new Set(kept)].filter((entry) => !dropped.has(entry));
}
