// Which of two runs had the newer code. The order of releases and the choice of stamps both come from `compareCode`,
// and it reads no clock: a machine's may be wrong, and a commit's date is whatever its author's machine said.
import * as z from 'zod';

/**
 * Where a commit was in its repository when a run took it:
 * - `own`: the pipeline's own `ref` pointed at it. A source that is not git always counts as this.
 * - `tag` or `branch`: a tag pointed at it, or it was the tip of another branch.
 * - `past`: it was in the history of a branch or a tag.
 * - `none`: it was on no branch or tag, like the commit of a pull request from a fork.
 */
export const Standing = z.enum(['own', 'tag', 'branch', 'past', 'none']);
export type Standing = z.infer<typeof Standing>;

const WEIGHTS: Record<Standing, number> = { own: 3, tag: 2, branch: 2, past: 1, none: 0 };

const SourceState = z.object({
  /** For a source that is not git, a hash of its files. */
  commit: z.string(),
  standing: Standing,
  /** The nearest commits of its history, as `packAncestors` writes them. */
  ancestors: z.string().optional(),
});
type SourceState = z.infer<typeof SourceState>;

/** The code that a run had. */
export const Code = z.object({
  /** Higher for a run that started later. */
  sequence: z.int(),
  sources: z.record(z.string(), SourceState),
});
export type Code = z.infer<typeof Code>;

export type Age = 'newer' | 'same' | 'older';

const ANCESTORS_KEPT = 500;
const DIGITS = 9;

/** Takes the hashes of a commit's history, nearest first. */
export function packAncestors(hashes: readonly string[]): string {
  return hashes
    .slice(0, ANCESTORS_KEPT)
    .map((hash) => hash.slice(0, DIGITS))
    .join(' ');
}

/**
 * How our code compares with theirs. Wheels that were published by hand have none. `byVersion` is positive if our
 * wheels have higher versions than theirs, negative if they have lower ones, and 0 if that is not known.
 */
export function compareCode(ours: Code | undefined, theirs: Code | undefined, byVersion = 0): Age {
  const isLater = !ours || !theirs || ours.sequence >= theirs.sequence;
  const unrelated = (our: Standing, their: Standing): Age => {
    const byStanding = WEIGHTS[our] - WEIGHTS[their];
    // A higher version on another branch must not hold the channel back. One that has a tag was meant to be released.
    if (our === 'own' && their !== 'own' && their !== 'tag') return 'newer';
    return (byVersion || byStanding || (isLater ? 1 : -1)) > 0 ? 'newer' : 'older';
  };

  const [ourSources, theirSources] = [
    Object.entries(ours?.sources ?? {}),
    new Map(Object.entries(theirs?.sources ?? {})),
  ];
  const shared = ourSources.flatMap(([name, our]) => {
    const their = theirSources.get(name);
    return their
      ? { standing: our.standing, age: byHistory(our, their) ?? unrelated(our.standing, their.standing) }
      : [];
  });
  const older = shared.filter(({ age }) => age === 'older');
  const hasNewer = shared.some(({ age }) => age === 'newer');
  if (older.length === 0) {
    if (hasNewer) return 'newer';
    return ours && theirs && shared.length === ourSources.length ? 'same' : unrelated(weakest(ours), weakest(theirs));
  }
  // One source may be held back for good while the others go on, and that must not stop the channel.
  const isHeldBack = hasNewer && isLater && older.every(({ standing }) => standing === 'own');
  // Whoever gives an earlier commit a higher version means it to be installed.
  const isDeclared = byVersion > 0 && (hasNewer || older.every(({ standing }) => standing === 'tag'));
  return isHeldBack || isDeclared ? 'newer' : 'older';
}

/** Undefined if neither commit is known to come from the other, as with two branches or after a force-push. */
function byHistory(ours: SourceState, theirs: SourceState): Age | undefined {
  const descends = ({ ancestors }: SourceState, { commit }: SourceState) =>
    ancestors?.split(' ').includes(commit.slice(0, DIGITS));
  if (ours.commit === theirs.commit) return 'same';
  if (descends(ours, theirs)) return 'newer';
  return descends(theirs, ours) ? 'older' : undefined;
}

function weakest(code: Code | undefined): Standing {
  if (!code) return 'none';
  const standings = Object.values(code.sources).map(({ standing }) => standing);
  return standings.sort((a, b) => WEIGHTS[a] - WEIGHTS[b])[0] ?? 'own';
}
