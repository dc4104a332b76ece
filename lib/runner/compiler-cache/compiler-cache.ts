// A job's compiler cache. The build calls its compilers through `python/gpu_wheels_launcher.py`. Nothing is fetched or
// started until that asks, at the first file that is worth caching, and nothing that fails here fails the job.

import { existsSync } from 'node:fs';
import { copyFile, mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { messageOf } from '../../base/errors';
import { count, duration } from '../../base/text';
import type { CompilerCacheOrder, CompilerUse } from '../../records/caches';
import { holdsCodeToCompile } from '../../records/task';
import { restoreFolder, saveFolder } from '../archive';
import type { Environment } from '../environments/environment';
import type { JobContext } from '../job/job';
import { findLeak } from '../job/leaks';
import type { Python } from '../job/python';
import { fetchPinned, handOver, SCCACHE } from '../programs';
import HOOKS from '../python/gpu_wheels_hooks.py';
import LAUNCHER from '../python/gpu_wheels_launcher.py';
import { COSTS, type Costs, choosePack, filesOfEntry, readCosts, readUse, UNCOMPRESSED } from './entries';

const LOOK_EVERY_MS = 50;
/** These build systems take a launcher, and are misled by a compiler that is not what it seems. */
const TAKES_LAUNCHER = ['CMakeLists.txt', 'meson.build', 'Cargo.toml'];

export class CompilerCache {
  private readonly folder: string;
  private readonly entries: string;
  private readonly costs: Costs = new Map();
  private readonly inherited = new Set<string>();
  private timer?: NodeJS.Timeout;
  private provided?: Promise<void>;
  private stopServer?: () => Promise<unknown>;

  constructor(
    private readonly job: JobContext,
    private readonly order: CompilerCacheOrder,
  ) {
    // A socket lies here, and its path must be short.
    this.folder = join(job.folders.root, 'cc');
    this.entries = join(this.folder, 'entries');
  }

  /** Call it just before the command, so that it sees the compilers and the variables that `setup` left. */
  async attach(environment: Environment, python: Python | undefined): Promise<void> {
    if (!python || !this.mayCompile) return;
    const { folder, job } = this;
    const { command = '', cacheDirs, env } = job.task.settings;
    await mkdir(folder);
    await writeFile(join(folder, 'gpu_wheels_launcher.py'), LAUNCHER);
    await writeFile(join(folder, 'gpu_wheels_hooks.py'), HOOKS);
    const settings = {
      version: SCCACHE.version,
      timeoutSeconds: job.task.timeoutSeconds,
      level: this.hasSecrets ? UNCOMPRESSED : undefined,
      standIns: !TAKES_LAUNCHER.some((name) => existsSync(join(job.folders.working, name))),
      embeds: Object.values(job.task.sources).some(({ listing }) => !listing || listing.embeds),
      usesCcache: /(?<!s)ccache/i.test(JSON.stringify([command, cacheDirs, env])),
    };
    await writeFile(join(folder, 'settings.json'), JSON.stringify(settings));
    const inside = (name: string): string => environment.inside(join(folder, name));
    const hooks = await environment.capture([python.executable, '-I', '-S', inside('gpu_wheels_hooks.py')]);
    if (hooks.code !== 0) return job.log.line(`Building without the compiler cache: ${hooks.stderr.trim()}`);
    await environment.set(new Map(Object.entries<string>(JSON.parse(hooks.stdout))));

    this.stopServer = () =>
      environment.capture([python.executable, '-I', '-S', inside('gpu_wheels_launcher.py'), 'stop']);
    this.timer = setInterval(() => {
      if (existsSync(join(folder, 'wanted'))) this.provided ??= this.provide();
    }, LOOK_EVERY_MS).unref();
  }

  /** Call it after the command. The server writes an entry after it has answered, so the last may be on its way. */
  async flush(): Promise<void> {
    if (this.provided) await this.stopServer?.();
  }

  /** Call it once the job's processes have ended, however they did. `isWhole` says that the build came to its end. */
  async save(isWhole: boolean): Promise<CompilerUse | undefined> {
    const { job, folder } = this;
    clearInterval(this.timer);
    const { provided } = this;
    this.provided = undefined;
    if (!provided) return undefined;
    try {
      await provided;
      const notes = await readFile(join(folder, 'notes'), 'utf8').catch(() => '');
      for (const note of new Set(notes.split('\n').filter(Boolean))) job.log.line(note);
      if (!existsSync(join(folder, 'log'))) return undefined;
      const use = await readUse(join(folder, 'log'), this.costs);
      if (use.objects.compiled + use.objects.reused + use.kernels.compiled + use.kernels.reused === 0) return undefined;
      job.log.line(
        `Compiler cache: ${count(use.kernels.compiled, 'kernel')} compiled and ${use.kernels.reused} reused, ` +
          `${count(use.objects.compiled, 'object')} compiled and ${use.objects.reused} reused, ${duration(use.savedSeconds)} saved`,
      );
      return { ...use, pack: await this.savePack(isWhole) };
    } catch (error) {
      job.log.line(`Could not save the compiler cache: ${messageOf(error)}`);
      return undefined;
    }
  }

  /** A command or a build script may fetch something to compile, even if the sources hold none. */
  private get mayCompile(): boolean {
    const { task, folders } = this.job;
    const hasScript = ['setup.py', ...TAKES_LAUNCHER].some((name) => existsSync(join(folders.working, name)));
    return hasScript || task.settings.command !== undefined || holdsCodeToCompile(task);
  }

  private get hasSecrets(): boolean {
    return !this.job.log.secrets.isEmpty || Object.keys(this.job.task.secrets).length > 0;
  }

  /** Answers the launcher, which has written its platform, or nothing if the job has an sccache of its own. */
  private async provide(): Promise<void> {
    const { job, folder } = this;
    let answer = 'ready';
    try {
      const platform = await readFile(join(folder, 'wanted'), 'utf8');
      const program = platform && (await fetchPinned(job, SCCACHE, platform));
      if (program) await handOver(join(folder, 'sccache'), (draft) => copyFile(program, draft));
      await this.restore();
    } catch (error) {
      job.log.line(`Building without the compiler cache, because sccache could not be had: ${messageOf(error)}`);
      answer = 'refused';
    }
    // On a full disk the launcher stops waiting by itself.
    await writeFile(join(folder, answer), '').catch(() => {});
  }

  /** A pack's hash is known only at its end, so each is unpacked aside, and one that is damaged gives nothing. */
  private async restore(): Promise<void> {
    const { job, entries } = this;
    await mkdir(entries, { recursive: true });
    for (const pack of this.order.packs) {
      const aside = join(job.scratch, `pack-${pack.sha256}`);
      try {
        await restoreFolder(job.port, pack, aside, job.signal);
        for (const [key, seconds] of await readCosts(aside)) this.costs.set(key, seconds);
        for (const path of choosePack(aside, this.costs, false)) {
          await mkdir(join(entries, posix.dirname(path)), { recursive: true });
          await rename(join(aside, path), join(entries, path));
          this.inherited.add(path);
        }
      } catch (error) {
        job.signal.throwIfAborted();
        job.log.line(`Leaving out a part of the compiler cache: ${messageOf(error)}`);
      }
    }
  }

  private async savePack(isWhole: boolean): Promise<CompilerUse['pack']> {
    const { job, entries, costs } = this;
    const kept = new Set(choosePack(entries, costs, isWhole));
    const fresh = this.hasSecrets ? [...kept].filter((path) => !this.inherited.has(path)) : [];
    const leak = await findLeak(job, async function* () {
      for (const path of fresh) {
        const content = await filesOfEntry(join(entries, path)).catch(() => undefined);
        // An entry that cannot be searched is not kept.
        if (content) yield [path, content];
        else kept.delete(path);
      }
    });
    if (leak) {
      job.log.line(`Not saving the compiler cache, because it holds ${leak.secret}.`);
      return undefined;
    }
    const paths = [...kept];
    if (paths.length === 0) return undefined;
    const keys = paths.map((path) => posix.basename(path)).sort();
    await writeFile(join(entries, COSTS), JSON.stringify(Object.fromEntries(keys.map((key) => [key, costs.get(key)]))));
    return saveFolder(job.port, entries, job.scratch, [...paths, COSTS]);
  }
}
