// How often a search is wrong about a job that passes or fails by chance, in histories with merges and reverts.
import { ampleProbes } from '../../../lib/triage/bisect/search';
import { descendants, type Mix, type Suspect } from '../../../lib/triage/bisect/suspects';
import { seeded } from '../../support/random';
import { bisect, contents, history, packages, range } from '../bisect/worlds';

const SEARCHES = 300;

/** One change is to blame. In every other world a second commit broke the job in the same way, and was reverted. */
function world(seed: number) {
  const random = seeded(seed);
  const pick = <T>(items: readonly T[]) => items[Math.floor(random() * items.length)]!;
  const commits = history('c', 2 + Math.floor(random() * 30), random);
  const suspects: Suspect[] = [commits, ...packages(Math.floor(random() * 6))];
  const ids = commits.states.map(({ id }) => id);
  const laterThan = (id: string) => [...descendants(commits.states, id)].slice(1);
  const decoy = seed % 2 ? pick(ids.filter((id) => laterThan(id).length > 1)) : undefined;
  const revert = decoy && pick(laterThan(decoy).slice(0, -1));
  // Most often the culprit comes after the revert, as when a change is landed again.
  const culprit = pick(
    revert && seed % 8 !== 1
      ? laterThan(revert)
      : suspects.flatMap(({ states }) => states.map(({ id }) => id)).filter((id) => id !== decoy && id !== revert),
  );
  suspects[0] = {
    ...commits,
    states: commits.states.map((one) => (one.id === decoy ? { ...one, revertedBy: revert } : one)) as any,
  };
  const known = new Map<Mix, boolean>();
  const isBroken = (mix: Mix) => {
    if (!known.has(mix)) {
      const held = contents(suspects, mix);
      known.set(mix, held.has(culprit) || (held.has(decoy!) && !held.has(revert!)));
    }
    return known.get(mix)!;
  };
  return { random, suspects, culprit, isBroken };
}

/** `rates` are how often a round fails without the fault, and with it. */
function simulate([sound, broken]: readonly number[], options: { isSlow?: boolean; isFlaky?: boolean } = {}) {
  const searches = range(SEARCHES).map((seed) => {
    const { random, suspects, culprit, isBroken } = world(seed);
    const run = (mix: Mix) => (random() < (isBroken(mix) ? broken! : sound!) ? 'fails' : 'passes');
    const result = bisect(suspects, run, { ...options, maxProbes: ampleProbes(suspects) * (options.isFlaky ? 3 : 1) });
    return { ...result, isWrong: sound === broken || `${result.named}` !== culprit };
  });
  const found = searches.filter(({ status }) => status === 'found');
  const wrong = found.filter(({ isWrong }) => isWrong);
  return { found, wrong };
}

const JOBS = [
  ['never goes by chance', [0, 1]],
  ['fails by chance 20% of the time', [0.2, 1]],
  ['fails by chance 50% of the time', [0.5, 1]],
  ['shows its fault only half of the time', [0, 0.5]],
] as const;

describe.each(JOBS)('a job that %s', (_, rates) => {
  test('gets a culprit in most searches, and an innocent one in under 1% of those', () => {
    const { found, wrong } = simulate(rates);
    expect(found.length).toBeGreaterThan(SEARCHES * 0.8);
    expect(wrong.length).toBeLessThan(found.length / 100);
  });

  test('with a command too slow to repeat, is as safe if it is known to be flaky', () => {
    const { found, wrong } = simulate(rates, { isSlow: true, isFlaky: true });
    expect(found.length).toBeGreaterThan(SEARCHES * 0.6);
    expect(wrong.length).toBeLessThan(found.length / 100);
  });

  test('and otherwise says that its answer is weak, when that is wrong', () => {
    const { wrong } = simulate(rates, { isSlow: true });
    expect(wrong.filter(({ isWeak }) => !isWeak).length).toBeLessThan(SEARCHES / 100);
  });
});

test.each([0.2, 0.5, 0.8])(
  'a job that fails at a rate of %d whatever the changes is hardly ever given a culprit',
  (rate) => {
    expect(simulate([rate, rate]).found.length).toBeLessThan(SEARCHES / 100);
  },
);
