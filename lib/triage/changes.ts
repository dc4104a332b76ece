// How two runs differ for one job. What it needs counts too, since a test can break through the build of its wheel.

import { groupBy, remembered, withNeeds } from '../base/collections';
import type { Digest } from '../base/digest';
import { sourcesUsedBy } from '../plan/select';
import { type Commit, commitsSince, readCommitLog } from '../records/commits';
import { ignoreLost } from '../records/layout';
import { type Change, type Lock, type Package, placeOf, readLock } from '../records/lock';
import { type Graph, type JobNode, REPOSITORY } from '../records/plan';
import type { Snapshot } from '../records/result';
import type { JobSummary, RunSummary } from '../records/summary';
import { readBlob } from '../store/blobs';
import type { Store } from '../store/store';

/** What one job had in one run. A job that never got a machine has no lock, and may still have an image. */
interface Conditions {
  readonly image?: string;
  readonly lock?: Lock;
}

const KINDS: readonly Change['kind'][] = ['commit', 'package', 'image', 'driver', 'setting'];

/** A source with `paths` counts as unchanged while those files are, whatever its commit is. */
function sourceChange(name: string, before: Snapshot | undefined, now: Snapshot | undefined, isGit: boolean): Change[] {
  if (!now || (before && [now.identity, now.formerIdentity].includes(before.identity))) return [];
  // With the same commit, a tag or the choice of `paths` has changed.
  if (before?.commit === now.commit) {
    return changeOf('setting', `tags or paths of ${name}`, before.identity.slice(0, 8), now.identity.slice(0, 8));
  }
  return changeOf('commit', name, before?.commit, now.commit).map((change) =>
    isGit ? change : { ...change, ofFiles: true },
  );
}

/** Whether two runs each read their description from a commit, and found different ones. */
export function hasNewDescription({ description: before }: RunSummary, { description: now }: RunSummary): boolean {
  return before !== undefined && now !== undefined && before.hash !== now.hash;
}

function jobChanges(before: Conditions, now: Conditions): Change[] {
  const repository = (now.image ?? before.image ?? '').replace(/(:[\w.-]+)?@.*/, '');
  // A job that was refused before it had a task has no image on record.
  const isImageKnown = [before, now].every(({ image, lock }) => image !== undefined || lock !== undefined);
  return [
    ...(isImageKnown ? changeOf('image', repository, before.image, now.image) : []),
    ...(before.lock && now.lock ? lockChanges(before.lock, now.lock) : []),
  ];
}

/** Lists once what changed in the same way in several jobs, in the order in which reports give the kinds. */
function mergeChanges(changes: readonly Change[]): Change[] {
  const same = groupBy(changes, ({ jobs, ...change }) => JSON.stringify(change));
  return [...same.values()]
    .flatMap(([first, ...others]) =>
      first?.jobs ? { ...first, jobs: [first, ...others].flatMap(({ jobs = [] }) => jobs) } : (first ?? []),
    )
    .sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) || Number(!!a.inImage) - Number(!!b.inImage));
}

function lockChanges(before: Lock, now: Lock): Change[] {
  const settings = [before, now].map(({ settings }) => new Map(Object.entries(settings)));
  const names = new Set(settings.flatMap((side) => [...side.keys()]));
  return [
    ...packageChanges(before, now),
    // An attempt that ended early may not have got as far as asking for either.
    ...(now.driver || !now.partial ? changeOf('driver', 'NVIDIA', before.driver, now.driver) : []),
    ...(now.python || !now.partial ? changeOf('setting', 'Python version', before.python, now.python) : []),
    ...[...names].flatMap((name) => changeOf('setting', name, settings[0]?.get(name), settings[1]?.get(name))),
  ];
}

function packageChanges(before: Lock, now: Lock): Change[] {
  const [old, current] = [byPlace(before), byPlace(now)];
  return [...new Set([...old.keys(), ...current.keys()])].sort().flatMap((place) => {
    const [was = [], is = []] = [old.get(place), current.get(place)];
    const both = [...was, ...is];
    const [first] = both;
    if (!first || both.some(({ own }) => own)) return [];
    if (was.length > 0 && !hasReached(now, was, is)) return [];
    const inImage = both.every(({ by }) => by === 'image') || undefined;
    const changes = changeOf('package', first.name, versionsOf(was), versionsOf(is));
    return changes.map((change) => ({ ...change, isolated: first.isolated, inImage }));
  });
}

