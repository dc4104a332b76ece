import { randomUUID } from 'node:crypto';
import { link, mkdir, open, readdir, readFile, rename, rm, rmdir, stat, unlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { CodedError, codeOf, messageOf } from '../base/errors';
import { sha256 } from '../base/hash';
import { retry } from '../base/retry';
import { type Chunks, verifiedChunks } from './blobs';
import {
  type Body,
  checkKey,
  isKey,
  type LocalFile,
  type ObjectInfo,
  PRIVATE_FOLDER,
  type Store,
  type StoredFile,
  type StoredObject,
  type TransferOptions,
} from './store';

/** The version of a file that has never been replaced is this prefix followed by the file's hash. */
const ORIGINAL = 'original-';
const ABANDONED_AFTER_MS = 24 * 3600 * 1000;

/** Each object is a plain file at its key, so pip or a web server can read the folder as it is. */
export class DirectoryStore implements Store {
  readonly kind = 'directory';
  private readonly drafts: string;

  constructor(readonly location: string) {
    this.drafts = join(location, PRIVATE_FOLDER, '.drafts');
  }

  get(key: string): Promise<StoredObject | undefined> {
    return this.at('read', key, async (path, swaps) => {
      // Read the version first. If the file changes in between, a swap with that old version fails, as it should.
      const token = await swaps.settle();
      const body = await unlessAbsent(readFile(path));
      return body && { body, version: token ?? ORIGINAL + sha256(body) };
    });
  }

  head(key: string): Promise<ObjectInfo | undefined> {
    return this.at('read', key, async (_, swaps) => {
      await swaps.settle();
      return this.describe(key);
    });
  }

  read(key: string): Promise<Readable | undefined> {
    return this.at('read', key, async (path) => {
      const file = (await this.head(key)) && (await unlessAbsent(open(path)));
      return file?.createReadStream({ highWaterMark: 1 << 18 });
    });
  }

  async *list(prefix: string): AsyncIterable<ObjectInfo> {
    const folder = prefix.slice(0, prefix.lastIndexOf('/') + 1);
    if (folder) checkKey(folder.slice(0, -1));
    try {
      yield* this.walk(folder, prefix);
    } catch (error) {
      throw this.failure('list', prefix, error);
    }
  }

  create(key: string, body: Body): Promise<boolean> {
    return this.at('write', key, (path) =>
      this.withDraft(async (draft) => {
        await writeFile(draft, body);
        return inFolderOf(path, () => succeeds(link(draft, path), 'EEXIST'));
      }),
    );
  }

  swap(key: string, version: string | undefined, body: Body): Promise<boolean> {
    if (version === undefined) return this.create(key, body);
    return this.at('write', key, async (_, swaps) => {
      if (!version.startsWith(ORIGINAL)) return swaps.advance(version, body);
      return (await this.get(key))?.version === version && this.withDraft((draft) => swaps.begin(body, draft));
    });
  }

  upload(key: string, file: LocalFile, options?: TransferOptions): Promise<void> {
    return this.receive(key, verifiedChunks(file), options);
  }

  copy(key: string, source: StoredFile, options?: TransferOptions): Promise<void> {
    return this.receive(key, verifiedChunks(source), options);
  }

  delete(key: string): Promise<void> {
    return this.at('delete', key, async (path, swaps) => {
      if (await swaps.settle()) await this.withDraft((draft) => unlessAbsent(rename(swaps.path, draft)));
      await unlessAbsent(unlink(path));
      for (let folder = dirname(path); folder !== this.location; folder = dirname(folder)) {
        if (!(await succeeds(rmdir(folder), 'ENOTEMPTY', 'EEXIST', 'ENOENT', 'ENOTDIR', 'EBUSY'))) break;
      }
    });
  }

  private receive(key: string, chunks: Chunks, { onProgress }: TransferOptions = {}): Promise<void> {
    async function* counted(): Chunks {
      let bytes = 0;
      for await (const chunk of chunks) {
        yield chunk;
        bytes += chunk.length;
        onProgress?.(bytes);
      }
    }
    return this.at('write', key, (path) =>
      this.withDraft(async (draft) => {
        await this.removeAbandonedDrafts();
        await pipeline(counted, (await open(draft, 'wx')).createWriteStream());
        await inFolderOf(path, () => rename(draft, path));
      }),
    );
  }

  private async *walk(folder: string, prefix: string): AsyncIterable<ObjectInfo> {
    const entries = await unlessAbsent(readdir(join(this.location, folder), { withFileTypes: true }));
    const keys = (entries ?? [])
      .filter(({ name }) => isKey(name))
      .map((entry) => `${folder}${entry.name}${entry.isDirectory() ? '/' : ''}`)
      .filter((key) => key.startsWith(prefix));
    for (const key of keys.sort()) {
      if (key.endsWith('/')) {
        yield* this.walk(key, prefix);
      } else {
        const info = await this.describe(key);
        if (info) yield info;
      }
    }
  }

  private async describe(key: string): Promise<ObjectInfo | undefined> {
    const stats = await unlessAbsent(stat(join(this.location, key)));
    return stats?.isFile() ? { key, size: stats.size, modified: stats.mtime } : undefined;
  }

  /** Gives `work` a temporary path on the store's own file system, from which a file can be moved in atomically. */
  private async withDraft<T>(work: (draft: string) => Promise<T>): Promise<T> {
    await mkdir(this.drafts, { recursive: true });
    const draft = join(this.drafts, randomUUID());
    try {
      return await work(draft);
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
  }

  /** A killed upload leaves its draft behind, and that can be gigabytes. */
  private async removeAbandonedDrafts(): Promise<void> {
    for (const name of await readdir(this.drafts)) {
      const draft = join(this.drafts, name);
      const stats = await unlessAbsent(stat(draft));
      if (stats && Date.now() - stats.mtimeMs > ABANDONED_AFTER_MS) await rm(draft, { recursive: true, force: true });
    }
  }

  private async at<T>(verb: string, key: string, work: (path: string, swaps: SwapFolder) => Promise<T>): Promise<T> {
    checkKey(key);
    const path = join(this.location, key);
    try {
      return await work(path, new SwapFolder(join(this.location, PRIVATE_FOLDER, key), path));
    } catch (error) {
      throw this.failure(verb, key, error);
    }
  }

  private failure(verb: string, key: string, cause: unknown): CodedError {
    if (cause instanceof CodedError) return cause;
    const code = ['EACCES', 'EPERM'].includes(codeOf(cause) ?? '') ? 'access-denied' : 'store';
    return new CodedError(code, `Cannot ${verb} ${this.location}/${key}: ${messageOf(cause)}`, { cause });
  }
}

/** The ways in which a file system says that there is no such file. */
const ABSENT = ['ENOENT', 'ENOTDIR', 'EISDIR', 'ENAMETOOLONG'];

async function unlessAbsent<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (ABSENT.includes(codeOf(error) ?? '')) return undefined;
    throw error;
  }
}

