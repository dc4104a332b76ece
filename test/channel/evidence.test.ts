import { type WheelEvidence, wheelFacts } from '../../lib/channel/records/evidence';

const audit = { kernels: [['sm_80 sm_90 compute_90']] };
const a10g = { model: 'NVIDIA A10G', capability: '8.6', driver: '550.90.07' };
const unit: WheelEvidence = {
  job: 'unit',
  gpu: a10g,
  use: { imported: true, loaded: ['demo/_C.so'], neverLoaded: ['demo/_io.so', 'demo/_nccl.so'] },
};
const unused = { imported: false, loaded: [], neverLoaded: ['demo/_C.so', 'demo/_io.so', 'demo/_nccl.so'] };

test('what a wheel was built for stands apart from what its tests showed between them', () => {
  const onCpu = { job: 'io', use: { imported: true, loaded: ['demo/_io.so'], neverLoaded: ['demo/_C.so'] } };
  const other = { job: 'other', gpu: { model: 'Tesla V100' }, use: unused };
  expect(wheelFacts({ audit, evidence: [unit, onCpu, other, { ...unit, job: 'slow' }] })).toEqual([
    ['Built for', '8.0, 9.0+PTX'],
    ['Tested on', 'NVIDIA A10G (8.6, driver 550.90.07)'],
    ['Imported by', 'unit, io, slow'],
    ['Extensions loaded', 'demo/_C.so, demo/_io.so'],
    ['Never loaded', 'demo/_nccl.so'],
  ]);
});

test('a wheel that was installed beside a GPU and never imported was not tested on it', () => {
  expect(wheelFacts({ evidence: [{ job: 'unit', gpu: a10g, use: { ...unused, neverLoaded: [] } }] })).toEqual([
    ['Imported by', 'no test'],
  ]);
});

test('what a result does not say is unknown, and not "never"', () => {
  expect(wheelFacts({ evidence: [{ job: 'new', use: unused }, { job: 'old' }] })).toEqual([]);
});
