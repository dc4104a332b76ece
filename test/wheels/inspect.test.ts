import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { InputError } from '../../lib/base/errors';
import { sha256 } from '../../lib/base/hash';
import { acceptWheels, inspectWheel } from '../../lib/wheels/audit';
import { readWheelRecord } from '../../lib/wheels/members';
import { tempFolder } from '../support/paths';
import { makeWheel, wheelFiles, writeZip } from '../support/wheels';

const FILENAME = 'demo-1.0-py3-none-any.whl';
const [METADATA, WHEEL, RECORD] = ['METADATA', 'WHEEL', 'RECORD'].map((name) => `demo-1.0.dist-info/${name}`);
const CODE = 'demo/__init__.py';

type Files = Record<string, any>;
const demo = (files: Files = {}) =>
  wheelFiles({ name: 'demo', version: '1.0', files: { [CODE]: 'x = 1\n', ...files } });
const zipped = (files: Files, options = {}) => writeZip(join(tempFolder(), FILENAME), files, options);
const without = (name: string) => Object.fromEntries(Object.entries(demo()).filter(([path]) => path !== name));
const withRecord = (change: (text: string) => string) => ({ ...demo(), [RECORD]: change(String(demo()[RECORD])) });
const withHash = (hash: string) => withRecord((text) => text.replace(/sha256=[^,]*/, hash));
const hashOfCode = (algorithm: string, encoding: 'hex' | 'base64' | 'base64url') =>
  `${algorithm}=${createHash(algorithm).update('x = 1\n').digest(encoding)}`;

async function patched(files: Files, patch: (bytes: Buffer) => Buffer | undefined) {
  const path = await zipped(files);
  const bytes = readFileSync(path);
  writeFileSync(path, patch(bytes) ?? bytes);
  return path;
}
const renaming = (from: string, to: string) => (bytes: Buffer) =>
  Buffer.from(bytes.toString('latin1').replaceAll(from, to), 'latin1');
/** Sets a field of 32 bits in the first header of the archive's directory. */
const setting = (offset: number, value: number) => (bytes: Buffer) =>
  void bytes.writeUInt32LE(value, bytes.indexOf('PK\x01\x02') + offset);

async function expectRefusal(path: string, message: string) {
  const error = await inspectWheel(path).catch((error) => error);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toContain(path);
  expect(error.message).toContain(message);
}

test('describes a wheel', async () => {
  const path = await makeWheel({ name: 'My.Demo', version: '1.0RC1+CU121', requiresPython: '>=3.9, <4' });
  const { info, metadata } = await inspectWheel(path);
  expect(String(metadata)).toBe(
    'Metadata-Version: 2.1\nName: My.Demo\nVersion: 1.0RC1+CU121\nRequires-Python: >=3.9, <4\n',
  );
  expect(info).toEqual({
    filename: 'My_Demo-1.0RC1+CU121-py3-none-any.whl',
    sha256: sha256(readFileSync(path)),
    size: readFileSync(path).length,
    project: 'my-demo',
    version: '1.0rc1+cu121',
    requiresPython: '>=3.9, <4',
    metadata: { sha256: sha256(metadata), size: metadata.length },
    requiresDigest: expect.stringMatching(/^[0-9a-f]{8}$/),
    audit: {},
  });
});

test.each([
  ['Name: demo\r\nVersion: 1.0\r\nRequires-Python: >=3.9\r\n\r\nRequires-Python: <3\r\n', '>=3.9'],
  ['NAME:Demo\nversion: 1.0.0 \nrequires-python: >=3.9,\n  <4', '>=3.9, <4'],
  ['Name: demo\rVersion: 1.0\r\rRequires-Python: <3\r', undefined],
  ['License: text\n Version: 2\n \n more\nName: demo\nVersion: 1.0\n\nRequires-Python: <3\n', undefined],
])('reads the METADATA %j', async (text, requiresPython) => {
  const { info, metadata } = await inspectWheel(await zipped(demo({ [METADATA]: text })));
  expect([info.requiresPython, String(metadata)]).toEqual([requiresPython, text]);
});

test.each<[string, Files, object?]>([
  ['ZIP64', demo(), { zip64: true }],
  ['folder entries', { 'demo/': '', ...withRecord((text) => `demo/,,\n${text}`) }],
  ['a vendored .dist-info', demo({ 'demo/_vendor/six-1.dist-info/METADATA': 'Name: six' })],
  ['odd names, and empty and large files', demo({ 'a, "b" 日本語': '', constructor: 'x'.repeat(1e6) })],
  ['a signature', { ...demo(), [`${RECORD}.jws`]: '{}' }],
  ['CRLF in RECORD', withRecord((text) => text.replaceAll('\n', '\r\n'))],
  ['no last line break in RECORD', withRecord((text) => text.trimEnd())],
  ['every field of RECORD quoted', withRecord((text) => text.replace(/^(.*),(.*),(.*)$/gm, '"$1","$2","$3"'))],
  ['backslashes in RECORD', withRecord((text) => text.replaceAll('/', '\\'))],
  ['a hash in hex', withHash(hashOfCode('sha256', 'hex'))],
  ['a padded hash', withHash(hashOfCode('sha256', 'base64'))],
  ['a SHA-512', withHash(hashOfCode('sha512', 'base64url'))],
])('accepts %s', async (_, files, options = {}) => {
  const path = await zipped(files, options);
  const { audit } = (await inspectWheel(path)).info;
  expect(audit).toEqual({});
  expect(await readWheelRecord(path, audit)).toEqual(
    expect.arrayContaining([{ path: CODE, sha256: sha256('x = 1\n'), size: 6 }, { path: RECORD }]),
  );
});

