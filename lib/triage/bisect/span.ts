// What lies between a good start and the run that failed, and how a probe is given any mix of the two.

import { InputError } from '../../base/errors';
import { partsWith } from '../../config/sources';
import { loadSummary } from '../../engine/summarise';
import { type Commit, commitsSince, readCommitLog } from '../../records/commits';
import type { RunInput } from '../../records/input';
import { ignoreLost, type RunContext } from '../../records/layout';
import type { Change } from '../../records/lock';
import type { Graph } from '../../records/plan';
import type { RunSummary } from '../../records/summary';
import { readBlob } from '../../store/blobs';
import type { Store } from '../../store/store';
import { Comparison, hasNewDescription } from '../changes';
import type { Lead, Mix, Suspect } from './suspects';
import type { Symptom } from './symptom';

/** One change that may be to blame. For a commit, `from` is its first parent. */
export interface Candidate extends Change {
  readonly subject?: string;
  /** It stands for all that happened to a source whose commits are not known. */
  readonly whole?: 'files' | 'history';
}

export interface ChangeSuspect extends Suspect {
  readonly change: Change;
  /** For a git source, all the sources that are parts of its repository. They have one line of commits. */
  readonly parts?: readonly string[];
  /** For a git source, newest first, if they are known. */
  readonly commits?: readonly Commit[];
}

export interface Span {
  readonly bad: RunSummary;
  /** The run that lends a probe whatever it does not take from the bad one. With refs for a start, that is the bad one. */
  readonly base: RunSummary;
  readonly suspects: readonly ChangeSuspect[];
  /** The changes that no probe can undo, such as a driver or a setting. Every probe has them. */
  readonly fixed: readonly Change[];
}

/** `good` is what the user gave: the id of a run, or refs as `REF` or `SOURCE=REF`. It may be empty. */
export async function findSpan(
  context: RunContext,
  graph: Graph,
  bad: RunSummary,
  symptom: Symptom,
  good: readonly string[],
): Promise<Span> {
  const { work } = context;
  const { id } = symptom.job;
  const base = await findGoodRun(context, symptom, good);
  const { changes } = base
    ? await new Comparison(work, graph, bad).changes(base, id)
    : { changes: await changesSinceRefs(work, graph, bad, good) };

  const suspects: ChangeSuspect[] = [];
  const fixed: Change[] = [];
  for (const change of changes) {
    const { kind, name, from, to } = change;
    // A package that comes or goes does so because of what requires it, and one in an image changes with the image.
    if (kind === 'package' && (from === null || to === null || change.inImage)) continue;
    // Each probe has the settings of its own commit.
    if (kind === 'setting' && base && hasNewDescription(base, bad)) continue;
    if (kind === 'driver' || kind === 'setting' || from === null || to === null) {
      fixed.push(change);
      continue;
    }
    if (kind === 'commit' && suspects.some(({ parts }) => parts?.includes(name))) continue;
    const isGit = kind === 'commit' && graph.sources[name]?.kind === 'git';
    const parts = isGit ? partsInStep(graph, name, [bad, base ?? bad]) : undefined;
    const commits = isGit ? await newCommits(work, name, from, bad, base) : [];
    const [newest, ...older] = commits.map(({ hash, ...commit }) => ({ ...commit, id: hash }));
    const states = [newest ?? { id: to, parents: [from] }, ...older] as const;
    suspects.push({ kind, good: from, states, change, parts, commits: newest && commits });
  }
  return { bad, base: base ?? bad, suspects, fixed };
}

/** The parts of a source's repository, but for any that one of the runs was told to take at another commit. */
function partsInStep(graph: Graph, name: string, runs: readonly RunSummary[]): string[] {
  return partsWith(new Map(Object.entries(graph.sources)), name).filter((part) =>
    runs.every(({ sources }) => [undefined, sources[name]?.commit].includes(sources[part]?.commit)),
  );
}

/** The part of a probe's input that gives it a mix. */
export function inputOfMix(
  { bad, base, suspects, fixed }: Span,
  mix: Mix,
): Required<Pick<RunInput, 'refs' | 'replay'>> {
  const refs = suspects.flatMap(({ parts = [] }, place) => parts.map((part) => [part, mix[place]]));
  const taken = [
    ...suspects.flatMap(({ change, parts, good }, place) => (parts || mix[place] === good ? [] : change)),
    ...fixed.filter(({ kind }) => kind === 'commit' || kind === 'image'),
  ];
  const changes = taken.map(({ from, to, ofFiles, ...change }) => change);
  return { refs: Object.fromEntries(refs), replay: { run: base.id, mix: { run: bad.id, changes } } };
}

