import { mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { codeOf } from '../base/errors';

/** The ways in which a file system says that there is no such file. */
const ABSENT = ['ENOENT', 'ENOTDIR', 'EISDIR', 'ENAMETOOLONG'];

export async function unlessAbsent<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (ABSENT.includes(codeOf(error) ?? '')) return undefined;
    throw error;
  }
}

/** True if `work` succeeds, false if it fails with one of `codes`. */
export async function succeeds(work: Promise<unknown>, ...codes: string[]): Promise<boolean> {
  try {
    await work;
    return true;
  } catch (error) {
    if (codes.includes(codeOf(error) ?? '')) return false;
    throw error;
  }
}

/** Does `write` with the folder of `path` in place, although a delete may remove an empty folder at any time. */
export async function inFolderOf<T>(path: string, write: () => Promise<T>): Promise<T> {
  for (let attempt = 0; ; attempt++) {
    try {
      if (attempt > 0) await mkdir(dirname(path), { recursive: true });
      return await write();
    } catch (error) {
      if (codeOf(error) !== 'ENOENT' || attempt === 10) throw error;
    }
  }
}
