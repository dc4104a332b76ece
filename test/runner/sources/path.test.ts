import { chmodSync, rmSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { listPathFiles } from '../../../lib/system/path-files';
import { makeRepository } from '../../support/git';
import { tempFolder, writeFiles } from '../../support/paths';
import { takeSnapshot, taskContext } from '../../support/task-context';

const PROJECT = {
  '.gitignore': '\uFEFF*.log\r\n!keep.log\r\n/build/\r\n',
  'a b/é.py': '',
  'a b/.gitignore': 'local\n',
  'a b/local': '',
  'a b/build/kept': '',
  'build/out': '',
  'run.log': '',
  'keep.log': '',
  'infra/cdk.out/template.json': '',
  '.gpu-wheels/blobs/x': '',
};
const KEPT = ['.gitignore', 'a b/.gitignore', 'a b/build/kept', 'a b/é.py', 'keep.log'];

describe('listPathFiles', () => {
  test('leaves out the same inside a repository and outside', () => {
    expect(listPathFiles(tempFolder(PROJECT))).toEqual(KEPT);
    expect(listPathFiles(makeRepository(PROJECT).folder)).toEqual(KEPT);
  });

  test('heeds the repository above: its ignore rules, what it tracks regardless, and what was deleted', () => {
    const repository = makeRepository({ '.gitignore': '*.so\n', 'pkg/gone.py': '', 'pkg/vendored.so': '', other: '' });
    repository.git('add', '--force', 'pkg/vendored.so');
    rmSync(join(repository.folder, 'pkg/gone.py'));
    writeFiles(repository.folder, { 'pkg/new.py': '', 'pkg/built.so': '' });
    expect(listPathFiles(join(repository.folder, 'pkg'))).toEqual(['new.py', 'vendored.so']);
  });

  test.each([['vendor/\n'], ['*\n']])(
    'takes a folder that the repository ignores with %j as standing alone',
    (rule) => {
      const { folder } = makeRepository({ '.gitignore': rule, 'vendor/pkg/a.py': '' });
      expect(listPathFiles(join(folder, 'vendor/pkg'))).toEqual(['a.py']);
    },
  );

  test('takes a folder whose files the repository lists one by one', () => {
    const { folder } = makeRepository({ 'pkg/.gitignore': '*\n!*.py\n', 'pkg/a.py': '', 'pkg/b.o': '' });
    expect(listPathFiles(join(folder, 'pkg'))).toEqual(['a.py']);
  });

  test('goes into submodules and nested repositories, and past one that is not checked out', () => {
    const repository = makeRepository();
    const library = makeRepository({ '.gitignore': '*.o\n', 'lib.c': '' });
    for (const name of ['sub', 'absent']) repository.git('submodule', 'add', library.folder, name);
    repository.commit({ 'sub/lib.o': '' });
    repository.git('submodule', 'deinit', '--force', 'absent');
    makeRepository({ 'n.py': '' }, join(repository.folder, 'nested'));
    expect(listPathFiles(repository.folder)).toEqual(['.gitmodules', 'nested/n.py', 'sub/.gitignore', 'sub/lib.c']);
  });

  test('follows links, but no dangling one and no loop', () => {
    const root = tempFolder({ LICENSE: '', 'common/c.py': '', 'pkg/a.py': '' });
    const links = { LICENSE: '../LICENSE', common: '../common', dangling: 'nothing', up: '..', self: 'self' };
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(root, 'pkg', name));
    symlinkSync('../pkg', join(root, 'common/back'));
    expect(listPathFiles(join(root, 'pkg'))).toEqual(['LICENSE', 'a.py', 'common/c.py']);
  });

  describe('with paths', () => {
    const folder = tempFolder({ 'setup.py': '', 'src/.hidden': '', 'src/a.py': '', 'src/t/b.py': '', 'srcx/c.py': '' });
    test.each([
      [['src'], ['src/.hidden', 'src/a.py', 'src/t/b.py']],
      [
        ['./src/t/', '*.py'],
        ['setup.py', 'src/t/b.py'],
      ],
      [
        ['**/*.py', '!src'],
        ['setup.py', 'srcx/c.py'],
      ],
      [['!src*'], ['setup.py']],
    ])('%j keeps %j', (paths, files) => {
      expect(listPathFiles(folder, { paths })).toEqual(files);
    });

    test('refuses a glob that matches nothing', () => {
      expect(() => listPathFiles(folder, { paths: ['src', 'scr/**'] })).toThrow('"scr/**" in paths matches nothing');
    });
  });
});

describe('a path source', () => {
  test('has an identity that follows names, contents and the executable bit, and nothing else', async () => {
    const identityAfter = async (change: (file: string) => void, files: Record<string, string> = { a: '1' }) => {
      const path = tempFolder(files);
      change(join(path, 'a'));
      return (await takeSnapshot({ kind: 'path', path })).identity;
    };
    const same = await Promise.all([
      identityAfter(() => {}),
      identityAfter((file) => utimesSync(file, 1, 1)),
      identityAfter((file) => chmodSync(file, 0o600)),
    ]);
    const others = await Promise.all([
      identityAfter((file) => chmodSync(file, 0o755)),
      identityAfter(() => {}, { a: '2' }),
      identityAfter(() => {}, { b: '1' }),
    ]);
    expect([new Set(same).size, new Set([...same, ...others]).size]).toEqual([1, 4]);
  });

  test('leaves out a store that lies in it', async () => {
    const path = tempFolder({ a: '1', 'store-front': '2' });
    const context = taskContext({ store: join(path, 'store') });
    const first = await takeSnapshot({ kind: 'path', path }, context);
    const second = await takeSnapshot({ kind: 'path', path }, context);
    expect(second).toMatchObject({ archive: first.archive, commit: first.identity.slice(0, 40) });
    expect([second.files, second.commitTime]).toEqual([{ a: '1', 'store-front': '2' }, undefined]);
  });

  test('that is no folder is named', async () => {
    const taking = takeSnapshot({ kind: 'path', path: join(tempFolder(), 'typo') });
    await expect(taking).rejects.toMatchObject({
      code: 'source',
      message: expect.stringMatching(/my-src.*typo is not a folder/),
    });
  });
});

test('a snapshot tells the compiler cache whether any file may embed another', async () => {
  const embeds = async (header: string) =>
    (await takeSnapshot({ kind: 'path', path: tempFolder({ 'embed.h': header }) })).listing?.embeds;
  expect([await embeds('#define EMBED(f) asm(".incbin " f)'), await embeds('int plain;')]).toEqual([true, undefined]);
});
