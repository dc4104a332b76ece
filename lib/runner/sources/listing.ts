// Lists a source's files as they are archived, so that the cache can tell whether a change touched what a job opened.

import { sha256 } from '../../base/hash';
import { COMMIT_VARIABLES, isInGit, type SourceFiles } from '../../records/opened';
import type { Manifest, Snapshot } from '../../records/result';
import { saveJson } from '../archive';
import type { TaskContext } from '../context';

const EMPTY = sha256('');
/** Enough of the chunk before to hold a name that two chunks share. */
const OVERLAP = 256;
/** Of what `.git` holds, tools look for these without opening them. */
const GIT_MARKS = /(?:^|\/)\.git(?:\/shallow)?$/;

export class Lister {
  private readonly variables = new Map<string, Set<string>>();
  private last?: { path: string; chunk: Buffer };
  private embeds?: true;

  readonly onChunk = (path: string, chunk: Buffer): void => {
    const bytes = this.last?.path === path ? Buffer.concat([this.last.chunk.subarray(-OVERLAP), chunk]) : chunk;
    this.last = { path, chunk };
    if (bytes.includes('incbin') || bytes.includes('INCBIN')) this.embeds = true;
    if (!bytes.includes('_COMMIT') && !bytes.includes('SOURCE_DATE_EPOCH')) return;
    const names = bytes.toString('latin1').match(COMMIT_VARIABLES) ?? [];
    if (names.length > 0) this.variables.set(path, new Set([...(this.variables.get(path) ?? []), ...names]));
  };

  /** `times` holds the files that are dated unlike the others. */
  async save(
    { entries }: Manifest,
    times: ReadonlyMap<string, Date>,
    { port, scratch }: TaskContext,
  ): Promise<NonNullable<Snapshot['listing']>> {
    const files = entries.flatMap(({ path, type, mode, sha256: hash }): SourceFiles => {
      if (isInGit(path)) return GIT_MARKS.test(path) ? [{ path, shape: type }] : [];
      if (type !== 'file') return [{ path, shape: `${type} ${hash ?? ''}` }];
      // tar and `test -s` do not open a file to find that it is empty.
      const shape = [mode.toString(8), hash === EMPTY ? 'empty' : [], times.get(path)?.getTime() ?? []]
        .flat()
        .join(' ');
      const variables = this.variables.get(path);
      return [{ path, shape, content: hash, variables: variables && [...variables] }];
    });
    const outline = sha256(JSON.stringify(files.map(({ path, shape }) => [path, shape])));
    return { outline, files: await saveJson(port, files, scratch), embeds: this.embeds };
  }
}
