// What a bisection searches through: things that had one state in the good run and have another in the bad one,
// and how the next mix of them is chosen.

import { sum } from '../../base/collections';

export interface State {
  readonly id: string;
  /** The states that it came from. */
  readonly parents: readonly string[];
  /** As in `Commit`. */
  readonly revertedBy?: string;
  readonly editedBy?: string;
}

/** A git source has a state for each new commit. A package, an image or any other source has just its new one. */
export interface Suspect {
  readonly kind: string;
  /** The id of its state in the good run. */
  readonly good: string;
  /** Each comes before its parents, so the first is its state in the bad run. */
  readonly states: readonly [State, ...State[]];
}

/** What one probe runs with: the id of a state for each suspect, in their order. */
export type Mix = readonly string[];

export const goodEnd = (suspects: readonly Suspect[]): Mix => suspects.map(({ good }) => good);

export const badEnd = (suspects: readonly Suspect[]): Mix => suspects.map(({ states }) => states[0].id);

/** The places at which two mixes differ. */
export function differences(a: Mix, b: Mix): number[] {
  return a.flatMap((id, place) => (id === b[place] ? [] : place));
}

/** `mix`, with the states that `other` has at these places. */
export function take(mix: Mix, other: Mix, places: readonly number[]): Mix {
  return mix.map((id, place) => (places.includes(place) ? (other[place] ?? id) : id));
}

/** The given ids, and those of all the states that they came from. */
export function ancestry(states: readonly State[], ids: Iterable<string>): Set<string> {
  const found = new Set(ids);
  for (const { id, parents } of states) if (found.has(id)) for (const parent of parents) found.add(parent);
  return found;
}

/** The given id, and those of all the states that came from it. */
export function descendants(states: readonly State[], id: string | undefined): Set<string> {
  const found = new Set(id === undefined ? [] : [id]);
  for (const { id, parents } of states.toReversed()) if (parents.some((parent) => found.has(parent))) found.add(id);
  return found;
}

/** The suspect without the commits of branches that forked before its good state. Undefined if it has none of those. */
export function withoutOlderBranches(suspect: Suspect): Suspect | undefined {
  const kept = descendants(suspect.states, suspect.good);
  const states = suspect.states
    .filter(({ id }) => kept.has(id))
    .map((state) => ({ ...state, parents: state.parents.filter((parent) => kept.has(parent)) }));
  const [newest, ...older] = states;
  return newest && states.length < suspect.states.length ? { ...suspect, states: [newest, ...older] } : undefined;
}

/** The states of one suspect that may still be to blame. */
export interface Lead {
  readonly place: number;
  readonly states: readonly State[];
}

/** A mix that passes and one that fails. Each probe between the two takes the place of one of them. */
export class Gap {
  private readonly passes: Mix[];

  constructor(
    private readonly suspects: readonly Suspect[],
    public passing: Mix,
    public failing: Mix,
  ) {
    this.passes = [passing];
  }

  enter(mix: Mix, passed: boolean): void {
    if (passed) this.passes.push(mix);
    this[passed ? 'passing' : 'failing'] = mix;
  }

  /** A mix that has passed though it holds all that `mix` does or, if there is none, the first that passed. */
  passOver(mix: Mix): Mix {
    const holds = (other: Mix): boolean =>
      mix.every((id, place) => ancestry(this.suspects[place]?.states ?? [], other.slice(place, place + 1)).has(id));
    return this.passes.find(holds) ?? this.passes[0] ?? this.passing;
  }

  /** The culprit is among these. */
  leads(): Lead[] {
    return differences(this.passing, this.failing).map((place) => {
      const states = this.suspects[place]?.states ?? [];
      // A pass clears older commits only if all else was as it is in the passing mix.
      const alike = this.passes.filter((mix) => differences(mix, this.passing).every((other) => other === place));
      const cleared = ancestry(
        states,
        alike.flatMap((mix) => mix[place] ?? []),
      );
      const included = ancestry(states, this.failing.slice(place, place + 1));
      return { place, states: states.filter(({ id }) => included.has(id) && !cleared.has(id)) };
    });
  }

  /** The mixes within the gap, the most telling first. Any but the first is needed only where one cannot be built. */
  *mixes(isUnusable: (mix: Mix) => boolean): Generator<Mix> {
    const leads = this.leads();
    const [halves = [], ...finer] = partitions(leads);
    yield* this.eachPart(halves, leads);
    for (const { place, states } of leads) {
      // A commit may require other package versions than its parent did, so it is tried with those of either side.
      const mixesAt = (id: string): Mix[] => [this.passing.with(place, id), this.failing.with(place, id)];
      for (const id of byBalance(states, (id) => mixesAt(id).every(isUnusable))) yield* mixesAt(id);
    }
    for (const parts of finer) yield* this.eachPart(parts, leads);
  }

  /** Each part alone, and then all but each part: a package may install only along with another. */
  private eachPart(parts: readonly Lead[][], leads: readonly Lead[]): Mix[] {
    const rests = parts.map((part) => leads.filter((lead) => !part.includes(lead)));
    const placesOf = (part: readonly Lead[]): number[] => part.map(({ place }) => place);
    return [...parts, ...rests].map((part) => take(this.passing, this.failing, placesOf(part)));
  }
}

/** The leads in halves, in quarters and so on, until each is alone. */
function partitions(leads: readonly Lead[]): Lead[][][] {
  const all: Lead[][][] = [];
  for (let parts = [[...leads]]; parts.length < leads.length; all.push(parts)) parts = parts.flatMap(halve);
  return all;
}

/** The two halves hold about as many states each, so a source with many commits is soon tried alone. */
function halve(leads: Lead[]): Lead[][] {
  if (leads.length < 2) return [leads];
  const weight = (part: readonly Lead[]): number => sum(part, ({ states }) => states.length);
  const cuts = leads.slice(1).map((_, index) => [leads.slice(0, index + 1), leads.slice(index + 1)]);
  const heavier = (halves: Lead[][]): number => Math.max(...halves.map(weight));
  return cuts.reduce((best, cut) => (heavier(cut) < heavier(best) ? cut : best));
}

/**
 * The commits that are worth a probe, the one that best halves the rest first. Commits that do not build tend to come
 * in a row, so those far from any known one go first, and those between two known ones go last.
 */
function byBalance(states: readonly State[], isUnusable: (id: string) => boolean): string[] {
  const ranked = states.slice(1).map(({ id }) => {
    const included = ancestry(states, [id]);
    return { id, rank: states.filter((state) => included.has(state.id)).length };
  });
  const broken = ranked.filter(({ id }) => isUnusable(id)).map(({ rank }) => rank);
  const worth = (rank: number): number => {
    const isBetween = rank > Math.min(...broken) && rank < Math.max(...broken);
    const distance = Math.min(...[0, states.length, ...broken].map((known) => Math.abs(known - rank)));
    return isBetween ? distance - states.length : distance;
  };
  return ranked.sort((a, b) => worth(b.rank) - worth(a.rank)).map(({ id }) => id);
}
