import { join } from 'node:path';
import { digestFile, sha256 } from '../../lib/base/hash';
import { tempFolder } from '../support/paths';

test('gives the SHA-256 of FIPS 180', () => {
  expect(sha256('abc')).toBe('ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad');
});

test.each([0, 3_000_000])('a file of %i bytes has the hash of its content', async (size) => {
  const file = Buffer.alloc(size, 'abcdefg');
  expect(await digestFile(join(tempFolder({ file }), 'file'))).toEqual({ sha256: sha256(file), size });
});
