// The search for the change that broke a job. It is pure: it yields the mix to probe next, and is told how that ended.
// Given the same outcomes it asks for the same probes, which is how a bisection resumes.
import { sum } from '../budget';
import { Gap, type Lead } from './gap';
import { badEnd, goodEnd, type Mix, type Suspect, take, withoutOlderBranches } from './suspects';

/** A probe is `unusable` if it says nothing of the failure, as when its commit does not build. */
export type Outcome = 'passes' | 'fails' | 'unusable';

export interface Question {
  readonly mix: Mix;
  readonly purpose: 'bad-end' | 'good-end' | 'narrow' | 'check' | 'own-lock';
  /** What may still be to blame. */
  readonly leads: readonly Lead[];
}

export type Finding =
  /** Each lead has one state. If there are several leads, the job fails only with all of them. */
  | { readonly status: 'found'; readonly leads: readonly Lead[] }
  /** One of these is to blame, but no mix that would tell them apart is usable. */
  | { readonly status: 'inseparable'; readonly leads: readonly Lead[] }
  | {
      readonly status: 'bad-end-passes' | 'bad-end-unusable' | 'good-end-fails' | 'good-end-unusable' | 'inconsistent';
    };

type Asking<Result> = Generator<Question, Result, Outcome>;

const halvings = (suspects: readonly Suspect[]): number =>
  Math.ceil(
    Math.log2(
      Math.max(
        1,
        sum(suspects, ({ states }) => states.length),
      ),
    ),
  );

/** The probes that it takes to find one change: the two ends, the halvings, and a check on each side of the culprit. */
export const usualProbes = (suspects: readonly Suspect[]): number => 4 + halvings(suspects);

/** Enough to find two changes that fail only together, with some to spare for mixes that are unusable. */
export const ampleProbes = (suspects: readonly Suspect[]): number => 10 + 3 * halvings(suspects);

/** `isDoubtful` has the bad end confirmed twice, for a job that has just been seen to pass there. */
export function search(suspects: readonly Suspect[], { isDoubtful = false } = {}): Asking<Finding> {
  return new Search(suspects).run(isDoubtful);
}

class Search {
  private readonly known = new Map<string, Outcome>();
  /** How many probes have passed or failed. */
  private telling = 0;
  /** No mix has both passed and failed. */
  private isConsistent = true;
  private gap: Gap;

  constructor(private suspects: readonly Suspect[]) {
    this.gap = new Gap(suspects, goodEnd(suspects), badEnd(suspects));
  }

  *run(isDoubtful: boolean): Asking<Finding> {
    const { passing, failing } = this.gap;
    let bad = yield* this.ask(failing, 'bad-end');
    if (bad === 'fails' && isDoubtful) bad = yield* this.ask(failing, 'bad-end');
    if (bad !== 'fails') return { status: bad === 'passes' ? 'bad-end-passes' : 'bad-end-unusable' };
    const good = this.outcomeOf(passing) ?? (yield* this.ask(passing, 'good-end'));
    if (good !== 'passes') return { status: good === 'fails' ? 'good-end-fails' : 'good-end-unusable' };
    return yield* this.findCulprits();
  }

  /** Finds a change without which the job passes. If it passes with that change alone too, looks for another. */
  private *findCulprits(): Asking<Finding> {
    const culprits: Lead[] = [];
    this.gap = new Gap(this.suspects, goodEnd(this.suspects), badEnd(this.suspects));
    for (let culpritsAlone = this.gap.passing; ; ) {
      yield* this.narrow();
      const { failing } = this.gap;
      const leads = this.gap.leads();
      const [lead] = leads;
      if (!lead || leads.every(({ states }) => states.length === 0)) return { status: 'inconsistent' };
      if (leads.length > 1 || lead.states.length > 1) return { status: 'inseparable', leads: [...culprits, ...leads] };
      if (!(yield* this.passesJustBefore(lead, culprits.length > 0))) return yield* this.startOver(lead);

      culprits.push(lead);
      culpritsAlone = take(culpritsAlone, failing, [lead.place]);
      let outcome = yield* this.ask(culpritsAlone, 'check');
      if (outcome === 'passes' && keyOf(culpritsAlone) !== keyOf(failing)) {
        this.gap = new Gap(this.suspects, culpritsAlone, failing);
        continue;
      }
      if (outcome === 'unusable') outcome = yield* this.ask(failing, 'check');
      return outcome === 'fails' ? { status: 'found', leads: culprits } : { status: 'inconsistent' };
    }
  }

  private *narrow(): Asking<void> {
    const isUnusable = (mix: Mix): boolean => this.outcomeOf(mix) === 'unusable';
    for (;;) {
      const mix = first(this.gap.mixes(isUnusable), (mix) => !isUnusable(mix));
      if (!mix) return;
      const outcome = this.outcomeOf(mix) ?? (yield* this.ask(mix, 'narrow'));
      if (outcome !== 'unusable') this.gap.enter(mix, outcome === 'passes');
    }
  }

  /**
   * Probes the parents of a culprit that were only assumed to pass. One that has passed is probed again, to expose a
   * job that fails only now and then, unless telling the kinds of change apart has used up the probe for that.
   */
  private *passesJustBefore({ place, states }: Lead, isPartner: boolean): Asking<boolean> {
    const sameKind = this.suspects.filter(({ kind }) => kind === this.suspects[place]?.kind);
    for (const parent of states.flatMap(({ parents }) => parents)) {
      const mix = this.gap.passing.with(place, parent);
      const known = this.outcomeOf(mix);
      const mayRepeat = isPartner || this.telling + 2 <= usualProbes(sameKind);
      const outcome = !known || (known === 'passes' && mayRepeat) ? yield* this.ask(mix, 'check') : known;
      if (outcome === 'fails') return false;
    }
    return true;
  }

  /** A branch that forked before the good commit may carry a fault that had been mended since. Its merge stands for it. */
  private *startOver({ place }: Lead): Asking<Finding> {
    const suspect = this.suspects[place];
    const rest = suspect && this.isConsistent && withoutOlderBranches(suspect);
    if (!rest) return { status: 'inconsistent' };
    this.suspects = this.suspects.with(place, rest);
    return yield* this.findCulprits();
  }

  private *ask(mix: Mix, purpose: Question['purpose']): Asking<Outcome> {
    const outcome = yield { mix, purpose, leads: this.gap.leads() };
    this.isConsistent &&= (this.outcomeOf(mix) ?? outcome) === outcome;
    this.known.set(keyOf(mix), outcome);
    if (outcome !== 'unusable') this.telling++;
    return outcome;
  }

  private outcomeOf(mix: Mix): Outcome | undefined {
    return this.known.get(keyOf(mix));
  }
}

const keyOf = (mix: Mix): string => JSON.stringify(mix);

function first<T>(items: Iterable<T>, isWanted: (item: T) => boolean): T | undefined {
  for (const item of items) if (isWanted(item)) return item;
  return undefined;
}
