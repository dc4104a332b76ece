import { ampleProbes, type Finding, type Outcome, search } from '../../../lib/run/bisect/search';
import { ancestry, badEnd, goodEnd, type Mix, type State, type Suspect } from '../../../lib/run/bisect/suspects';
import { seeded } from '../../support/random';

const range = (length: number) => Array.from({ length }, (_, index) => index);
const single = (kind: string, id: string): Suspect => ({ kind, good: 'old', states: [{ id, parents: ['old'] }] });
const packages = (amount: number) => range(amount).map((index) => single('package', `p${index}`));
const source = (oldestFirst: State[]): Suspect => ({
  kind: 'commit',
  good: 'old',
  states: oldestFirst.toReversed() as any,
});
const line = (length: number) =>
  source(range(length).map((index) => ({ id: `c${index}`, parents: [index ? `c${index - 1}` : 'old'] })));

/** A history in which branches fork, some from before the good commit, and are all merged in the end. */
function history(name: string, length: number, random: () => number) {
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
const contents = (suspects: Suspect[], mix: Mix) =>
  new Set(suspects.flatMap(({ states }, place) => [...ancestry(states, [mix[place]!])]));

const failsWith = (suspects: Suspect[], culprits: string[]) => (mix: Mix) => {
  const included = contents(suspects, mix);
  return culprits.every((id) => included.has(id)) ? 'fails' : 'passes';
};

function bisect(suspects: Suspect[], probe: (mix: Mix) => Outcome) {
  const asking = search(suspects);
  let probes = 0;
  let step = asking.next();
  for (; !step.done; probes++) step = asking.next(probe(step.value.mix));
  return { status: step.value.status, named: named(step.value), probes };
}

const named = (finding: Finding) =>
  'leads' in finding ? finding.leads.flatMap(({ states }) => states.map(({ id }) => id)).sort() : [];

function randomCase(seed: number) {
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

test.each([
  ['64 commits', [line(64)], { commit: 10 }],
  ['20 packages', packages(20), { package: 9 }],
  ['a commit and 20 packages', [line(1), ...packages(20)], { commit: 9, package: 9 }],
  [
    'all of those and an image',
    [line(64), ...packages(20), single('image', 'i')],
    { commit: 10, package: 9, image: 9 },
  ],
])('each change among %s is found within its number of probes', (_, suspects, most) => {
  for (const { kind, states } of suspects) {
    for (const { id } of states) {
      const { probes, ...found } = bisect(suspects, failsWith(suspects, [id]));
      expect(found).toEqual({ status: 'found', named: [id] });
      expect(probes).toBeLessThanOrEqual(most[kind]);
    }
  }
});

test('one change, or two that fail only together, are found within the stated number of probes', () => {
  for (const seed of range(500)) {
    const { suspects, culprits } = randomCase(seed);
    const { probes, ...found } = bisect(suspects, failsWith(suspects, culprits));
    expect({ seed, ...found }).toEqual({ seed, status: 'found', named: culprits });
    expect(probes).toBeLessThanOrEqual(ampleProbes(suspects));
  }
});

test('whatever cannot be built, no innocent change is blamed, and the culprit is never cleared', () => {
  const statuses = range(500).map((seed) => {
    const { random, suspects, culprits } = randomCase(seed);
    const ends = [goodEnd(suspects), badEnd(suspects)];
    const share = random() * 0.6;
    const broken = new Set(
      suspects.flatMap(({ states }) => states.slice(1).flatMap(({ id }) => (random() < share ? id : []))),
    );
    const all = suspects.flatMap(({ states }) => states.map(({ id }) => id));
    // The first of each pair installs only along with the second.
    const ties = range(4).map(() => range(2).map(() => all[Math.floor(random() * all.length)]!));
    const { status, named } = bisect(suspects, (mix) => {
      const included = contents(suspects, mix);
      const isUnusable =
        mix.some((id) => broken.has(id)) || ties.some(([a, b]) => included.has(a!) && !included.has(b!));
      return isUnusable && !ends.some((end) => `${end}` === `${mix}`) ? 'unusable' : failsWith(suspects, culprits)(mix);
    });
    const guilty = named.filter((id) => culprits.includes(id));
    expect({ seed, guilty: guilty.length > 0 }).toEqual({ seed, guilty: true });
    if (status === 'found') expect({ seed, named }).toEqual({ seed, named: guilty });
    return status;
  });
  expect(new Set(statuses)).toEqual(new Set(['found', 'inseparable']));
  expect(statuses.filter((status) => status === 'found').length).toBeGreaterThan(300);
});

test('a long row of commits that do not build is passed in few probes', () => {
  const suspects = [line(256)];
  for (const culprit of ['c3', 'c79', 'c201', 'c255']) {
    const isBroken = ([id]: Mix) => Number(id!.slice(1)) >= 80 && Number(id!.slice(1)) < 200;
    const result = bisect(suspects, (mix) => (isBroken(mix) ? 'unusable' : failsWith(suspects, [culprit])(mix)));
    expect(result.named).toEqual([culprit]);
    expect(result.probes).toBeLessThanOrEqual(ampleProbes(suspects));
  }
});

test('a commit that pins a new version is found, though neither side installs with the packages of the other', () => {
  const suspects = [line(64), ...packages(1)];
  const isPinned = (mix: Mix) => contents(suspects, mix).has('c20') === (mix[1] === 'p0');
  const withCulprit = (id: string) =>
    bisect(suspects, (mix) => (isPinned(mix) ? failsWith(suspects, [id])(mix) : 'unusable'));
  expect(withCulprit('c7')).toMatchObject({ status: 'found', named: ['c7'] });
  expect(withCulprit('c50')).toMatchObject({ status: 'found', named: ['c50'] });
  expect(withCulprit('p0')).toMatchObject({ status: 'inseparable', named: ['c20', 'p0'] });
});

test('a branch from before the good commit is not blamed for a fault that was mended before that commit', () => {
  const branch = range(6).map((index) => ({ id: `b${index}`, parents: [index ? `b${index - 1}` : 'older'] }));
  const suspects = [source([...branch, { id: 'merge', parents: ['old', 'b5'] }, { id: 'tip', parents: ['merge'] }])];
  const found = bisect(suspects, ([id]) => (id === 'old' || id === 'merge' ? 'passes' : 'fails'));
  expect(found).toMatchObject({ status: 'found', named: ['tip'] });
});

test.each([
  ['passes', 'bad-end-passes', 1],
  ['fails', 'good-end-fails', 2],
  ['unusable', 'bad-end-unusable', 1],
] as const)('a job that always %s is not searched', (outcome, status, probes) => {
  expect(bisect([line(8)], () => outcome)).toEqual({ status, named: [], probes });
});

test('a job that fails at random, whatever the mix, is seldom given a culprit', () => {
  const blamed = range(1000).filter((seed) => {
    const random = seeded(seed);
    return bisect([line(64)], () => (random() < 0.3 ? 'fails' : 'passes')).status === 'found';
  });
  // Both ends and both checks must go wrong, which happens in (0.3 × 0.7)² of searches, or 4.4%.
  expect(blamed.length).toBeLessThan(65);
});
