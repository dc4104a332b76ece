// The words for what has changed since a failed job last passed, and for a cell's last results.

import { groupBy } from '../base/collections';
import { count, firstOf, oneLine } from '../base/text';
import type { Change } from '../records/lock';
import type { JobSummary, PastResult, SinceLastPass } from '../records/summary';
import { amounts, utcTime } from './words';

/** One change, or several that are summed up. `details` are a source's new commits, or an image's packages. */
export interface ChangeLine {
  readonly kind: Change['kind'] | 'source' | 'tests';
  readonly name: string;
  readonly text: string;
  readonly details: readonly string[];
  /** How many details there are in all. */
  readonly total: number;
}

const MAX_VALUE = 80;

/** `package numpy 1.26.4 → 2.0.0` */
export function describeChange(change: Change): string {
  return `${kindOf(change)} ${oneLine(change.name, MAX_VALUE)} ${movement(change)}`;
}

/** What has changed for each of `jobs` since it last passed, and for no other job. */
export interface SharedChanges {
  readonly jobs: readonly JobSummary[];
  readonly lines: readonly ChangeLine[];
  readonly remark?: string;
}

/** Each change once, with the failed jobs that it bears on. What most of them share comes first. */
export function sharedChanges(jobs: readonly JobSummary[]): SharedChanges[] {
  const said = jobs.flatMap((job, nth) => {
    const remark = job.sinceLastPass && sinceRemark(job.sinceLastPass);
    return [...changeLines(job), ...(remark ? [remark] : [])].map((item) => ({ job, nth, item }));
  });
  const distinct = groupBy(said, ({ item }) => JSON.stringify(item)).values();
  const bySharers = groupBy(distinct, (same) => same.map(({ nth }) => nth).join());
  return Array.from(bySharers.values(), (all) => {
    const items = all.flatMap(([first]) => first?.item ?? []);
    return {
      jobs: [...new Set(all[0]?.map(({ job }) => job))],
      lines: items.filter((item) => typeof item !== 'string'),
      remark: items.find((item) => typeof item === 'string'),
    };
  }).sort((a, b) => b.jobs.length - a.jobs.length);
}

/** `unit[gpu=a], unit[gpu=b] and 4 more` */
export const sharersOf = ({ jobs }: SharedChanges): string =>
  firstOf(
    jobs.map(({ id }) => id),
    3,
  );

export function sinceHeading({ jobs }: SharedChanges): string {
  const passes = jobs.flatMap(({ sinceLastPass }) => sinceLastPass ?? []);
  const [pass] = passes;
  const isOneRun = pass && passes.every(({ runId }) => runId === pass.runId);
  return `Since ${jobs.length > 1 ? 'each' : 'it'} last passed${isOneRun ? ` (${utcTime(pass.startedAt)}, run ${pass.runId})` : ''}`;
}

/** What to say besides the changes: that there are none, or that they may not be all. */
function sinceRemark({ changes, compared }: SinceLastPass): string {
  if (!compared)
    return 'Its packages and settings could not be compared, since one of the two runs has no lock for it.';
  return changes.length > 0
    ? ''
    : 'Nothing on record has changed. It may be flaky, or depend on something that it fetches.';
}

function changeLines({ id, sinceLastPass: since }: JobSummary): ChangeLine[] {
  if (!since) return [];
  const { changes, commits, newlyFailing } = since;
  const comesWith = (change: Change, image: Change): boolean =>
    change.inImage === true && image.kind === 'image' && String(change.jobs) === String(image.jobs);
  const lines = changes
    .filter((change) => !changes.some((image) => comesWith(change, image)))
    .map((change): ChangeLine => {
      const { kind, name } = change;
      const log = kind === 'commit' ? commits.find(({ source }) => source === name) : undefined;
      const packages = changes.filter((other) => comesWith(other, change));
      const details = log
        ? log.newest.map(({ hash, subject }) => `${hash.slice(0, 7)} ${subject}`)
        : packages.map((one) => `${one.name} ${movement(one)}`);
      const notes = [log && count(log.count, 'commit'), placeOf(change, id)].filter(Boolean);
      const text = `${movement(change)}${notes.length > 0 ? ` (${notes.join(', ')})` : ''}`;
      return {
        kind: kindOf(change),
        name: oneLine(name, MAX_VALUE),
        text,
        details,
        total: log?.count ?? details.length,
      };
    });
  if (newlyFailing.length === 0) return lines;
  return [
    ...lines,
    { kind: 'tests', name: 'newly failing', text: '', details: newlyFailing, total: newlyFailing.length },
  ];
}

/** The heading and all that follows it, each line with how far it is indented, within the given limits. */
export function sinceOutline(
  shared: SharedChanges,
  limits: { lines: number; details: number },
): [depth: number, text: string][] {
  const { lines: all, remark } = shared;
  // The packages are cut short first, so that a long list of them cannot push out the other kinds of change.
  const room = Math.max(1, limits.lines - all.filter(({ kind }) => kind !== 'package').length);
  const cut = all.filter(({ kind }) => kind === 'package').slice(room);
  const shown = all.filter((line) => !cut.includes(line)).slice(0, limits.lines);
  const more = (depth: number, left: number): [number, string][] => (left > 0 ? [[depth, `and ${left} more`]] : []);
  return [
    [0, `${sinceHeading(shared)}:`],
    ...shown.flatMap(({ kind, name, text, details, total }): [number, string][] => {
      const some = details.slice(0, limits.details);
      const head = kind === 'tests' ? name : `${kind} ${name} ${text}`;
      return [[1, head], ...some.map((detail): [number, string] => [2, detail]), ...more(2, total - some.length)];
    }),
    ...more(1, all.length - shown.length),
    ...(remark ? [[1, remark] satisfies [number, string]] : []),
  ];
}

/** `3 failed, 7 passed` */
export function historyOf(history: readonly PastResult[]): string {
  const kinds = ['failed', 'flaky', 'lost', 'passed'] as const;
  return amounts(kinds, (kind) => history.filter(({ status }) => status === kind).length);
}

/** A source that is not in git has no commits. */
const kindOf = ({ kind, ofFiles }: Change): ChangeLine['kind'] => (ofFiles ? 'source' : kind);

function movement({ kind, from, to, ofFiles }: Change): string {
  if (ofFiles) return from === null ? 'is new' : 'has changed files';
  const [before, now] = [from, to].map((value) => value && shorten(kind, value));
  if (from === null) return `${now || '""'} is new`;
  if (to === null) return `${before || '""'} is gone`;
  return before === now ? 'has changed' : `${before || '""'} → ${now || '""'}`;
}

function shorten(kind: Change['kind'], value: string): string {
  if (kind === 'commit') return oneLine(value, MAX_VALUE).slice(0, 7);
  const short = value.replace(/(?<=[:@][0-9a-f]{12})[0-9a-f]{28,}/g, '');
  return oneLine(kind === 'image' ? short.replace(/^[^@]*@/, '') : short, MAX_VALUE);
}

/** Where a change happened, unless that is simply the job's own environment. */
function placeOf({ jobs = [], isolated }: Change, id: string): string {
  const isOwn = jobs.length === 0 || jobs.includes(id);
  const where = isOwn ? '' : firstOf(jobs, 2);
  if (isolated) return `in an isolated environment${where && ` of ${where}`}`;
  return where && `in ${where}`;
}
