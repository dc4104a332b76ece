import { createReadStream, createWriteStream, existsSync } from 'node:fs';
import { link, mkdir, readFile, readlink, rm, stat, symlink } from 'node:fs/promises';
import { dirname, join, posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Digest } from '../../base/digest';
import { messageOf } from '../../base/errors';
import { keptBy } from '../../base/globs';
import { parseJson } from '../../base/json';
import { firstOf } from '../../base/text';
import { Secrets } from '../../system/masking';
import { type TreeEntry, walk } from '../../system/walk';
import { saveFolder } from '../archive';
import { JobFailure } from '../context';
import type { Variables } from '../environments/environment';
import { junitFiles } from '../guards/junit';
import { allows, type JobContext, type Observed, warn } from './job';

const MAX_RESULT_BYTES = 1 << 20;

/** Stores `$RESULT_FILE` byte for byte, if the job wrote one. */
export async function saveResultFile(
  { port, folders, log }: JobContext,
  secrets: Variables,
): Promise<Digest | undefined> {
  if (!existsSync(folders.resultFile)) return undefined;
  const badResult = (why: string): JobFailure => new JobFailure('bad-output', `$RESULT_FILE ${why}`);
  const stats = await stat(folders.resultFile);
  if (!stats.isFile()) throw badResult('is not a file. Write JSON to it.');
  if (stats.size > MAX_RESULT_BYTES) {
    throw badResult(`holds ${stats.size} bytes, and the limit is 1 MB. Put large data in a fixture or an artifact.`);
  }
  const bytes = await readFile(folders.resultFile);
  // A result cannot be masked, since other jobs compute with it, so one that holds a secret is refused. JSON's Unicode
  // escapes are decoded first, because they could hide the secret.
  const text = String(bytes).replace(/\\(?:u([0-9a-f]{4})|.)/gi, (written, code) =>
    code ? String.fromCharCode(Number.parseInt(code, 16)) : written,
  );
  if (log.secrets.areIn(text)) {
    throw badResult(`holds ${whichSecret(text, secrets)}. Leave it out: a result is stored and shown unmasked.`);
  }
  try {
    parseJson(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch (error) {
    throw badResult(`is not JSON: ${messageOf(error)}`);
  }
  return port.store(folders.resultFile);
}

/** Archives the job's `artifacts`, its JUnit files and what `$OUTPUT_DIR` holds beside its product, with secrets masked. */
export async function saveArtifacts(job: JobContext): Promise<Digest | undefined> {
  const { folders } = job;
  const staging = join(job.scratch, 'artifacts');
  const groups = [
    { from: folders.working, to: staging, entries: matchingEntries(job) },
    { from: folders.output, to: join(staging, 'output'), entries: byproducts(job) },
    { from: folders.junit, to: join(staging, 'junit'), entries: await junitFiles(folders.junit) },
  ];
  if (groups.every(({ entries }) => entries.length === 0)) return undefined;
  for (const { from, to, entries } of groups) await copyMasked(job, from, entries, to);
  return saveFolder(job.port, staging, job.scratch);
}

/** What `$OUTPUT_DIR` holds that is neither a fixture nor a wheel, such as a test's plots or a build's sdist. */
function byproducts({ task, folders }: JobContext): TreeEntry[] {
  if (task.kind === 'fixture' || !existsSync(folders.output)) return [];
  const product = task.settings.sdist ? /^[^/]+\.(?:whl|tar\.gz)$/ : /^[^/]+\.whl$/;
  return walk(folders.output).filter(({ path }) => task.kind === 'test' || !product.test(path));
}

/** Says that a wheel job's other files are not published. uv puts a `.gitignore` there, which nobody will miss. */
export function warnOfByproducts(job: JobContext, observed: Observed): void {
  const names = byproducts(job).flatMap(({ path, type }) => (type === 'folder' || path === '.gitignore' ? [] : path));
  if (names.length === 0 || allows(job, 'not-a-wheel')) return;
  const text = `$OUTPUT_DIR also holds ${firstOf(names, 3)}. Only the wheels at its top are published, and the rest is kept among the job's artifacts.`;
  warn(job, observed, 'not-a-wheel', text);
}

/** Copies files with the secrets masked in their contents, in their names and in the targets of links. */
export async function copyMasked(
  { log }: JobContext,
  from: string,
  entries: readonly TreeEntry[],
  to: string,
): Promise<void> {
  const maskedPath = pathMasker(log.secrets);
  for (const { path, type, mode } of entries) {
    const source = join(from, path);
    const target = join(to, type === 'folder' ? log.secrets.redact(path) : maskedPath(path));
    await mkdir(type === 'folder' ? target : dirname(target), { recursive: true });
    if (type === 'folder') continue;
    await rm(target, { force: true });
    if (type === 'link') await symlink(log.secrets.redact(await readlink(source)), target);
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

/** Masks paths. Where that would give two of them one name, the later gets a number, as in `***-2.log`. */
function pathMasker(secrets: Secrets): (path: string) => string {
  const taken = new Set<string>();
  return (path) => {
    const masked = secrets.redact(path);
    if (masked === path) return path;
    const { dir, name, ext } = posix.parse(masked);
    let free = masked;
    for (let number = 2; taken.has(free); number++) free = posix.join(dir, `${name}-${number}${ext}`);
    taken.add(free);
    return free;
  };
}

/** Says which secret a text holds, without quoting it. */
export function whichSecret(text: string, variables: Variables): string {
  for (const [name, value] of variables) {
    const secret = new Secrets();
    secret.add(value);
    if (secret.areIn(text)) return `the secret ${name}`;
  }
  return "one of the machine's credentials, such as an AWS key or the password of a package index";
}

function matchingEntries({ task, folders, log }: JobContext): TreeEntry[] {
  const { artifacts } = task.settings;
  const all = artifacts.length > 0 && existsSync(folders.working) ? walk(folders.working) : [];
  return keptBy(
    all,
    artifacts,
    ({ path }) => path,
    (glob) => log.line(`No artifact matches ${glob}`),
  );
}
