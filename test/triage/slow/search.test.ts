import { ampleProbes } from '../../../lib/triage/bisect/search';
import { badEnd, goodEnd, type Mix } from '../../../lib/triage/bisect/suspects';
import { bisect, contents, failsWith, line, packages, randomCase, range, single, source } from '../bisect/worlds';

test.each([
  ['64 commits', [line(64)], { commit: 12 }],
  ['20 packages', packages(20), { package: 11 }],
  ['a commit and 20 packages', [line(1), ...packages(20)], { commit: 11, package: 11 }],
  [
    'all of those and an image',
    [line(64), ...packages(20), single('image', 'i')],
    { commit: 12, package: 11, image: 11 },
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

/** For each seed, in base 36, the probes of a search that checks each side of its culprit once and trusts every outcome. */
const TRUSTING_PROBES =
  'gee9bfj978h89bfjf87g8db7aebe9ehb8eh6j9cabc999ba87c9g9g8aa56aga8ia9fh98bf998a8a789cb7bie8giachbd8e9g7' +
  '99ga499c6a9j7796f8b998a99a999eaa99b4cc9bbabbbb97779i9fba998a7k98g8eegab797a889agaaf9heahahfde88eabhc' +
  'iiide99a8fbag8a9ef999gffba88b79g9aa9g8g5hc58i97aba887b89gbi97989ag999a9behgbahbb5bj8997aaf978feagb9h';

test.each([false, true])(
  'guarding against chance and reverts takes at most two more probes (a slow command: %s)',
  (isSlow) => {
    const extra = [...TRUSTING_PROBES].map((trusting, seed) => {
      const { suspects, culprits } = randomCase(seed);
      return bisect(suspects, failsWith(suspects, culprits), { isSlow }).probes - Number.parseInt(trusting, 36);
    });
    expect(Math.max(...extra)).toBe(2);
  },
);

describe('when the fault of c20 is gone by c40, and c50 brings it back', () => {
  const fails = ([id]: Mix, [from, to] = [40, 50]) => {
    const at = Number(id!.slice(1));
    return (at >= 20 && at < from!) || at >= to! ? 'fails' : 'passes';
  };
  const withHint = (hint: object) => [
    source(
      line(64)
        .states.toReversed()
        .map((one) => (one.id === 'c20' ? { ...one, ...hint } : one)),
    ),
  ];

  test.each([{ revertedBy: 'c40' }, { editedBy: 'c40' }])('c50 is blamed, given %o, however soon it comes', (hint) => {
    expect(bisect(withHint(hint), (mix) => fails(mix, [40, 41]))).toMatchObject({ status: 'found', named: ['c41'] });
    expect(bisect(withHint(hint), fails)).toMatchObject({ status: 'found', named: ['c50'] });
  });

  test('a long pause is noticed even if no commit looks like a mend', () => {
    expect(bisect(withHint({}), fails)).toMatchObject({ status: 'found', named: ['c50'] });
  });

  test('if the second fault comes before the revert, no single commit is blamed', () => {
    const { status, named } = bisect(withHint({ revertedBy: 'c23' }), (mix) => fails(mix, [23, 22]));
    expect([status, named]).toEqual(['inseparable', ['c20', 'c21', 'c22', 'c23']]);
  });

  test('c20 is still blamed if its files were edited and its fault stayed', () => {
    const suspects = withHint({ editedBy: 'c40' });
    expect(bisect(suspects, failsWith(suspects, ['c20']))).toEqual({ status: 'found', named: ['c20'], probes: 12 });
  });
});
