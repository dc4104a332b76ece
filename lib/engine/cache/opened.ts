// Whether the sources of a task differ from those of an earlier attempt, as far as that attempt could tell.
// A job could lie about what it opened. So its list bears only on that cell's own entry, and its pass is believed for
// other sources only where `mayStartFrom` allows.

import { memberOf, remembered } from '../../base/collections';
import type { Digest } from '../../base/digest';
import { variableName } from '../../base/text';
import { COMMIT_VARIABLES, Opened, SourceFiles } from '../../records/caches';
import { ignoreLost, type ReadBlob } from '../../records/layout';
import { readJson } from '../../records/lock';
import type { Snapshot } from '../../records/result';
import type { JobTask } from '../../records/task';
import { hashOf } from './build-key';

/** A job wrote the list, so it may be of any size. */
const MAX_OPENED_BYTES = 32 << 20;

type Files = ReadonlyMap<string, SourceFiles[number]>;

/** How one source has changed for a job. With nothing in either member, the job could not have noticed. */
export interface SourceChange {
  readonly files: readonly string[];
  /** The job read this, so it counts beside the files. */
  readonly read?: 'commit' | 'tags';
}

/** Reads each blob once, since all the cells of a job share them. One that is lost makes the whole source count. */
export class OpenedFiles {
  private readonly lists = new Map<string, Promise<Opened | undefined>>();
  private readonly listings = new Map<string, Promise<Files | undefined>>();

  constructor(private readonly readBlob: ReadBlob) {}

  /** A hash of what an attempt that opened these files would find in the task's sources, beside their outlines. */
  async contents(task: JobTask, blob: Digest): Promise<string> {
    const opened = await this.opened(blob);
    const named = await this.variables(task, opened);
    const parts = Object.entries(task.sources).map(async ([name, snapshot]) => {
      const used = memberOf(opened, name);
      const files = used && (await this.files(snapshot.listing?.files));
      if (!used || !files) return [name, snapshot.identity];
      const told = [
        (used.git || tellsCommit(task, name, named)) && snapshot.commit,
        used.git === 'tags' && snapshot.identity,
      ];
      return [name, [told, used.files.map((path) => files.get(path)?.content)]];
    });
    return hashOf(Object.fromEntries(await Promise.all(parts)));
  }

  /** Undefined if that is not known. Without a list of what was opened, every file that differs is named. */
  async change(
    task: JobTask,
    name: string,
    before: Pick<Snapshot, 'commit' | 'listing'> | undefined,
    blob: Digest | undefined,
  ): Promise<SourceChange | undefined> {
    const now = memberOf(task.sources, name);
    const [old, current] = await Promise.all([before, now].map((one) => this.files(one?.listing?.files)));
    if (!old || !current) return undefined;
    const opened = blob && (await this.opened(blob));
    const used = memberOf(opened, name);
    const counted = used && new Set(used.files);
    const files = [...new Set([...old.keys(), ...current.keys()])].sort().filter((path) => {
      const [was, is] = [old.get(path), current.get(path)];
      return was?.shape !== is?.shape || (was?.content !== is?.content && (counted?.has(path) ?? true));
    });
    if (!used) return files.length > 0 ? { files } : undefined;
    if (before?.commit === now?.commit) return { files, read: used.git === 'tags' ? 'tags' : undefined };
    const readsCommit = used.git || tellsCommit(task, name, await this.variables(task, opened));
    return { files, read: readsCommit ? 'commit' : undefined };
  }

  /** Those of `COMMIT_VARIABLES` that the job's settings name, or a file that it opened in any of its sources. */
  private async variables({ settings, sources }: JobTask, opened: Opened | undefined): Promise<Set<string>> {
    const named = new Set(JSON.stringify(settings).match(COMMIT_VARIABLES));
    for (const [name, { listing }] of Object.entries(sources)) {
      const files = await this.files(listing?.files);
      // What cannot be read may name any of them.
      if (!files) named.add('_COMMIT');
      for (const path of memberOf(opened, name)?.files ?? files?.keys() ?? []) {
        for (const variable of files?.get(path)?.variables ?? []) named.add(variable);
      }
    }
    return named;
  }

  private opened(blob: Digest): Promise<Opened | undefined> {
    return remembered(this.lists, blob.sha256, async () =>
      blob.size > MAX_OPENED_BYTES ? undefined : readJson(this.readBlob, blob, Opened).catch(ignoreLost),
    );
  }

  private async files(blob: Digest | undefined): Promise<Files | undefined> {
    if (!blob) return undefined;
    return remembered(this.listings, blob.sha256, async () => {
      const files = await readJson(this.readBlob, blob, SourceFiles).catch(ignoreLost);
      return files && new Map(files.map((file) => [file.path, file]));
    });
  }
}

/** Whether one of these names is that of a variable which tells the job of this source's commit. */
function tellsCommit({ source, sources }: JobTask, name: string, named: ReadonlySet<string>): boolean {
  const isDated = memberOf(sources, name)?.commitTime !== undefined;
  const ofWorking = name === source ? ['CURRENT_COMMIT_PATH', ...(isDated ? ['SOURCE_DATE_EPOCH'] : [])] : [];
  // A script may put the name together, as in "${name}_COMMIT".
  return [`${variableName(name)}_COMMIT`, '_COMMIT', ...ofWorking].some((variable) => named.has(variable));
}
