// The search for the change that broke a job. It is pure: it yields the mix to probe next, and is told how that ended.
// Given the same outcomes it asks for the same probes, which is how a bisection resumes.
import { sum } from '../../base/collections';
import { Evidence, type Outcome, type Rounds, type Tally, tally } from './evidence';
import {
  ancestry,
  badEnd,
  descendants,
  Gap,
  goodEnd,
  type Lead,
  type Mix,
  type Suspect,
  take,
  withoutOlderBranches,
} from './suspects';

export interface Question {
  readonly mix: Mix;
  readonly purpose: 'bad-end' | 'good-end' | 'narrow' | 'check' | 'undone' | 'own-lock';
  /** How often the probe should run the job's command, if that is quick. */
  readonly rounds: number;
  /** What may still be to blame. */
  readonly leads: readonly Lead[];
}

/** How the rounds ended that had the culprits, and those that lacked one. */
export interface Proof {
  readonly with: Tally;
  readonly without: Tally;
  /** The rounds are enough to rule out chance. Those of a slow command may not be, if the job was never in doubt. */
  readonly isFirm: boolean;
}

export type Discovery =
  /** Each lead has one state. If there are several leads, the job fails only with all of them. */
  | { readonly status: 'found'; readonly leads: readonly Lead[]; readonly proof: Proof }
  /** One of these is to blame, but no mix that would tell them apart is usable. */
  | { readonly status: 'inseparable'; readonly leads: readonly Lead[] }
  | {
      readonly status: 'bad-end-passes' | 'bad-end-unusable' | 'good-end-fails' | 'good-end-unusable' | 'inconsistent';
    };

type Asking<Result> = Generator<Question, Result, Rounds>;

/** The probes that only confirm, where nothing suggests chance: the bad end, the good end and the checks of a culprit. */
const CHECKS = 6;
/** A job that goes the wrong way half of the time does so in all of these rounds once in 256 probes. */
const ROUNDS = 8;
/** The checks that are kept for the two sides of a culprit, whatever else there is to ask. */
const LAST_CHECKS = 2;

const halvings = (suspects: readonly Suspect[]): number =>
  Math.ceil(Math.log2(sum(suspects, ({ states }) => states.length) || 1));

/** The probes that it takes to find one change, in a job that is not flaky. */
export const usualProbes = (suspects: readonly Suspect[]): number => CHECKS + halvings(suspects);

/** Enough to find two changes that fail only together, with some to spare for mixes that are unusable or flaky. */
export const ampleProbes = (suspects: readonly Suspect[]): number => 14 + 4 * halvings(suspects);

/** Whenever a check overturns an outcome, the search starts again. That costs no probes, since `evidence` has the rest. */
export function* search(suspects: readonly Suspect[], evidence = new Evidence(suspects)): Asking<Discovery> {
  for (;;) {
    const finding = yield* new Search(suspects, evidence).run();
    if (finding) return finding;
  }
}

/** One way from the two ends to a finding. Its methods give undefined, or false, if an outcome has been overturned. */
class Search {
  private gap: Gap;
  /** The passing mix that the culprits are added to. */
  private start: Mix;
  /** By place, the commits that hold a fault which a later commit has undone. They say nothing of today's fault. */
  private readonly masked: Set<string>[];
  private halvings = 0;
  private checks = 0;

  constructor(
    private suspects: readonly Suspect[],
    private readonly evidence: Evidence,
  ) {
    this.start = goodEnd(suspects);
    this.gap = new Gap(suspects, this.start, badEnd(suspects));
    this.masked = suspects.map(() => new Set());
  }