test.each<[string, Files]>([
  ['no .dist-info folder', { [CODE]: '' }],
  ['more than one .dist-info', demo({ 'other-1.dist-info/METADATA': '' })],
  [`no ${METADATA}`, without(METADATA)],
  [`no ${WHEEL}`, without(WHEEL)],
  [`no ${RECORD}`, without(RECORD)],
  ['METADATA has no Version', demo({ [METADATA]: 'Name: demo\n\nVersion: 1.0\n' })],
  ['METADATA says other 1.0', demo({ [METADATA]: 'Name: other\nVersion: 1.0\n' })],
  ['name says demo 1.0, but METADATA says demo 1.0+cu121', demo({ [METADATA]: 'Name: demo\nVersion: 1.0+cu121\n' })],
  ['METADATA says demo nightly', demo({ [METADATA]: 'Name: demo\nVersion: nightly\n' })],
  ['METADATA starts with a byte order mark', demo({ [METADATA]: '\uFEFFName: demo\nVersion: 1.0\n' })],
  ['the limit is 16 MB', demo({ [METADATA]: Buffer.alloc(17 * 2 ** 20) })],
  ['Wheel-Version 2.0', demo({ [WHEEL]: 'Wheel-Version: 2.0\n' })],
  ['Row 1 of RECORD is not "path,hash,size": "a;b;1"', withRecord((text) => `a;b;1\n${text}`)],
])('refuses a wheel with the message "%s"', async (message, files) => {
  await expectRefusal(await zipped(files), message);
});

test.each<[string, Files]>([
  [`${CODE} does not have the hash`, { ...demo(), [CODE]: 'x = 2\n' }],
  [`${CODE} does not have the size`, withRecord((text) => text.replace(',6\n', ',7\n'))],
  ['holds extra.py, which RECORD does not list', { ...demo(), 'extra.py': '' }],
  [`lists ${CODE}, which the wheel does not hold`, without(CODE)],
  [`lists ${CODE} twice`, withRecord((text) => `${text}${CODE},,\n`)],
  [`no hash for ${CODE}`, withHash('')],
  ['with "md5"', withHash(hashOfCode('md5', 'base64url'))],
  ['RECORD lists \\u{feff}demo', withRecord((text) => `\uFEFF${text}`)],
  [`holds ${CODE}, which RECORD does not list. It is one of 3`, withRecord(() => '')],
])('warns that "%s", and still knows the true files', async (message, files) => {
  const path = await zipped(files);
  const [{ info }] = await acceptWheels([path]);
  expect(info.audit?.findings).toMatchObject([
    { severity: 'warning', code: 'wrong-record', message: expect.stringContaining(message) },
  ]);
  const real = Object.entries(files).map(([path, body]) =>
    path === RECORD ? { path } : { path, sha256: sha256(body), size: body.length },
  );
  const [allowed] = await acceptWheels([path], { allow: ['wrong-record'] });
  expect(allowed.info.audit).toEqual({ allowed: ['wrong-record'], accepted: [] });
  for (const audit of [info.audit, allowed.info.audit, undefined]) {
    expect(await readWheelRecord(path, audit)).toEqual(real);
  }
});

test.each<[string, (bytes: Buffer) => Buffer | undefined]>([
  ['invalid relative path: ../evil.py', renaming('ab/evil.py', '../evil.py')],
  ['absolute path: /b/evil.py', renaming('ab/evil.py', '/b/evil.py')],
  ['invalid characters in fileName', renaming('ab/evil.py', '..\\evil.py')],
  ['has a NUL character', renaming('ab/evil.py', 'ab/evi\0.py')],
  ['holds ab/good.py twice', renaming('ab/evil.py', 'ab/good.py')],
  ['another name in its own header', (bytes) => void bytes.write('EVIL', bytes.indexOf('evil'))],
  ['other-10.dist-info is not named after demo', renaming('demo-1.0.dist-info', 'other-10.dist-info')],
  ['is encrypted', setting(8, 0x80001)],
  ['size or CRC', setting(16, 1)],
  ['not a valid zip archive', (bytes) => bytes.subarray(0, -30)],
  ['not a valid zip archive', () => Buffer.alloc(0)],
])('refuses an archive with the message "%s"', async (message, patch) => {
  await expectRefusal(await patched(demo({ 'ab/evil.py': '', 'ab/good.py': '' }), patch), message);
});

test('refuses a file that unpacks to more than the archive states', async () => {
  const files = demo({ [CODE]: 'x'.repeat(1e6) });
  files[RECORD] = String(files[RECORD]).replace(',1000000', ',');
  await expectRefusal(await patched(files, setting(24, 10)), `${CODE} is damaged`);
  await expectRefusal(await patched(files, setting(24, 500_000)), `${CODE} is damaged`);
});

test('refuses a folder and a missing file', async () => {
  await expectRefusal(tempFolder(), 'is not a file');
  await expectRefusal(join(tempFolder(), FILENAME), 'does not exist');
});

test('any changed byte is harmless or gives a clear error', async () => {
  const path = await zipped(demo());
  const [bytes, { metadata }] = [readFileSync(path), await inspectWheel(path)];
  await fc.assert(
    fc.asyncProperty(fc.nat(bytes.length - 1), fc.nat(255), async (index, byte) => {
      writeFileSync(path, Buffer.from(bytes).fill(byte, index, index + 1));
      await inspectWheel(path).then(
        (found) => expect(found.metadata).toEqual(metadata),
        (error) => expect(error).toBeInstanceOf(InputError),
      );
    }),
    { numRuns: 300 },
  );
});
