// Reading a lock, and choosing from it.
import type * as z from 'zod';
import { groupBy } from '../../base/collections';
import { CodedError, codeOf } from '../../base/errors';
import type { Blob } from '../records';
import { type Change, CommitLog, Lock, type Package } from './records';

export type ReadBlob = (blob: Blob) => Promise<Buffer>;

export const readLock = (readBlob: ReadBlob, blob: Blob): Promise<Lock> => readJson(readBlob, blob, Lock);

export const readCommitLog = (readBlob: ReadBlob, blob: Blob) => readJson(readBlob, blob, CommitLog);

async function readJson<T>(readBlob: ReadBlob, blob: Blob, schema: z.ZodType<T>): Promise<T> {
  const text = String(await readBlob(blob));
  try {
    return schema.parse(JSON.parse(text));
  } catch (cause) {
    throw new CodedError('bad-record', `The blob ${blob.sha256} does not hold what its record says.`, { cause });
  }
}

/** For a `catch`. What only explains a run may have expired or be damaged, and is no reason to fail the run. */
export function ignoreLost(error: unknown): undefined {
  if (['missing-blob', 'damaged-blob', 'bad-record', 'newer-format'].includes(codeOf(error) ?? '')) return undefined;
  throw error;
}

/** What tells a package from the others of its lock, but for its version. */
export function placeOf({ name, isolated }: Pick<Package, 'name' | 'isolated'>): string {
  return isolated ? `${name} (isolated)` : name;
}

/** The packages that an installer chose. The image and the sources decide the others. */
export function chosenPackages({ packages }: Pick<Lock, 'packages'>): Package[] {
  return packages.filter(({ by, own }) => by !== 'image' && !own);
}

/** The chosen packages of `lock`, with those that `taken` names as `other` has them. */
export function mixPackages(
  lock: Pick<Lock, 'packages'>,
  other: Pick<Lock, 'packages'>,
  taken: readonly Pick<Change, 'name' | 'isolated'>[],
): Package[] {
  const places = new Set(taken.map(placeOf));
  const mixed = [
    ...lock.packages.filter((one) => !places.has(placeOf(one))),
    ...other.packages.filter((one) => places.has(placeOf(one))),
  ];
  // A pin installs nothing. A package that only one side has comes if something requires it, in that side's version.
  const present = new Set(mixed.map(placeOf));
  const spare = [...lock.packages, ...other.packages].filter((one) => !present.has(placeOf(one)));
  return chosenPackages({ packages: [...mixed, ...spare] });
}

/** The packages that an attempt ended with and that `pins` did not ask for: another version, or one with no pin. */
export function strayPackages({ packages }: Pick<Lock, 'packages'>, pins: readonly Package[]): Package[] {
  const pinned = groupBy(pins, placeOf);
  return packages.filter((one) => {
    if (one.own || one.replaced) return false;
    const wanted = pinned.get(placeOf(one));
    return wanted ? !wanted.some(({ version, url }) => version === one.version && url === one.url) : one.by !== 'image';
  });
}