/** True if `work` succeeds, false if it fails with one of `codes`. */
async function succeeds(work: Promise<unknown>, ...codes: string[]): Promise<boolean> {
  try {
    await work;
    return true;
  } catch (error) {
    if (codes.includes(codeOf(error) ?? '')) return false;
    throw error;
  }
}

/** Does `write` with the folder of `path` in place, although a delete may remove an empty folder at any time. */
function inFolderOf<T>(path: string, write: () => Promise<T>): Promise<T> {
  const work = async (attempt: number): Promise<T> => {
    if (attempt > 0) await mkdir(dirname(path), { recursive: true });
    return write();
  };
  return retry(work, { pauses: Array(10).fill(0), ifError: (error) => codeOf(error) === 'ENOENT' });
}

const HEAD = 'head.';

/**
 * Compare-and-swap for one file, with no lock that could go stale. The folder holds one empty file, `head.<token>`,
 * whose token is the file's version. Only one rename of it can succeed, and that rename is the commit. The new
 * content waits beside it as `data.<token>` until the writer, or the next reader if the writer died, moves it into place.
 */
class SwapFolder {
  constructor(
    readonly path: string,
    private readonly target: string,
  ) {}

  /** Completes the last swap and gives its token. Undefined if the file has never been replaced. */
  async settle(): Promise<string | undefined> {
    const names = await unlessAbsent(readdir(this.path));
    const token = names?.find((name) => name.startsWith(HEAD))?.slice(HEAD.length);
    // Look before renaming, so that a reader needs no right to write unless a swap is unfinished.
    if (token !== undefined && (await unlessAbsent(stat(this.data(token))))) await this.moveIntoPlace(token);
    return token;
  }

  /** The first swap renames a prepared folder into place, which fails if a rival's is there already. */
  async begin(body: Body, prepared: string): Promise<boolean> {
    const token = randomUUID();
    await mkdir(prepared);
    await writeFile(join(prepared, `data.${token}`), body);
    await writeFile(join(prepared, HEAD + token), '');
    const won = await inFolderOf(this.path, () => succeeds(rename(prepared, this.path), 'ENOTEMPTY', 'EEXIST'));
    if (won) await this.moveIntoPlace(token);
    return won;
  }

  async advance(from: string, body: Body): Promise<boolean> {
    const token = randomUUID();
    let won = false;
    try {
      won =
        (await succeeds(writeFile(this.data(token), body), 'ENOENT')) &&
        (await succeeds(rename(join(this.path, HEAD + from), join(this.path, HEAD + token)), 'ENOENT'));
    } finally {
      if (!won) await rm(this.data(token), { force: true });
    }
    if (won) await this.moveIntoPlace(token);
    return won;
  }

  private data(token: string): string {
    return join(this.path, `data.${token}`);
  }

  private async moveIntoPlace(token: string): Promise<void> {
    await succeeds(rename(this.data(token), this.target), 'ENOENT');
  }
}