  *run(): Asking<Discovery | undefined> {
    const { evidence } = this;
    const { passing, failing } = this.gap;
    const bad = yield* this.insist(failing, 'bad-end', 'passes');
    if (bad !== 'fails') return { status: bad === 'passes' ? 'bad-end-passes' : 'bad-end-unusable' };
    const good = yield* this.insist(passing, 'good-end', 'fails');
    if (good === 'passes' && evidence.isContradictory) yield* this.weighEnds();
    if (evidence.isHopeless) return { status: 'inconsistent' };
    if (good !== 'passes') return { status: good === 'fails' ? 'good-end-fails' : 'good-end-unusable' };
    return yield* this.findCulprits();
  }

  /** Tries an end again while it goes the wrong way, if the job is in doubt. */
  private *insist(end: Mix, purpose: Question['purpose'], wrong: Outcome): Asking<Outcome> {
    const { evidence } = this;
    const mayRetry = (): boolean => evidence.isDoubtful && !evidence.isHopeless && this.hasPatienceWith(end);
    while ((yield* this.learn(end, purpose)) === wrong && mayRetry()) yield* this.ask(end, purpose);
    return yield* this.learn(end, purpose);
  }

  /** Tries the ends in turn until one goes the wrong way, which shows whether passes or failures come by chance. */
  private *weighEnds(): Asking<void> {
    const { evidence } = this;
    const { passing, failing } = this.gap;
    while (evidence.tallyOf(failing).passes + evidence.tallyOf(passing).fails === 0) {
      const end = this.leastTried([failing, passing]);
      if (!this.hasPatienceWith(end)) return;
      yield* this.ask(end, end === failing ? 'bad-end' : 'good-end');
    }
  }

  /** An end gets only so many probes to show whether it ever goes the other way. */
  private hasPatienceWith(end: Mix): boolean {
    return this.evidence.probesOf(end).length < (this.evidence.hasRounds ? 3 : 6);
  }

  /** Finds a change without which the job passes. If it passes with that change alone too, looks for another. */
  private *findCulprits(): Asking<Discovery | undefined> {
    const culprits: Lead[] = [];
    /** For each culprit, the mixes that lack only it. */
    const without: Mix[] = [];
    for (let culpritsAlone = this.start; ; ) {
      yield* this.narrow();
      const { passing, failing } = this.gap;
      const leads = this.gap.leads();
      const [lead] = leads;
      if (!lead || leads.every(({ states }) => states.length === 0)) return yield* this.contradiction(failing);
      if (leads.length > 1 || lead.states.length > 1) {
        const isConfirmed = yield* this.confirm([failing], [...without, passing], LAST_CHECKS);
        return isConfirmed ? { status: 'inseparable', leads: [...culprits, ...leads] } : undefined;
      }

      // The parents of a commit were perhaps only assumed to pass.
      const parents = lead.states.flatMap(({ parents }) => parents).map((id) => passing.with(lead.place, id));
      for (const mix of parents) {
        const outcome = yield* this.learn(mix, 'check');
        if (outcome === 'fails') return yield* this.contradiction(mix, lead);
        if (outcome === 'passes') without.push(mix);
      }
      if (parents.every((mix) => !without.includes(mix))) without.push(passing);

      culprits.push(lead);
      culpritsAlone = take(culpritsAlone, failing, [lead.place]);
      const outcome = yield* this.learn(culpritsAlone, 'check');
      if (outcome === 'passes') {
        this.gap = new Gap(this.suspects, culpritsAlone, failing);
        continue;
      }
      const guilty = outcome === 'fails' ? culpritsAlone : failing;
      const canSpare = (): boolean => this.checksLeft(culprits) > without.length + 1;
      if (yield* this.setAsideUndone(culprits, guilty, canSpare)) return yield* this.findCulprits();
      const isConfirmed = yield* this.confirm([guilty], without, Math.max(LAST_CHECKS, this.checksLeft(culprits)));
      return isConfirmed ? { status: 'found', leads: culprits, proof: this.proofOf(guilty, without) } : undefined;
    }
  }

