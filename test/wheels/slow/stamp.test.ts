import { readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import fc from 'fast-check';
import { inspectWheel } from '../../../lib/wheels/audit';
import { markVersion, markWheel } from '../../../lib/wheels/mark';
import { readWheelRecord } from '../../../lib/wheels/members';
import { compareVersions, isPrerelease, stampVersion } from '../../../lib/wheels/version';
import { pythonTool, tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';
import { makeWheel, wheelFiles, writeZip } from '../../support/wheels';

const time = new Date('2026-01-02T03:04:05.678Z');

describe('stampVersion', () => {
  const cases = [
    ['1.0', '1.1.dev20260102030405', '1.0+20260102030405'],
    ['2!2.1.9', '2!2.1.10.dev20260102030405', '2!2.1.9+20260102030405'],
    ['1.0+cu121', '1.1.dev20260102030405+cu121', '1.0+20260102030405.cu121'],
    ['1.0rc1', '1.0rc2.dev20260102030405', '1.0rc1+20260102030405'],
    ['1.0.post2', '1.1.dev20260102030405', '1.0.post2+20260102030405'],
    ['1.0.post1.dev3', '1.1.dev20260102030405', '1.0.post1.dev3+20260102030405'],
    ['1.1.dev7+g12e4', '1.1.dev20260102030405+g12e4', '1.1.dev7+20260102030405.g12e4'],
  ];

  test.each(cases)('%s becomes %s or %s', (own, dev, local) => {
    expect([stampVersion(own, { mode: 'dev', time }), stampVersion(own, { mode: 'local', time })]).toEqual([
      dev,
      local,
    ]);
    expect([compareVersions(dev, own), compareVersions(local, own)]).toEqual([1, 1]);
    expect(isPrerelease(dev)).toBe(true);
  });

  test.each(['dev', 'local'] as const)('a later %s stamp is newer, whatever the commit hashes', (mode) => {
    const label = fc.stringMatching(/^(git)?[0-9a-f]{4,9}$/);
    fc.assert(
      fc.property(fc.nat(), fc.integer({ min: 1, max: 1e8 }), label, label, (start, wait, monday, tuesday) => {
        const earlier = stampVersion(`1.0+${monday}`, { mode, time: new Date(start * 1000) });
        const later = stampVersion(`1.0+${tuesday}`, { mode, time: new Date((start + wait) * 1000) });
        expect(compareVersions(later, earlier)).toBe(1);
      }),
    );
  });
});

test.each([
  ['1.0', 'cu124', undefined, '1.0+cu124'],
  ['1.0', 'CU12-torch2.6', undefined, '1.0+cu12.torch2.6'],
  ['1.0+cu124', 'cu124', undefined, '1.0+cu124'],
  ['1.0+cu1240.g12e4', 'cu124', undefined, '1.0+cu124.cu1240.g12e4'],
  ['1.0', 'cu124', 'dev', '1.1.dev20260102030405+cu124'],
  ['1.0', 'cu124', 'local', '1.0+20260102030405.cu124'],
] as const)('%s with the label %s and the stamp %s is %s', (own, label, mode, marked) => {
  expect(markVersion(own, { label, stamp: mode && { mode, time } })).toBe(marked);
});

describe('markWheel', () => {
  const metadata = (version: string) =>
    Buffer.from(`Metadata-Version: 2.1\r\nName: My.Demo\r\nVersion: ${version}\r\n\r\nVersion: 1.0 – café\r\n`);
  const files = {
    'my_demo/__init__.py': 'answer = 42\n',
    'my_demo/big, "é".txt': 'padding\n'.repeat(100_000),
    'my_demo/_vendor/six-1.0.dist-info/METADATA': 'Name: six\nVersion: 1.0\n',
    'My_Demo-1.0+cu121.data/scripts/hello': '#!/bin/sh\necho hello\n',
    'My_Demo-1.0+cu121.dist-info/METADATA': metadata('1.0+cu121'),
  };
  const original = () => makeWheel({ name: 'My.Demo', version: '1.0+cu121', files });

  test('changes the version everywhere, and nothing else', async () => {
    const out = join(tempFolder(), 'new folder');
    const stamped = await markWheel(await original(), { stamp: { mode: 'dev', time } }, out);
    const stem = 'My_Demo-1.1.dev20260102030405+cu121';
    expect(readdirSync(out)).toEqual([`${stem}-py3-none-any.whl`]);
    expect((await inspectWheel(stamped)).metadata).toEqual(metadata('1.1.dev20260102030405+cu121'));
    expect((await readWheelRecord(stamped)).map(({ path }) => path)).toEqual([
      ...Object.keys(files).slice(0, 3),
      `${stem}.data/scripts/hello`,
      ...['METADATA', 'WHEEL', 'RECORD'].map((name) => `${stem}.dist-info/${name}`),
    ]);
  });

  test('gives the same bytes every time', async () => {
    const stamp = async () =>
      readFileSync(await markWheel(await original(), { stamp: { mode: 'local', time } }, tempFolder()));
    expect((await stamp()).equals(await stamp())).toBe(true);
  });

  test('keeps a build tag and folders, reads ZIP64, and drops signatures that would no longer hold', async () => {
    const content = { 'demo/': '', ...wheelFiles({ name: 'demo', version: '1' }), 'demo-1.dist-info/RECORD.jws': '{}' };
    const path = await writeZip(join(tempFolder(), 'demo-1-7b-py3-none-any.whl'), content, { zip64: true });
    const stamped = await markWheel(path, { stamp: { mode: 'local', time } }, tempFolder());
    expect(basename(stamped)).toBe('demo-1+20260102030405-7b-py3-none-any.whl');
    expect((await inspectWheel(stamped)).info.version).toBe('1+20260102030405');
    expect(readFileSync(stamped).includes('RECORD.jws')).toBe(false);
  });

  test('leaves a wheel alone that has nothing to gain', async () => {
    const [path, out] = [await original(), tempFolder()];
    expect(await markWheel(path, { label: 'cu121' }, out)).toBe(path);
    expect(readdirSync(out)).toEqual([]);
  });

  test.each([
    ['pip', 'dev', '1.1.dev20260102030405+cu121', ['install']],
    ['uv', 'local', '1.0+20260102030405.cu121', ['pip', 'install', '--python', pythonTool('python')]],
  ] as const)('%s installs a %s stamp', async (tool, mode, version, install) => {
    const [wheels, target] = [tempFolder(), tempFolder()];
    await markWheel(await original(), { stamp: { mode, time } }, wheels);
    const where = ['--no-cache-dir', '--no-index', '--find-links', wheels, '--target', target];
    await mustRun(pythonTool(tool), [...install, ...where, `my-demo==${version}`]);
    const script = 'import importlib.metadata as m, my_demo; print(m.version("My.Demo"), my_demo.answer)';
    expect(await mustRun(pythonTool('python'), ['-c', script], { cwd: target })).toBe(`${version} 42\n`);
    expect(statSync(join(target, 'bin', 'hello')).mode & 0o100).toBeTruthy();
  });
});
