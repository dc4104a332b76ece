import { fromLz4, limitedUnzstd } from '../../lib/wheels/native/bytes';
import { type ElfOptions, makeContainer, makeCudaLibrary, makeElf, PACKED_CUBIN } from '../support/binaries';
import { auditOf, matching, readBuffer, told } from './support';

const withFatbin = (...parts: Buffer[]) => makeElf({ sections: { '.nv_fatbin': Buffer.concat(parts) } });

test('unpacks what the lz4 and zstd programs packed', () => {
  const names = Array.from({ length: 12 }, (_, n) => `.nv.info.k${n}\0.nv.shared.k${n * n}\0`).join('');
  const original = `${names}${'\0'.repeat(300)}.text.kernel\0abcdefghijklm`;
  const { lz4, zstd, size } = PACKED_CUBIN;
  expect([String(fromLz4(lz4, size)), String(limitedUnzstd()(zstd, size))]).toEqual([original, original]);
});

test('gives up on a zstd frame that asks for billions of copies', () => {
  const endless = Buffer.from('28b52ffd20ff4d000000ffffff5400013401', 'hex');
  const unzstd = limitedUnzstd(20);
  expect(() => unzstd(endless, 255)).toThrow('damaged');
  expect(() => unzstd(endless, 255)).toThrow('take too long');
});

test('passes over padding, empty containers and entries of other kinds', () => {
  const file = withFatbin(
    makeContainer(),
    Buffer.alloc(5000),
    makeContainer('lto_90', 'new_95', 'sm_80'),
    makeContainer('lto_90'),
  );
  expect(readBuffer(file).library?.cuda).toMatchObject({ cubins: ['sm_80'], ptx: [], kernels: ['sm_80'] });
});

test.each([
  ['header lies past the end', Buffer.from('\x7fELF')],
  ['table of sections lies past the end', makeElf().subarray(0, -1)],
  ['no valid container', withFatbin(makeContainer('sm_80').subarray(0, -8))],
  ['no valid entry', withFatbin(makeContainer('sm_80').fill(0, 20, 32))],
  ['compressed cubin', withFatbin(makeContainer({ target: 'sm_80', packed: { as: 'zstd', size: 100 } }))],
  ['different sets of targets', makeCudaLibrary(Array.from({ length: 101 }, (_, sm) => `sm_${sm}`))],
  ['imports more than', makeElf({ imports: Array(30_001).fill('f') })],
])('a binary of which it says "%s" gets a warning, and makes nothing else certain', async (problem, file) => {
  const files = { 'demo/liba.so': file, 'demo/b.so': makeCudaLibrary(['sm_90']) };
  const audit = await auditOf(files, { cudaArchs: ['8.0'] });
  expect(told(audit)).toEqual(matching([new RegExp(`^warning unreadable-binary: demo/liba.so .*${problem}`)]));
  expect(audit.kernels).toEqual([]);
});

describe('beside a sound extension module', () => {
  const module = (name: string, options: ElfOptions = {}) => makeElf({ exports: [`PyInit_${name}`], ...options });
  const cut = module('_b').subarray(0, 200);
  const second = 'demo/_b.cpython-311-x86_64-linux-gnu.so';
  const sound = { 'demo/_a.abi3.so': module('_a', { needed: ['libone.so'] }), 'demo/libone.so': makeElf() };

  test.each([
    ['a second one that is sound', { [second]: module('_b') }, undefined],
    ['a second one that is cut short', { [second]: cut }, 'error'],
    ['a second one that is empty', { [second]: '' }, 'error'],
    ['a second one with no suffix', { 'demo/_b.so': cut }, 'error'],
    ['a library that it needs', { 'demo/libone.so': cut }, 'error'],
    [
      'one that it needs through another',
      { 'demo/libone.so': makeElf({ needed: ['libtwo.so.2'] }), 'demo/libtwo.so.2': cut },
      'error',
    ],
    ['a library that nothing needs', { 'demo/libtwo.so.2': cut }, 'warning'],
    ['a sample', { 'demo/tests/_b.abi3.so': cut }, 'warning'],
    [
      'a module that is too large to audit',
      { [second]: module('_b', { imports: Array(30_001).fill('f') }) },
      'warning',
    ],
    ['a module whose CUDA code is in an unknown form', { [second]: withFatbin(Buffer.alloc(64, 1)) }, 'warning'],
  ])('%s', async (_, files, severity) => {
    const { findings } = await auditOf({ ...sound, ...files });
    expect(findings).toMatchObject(severity ? [{ severity, code: 'unreadable-binary' }] : []);
  });
});

test('stops remembering libraries when they would take too much memory', async () => {
  const file = makeElf({ imports: Array(3000).fill('f'.repeat(1000)) });
  const audit = await auditOf(Object.fromEntries(Array.from({ length: 18 }, (_, n) => [`demo/${n}.so`, file])));
  expect(told(audit)).toEqual(matching([/more libraries and symbols/, /more libraries and symbols/]));
  expect(audit.libraries).toHaveLength(16);
});
