import { judgeSpeed } from '../../../lib/records/speed';

const on = (hardware: string, times: Record<string, number>) => ({
  hardware,
  benchmarks: Object.entries(times).map(([name, seconds]) => ({ name, seconds })),
});
const baselines = [on('H100', { a: 0.01 }), on('L4', { a: 0.1 })].map((one) => ({ ...one, release: 'r', runId: 'r' }));

test.each([
  ['exactly at the limit', on('L4', { a: 0.11 }), {}, ''],
  ['past the limit', on('L4', { a: 0.111 }), {}, 'slowdown'],
  ['slow for a faster GPU', on('H100', { a: 0.05 }), {}, 'slowdown'],
  ['on a new GPU', on('T4', { a: 9 }), {}, 'no-baseline'],
  ['a new benchmark', on('L4', { a: 0.1, b: 9 }), {}, ''],
  ['a renamed benchmark', on('L4', { b: 9 }), {}, 'benchmark-missing'],
  ['slow in only one of two attempts', on('L4', { a: 0.2 }), { earlier: on('L4', { a: 0.1 }) }, ''],
  ['slow, after an attempt on another GPU', on('L4', { a: 0.2 }), { earlier: on('H100', { a: 0.02 }) }, 'slowdown'],
  ['slow and accepted', on('L4', { a: 0.2 }), { accepted: true }, 'slowdown-accepted'],
  ['nothing measured without the GPU', undefined, { lacksGpu: true }, 'speed-not-judged'],
  ['slow without the GPU', on('L4', { a: 9 }), { lacksGpu: true }, 'speed-not-judged'],
  ['nothing measured', undefined, {}, 'no-benchmarks'],
])('%s', (_, measured, gate, codes) => {
  const { failure, warnings } = judgeSpeed(measured, { maxSlowdown: 10, baselines, ...gate });
  expect(
    [failure ?? [], warnings]
      .flat()
      .map(({ code }) => code)
      .join(),
  ).toBe(codes);
});
