import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { saveTree } from '../../../lib/runner/archive';
import { makeRepository } from '../../support/git';
import { tempFolder } from '../../support/paths';
import { takeSnapshot, taskContext } from '../../support/task-context';

/** A path below `folder` in Latin-1, which is not UTF-8. */
const latin1 = (folder: string, path: string) =>
  Buffer.concat([Buffer.from(`${folder}/`), Buffer.from(path, 'latin1')]);

describe.each(['path', 'git'] as const)('a %s source', (kind) => {
  const take = (folder: string, paths?: string[]) =>
    takeSnapshot(kind === 'git' ? { kind, url: folder, paths } : { kind, path: folder, paths });

  test.each([
    ['data/café.txt', 'data/caf\uFFFD.txt'],
    ['data/café/menu', 'data/caf\uFFFD'],
  ])('refuses %s in Latin-1 by name, unless it is left out or gone', async (path, shown) => {
    const files = { 'data/thé.txt': '1', 'data/\uFFFD': '2' };
    const repository = makeRepository(files);
    const { folder } = repository;
    if (path.endsWith('menu')) mkdirSync(latin1(folder, 'data/café'));
    writeFileSync(latin1(folder, path), '');
    repository.commit();
    await expect(take(folder)).rejects.toMatchObject({
      code: 'source',
      message: expect.stringContaining(`not UTF-8 cannot be stored: ${shown}`),
    });
    expect((await take(folder, ['!data/caf*'])).files).toEqual(files);

    rmSync(latin1(folder, path));
    if (path.endsWith('menu')) repository.git('clean', '-fd');
    if (kind === 'git' || path.endsWith('menu')) repository.commit();
    expect((await take(folder)).files).toEqual(files);
  });
});

test('a fixture refuses such a name too', async () => {
  const folder = tempFolder();
  writeFileSync(latin1(folder, 'é.bin'), '');
  const { port, scratch } = taskContext();
  await expect(saveTree(port, folder, scratch)).rejects.toMatchObject({
    code: 'bad-output',
    message: expect.stringContaining('\uFFFD.bin'),
  });
});