export function candidatesOf({ suspects }: Span, leads: readonly Lead[]): Candidate[] {
  return leads.flatMap(({ place, states }): Candidate[] => {
    const suspect = suspects[place];
    if (!suspect || states.length === 0) return [];
    const { change, commits, parts } = suspect;
    if (!commits) return [change.kind === 'commit' ? { ...change, whole: parts ? 'history' : 'files' } : change];
    return commits
      .filter(({ hash }) => states.some(({ id }) => id === hash))
      .map(({ hash, parents, subject }) => ({ ...change, from: parents[0] ?? null, to: hash, subject }));
  });
}

/** Undefined if `good` holds refs. */
async function findGoodRun(
  context: RunContext,
  { job, slowdown }: Symptom,
  good: readonly string[],
): Promise<RunSummary | undefined> {
  const load = async (id?: string) => (id && /^[\w-]{1,80}$/.test(id) ? loadSummary(context, id) : undefined);
  if (good.length === 0) {
    // A slowdown is measured from its baseline, which a later pass may already have been somewhat slower than.
    const run = (await load(slowdown?.gate.baselines[0]?.runId)) ?? (await load(job.sinceLastPass?.runId));
    if (run) return run;
    throw new InputError(
      `No earlier pass of ${job.id} is remembered. Name a commit, a tag or a run at which it passed with --good.`,
      'no-good-run',
    );
  }
  const run = good.length === 1 ? await load(good[0]) : undefined;
  const status = run?.jobs.find(({ id }) => id === job.id)?.status;
  if (run?.status === 'running') throw new InputError(`Run ${run.id} has not ended. Wait for it.`);
  if (!run || status === 'passed' || status === 'cached') return run;
  throw new InputError(`${job.id} did not pass in run ${run.id}. Give --good a run in which it did, or a commit.`);
}

async function changesSinceRefs(
  work: Store,
  graph: Graph,
  bad: RunSummary,
  refs: readonly string[],
): Promise<Change[]> {
  const names = Object.keys(bad.sources).filter((name) => bad.sources[name]?.log);
  const changes = new Map<string, Change>();
  for (const written of refs) {
    const named = names.find((name) => written.startsWith(`${name}=`));
    const ref = written.slice(named === undefined ? 0 : named.length + 1);
    const found: Change[] = [];
    for (const name of named === undefined ? names : [named]) {
      const log = await logOf(work, name, bad);
      const [from, to] = [findCommit(log, ref), log[0]];
      if (from && to) found.push({ kind: 'commit', name, from: from.hash, to: to.hash });
    }
    const [change] = found;
    if (!change) throw noSuchStart(written, bad, names);
    const parts = partsInStep(graph, change.name, [bad]);
    if (found.some(({ name }) => !parts.includes(name)))
      throw new InputError(`Several sources have "${ref}". Write --good ${change.name}=${ref}, for each.`);
    if (change.from === change.to)
      throw new InputError(`"${ref}" is the commit that failed. Give --good an older one.`);
    changes.set(change.name, change);
  }
  return [...changes.values()];
}

function noSuchStart(written: string, bad: RunSummary, gitSources: readonly string[]): InputError {
  const why =
    gitSources.length === 0
      ? `run ${bad.id} has no git source with a recorded history. A "path" has none, whereas a "url" has.`
      : `no commit that leads to ${gitSources.join(' or ')} in run ${bad.id}. Give a hash, a tag or HEAD~N.`;
  return new InputError(`--good ${written} names no run, and ${why}`);
}

/** `HEAD`, a tag or the start of a hash, perhaps followed by `~N`. `HEAD` is the commit that failed. */
function findCommit(log: readonly Commit[], ref: string): Commit | undefined {
  const [, name = '', steps = '0'] = /^(?:refs\/tags\/)?(.*?)(?:~(\d{1,4}))?$/s.exec(ref) ?? [];
  const byHash = log.filter(({ hash }) => name.length >= 4 && hash.startsWith(name.toLowerCase()));
  const tagged = name === 'HEAD' ? log[0] : log.find(({ tags }) => tags?.includes(name));
  let commit = tagged ?? (byHash.length === 1 ? byHash[0] : undefined);
  for (let step = 0; commit && step < Number(steps); step++) {
    const [parent] = commit.parents;
    commit = log.find(({ hash }) => hash === parent);
  }
  return commit;
}

/** Empty if they are not known. After a force-push, they are those that the old history did not have. */
async function newCommits(
  work: Store,
  source: string,
  from: string,
  bad: RunSummary,
  good: RunSummary | undefined,
): Promise<Commit[]> {
  const log = await logOf(work, source, bad);
  const since = commitsSince(log, from);
  if (since) return since;
  const old = new Set((await logOf(work, source, good)).map(({ hash }) => hash));
  const rest = log.filter(({ hash }) => !old.has(hash));
  return rest.length < log.length ? rest : [];
}

async function logOf(work: Store, source: string, run: RunSummary | undefined): Promise<Commit[]> {
  const blob = run?.sources[source]?.log;
  return (blob && (await readCommitLog((blob) => readBlob(work, blob), blob).catch(ignoreLost))) ?? [];
}