  private *narrow(): Asking<void> {
    const isUnusable = (mix: Mix): boolean => this.outcomeOf(mix) === 'unusable';
    for (;;) {
      const mix = first(this.gap.mixes(isUnusable), (mix) => !isUnusable(mix));
      if (!mix) return;
      const outcome = yield* this.learn(mix, 'narrow');
      if (outcome !== 'unusable') this.gap.enter(mix, outcome === 'passes');
    }
  }

  /**
   * A commit that broke the job is not to blame if it was reverted, or if the job passes at a later commit. Then the
   * search goes on among the commits that do not hold its fault.
   */
  private *setAsideUndone(culprits: readonly Lead[], guilty: Mix, canSpare: () => boolean): Asking<boolean> {
    for (const { place, states } of culprits) {
      const [culprit] = states;
      const holding = descendants(this.suspects[place]?.states ?? [], culprit?.id);
      for (const later of this.laterCommits(guilty, place, holding, canSpare)) {
        const mix = guilty.with(place, later);
        const outcome = yield* this.learn(mix, 'undone');
        if (outcome !== 'passes' && later !== culprit?.revertedBy) continue;

        this.mask(place, culprit?.id, later);
        if (outcome === 'passes') this.start = this.start.with(place, later);
        this.gap = new Gap(this.suspects, this.start, outcome === 'fails' ? mix : badEnd(this.suspects));
        return true;
      }
    }
    return false;
  }

  /** The commits after a culprit at which its fault may be gone, the likeliest first, as far as checks can be spared. */
  private *laterCommits(guilty: Mix, place: number, holding: Set<string>, canSpare: () => boolean): Generator<string> {
    const states = this.suspects[place]?.states.filter(({ id }) => holding.has(id)) ?? [];
    const { revertedBy, editedBy } = states.at(-1) ?? {};
    const isTried = (id: string): boolean => this.outcomeOf(guilty.with(place, id)) !== undefined;
    if (revertedBy && holding.has(revertedBy)) yield revertedBy;
    if (editedBy && holding.has(editedBy) && (canSpare() || isTried(editedBy))) yield editedBy;
    yield* [...holding].filter((id) => this.outcomeOf(guilty.with(place, id)) === 'passes');
    // A slow command has only its checks to expose chance, so none of them is spent on a guess.
    while (canSpare() && this.evidence.hasRounds) {
      const middle = middleOfLongestRow([...holding].slice(0, -1), (id) => !isTried(id));
      if (middle === undefined) return;
      yield middle;
    }
  }

  /** Sets aside the commits that hold a fault and not its mend. */
  private mask(place: number, fault: string | undefined, mend: string): void {
    const { states = [] } = this.suspects[place] ?? {};
    const mended = descendants(states, mend);
    for (const id of descendants(states, fault)) if (!mended.has(id)) this.masked[place]?.add(id);
  }

  /**
   * A mix fails, and one with more changes passes. Its branch may hold a fault that was reverted on another. Or it may
   * have forked before the good commit, with a fault that had been mended since, and then its merge stands for it.
   * Otherwise one of the two outcomes may be chance.
   */
  private *contradiction(failing: Mix, lead?: Lead): Asking<Discovery | undefined> {
    for (const [place, { states }] of this.suspects.entries()) {
      const held = ancestry(states, failing.slice(place, place + 1));
      const reverted = states.findLast(({ id, revertedBy }) => held.has(id) && revertedBy && !held.has(revertedBy));
      if (!reverted?.revertedBy || !descendants(states, reverted.id).has(reverted.revertedBy)) continue;
      this.mask(place, reverted.id, reverted.revertedBy);
      this.gap = new Gap(this.suspects, this.start, badEnd(this.suspects));
      return yield* this.findCulprits();
    }
    const suspect = lead && this.suspects[lead.place];
    const rest = suspect && withoutOlderBranches(suspect);
    this.evidence.isDoubtful ||= !rest;
    if (!(yield* this.confirm([failing], [this.gap.passOver(failing)], 0))) return undefined;
    if (!lead || !rest) return { status: 'inconsistent' };
    this.suspects = this.suspects.with(lead.place, rest);
    this.gap = new Gap(this.suspects, this.start, badEnd(this.suspects));
    return yield* this.findCulprits();
  }

