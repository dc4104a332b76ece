// Finds out which files of its sources a job uses, so that a change to any other does not run it again.

import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import * as z from 'zod';
import { memberOf } from '../../base/collections';
import type { Digest } from '../../base/digest';
import { messageOf } from '../../base/errors';
import { tryJson } from '../../base/json';
import { isInGit, Opened } from '../../records/caches';
import { ignoreLost } from '../../records/layout';
import { readJson } from '../../records/lock';
import type { JobTask } from '../../records/task';
import { collect, lastLines } from '../../system/processes';
import { saveJson } from '../archive';
import type { TaskContext } from '../context';
import { hostPython } from '../host-facts';
import WATCH_FILES from '../python/watch_files.py';

const ANSWER_MS = 120_000;
const Answer = z.array(z.array(z.string()));

/** What git can read of a repository without learning of a tag. Every tag is in `packed-refs`. */
const OF_THE_COMMIT =
  /(?:^|\/)\.git(?:\/(?:modules\/.+\/)?(?:HEAD|config|index|info\/(?:exclude|attributes)|objects\/.+))?$/;

/** By source, the files that were opened while `cacheDirs` were filled, or null if nobody knows. */
const Remembered = z.record(z.string(), z.array(z.string()).nullable());
/** Its name in the archive of `cacheDirs`. */
export const REMEMBERED = 'opened.json';

/** One process, which watches a copy of each of some sources. */
class Watcher {
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly lines: AsyncIterator<string>;
  private readonly ended: Promise<string>;

  constructor(
    readonly copies: readonly (readonly [source: string, folder: string])[],
    canary: string,
    python: string,
    env: NodeJS.ProcessEnv,
    known?: readonly string[],
  ) {
    const args = ['-IS', '-c', WATCH_FILES, canary, ...copies.map(([, folder]) => folder)];
    this.child = spawn(python, args, { env, detached: true });
    this.child.stdin.on('error', () => {}).write(`${JSON.stringify(known ?? null)}\n`);
    const stderr = collect(this.child.stderr, 4096);
    this.lines = createInterface(this.child.stdout)[Symbol.asyncIterator]();
    this.ended = new Promise((resolve) => {
      this.child.on('error', (error) => resolve(messageOf(error)));
      this.child.on('close', () => resolve(lastLines(stderr(), 1) || 'the watcher was ended'));
    });
  }

  /** The files that were used in each copy, or why that is not known. The first answer only says that it watches. */
  async answer(): Promise<string[][] | string> {
    const timer = setTimeout(() => this.stop(), ANSWER_MS);
    const line = await Promise.race([this.lines.next(), this.ended.then(() => undefined)]);
    clearTimeout(timer);
    const files = Answer.safeParse(tryJson(line?.value ?? '')).data;
    if (!files) this.stop();
    return files ?? this.ended;
  }

  ask(): Promise<string[][] | string> {
    this.child.stdin.write('\n');
    return this.answer();
  }

  stop(): void {
    this.child.stdin.end();
    this.child.kill('SIGKILL');
  }
}

/** Whatever goes wrong here, the job goes on, and the whole of the source counts. */
export class SourceWatch {
  private canary?: string;
  private hasBegun = false;
  private watchers: Watcher[] = [];
  /** Only the sources of which everything is known. */
  private readonly used: Map<string, { files: Set<string>; git?: Opened[string]['git'] }>;

  constructor(private readonly job: TaskContext & { readonly task: JobTask }) {
    const listed = Object.entries(job.task.sources).filter(([, { listing }]) => listing);
    this.used = new Map(listed.map(([name]) => [name, { files: new Set() }]));
  }

  /** Watches the job's copies. `shared` is a folder that the job sees in the same way. */
  async watchJob(folderOf: (source: string) => string, shared: string): Promise<void> {
    this.canary = await this.watch([...this.used.keys()], folderOf, shared);
  }

