import { Machine, machineOf, PREPARE, type Site } from '../../lib/config/machine';

const STACK: Site = {
  host: 'aws',
  fleets: { graviton: { architecture: 'aarch64' }, h100: { architecture: 'x86_64', gpus: {} } },
};
const LAPTOP: Site = { host: 'local' };

test('a size has its hardware and its price', () => {
  expect(Machine.parse(machineOf('gpu-small', STACK))).toEqual({
    name: 'gpu-small',
    backend: 'codebuild',
    size: 'gpu-small',
    architecture: 'x86_64',
    gpus: { count: 1, model: 'A10G', capability: '8.6' },
    dollarsPerMinute: 0.05,
    spot: false,
  });
  expect(machineOf('arm-large').architecture).toBe('aarch64');
});

test('gpu-large is taken to be neither V100s nor A10Gs', () => {
  expect(machineOf('gpu-large').gpus).toEqual({ count: 4 });
});

test('prepare is a small CPU machine under a name of its own', () => {
  expect(machineOf(PREPARE)).toEqual({ ...machineOf('cpu-small'), name: 'prepare' });
});

test('a fleet is what the stack says, whatever its name suggests', () => {
  const fleet = { backend: 'codebuild', spot: false };
  expect(machineOf('graviton', STACK)).toEqual({ ...fleet, name: 'graviton', architecture: 'aarch64' });
  expect(machineOf('h100', STACK)).toEqual({ ...fleet, name: 'h100', architecture: 'x86_64', gpus: {} });
  expect(machineOf('constructor', STACK)).toEqual({ ...fleet, name: 'constructor' });
});

test('a local machine claims none of the hardware of AWS', () => {
  const local = { name: 'gpu-small', backend: 'local', size: 'gpu-small', dollarsPerMinute: 0.05, spot: false };
  expect(machineOf('gpu-small', LAPTOP)).toEqual({ ...local, gpus: {} });
  expect(machineOf('arm-small', LAPTOP)).toEqual({
    name: 'arm-small',
    backend: 'local',
    size: 'arm-small',
    spot: false,
  });
  expect(machineOf('h100', LAPTOP).gpus).toEqual({});
});