  /** Tries these mixes again in turn: `checks` times in all and, if the job is in doubt, until each is settled. */
  private *confirm(failing: readonly Mix[], passing: readonly Mix[], checks: number): Asking<boolean> {
    const { evidence } = this;
    const mixes = [...failing, ...passing];
    const stateOf = (): string =>
      `${mixes.map((mix) => evidence.outcomeOf(mix))} ${evidence.isContradictory} ${evidence.isHopeless}`;
    const before = stateOf();
    const isOpen = (): boolean => evidence.isDoubtful && !mixes.every((mix) => evidence.isSettled(mix));
    for (let left = checks; left > 0 || isOpen(); left--) {
      yield* this.ask(this.leastTried(mixes), 'check');
      if (stateOf() !== before) return false;
    }
    return true;
  }

  /** A partner gets two checks of its own. Where telling the kinds of change apart took a probe, a check makes up for it. */
  private checksLeft(culprits: readonly Lead[]): number {
    const kinds = culprits.map(({ place }) => this.suspects[place]?.kind);
    const wasSlow = this.halvings > halvings(this.suspects.filter(({ kind }) => kinds.includes(kind)));
    return CHECKS + LAST_CHECKS * (culprits.length - 1) - this.checks - Number(wasSlow);
  }

  private proofOf(failing: Mix, passing: readonly Mix[]): Proof {
    const { evidence } = this;
    const outcomesOf = (mix: Mix): Outcome[] => evidence.probesOf(mix).flat();
    const isFirm = evidence.isDoubtful || [failing, ...passing].every((mix) => outcomesOf(mix).length >= ROUNDS);
    return { with: tally(outcomesOf(failing)), without: tally(passing.flatMap(outcomesOf)), isFirm };
  }

  private leastTried(mixes: readonly Mix[]): Mix {
    const tries = (mix: Mix): number => this.evidence.probesOf(mix).flat().length;
    return mixes.reduce((least, mix) => (tries(mix) < tries(least) ? mix : least));
  }

  /** Probes a mix unless its outcome is known. */
  private *learn(mix: Mix, purpose: Question['purpose']): Asking<Outcome> {
    return this.outcomeOf(mix) ?? (yield* this.ask(mix, purpose));
  }

  private *ask(mix: Mix, purpose: Question['purpose']): Asking<Outcome> {
    const { suspects, evidence } = this;
    // Until a doubtful search has been confirmed, it has cleared nothing.
    const gap = evidence.isDoubtful ? new Gap(suspects, goodEnd(suspects), badEnd(suspects)) : this.gap;
    const wanted = purpose === 'narrow' && !evidence.isDoubtful ? 1 : ROUNDS;
    const rounds = yield { mix, purpose, rounds: wanted, leads: gap.leads() };
    evidence.add(mix, rounds);
    if (purpose === 'undone' || rounds[0] !== 'unusable') this[purpose === 'narrow' ? 'halvings' : 'checks']++;
    return evidence.outcomeOf(mix) ?? rounds[0];
  }

  private outcomeOf(mix: Mix): Outcome | undefined {
    return mix.some((id, place) => this.masked[place]?.has(id)) ? 'unusable' : this.evidence.outcomeOf(mix);
  }
}

function first<T>(items: Iterable<T>, isWanted: (item: T) => boolean): T | undefined {
  for (const item of items) if (isWanted(item)) return item;
  return undefined;
}

function middleOfLongestRow<T>(items: readonly T[], isInRow: (item: T) => boolean): T | undefined {
  const rows: T[][] = [[]];
  for (const item of items) {
    if (isInRow(item)) rows.at(-1)?.push(item);
    else rows.push([]);
  }
  const longest = rows.reduce((best, row) => (row.length > best.length ? row : best));
  return longest[Math.floor(longest.length / 2)];
}
