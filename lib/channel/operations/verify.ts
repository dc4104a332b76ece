import { mapConcurrently } from '../../base/concurrency';
import { digestStream } from '../../base/hash';
import type { Store, StoredFile } from '../../store/store';
import type { Problem } from './problem';
import { type Survey, survey } from './survey';
import { type PublishOptions, progressOf } from './transfers';

export interface VerifyOptions extends Pick<PublishOptions, 'onProgress'> {
  readonly repair?: boolean;
}

export interface VerifyReport {
  readonly checked: { releases: number; projects: number; files: number };
  /** What is wrong now. */
  readonly problems: { key: string; message: string; repairable: boolean }[];
  /**
   * Pages that are missing or stale but do no harm, such as those that an older cdk-gpu-wheels left. A repair writes
   * them.
   */
  readonly outdated?: { key: string; message: string }[];
  /** What was wrong before the repair. */
  readonly repaired: { key: string; message: string }[];
}

const FILES_AT_ONCE = 8;

/** Checks the records and pages against each other, then reads every file that they name. */
export async function verify(store: Store, { repair, onProgress }: VerifyOptions): Promise<VerifyReport> {
  const before = await survey(store);
  const after = repair ? await repaired(store, before) : before;
  const damage = await mapConcurrently(after.files, FILES_AT_ONCE, (file) => checkFile(file, onProgress));
  const remaining = new Set(after.problems.map(({ key }) => key));
  const outdated = after.problems.filter(({ isHarmless }) => isHarmless);
  const problems = [...after.problems.filter(({ isHarmless }) => !isHarmless), ...damage.flat()];
  return {
    checked: { releases: after.releases, projects: after.projects, files: after.files.length },
    problems: problems.map(({ key, message, repair }) => ({
      key,
      message,
      repairable: repair !== undefined,
    })),
    ...(outdated.length > 0 && { outdated: outdated.map(({ key, message }) => ({ key, message })) }),
    repaired: before.problems.filter(({ key }) => !remaining.has(key)).map(({ key, message }) => ({ key, message })),
  };
}

/** In the survey's order: pages, then unfinished releases, and only then deletions. */
async function repaired(store: Store, found: Survey): Promise<Survey> {
  for (const { repair } of found.problems) await repair?.();
  return found.problems.length > 0 ? survey(store) : found;
}

async function checkFile(file: StoredFile, onProgress: VerifyOptions['onProgress']): Promise<Problem[]> {
  const stream = await file.store.read(file.key);
  if (!stream) return [{ key: file.key, message: 'The file is missing.' }];
  const { sha256 } = await digestStream(counted(stream, progressOf(file, onProgress)));
  return sha256 === file.sha256 ? [] : [{ key: file.key, message: `Its SHA-256 is ${sha256}, not ${file.sha256}.` }];
}

async function* counted(chunks: AsyncIterable<Uint8Array>, report: (bytes: number) => void): AsyncIterable<Uint8Array> {
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    report(bytes);
    yield chunk;
  }
}
