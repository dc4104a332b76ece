// The code that a run has, in the form in which a channel compares it with that of its releases.
import { type Code, packAncestors } from '../channel/records/code';
import type { Blob } from './records';
import type { RunState } from './state';
import type { ReadBlob } from './triage/locks';
import { type Commit, CommitLog } from './triage/records';

export async function codeOfRun({ plan, prepared }: RunState, readBlob: ReadBlob): Promise<Code> {
  const sources = Object.entries(prepared?.sources ?? {}).map(async ([name, { commit, standing = 'own', log }]) => {
    const commits = log && (await readCommitLog(log, readBlob));
    return [name, { commit, standing, ancestors: commits && packAncestors(commits.map(({ hash }) => hash)) }] as const;
  });
  return {
    sequence: plan.sequence ?? Date.parse(plan.startedAt),
    sources: Object.fromEntries(await Promise.all(sources)),
  };
}

export async function readCommitLog(log: Blob, readBlob: ReadBlob): Promise<Commit[]> {
  return CommitLog.parse(JSON.parse(String(await readBlob(log))));
}
