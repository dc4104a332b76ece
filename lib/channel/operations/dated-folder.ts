// `YYYY-MM-DD/`: a release's wheels beside `<SOURCE>_COMMIT` files, for scripts that predate the index.

import { mapConcurrently } from '../../base/collections';
import { InputError } from '../../base/errors';
import { variableName } from '../../base/text';
import type { Store, StoredFile } from '../../store/store';
import { channelKeys, HEADERS, locateWheel, namesUnder, REQUESTS } from '../layout';
import type { Release, ReleasedWheel } from '../records/release';
import { type PublishOptions, transfer } from './transfers';

export interface DatedFolder {
  readonly wheels: { key: string; filename: string; index?: string }[];
  /** By the source's name as a variable: `CORE` for `CORE_COMMIT`. */
  readonly commits: Record<string, string>;
}

/** Reads a store that is opened on one dated folder, whoever wrote it, with the subfolders of these variant indexes. */
export async function readDatedFolder(store: Store, indexes: readonly string[] = []): Promise<DatedFolder> {
  const files = (await namesUnder(store, '')).flatMap((key) => {
    const index = indexes.find((name) => key.startsWith(`${name}/`));
    const filename = index === undefined ? key : key.slice(index.length + 1);
    return filename.includes('/') ? [] : [{ key, filename, index }];
  });
  const wheels = files.filter(({ filename }) => filename.endsWith('.whl'));
  if (wheels.length === 0) {
    throw new InputError(`${store.location} holds no wheels. Give the folder of one day, which ends in YYYY-MM-DD.`);
  }
  const commitFiles = files.filter(({ filename }) => /._COMMIT$/i.test(filename));
  const commits = await mapConcurrently(commitFiles, REQUESTS, async ({ key, filename }) => {
    const commit = (await store.get(key))?.body.toString().trim() ?? '';
    if (!/^[0-9a-f]{4,64}$/i.test(commit)) {
      throw new InputError(`${store.location}/${key} must hold one commit hash, as UTF-8 text, and nothing else.`);
    }
    return [filename.toUpperCase().replace(/_COMMIT$/, ''), commit.toLowerCase()];
  });
  return { wheels, commits: Object.fromEntries(commits) };
}

/**
 * Gives the folder's name, or undefined if it paused. The commit files are written last, so a folder that has them is
 * complete.
 */
export async function writeDatedFolder(
  store: Store,
  release: Release,
  wheels: readonly ReleasedWheel[],
  options: PublishOptions,
): Promise<string | undefined> {
  const folder = await claimFolder(store, release);
  const copies = wheels.map((wheel) => ({
    from: locateWheel(store, wheel).wheel,
    to: locateCopy(store, folder, wheel),
    headers: HEADERS.wheel,
  }));
  if (!(await transfer(copies, options))) return undefined;
  await mapConcurrently(commitFilesOf(folder, release), REQUESTS, ({ key, text }) =>
    store.create(key, text, HEADERS.text),
  );
  return folder;
}

export function locateCopy(store: Store, folder: string, { index, filename, sha256, size }: ReleasedWheel): StoredFile {
  return { store, key: channelKeys.inFolder(folder, index, filename), sha256, size };
}

/** A variant index has a subfolder, with commit files of its own, since its wheels may share their names with others. */
export function commitFilesOf(folder: string, { wheels, provenance }: Release): { key: string; text: string }[] {
  return [...new Set(wheels.map(({ index }) => index))].flatMap((index) =>
    Object.entries(provenance?.commits ?? {}).map(([source, commit]) => ({
      key: channelKeys.inFolder(folder, index, `${variableName(source)}_COMMIT`),
      text: `${commit}\n`,
    })),
  );
}

/** A folder belongs to one release for ever, so builds never mix: the second of a day gets `YYYY-MM-DD.2`. */
async function claimFolder(store: Store, { id, date }: Release): Promise<string> {
  for (let nth = 1; ; nth++) {
    const folder = nth === 1 ? date : `${date}.${nth}`;
    const claim = channelKeys.folderClaim(folder);
    // A folder with files and no claim was written by another tool.
    if ((await namesUnder(store, `${folder}/`)).length === 0) await store.create(claim, `${id}\n`, HEADERS.text);
    if ((await store.get(claim))?.body.toString() === `${id}\n`) return folder;
  }
}
