// What a bisection searches through: things that had one state in the good run and have another in the bad one.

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
