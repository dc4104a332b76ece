// A simulation whose git sources have a history, so that runs can take old commits, branches and forks.

import { sha256 } from '../../lib/base/hash';
import { Channel } from '../../lib/channel/channel';
import type { Standing } from '../../lib/channel/records/code';
import type { RunInput } from '../../lib/records/input';
import { type SealedAddress, workKeys } from '../../lib/records/layout';
import { RunnerResult, type Snapshot } from '../../lib/records/result';
import type { PrepareTask, Task } from '../../lib/records/task';
import { createRecord } from '../../lib/store/records';
import { compareVersions } from '../../lib/wheels/version';
import { type Memory, memoryStore } from '../support/memory-store';
import { type Behaviour, Simulation } from '../support/simulation';

export const HOUR = 3600;
/** 2 January 2026, in seconds since the epoch. */
export const START = Date.UTC(2026, 0, 2) / 1000;

export interface Commit {
  readonly hash: string;
  readonly parent?: Commit;
  /** The true order in which commits were made, whatever their dates say. */
  readonly nth: number;
  readonly time: number;
  readonly files: string;
  readonly version: string;
}

export const historyOf = (commit?: Commit): Commit[] => (commit ? [commit, ...historyOf(commit.parent)] : []);

export class Repositories extends Simulation {
  readonly commits = new Map<string, Commit>();
  /** By `<source> <ref>`. A ref that starts with `v` is a tag, and one that starts with `refs/pull/` is a fork's. */
  readonly refs = new Map<string, Commit>();
  /** The branch that is checked out in the folder of a `path` source. */
  checkedOut?: string;
  override renderReport = () => '';
  override time = (START + 1000 * HOUR) * 1000;

  constructor(description: string, memory: Memory = new Map()) {
    super('/store', `name: demo\n${description}`, (location) => memoryStore(memory, location));
  }

  get nightly(): Channel {
    return new Channel(this.channel());
  }

  tip(source = 'core', ref = 'main'): Commit {
    return this.refs.get(`${source} ${ref}`)!;
  }

  /** Adds a commit to a ref. By default it is an hour after the last one, and changes the files. */
  commit(source = 'core', given: Partial<Commit> & { ref?: string } = {}): Commit {
    const { ref = 'main', parent = this.tip(source, ref) ?? this.tip(source), ...rest } = given;
    const nth = this.commits.size;
    const hash = sha256(`commit ${nth}`).slice(0, 40);
    const version = parent?.version ?? '1.0';
    const commit = { hash, parent, nth, time: START + nth * HOUR, files: `files ${nth}`, version, ...rest };
    this.commits.set(hash, commit);
    this.refs.set(`${source} ${ref}`, commit);
    return commit;
  }

  /** Does a run's jobs. The function that it gives ends the run. */
  async begin(input: RunInput = {}) {
    const runId = await this.start(input);
    await this.timed(runId, 1);
    return async () => (await this.conclude(runId))!;
  }

  /** The wheel that pip would choose, with the commits of the release that brought it. */
  async installed(project = 'core', name = 'nightly') {
    const channel = new Channel(this.channel(name));
    const wheels = (await channel.list()).filter((wheel) => wheel.project === project && wheel.yanked === undefined);
    const wheel = wheels.sort((a, b) => compareVersions(a.version, b.version)).at(-1);
    return wheel && { ...wheel, commits: (await channel.release(wheel.release))!.provenance!.commits };
  }

  override async perform(address: SealedAddress, task: Task): Promise<Behaviour> {
    if (task.kind === 'wheel') {
      const version = task.matrix.version ?? this.commits.get(task.sources[task.source!]!.commit)?.version;
      this.behaviours[task.id] = { ...this.behaviours[task.id], version };
    }
    if (task.kind !== 'prepare') return super.perform(address, task);
    this.tasks.push(task);
    const sources = { ...task.snapshots };
    for (const [name, source] of Object.entries(task.sources)) sources[name] = await this.snapshot(name, source);
    const host = { platform: 'linux-x64', python: '3.12.1', indexUrls: [] };
    await createRecord(this.context.work, workKeys.result(address), RunnerResult, {
      stored: [],
      startedAt: new Date(this.time).toISOString(),
      seconds: 1,
      phases: {},
      outputs: { wheels: [], installed: [], prepared: { sources, images: {}, secretVersions: {}, host, wheels: [] } },
    });
    return {};
  }

  private async snapshot(name: string, source: PrepareTask['sources'][string]): Promise<Snapshot> {
    const commit = (source.kind === 'git' && source.ref && this.find(name, source.ref)) || this.tip(name);
    const archive = await this.keep(`${name} ${commit.files}`);
    if (source.kind !== 'git')
      return { archive, identity: archive.sha256, commit: archive.sha256.slice(0, 40), checkedOut: this.checkedOut };
    const log = historyOf(commit).map(({ hash, parent }) => ({
      hash,
      parents: parent ? [parent.hash] : [],
      subject: '',
    }));
    return {
      archive,
      identity: source.paths ? archive.sha256 : sha256(commit.hash),
      commit: commit.hash,
      commitTime: commit.time,
      log: await this.keep(JSON.stringify(log)),
      standing: this.standing(name, commit),
    };
  }

  private find(source: string, ref: string): Commit {
    return this.commits.get(ref) ?? this.tip(source, ref);
  }

  private standing(source: string, commit: Commit): Standing {
    const refs = [...this.refs].filter(([key]) => key.startsWith(`${source} `) && !key.includes('refs/pull/'));
    const here = refs.filter(([, tip]) => tip === commit).map(([key]) => key.split(' ')[1]!);
    if (here.includes('main')) return 'own';
    if (here.length > 0) return here.some((ref) => ref.startsWith('v')) ? 'tag' : 'branch';
    return refs.some(([, tip]) => historyOf(tip).includes(commit)) ? 'past' : 'none';
  }

  private async keep(text: string) {
    await this.context.work.create(workKeys.blob(sha256(text)), text);
    return { sha256: sha256(text), size: text.length };
  }
}

/** One stamped wheel. `source` says where its source `core` is. */
export function oneWheel({ source = 'url: https://git.example/core.git', keys = '' } = {}): Repositories {
  const repositories = new Repositories(`
sources:
  core: { ${source} }
channels: { nightly: { stamp: dev }, stable: {} }
wheels:
  core: { source: core, ${keys} }
tests:
  unit: { command: pytest }`);
  repositories.commit();
  return repositories;
}

/** `core` is built from two sources, and `rules` from only some files of one of them. */
export function twoWheels(stamp = 'dev', keysOfRules = ''): Repositories {
  const repositories = new Repositories(`
sources:
  core: { url: https://git.example/core.git }
  rules: { url: https://git.example/rules.git, paths: [src] }
channels: { nightly: { stamp: ${stamp} } }
wheels:
  core: { source: core, extraSources: [rules] }
  rules: { source: rules, ${keysOfRules} }
tests:
  unit: { command: pytest }`);
  repositories.commit('core');
  repositories.commit('rules');
  return repositories;
}
