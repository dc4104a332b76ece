// Wheels and fixtures are handed on byte for byte, so a secret in one cannot be masked. The job fails instead.
import { createReadStream } from 'node:fs';
import { readlink } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { MAX_INDEXED, MIN_INDEXED, TextSearch } from '../../system/masking';
import { encodedSpellings, escapedSpellings, readsAsOrdinary } from '../../system/secret-forms';
import { walk } from '../../system/walk';
import { withWheel } from '../../wheels/wheel-file';
import { JobFailure } from '../context';
import { type JobContext, untouchedSource } from './job';
import { whichSecret } from './outputs';
import { secretVariables } from './variables';

/** A name and its contents. */
type File = readonly [name: string, content: AsyncIterable<Buffer> | Iterable<Buffer>];
type Files = AsyncIterable<File> | Iterable<File>;

export async function refuseSecretsInWheel(job: JobContext, path: string): Promise<void> {
  await withWheel(path, ({ zip }) =>
    refuseSecrets(job, basename(path), function* () {
      for (const [name, entry] of zip.entries) yield [name, zip.content(entry)];
    }),
  );
}

export function refuseSecretsInFixture(job: JobContext): Promise<void> {
  return refuseSecretsInFolder(job, '$OUTPUT_DIR', job.folders.output);
}

export function refuseSecretsInFolder(job: JobContext, holder: string, folder: string): Promise<void> {
  return refuseSecrets(job, holder, () => filesIn(folder));
}

async function refuseSecrets(job: JobContext, holder: string, files: () => Files): Promise<void> {
  const leak = await findLeak(job, files);
  if (!leak) return;
  const advice = 'Whoever gets the file could read it. Keep the job from writing it there; "allow" cannot accept this.';
  throw new JobFailure('secret-leak', `${leak.name} in ${holder} holds ${leak.secret}. ${advice}`);
}

/** The first of some files that holds a secret, and which secret that is, in words that do not give it away. */
export async function findLeak(
  job: JobContext,
  files: () => Files,
): Promise<{ name: string; secret: string } | undefined> {
  const variables = await secretVariables(job);
  // A value that is too short to be told from chance is known by its variable's name.
  const short = new Map(
    [...variables].flatMap(([name, value]) => (value.length < MIN_INDEXED ? [[`${name}=${value}`, name]] : [])),
  );
  const parts = new Set([...job.log.secrets.parts, ...short.keys()]);
  for (let found = await findIn(files(), parts); found; found = await findIn(files(), parts)) {
    const { name, part } = found;
    // A word that the source has too, such as a user's name, did not come from the secret.
    const source = readsAsOrdinary(part) ? await untouchedSource(job) : undefined;
    if (source === undefined || !(await findIn(filesIn(source), [part]))) {
      return { name, secret: short.has(part) ? `the secret ${short.get(part)}` : whichSecret(part, variables) };
    }
    parts.delete(part);
  }
  return undefined;
}

export async function* filesIn(folder: string): AsyncIterable<File> {
  for (const { path, type } of walk(folder)) {
    const file = join(folder, path);
    yield [path, type === 'file' ? createReadStream(file) : type === 'link' ? [await readlink(file, 'buffer')] : []];
  }
}

/**
 * The first file whose name or contents hold one of `parts` whole. The masking of logs also looks for pieces, but in
 * gigabytes of code a piece is found by chance, as is the prefix that all tokens of a kind share.
 */
async function findIn(files: Files, parts: Iterable<string>): Promise<{ name: string; part: string } | undefined> {
  const spellings = [...parts]
    .filter((part) => part.length >= MIN_INDEXED)
    .flatMap((part) =>
      [...escapedSpellings(part), ...encodedSpellings(part)].map((text) => ({ part, bytes: latin1(text) })),
    );
  if (spellings.length === 0) return undefined;
  const starts = new TextSearch();
  for (const { bytes } of spellings) starts.add(bytes.slice(0, MAX_INDEXED));
  const longest = spellings.reduce((most, { bytes }) => Math.max(most, bytes.length), 0);
  const partIn = (text: string): string | undefined =>
    starts.find(text).flatMap(([at]) => spellings.find(({ bytes }) => text.startsWith(bytes, at)) ?? [])[0]?.part;

  for await (const [name, content] of files) {
    let [part, text] = [partIn(latin1(name)), ''];
    for await (const chunk of content) {
      text = text.slice(-longest) + chunk.toString('latin1');
      part ??= partIn(text);
      if (part !== undefined) break;
    }
    if (part !== undefined) return { name, part };
  }
  return undefined;
}

function latin1(text: string): string {
  return Buffer.from(text).toString('latin1');
}
