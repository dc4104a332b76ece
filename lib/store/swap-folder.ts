import { randomUUID } from 'node:crypto';
import { mkdir, readdir, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { inFolderOf, succeeds, unlessAbsent } from './files';
import type { Body } from './store';

const HEAD = 'head.';

/**
 * Compare-and-swap for one file, with no lock that could go stale. The folder holds one empty file, `head.<token>`,
 * whose token is the file's version. Only one rename of it can succeed, and that rename is the commit. The new
 * content waits beside it as `data.<token>` until the writer, or the next reader if the writer died, moves it into place.
 */
export class SwapFolder {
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
