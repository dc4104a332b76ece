// Made-up histories, and a job that fails in them.
import { Evidence, type Outcome, roundsOf } from '../../../lib/triage/bisect/evidence';
import { search } from '../../../lib/triage/bisect/search';
import { ancestry, type Mix, type State, type Suspect } from '../../../lib/triage/bisect/suspects';
import { seeded } from '../../support/random';

export const range = (length: number) => Array.from({ length }, (_, index) => index);
export const single = (kind: string, id: string): Suspect => ({
  kind,
  good: 'old',
  states: [{ id, parents: ['old'] }],
});
export const packages = (amount: number) => range(amount).map((index) => single('package', `p${index}`));
export const source = (oldestFirst: State[]): Suspect => ({
  kind: 'commit',
  good: 'old',
  states: oldestFirst.toReversed() as any,
});
export const line = (length: number) =>
  source(range(length).map((index) => ({ id: `c${index}`, parents: [index ? `c${index - 1}` : 'old'] })));

/** A history in which branches fork, some from before the good commit, and are all merged in the end. */
export function history(name: string, length: number, random: () => number) {
  const states: State[] = [];
  const add = (...parents: string[]) => `${name}${states.push({ id: `${name}${states.length + 1}`, parents })}`;
  const pick = (ids: string[]) => ids[Math.floor(random() * ids.length)]!;
  const tips = [add('old')];
  while (states.length < length || tips.length > 1) {
    const luck = states.length < length ? random() : 0;
    if (luck < 0.15 && tips.length > 1) tips.push(add(...tips.splice(-2)));
    else if (luck < 0.3) tips.push(add(pick(['older', ...states.map(({ id }) => id)])));
    else tips.push(add(tips.shift()!));
  }
  return source(states);
}

/** The ids of all the changes that a mix includes. */
export const contents = (suspects: Suspect[], mix: Mix) =>
  new Set(suspects.flatMap(({ states }, place) => [...ancestry(states, [mix[place]!])]));

export const failsWith = (suspects: Suspect[], culprits: string[]) => (mix: Mix) => {
  const included = contents(suspects, mix);
  return culprits.every((id) => included.has(id)) ? 'fails' : 'passes';
};

export function randomCase(seed: number) {
  const random = seeded(seed);
  const upTo = (most: number) => Math.floor(random() * (most + 1));
  const suspects = [
    ...range(upTo(3)).map((index) => history(`${'abc'[index]}`, 1 + upTo(40), random)),
    ...packages(1 + upTo(24)),
    ...range(upTo(1)).map(() => single('image', 'image')),
  ];
  // Sources are few and have many states, so half the picks favour them.
  const pool = random() < 0.5 ? suspects : suspects.flatMap((suspect) => suspect.states.map(() => suspect));
  const guilty = new Set(range(1 + upTo(1)).map(() => pool[upTo(pool.length - 1)]!));
  const culprits = [...guilty].map(({ states }) => states[upTo(states.length - 1)]!.id).sort();
  return { random, suspects, culprits };
}

interface Options {
  /** The job's command is too slow to be repeated within a probe. */
  isSlow?: boolean;
  isFlaky?: boolean;
  maxProbes?: number;
}

/** Searches as a bisection does. `run` says how one round of the job's command ends. */
export function bisect(suspects: Suspect[], run: (mix: Mix) => Outcome, options: Options = {}) {
  const { isSlow = false, isFlaky = false, maxProbes = 5000 } = options;
  const evidence = new Evidence(suspects, isFlaky);
  const asking = search(suspects, evidence);
  let probes = 0;
  let step = asking.next();
  for (; !step.done; probes++) {
    if (probes === maxProbes) return { status: 'capped', named: [], probes };
    const { mix, rounds } = step.value;
    const first = run(mix);
    const repeats = range(isSlow || first === 'unusable' ? 0 : rounds - 1).map(() => run(mix));
    step = asking.next(roundsOf(first, repeats));
  }
  const finding = step.value;
  const named = 'leads' in finding ? finding.leads.flatMap(({ states }) => states.map(({ id }) => id)).sort() : [];
  return {
    status: finding.status,
    named,
    probes,
    ...('proof' in finding && !finding.proof.isFirm && { isWeak: true }),
  };
}
