import { inspectWheel } from '../../lib/wheels/audit';
import { driverNeeded } from '../../lib/wheels/native/driver';
import { runsOn } from '../../lib/wheels/runs-on';
import { makeContainer, makeElf } from '../support/binaries';
import { demoWheel } from './support';

const library = (cudart: string, ...entries: Parameters<typeof makeContainer>) =>
  makeElf({ needed: [`libcudart.so.${cudart}`], sections: { '.nv_fatbin': makeContainer(...entries) } });

/** What the audit says of each GPU. The record that travels with the wheel must say the same. */
async function answers(files: Record<string, Buffer>, ...capabilities: string[]) {
  const { info, audit } = await inspectWheel(await demoWheel(files));
  const [fresh, stored] = [audit, info.audit].map((either) =>
    capabilities.map((gpu) => `${runsOn(either, gpu)} ${driverNeeded(either, gpu) ?? '-'}`),
  );
  expect(stored).toEqual(fresh);
  return fresh;
}

describe('a wheel with an old and a new CUDA library', () => {
  const old = library('11.0', 'sm_70', 'sm_90', { target: 'compute_90', ptxVersion: [7, 8] });
  const recent = library('13', 'sm_90', 'sm_100');

  test.each([
    ['demo/libops_cuda118.so', 'demo/libops_cuda130.so'],
    ['demo/cu11/ops.so', 'demo/cu13/ops.so'],
  ])('loads one of %s and %s, so the better one answers for each GPU', async (a, b) => {
    expect(await answers({ [a]: old, [b]: recent }, '6.0', '7.0', '9.0', '10.0', '12.0')).toEqual([
      'no -',
      'yes 11.0',
      'yes 11.8',
      'yes 13.0',
      'jit 12.8',
    ]);
  });

  test('needs both where their names differ in more than a CUDA version', async () => {
    const found = await answers({ 'demo/attention2.so': old, 'demo/attention3.so': recent }, '7.0', '10.0');
    expect(found).toEqual([expect.stringMatching(/^partly/), expect.stringMatching(/^jit/)]);
  });
});

test.each([
  ['53', '5.3', undefined],
  ['62', '6.2', undefined],
  ['72', '7.2', '7.5'],
  ['87', '8.7', '8.9'],
  ['101', '10.1', '10.3'],
])('a cubin for the Tegra chip sm_%s runs only on that chip, and its PTX on later GPUs', (sm, own, later = '7.0') => {
  const on = (target: string, gpu: string) => runsOn({ kernels: [[target]] }, gpu);
  expect([on(`sm_${sm}`, own), on(`sm_${sm}`, later), on(`compute_${sm}`, later)]).toEqual(['yes', 'no', 'jit']);
  expect(on('sm_86', '8.9')).toBe('yes');
});

test.each([
  [[6, 3], '10.0'],
  [[6, 5], '10.2'],
  [[7, 1], '11.1'],
  [[8, 7], '12.8'],
] as const)('PTX %j needs a driver for CUDA %s', async ([major, minor], cuda) => {
  const ptx = makeElf({
    sections: { '.nv_fatbin': makeContainer({ target: 'compute_70', ptxVersion: [major, minor] }) },
  });
  expect(await answers({ 'demo/a.so': ptx }, '7.5')).toEqual([`jit ${cuda}`]);
});

test('before CUDA 11, a cubin needs a driver for the very toolkit that built it', async () => {
  expect(await answers({ 'demo/a.so': library('10.2', 'sm_70') }, '7.0')).toEqual(['yes 10.2']);
  expect(await answers({ 'demo/a.so': library('11.0', 'sm_70') }, '7.0')).toEqual(['yes 11.0']);
});

test('a record with one pair of floors gets the floor of the GPU too', () => {
  const audit = { kernels: [['sm_80 sm_100 compute_80']], driverCuda: '12.0', jitCuda: '12.6' };
  expect(['7.5', '8.0', '9.0', '10.0'].map((gpu) => driverNeeded(audit, gpu))).toEqual([
    undefined,
    '12.0',
    '12.6',
    '12.8',
  ]);
});