  /** Has the job's own shell `open` a canary file. If that is not seen, its other reads are not seen either. */
  async begin(open: (canary: string) => Promise<unknown>): Promise<void> {
    this.hasBegun = Object.values(this.job.task.sources).some(({ listing }) => listing);
    if (this.canary) await open(this.canary);
  }

  /** Watches a copy that only the runner reads, since what it finds there decides the result too. */
  async watchOwn(source: string, folder: string, allFolders: readonly string[]): Promise<void> {
    const canary = await this.watch(this.used.has(source) ? [source] : [], () => folder, this.job.scratch, allFolders);
    if (canary) await readFile(canary);
  }

  /** Counts what an earlier attempt opened, whose work this one goes on from. */
  async continueFrom(blob: Digest | undefined): Promise<void> {
    const earlier = blob && (await readJson(this.job.port.read, blob, Opened).catch(ignoreLost));
    for (const source of this.used.keys()) {
      const { files, git } = memberOf(earlier, source) ?? {};
      if (files) this.used.set(source, { files: new Set(files), git });
      else this.used.delete(source);
    }
  }

  /** A tool that finds its work in `cacheDirs` may not open the file that the work came from, so that still counts. */
  async recall(cache: string): Promise<void> {
    const text = await readFile(join(cache, REMEMBERED), 'utf8').catch(() => '{}');
    const remembered = Remembered.safeParse(tryJson(text)).data;
    for (const source of this.used.keys()) {
      const files = remembered ? memberOf(remembered, source) : null;
      if (files === null) this.used.delete(source);
      else this.add(source, files ?? []);
    }
  }

  /** Leaves in the folder of `cacheDirs` what `recall` reads. */
  async remember(cache: string): Promise<void> {
    if (!this.hasBegun) return;
    const opened = await this.opened();
    const sources = Object.keys(this.job.task.sources).map((name) => [name, memberOf(opened, name)?.files ?? null]);
    // The job may have put a link there.
    await rm(join(cache, REMEMBERED), { force: true });
    await writeFile(join(cache, REMEMBERED), JSON.stringify(Object.fromEntries(sources)));
  }

  /** Stores what has been opened so far. */
  async save(): Promise<Digest | undefined> {
    const opened = await this.opened();
    return this.used.size > 0 ? saveJson(this.job.port, opened, this.job.scratch) : undefined;
  }

  stop(): void {
    for (const watcher of this.watchers) watcher.stop();
  }

  private async watch(
    sources: string[],
    folderOf: (source: string) => string,
    parent: string,
    known?: readonly string[],
  ) {
    if (sources.length === 0) return undefined;
    const canary = join(await mkdtemp(join(parent, 'watched-')), 'canary');
    await writeFile(canary, '');
    const copies = sources.map((source) => [source, folderOf(source)] as const);
    const watcher = new Watcher(copies, canary, await hostPython(this.job), this.job.env, known);
    this.watchers.push(watcher);
    this.take(watcher, await watcher.answer());
    return canary;
  }

  private async opened(): Promise<Opened> {
    await Promise.all(this.watchers.map(async (watcher) => this.take(watcher, await watcher.ask())));
    return Object.fromEntries(
      [...this.used].map(([name, { files, git }]) => [name, { files: [...files].sort(), git }]),
    );
  }

  private take(watcher: Watcher, answer: string[][] | string): void {
    const sources = watcher.copies.map(([source]) => source);
    if (typeof answer !== 'string') {
      for (const [nth, source] of sources.entries()) this.add(source, answer[nth] ?? []);
      return;
    }
    this.watchers = this.watchers.filter((other) => other !== watcher);
    for (const source of sources) this.used.delete(source);
    this.job.log.line(
      `Any change to ${sources.join(' or ')} will run this job again, since it was not watched: ${answer}`,
    );
  }

  private add(source: string, paths: readonly string[]): void {
    const used = this.used.get(source);
    if (!used) return;
    for (const path of paths) {
      if (!isInGit(path)) used.files.add(path);
      else if (used.git !== 'tags') used.git = OF_THE_COMMIT.test(path) ? 'commit' : 'tags';
    }
  }
}
