// Two clones of one commit never have the same bytes: git's index holds inode numbers, and a server packs as it likes.
// So the work store remembers the archive of each checkout, and later runs take that one.
import * as z from 'zod';
import { codeOf } from '../../base/errors';
import { digestStream, sha256 } from '../../base/hash';
import { workKeys } from '../../run/keys';
import { Blob } from '../../run/records';
import { WORK_LIFETIME } from '../../run/reuse';
import { streamBlob } from '../../store';
import { readRecord, swapRecord } from '../../store/records';
import type { TaskContext } from '../context';

/** Raise this when the same checkout would be archived in another way. */
const ARCHIVE_FORMAT = 1;

const StoredCheckout = z.object({ archive: Blob });

/** The archive that an earlier run made of this checkout, or else the one that `save` makes. */
export async function storeOnce(
  checkout: { readonly identity: string; readonly url: string },
  context: TaskContext,
  save: () => Promise<Blob>,
): Promise<Blob> {
  const { work } = context;
  const key = workKeys.checkout(sha256(JSON.stringify([ARCHIVE_FORMAT, checkout.identity, checkout.url])));
  const earlier = await soundArchive(key, context);
  if (earlier) return earlier;
  const archive = await save();
  // If another run writes at the same time, its archive is as good as this one.
  await swapRecord(work, key, StoredCheckout, (await work.get(key))?.version, { archive });
  return archive;
}

/** Undefined if the archive is missing or damaged, or could expire before the run has renewed it. */
async function soundArchive(key: string, { work, signal }: TaskContext): Promise<Blob | undefined> {
  try {
    const archive = (await readRecord(work, key, StoredCheckout))?.archive;
    const stored = archive && (await work.head(workKeys.blob(archive.sha256)));
    if (!archive || !stored || Date.now() - stored.modified.getTime() > 0.9 * WORK_LIFETIME) return undefined;
    await digestStream(streamBlob(work, archive, signal));
    return archive;
  } catch (error) {
    if (['bad-record', 'newer-format', 'missing-blob', 'damaged-blob'].includes(codeOf(error) ?? '')) return undefined;
    throw error;
  }
}
