import { existsSync, readFileSync, truncateSync } from 'node:fs';
import { basename, join } from 'node:path';
import { sha256 } from '../../lib/base/hash';
import { parseGpu } from '../../lib/cli/commands/inspect';
import { makeCudaLibrary, makeElf } from '../support/binaries';
import { tempFolder } from '../support/paths';
import { gpuWheels } from '../support/programs';
import { demoWheel } from '../wheels/support';

const linking = { needed: ['libcudart.so.12', 'libc.so.6'], versions: { 'libc.so.6': ['GLIBC_2.27', 'GLIBC_2.3'] } };
const cudaWheel = () =>
  demoWheel({
    'demo/lib.so': makeCudaLibrary(['sm_80 sm_90a compute_80'], linking),
    'demo/rocm.so': makeElf({ sections: { '.hip_fatbin': Buffer.alloc(8) } }),
  });
const renamedWheel = () =>
  demoWheel({ 'demo/_c.cpython-311-x86_64-linux-gnu.so': makeElf() }, { tag: 'cp313-cp313-manylinux_2_17_x86_64' });

test('--json describes each wheel', async () => {
  const [cuda, pure] = [await cudaWheel(), await demoWheel({ 'demo.py': '' }, { tag: 'py3-none-any' })];
  const { code, stdout } = await gpuWheels(['inspect', '--json', cuda, pure]);
  const named = (path: string) => ({ filename: basename(path), sha256: sha256(readFileSync(path)) });
  expect(code).toBe(0);
  expect(JSON.parse(stdout)).toEqual({
    wheels: [
      {
        ...named(cuda),
        platformTag: 'manylinux_2_27_x86_64',
        external: ['libcudart.so.12'],
        runsOn: {
          '7.0': 'no',
          '7.5': 'no',
          '8.0': 'yes',
          '8.6': 'yes',
          '8.9': 'yes',
          '9.0': 'yes',
          '10.0': 'jit',
          '10.3': 'jit',
          '12.0': 'jit',
        },
        libraries: [
          { path: 'demo/lib.so', needed: linking.needed, glibc: '2.27', cubins: ['sm_80', 'sm_90a'], ptx: ['sm_80'] },
          { path: 'demo/rocm.so', needed: [], glibc: null, cubins: [], ptx: [] },
        ],
        findings: [
          {
            severity: 'warning',
            code: 'missing-library',
            message: expect.stringContaining('libcudart.so.12'),
            path: 'demo/lib.so',
          },
        ],
      },
      { ...named(pure), platformTag: null, external: [], runsOn: {}, libraries: [], findings: [] },
    ],
  });
});

test('prints a table of GPUs, what the wheel needs, and its findings', async () => {
  const { code, stdout } = await gpuWheels(['inspect', await cudaWheel()]);
  expect(code).toBe(0);
  for (const line of [
    /V100 +7.0 +no$/m,
    /A10G +8.6 +yes +525 \(CUDA 12.0\)/,
    /B200.* by JIT +570/,
    /ROCm +present in demo\/rocm.so/,
    /the machine +libcudart.so.12/,
    /warning missing-library/,
  ]) {
    expect(stdout).toMatch(line);
  }
});

test('does not take a damaged library for one without kernels', async () => {
  const wheel = await demoWheel({ 'demo/liba.so': makeCudaLibrary(['sm_90']).subarray(0, -1), 'demo/b.so': makeElf() });
  const { code, stdout } = await gpuWheels(['inspect', wheel, '--gpu', 'T4']);
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringContaining('it is not known which GPUs') });
});

test('--gpu asks about one GPU, and fails if no kernel runs on it', async () => {
  const wheel = await cudaWheel();
  const [yes, no] = [
    await gpuWheels(['inspect', wheel, '--gpu', 'g5.xlarge']),
    await gpuWheels(['inspect', wheel, '--gpu', '6.1', '--json']),
  ];
  expect(yes).toMatchObject({ code: 0, stdout: expect.stringMatching(/Lowest driver\n +A10G +8.6 +yes.*\n\n/) });
  expect(no.code).toBe(1);
  expect(JSON.parse(no.stdout).wheels[0]).toMatchObject({
    runsOn: { '6.1': 'no' },
    findings: expect.arrayContaining([expect.objectContaining({ code: 'unsupported-gpu' })]),
  });
});

