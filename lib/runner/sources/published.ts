import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Prepared, PublishedFile } from '../../run/records';
import { putBlob } from '../../store';
import { inspectWheel } from '../../wheels';
import type { TaskContext } from '../context';
import { download } from '../download';
import { JobFailure } from '../failure';

/** Checks a published wheel as if it had just been built, and copies it and its METADATA to blobs. */
export async function fetchPublished(file: PublishedFile, context: TaskContext): Promise<Prepared['wheels'][number]> {
  const path = join(context.scratch, file.filename);
  await download(file, path, context);
  const { info, metadata } = await inspectWheel(path);
  if (file.sha256 && info.sha256 !== file.sha256) {
    const place = `${file.location}/${file.key}`;
    throw new JobFailure('source', `${place} has the SHA-256 ${info.sha256}, but was published with ${file.sha256}.`);
  }
  await writeFile(`${path}.metadata`, metadata);
  await putBlob(context.work, path);
  await putBlob(context.work, `${path}.metadata`);
  return { ...info, job: file.job, index: file.index };
}
