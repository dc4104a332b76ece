// What the probes of a search have shown, and how far that can be believed of a job that may pass or fail by chance.
import { sum } from '../../base/collections';
import { badEnd, goodEnd, type Mix, type Suspect } from './suspects';

/** A probe is `unusable` if it says nothing of the failure, as when its commit does not build. */
export type Outcome = 'passes' | 'fails' | 'unusable';

/** How each round of a probe ended. A round is one run of the job's command, and a probe has several if that is quick. */
export type Rounds = readonly [Outcome, ...Outcome[]];

/** A command that passes once and then always fails trips over what it has left behind, so its repeats say nothing. */
export function roundsOf(first: Outcome, repeats: readonly Outcome[] = []): Rounds {
  return first === 'passes' && !repeats.includes('passes') ? [first] : [first, ...repeats];
}

export type Tally = Readonly<Record<Outcome, number>>;

/** A mix is settled once its outcomes are this many times likelier on its own side of the culprit than on the other. */
const ODDS = 1000;
/** The rate of failure on each side is estimated as if that side had also passed, and failed, this many times. */
const CAUTION = 2;

export class Evidence {
  /** Some probe has both passed and failed within its rounds, so each round is a trial of its own. */
  private roundsVary = false;
  private readonly probes = new Map<string, Rounds[]>();
  private readonly good: Mix;
  private readonly bad: Mix;

  /** `isDoubtful` says that the job may pass or fail by chance. It is set as soon as a probe shows that. */
  constructor(
    suspects: readonly Suspect[],
    public isDoubtful = false,
  ) {
    this.good = goodEnd(suspects);
    this.bad = badEnd(suspects);
  }

  add(mix: Mix, rounds: Rounds): void {
    this.probes.set(keyOf(mix), [...this.probesOf(mix), rounds]);
    this.roundsVary ||= isMixed(tally(rounds));
    this.isDoubtful ||= isMixed(this.tallyOf(mix));
  }

  probesOf(mix: Mix): readonly Rounds[] {
    return this.probes.get(keyOf(mix)) ?? [];
  }

  /** The outcomes of a mix's trials. A probe is one trial unless rounds vary, since chance may lie in its machine. */
  tallyOf(mix: Mix): Tally {
    return this.trials(this.probesOf(mix));
  }

  /** Undefined if the mix has not been tried. */
  outcomeOf(mix: Mix): Outcome | undefined {
    return this.read(this.tallyOf(mix));
  }

  /** The job's command is quick enough to be repeated. */
  get hasRounds(): boolean {
    return this.probesOf(this.bad).some((rounds) => rounds.length > 1);
  }

  /** Some mix has both passed and failed. */
  get isContradictory(): boolean {
    return [...this.probes.values()].some((probes) => isMixed(this.trials(probes)));
  }

  /** The job has failed with none of the changes and passed with all of them, so neither outcome proves anything. */
  get isHopeless(): boolean {
    return this.tallyOf(this.good).fails > 0 && this.tallyOf(this.bad).passes > 0;
  }

  /** Whether a mix has been tried so often that chance is unlikely to have put it on the wrong side of the culprit. */
  isSettled(mix: Mix): boolean {
    const own = this.tallyOf(mix);
    const others = [...this.probes].flatMap(([key, probes]) => (key === keyOf(mix) ? [] : this.trials(probes)));
    const likelihoodOn = (side: Outcome | undefined): number =>
      likelihood(
        own,
        others.filter((tally) => this.read(tally) === side),
      );
    const side = this.read(own);
    return likelihoodOn(side) >= ODDS * likelihoodOn(side === 'passes' ? 'fails' : 'passes');
  }

  private trials(probes: readonly Rounds[]): Tally {
    return tally(this.roundsVary ? probes.flat() : probes.map(([first]) => first));
  }

  /**
   * A mix that has gone both ways counts as passing, since most flaky tests fail by chance. If the job has passed with
   * all the changes, it is the other way round: the fault shows only now and then, and the passes are the accidents.
   */
  private read({ passes, fails, unusable }: Tally): Outcome | undefined {
    if (unusable > passes + fails) return 'unusable';
    if (passes > 0 && fails > 0) return this.tallyOf(this.bad).passes > 0 ? 'fails' : 'passes';
    return passes > 0 ? 'passes' : fails > 0 ? 'fails' : undefined;
  }
}

const keyOf = (mix: Mix): string => mix.join(' ');

export function tally(outcomes: readonly Outcome[]): Tally {
  const counts = { passes: 0, fails: 0, unusable: 0 };
  for (const outcome of outcomes) counts[outcome]++;
  return counts;
}

const isMixed = ({ passes, fails }: Tally): boolean => passes > 0 && fails > 0;

/** The chance of a mix's outcomes, if it fails as often as the mixes of `side` do. This is Laplace's rule of succession. */
function likelihood(own: Tally, side: readonly Tally[]): number {
  const seen = {
    passes: CAUTION + sum(side, ({ passes }) => passes),
    fails: CAUTION + sum(side, ({ fails }) => fails),
  };
  let chance = 1;
  for (const outcome of ['passes', 'fails'] as const) {
    for (let time = 0; time < own[outcome]; time++) {
      chance *= seen[outcome] / (seen.passes + seen.fails);
      seen[outcome]++;
    }
  }
  return chance;
}