test.each([
  ['t4', '7.5'],
  ['NVIDIA A100-SXM4-80GB', '8.0'],
  ['L40S', '8.9'],
  ['rtx-pro-6000', '12.0'],
  ['p6-b300.48xlarge', '10.3'],
  ['RTX Blackwell', '12.0'],
  ['NVIDIA GeForce RTX 4090', '8.9'],
  ['rtx3080', '8.6'],
  ['sm_120', '12.0'],
  [' 86 ', '8.6'],
])('--gpu %j is capability %s', (text, capability) => {
  expect(parseGpu(text).capability).toBe(capability);
});

test('an error exits 1 unless it is allowed, and a damaged file does not hide the others', async () => {
  const [renamed, damaged] = [
    await renamedWheel(),
    join(tempFolder({ 'a-1-py3-none-any.whl': 'no zip' }), 'a-1-py3-none-any.whl'),
  ];
  const { code, stdout } = await gpuWheels(['inspect', '--json', damaged, renamed]);
  expect(code).toBe(1);
  expect(JSON.parse(stdout).wheels).toMatchObject([
    { findings: [{ code: 'bad-wheel' }] },
    { findings: [{ code: 'wrong-python' }] },
  ]);
  expect((await gpuWheels(['inspect', renamed, '--allow', 'build-path,Wrong-Python'])).code).toBe(0);
});

test('a file over 5 GB is refused without being hashed', async () => {
  const huge = join(tempFolder({ 'a-1-py3-none-any.whl': '' }), 'a-1-py3-none-any.whl');
  truncateSync(huge, 5 * 2 ** 30 + 1);
  const { code, stdout } = await gpuWheels(['inspect', '--json', huge]);
  const [{ sha256, findings }] = JSON.parse(stdout).wheels;
  expect([code, sha256, findings[0].message]).toEqual([1, undefined, expect.stringContaining('the limit is 5 GB')]);
});

test.each([
  [['--allow', 'wrong-pyton'], 'The nearest is wrong-python'],
  [['--gpu', 'Blackwell'], 'Give a compute capability'],
  [[], 'does not exist'],
])('bad input %j exits 2', async (flags, message) => {
  const outcome = await gpuWheels(['inspect', 'a-1-py3-none-any.whl', ...flags]);
  expect(outcome).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

test('publish refuses an error, takes it when allowed, and tells and records the warnings', async () => {
  const [channel, renamed, cuda] = [join(tempFolder(), 'channel'), await renamedWheel(), await cudaWheel()];
  const refused = await gpuWheels(['publish', cuda, renamed, '--to', channel]);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('is refused (wrong-python)') });
  expect(existsSync(channel)).toBe(false);

  const { stdout } = await gpuWheels(['publish', cuda, renamed, '--to', channel, '--allow', 'wrong-python', '--json']);
  const { release, warnings } = JSON.parse(stdout);
  expect(warnings).toEqual([expect.stringContaining(`${basename(cuda)} (missing-library)`)]);
  const { wheels } = JSON.parse(readFileSync(join(channel, 'releases', `${release}.json`), 'utf8'));
  expect(wheels[0].audit).toMatchObject({ kernels: [['sm_80 sm_90a compute_80']], allowed: ['wrong-python'] });
  expect(wheels.map(({ audit }) => audit.accepted)).toEqual([[], ['wrong-python']]);
});

test('publish and inspect warn when the files of a version differ in their requirements', async () => {
  const wheels = [await demoWheel({}, { requires: ['six'] }), await demoWheel({}, { tag: 'py3-none-any' })];
  expect((await gpuWheels(['publish', ...wheels, '--to', tempFolder()])).stderr).toContain('differ in Requires-Dist');
  expect((await gpuWheels(['inspect', ...wheels])).stdout).toContain('warning mixed-requirements');
});
