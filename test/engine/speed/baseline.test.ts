// The speed gate over many nights, of which only those that pass become releases.
import { type Figure, Figures } from '../../../lib/channel/records/evidence';
import { baselineOf } from '../../../lib/engine/gates';
import { type Baseline, judgeSpeed } from '../../../lib/records/speed';
import { seeded } from '../../support/random';

function channel() {
  const releases: Baseline[] = [];
  let nights = 0;
  /** Gives why the night failed, if it did. `measure` is called again for a second attempt. */
  return (measure: number | Figure[] | (() => number), { accepted = false, measuredIn = `n${nights}` } = {}) => {
    const id = `n${nights++}`;
    const baselines = [baselineOf(releases.slice(0, 30), 10) ?? []].flat();
    const attempt = (earlier?: Figures) => {
      const time = typeof measure === 'function' ? measure() : measure;
      const benchmarks = typeof time === 'number' ? [{ name: 'a', seconds: time }] : time;
      return judgeSpeed({ hardware: 'L4', measuredIn, benchmarks }, { maxSlowdown: 10, baselines, accepted, earlier });
    };
    const first = attempt();
    const { failure, speed } = first.failure ? attempt(first.speed) : first;
    if (!failure) releases.unshift({ ...Figures.parse(speed), release: id, runId: id });
    return failure?.message;
  };
}

const failures = (...times: number[]) => {
  const night = channel();
  return times.flatMap((time, at) => (night(time) ? at : []));
};

test('steps that are each within the limit fail once they add up, until that is accepted', () => {
  const night = channel();
  expect([night(1), night(1.09)]).toEqual([undefined, undefined]);
  expect(night(1.188)).toContain('since release n0, in two attempts: a +18.8%');
  expect(night(1.188)).toBeDefined();
  expect([night(1.188, { accepted: true }), night(1.188), night(1.295)]).toEqual([undefined, undefined, undefined]);
  expect(night(1.411)).toContain('a +18.8%');
});

test.each([
  ['a drift of 1% a night', Array.from({ length: 16 }, (_, n) => 1.01 ** n), [11, 12, 13, 14, 15]],
  ['a drift after a speed-up', [2, 2, 1, 1, 1.06, 1.12], [5]],
  ['a drift with pauses', [1, 1, 1.04, 1.04, 1.08, 1.08, 1.12], [6]],
  ['the loss of a speed-up', [2, 2, 2, 2, 2, 1, 2], [6]],
  ['one lucky night', [1, 1, 0.93, 1, 1.05, 1.08], []],
  ['a lucky first night', [0.94, 1, 1.05], []],
])('%s', (_, times, failed) => {
  expect(failures(...times)).toEqual(failed);
});

test('a lucky figure that comes from the cache for several nights counts once', () => {
  const night = channel();
  for (const time of [1, 1]) night(time);
  for (let again = 0; again < 3; again++) night(0.93, { measuredIn: 'cached' });
  expect([night(1), night(1.05)]).toEqual([undefined, undefined]);
});

test('a benchmark that was missing for a night is held to its last figure', () => {
  const night = channel();
  const [a, b] = ['a', 'b'].map((name) => ({ name, seconds: 1 }));
  for (const figures of [[a!, b!], [a!]]) expect(night(figures)).toBeUndefined();
  expect(night([a!, { ...b!, seconds: 5 }])).toContain('since release n0, in two attempts: b +400.0%');
  expect(night([a!, b!])).toBeUndefined();
});

test('a benchmark keeps its baseline when another file takes its name, or its own file is renamed', () => {
  const gemm = (file: string, seconds: number, name = `gemm (${file})`) => ({ name, file, seconds });
  const night = channel();
  night([gemm('monday.json', 1, 'gemm')]);
  expect(night([gemm('fp16.json', 8, 'gemm')])).toContain('+700.0%');
  expect(night([gemm('fp16.json', 1, 'gemm')])).toBeUndefined();
  expect(night([gemm('fp16.json', 8), gemm('fp64.json', 30)])).toContain('gemm (fp16.json) +700.0%');
  expect(night([gemm('fp16.json', 1), gemm('fp64.json', 30)])).toBeUndefined();
  expect(night([gemm('fp16.json', 1, 'gemm')])).toBeUndefined();
  expect(night([gemm('fp64.json', 30, 'gemm')])).toBeUndefined();
});

describe('noise fails no more nights than a comparison with the last release alone', () => {
  const normal = (random: () => number) => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  type Noise = (random: () => number) => number;
  const none = () => 0;
  test.each<[string, Noise, Noise]>([
    ['2% in each attempt', none, (random) => 0.02 * normal(random)],
    ['5% in each attempt', none, (random) => 0.05 * normal(random)],
    ['10% in each attempt', none, (random) => 0.1 * normal(random)],
    ['delays with a long tail', none, (random) => -0.05 * Math.log(1 - random())],
    ['3% from machine to machine', (random) => 0.03 * normal(random), (random) => 0.01 * normal(random)],
    ['a slow machine on one night in five', (random) => (random() < 0.2 ? 0.07 : 0), (random) => 0.02 * normal(random)],
  ])('%s', (_, ofNight, ofAttempt) => {
    let [failed, failedAlone] = [0, 0];
    for (let seed = 0; seed < 40; seed++) {
      const random = seeded(seed);
      const night = channel();
      let last = Number.POSITIVE_INFINITY;
      for (let n = 0; n < 60; n++) {
        const shared = ofNight(random);
        const times = [0, 1].map(() => Math.exp(shared + ofAttempt(random)));
        const passing = times.find((time) => time <= last * 1.1);
        failedAlone += Number(passing === undefined);
        last = passing ?? last;
        failed += Number(night(() => times.shift()!) !== undefined);
      }
    }
    expect(failed).toBeLessThanOrEqual(failedAlone);
  });
});