/** Whether an attempt came far enough to install a package that an earlier one had. If not, its absence is no change. */
function hasReached(now: Lock, was: readonly Package[], is: readonly Package[]): boolean {
  if (is.some(({ by }) => by !== 'image')) return true;
  if (was.every(({ by }) => by === 'image')) return is.length > 0 || now.python !== undefined;
  // A command that fails may stop anywhere.
  return !now.partial && was.every(({ by }) => by !== 'command');
}

function byPlace({ packages }: Lock): Map<string, Package[]> {
  return groupBy(
    packages.filter(({ replaced }) => !replaced),
    placeOf,
  );
}

/** Several isolated environments may each have a version of their own. */
function versionsOf(packages: readonly Package[]): string | undefined {
  const versions = packages.map(({ version, url }) => (url ? `${version} @ ${url}` : version));
  return [...new Set(versions)].sort().join(', ') || undefined;
}

function changeOf(kind: Change['kind'], name: string, from: string | undefined, to: string | undefined): Change[] {
  return from === to ? [] : [{ kind, name, from: from ?? null, to: to ?? null }];
}

/** Compares one run with earlier ones. It reads each blob once, however many cells share it. */
export class Comparison {
  private readonly jobs: ReadonlyMap<string, JobNode>;
  private readonly locks = new Map<string, Promise<Lock | undefined>>();
  private readonly logs = new Map<string, Promise<Commit[] | undefined>>();
  private readonly cells = new Map<RunSummary, Map<string, JobSummary>>();

  constructor(
    private readonly work: Store,
    private readonly graph: Graph,
    private readonly run: RunSummary,
  ) {
    this.jobs = new Map(
      graph.jobs.flatMap((job) => [
        [job.id, job],
        [job.shard?.of ?? job.id, job],
      ]),
    );
  }

  /** What changed for a job since `before`. `compared` says whether the job has a lock in both runs. */
  async changes(before: RunSummary, jobId: string): Promise<{ changes: Change[]; compared: boolean }> {
    const nodesOf = (ids: readonly string[]): JobNode[] => ids.flatMap((id) => this.jobs.get(id) ?? []);
    const upstream = withNeeds(nodesOf([jobId]), ({ needs }) => nodesOf(needs));
    const sources = sourcesUsedBy([...upstream]);
    const changes = [...sources].flatMap((name) =>
      sourceChange(name, before.sources[name], this.run.sources[name], this.graph.sources[name]?.kind === 'git'),
    );
    // A commit may have changed the job through its pipeline file alone, which need not be in the job's sources.
    const commit = this.run.sources[REPOSITORY]?.commit;
    if (hasNewDescription(before, this.run) && !changes.some(({ to }) => to === commit)) {
      changes.push(...changeOf('commit', REPOSITORY, before.sources[REPOSITORY]?.commit, commit));
    }
    let compared = false;
    for (const id of new Set([...upstream].map(({ id, shard }) => shard?.of ?? id))) {
      const [old, now] = await Promise.all([this.conditions(before, id), this.conditions(this.run, id)]);
      changes.push(...jobChanges(old, now).map((change) => ({ ...change, jobs: [id] })));
      if (id === jobId) compared = old.lock !== undefined && now.lock !== undefined;
    }
    return { changes: mergeChanges(changes), compared };
  }

  /** The commits of a change of kind `commit`, newest first, if the run's log of that source reaches its old commit. */
  async commits({ name, from }: Pick<Change, 'name' | 'from'>): Promise<Commit[] | undefined> {
    const blob = this.run.sources[name]?.log;
    const log = blob && (await remembered(this.logs, name, () => readCommitLog(this.read, blob).catch(ignoreLost)));
    return log && from !== null ? commitsSince(log, from) : undefined;
  }

  private async conditions(run: RunSummary, id: string): Promise<Conditions> {
    const cells = remembered(this.cells, run, () => new Map(run.jobs.map((job) => [job.id, job])));
    const { image, result } = cells.get(id) ?? {};
    const blob = result?.lock;
    const lock = blob && remembered(this.locks, blob.sha256, () => readLock(this.read, blob).catch(ignoreLost));
    return { image, lock: await lock };
  }

  private readonly read = (blob: Digest): Promise<Buffer> => readBlob(this.work, blob);
}
