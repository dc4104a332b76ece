import { join } from 'node:path';
import { sha256 } from '../../lib/base/hash';
import { readDatedFolder } from '../../lib/channel/operations/dated-folder';
import { openStore } from '../../lib/store/open';
import { tempFolder, writeFiles } from '../support/paths';
import { COMMIT, day, keysOf, newChannel, release, request, TESTED, textAt } from './support';

const later = (time: Date) => new Date(time.getTime() + 3_600_000);

describe('finding a release', () => {
  test('latest and a date give the newest, though an older run finishes last', async () => {
    const channel = newChannel();
    await release(channel, 'c', ['demo 3'], { at: day(2), fixtures: 'new' });
    await release(channel, 'b é/1', ['demo 2'], { at: later(day(1)), fixtures: 'old' });
    await release(channel, 'z', ['demo 1']);

    const found = ['latest', '2026-01-01', 'z'].map(async (wanted) => (await channel.findRelease(wanted)).id);
    expect(await Promise.all(found)).toEqual(['c', 'b é/1', 'z']);
    expect(JSON.parse((await textAt(channel.store, 'fixtures/latest.json'))!).id).toBe('c');
    expect((await channel.releases()).map(({ id }) => id)).toEqual(['c', 'b é/1', 'z']);
  });

  test.each(['latest', '2026-01-01', 'nothing', '../latest'])('%s in an empty channel is bad input', async (wanted) => {
    await expect(newChannel().findRelease(wanted)).rejects.toMatchObject({ code: 'bad-input' });
  });

  test('a release may hold only fixtures, and their pointer outlives releases that have none', async () => {
    const channel = newChannel();
    await release(channel, 'models', [], { fixtures: 'archive', datedFolder: true });
    const { archive } = channel.locateFixtures(await channel.findRelease('latest'))!;
    expect(await textAt(channel.store, archive.key)).toBe('archive');

    expect(channel.locateFixtures(await release(channel, 'wheels', ['demo 1'], { at: day(2) }))).toBeUndefined();
    expect(JSON.parse((await textAt(channel.store, 'fixtures/latest.json'))!)).toMatchObject({
      archive: { key: 'fixtures/models/fixtures.tar.gz', sha256: sha256('archive'), size: 7 },
      manifest: { key: 'fixtures/models/manifest.json' },
    });
  });
});

describe('finding a build', () => {
  const withoutEvidence = (wheels: object[]) => wheels.map((wheel) => ({ ...wheel, evidence: undefined }));
  const buildKey = sha256('sources and settings');
  const built = (name: string, version = '1') => ({ name, version, job: 'build', buildKey });

  test("gives the job's whole set, also after a release of only part of it", async () => {
    const channel = newChannel();
    expect(await channel.findBuild(buildKey)).toBeUndefined();
    const { wheels } = await release(channel, 'a', [built('one'), built('two'), 'other 1']);
    await release(channel, 'b', [built('one')], { at: day(2) });
    expect(await channel.findBuild(buildKey)).toEqual(withoutEvidence(wheels.slice(0, 2)));
  });

  test('gives nothing once any of the set is pruned, and then the next build', async () => {
    const channel = newChannel();
    await release(channel, 'a', [built('one'), built('two')]);
    await release(channel, 'b', ['one 2'], { at: day(2) });
    await channel.prune({ keep: 1 });
    expect(await channel.findBuild(buildKey)).toBeUndefined();

    const { wheels } = await release(channel, 'c', [built('one', '3'), built('two', '3')], { at: day(3) });
    expect(await channel.findBuild(buildKey)).toEqual(withoutEvidence(wheels));
  });
});

describe('dated folders', () => {
  test('hold the wheels and a commit file for each source', async () => {
    const channel = newChannel();
    await release(channel, 'r', ['demo 1', { name: 'demo', version: '1', index: 'cu124' }], { datedFolder: true });

    expect(await textAt(channel.store, '2026-01-01/CORE_COMMIT')).toBe(`${COMMIT}\n`);
    for (const folder of ['2026-01-01', '2026-01-01/cu124']) {
      expect(await readDatedFolder(openStore(join(channel.store.location, folder)))).toEqual({
        wheels: [{ key: 'demo-1-py3-none-any.whl', filename: 'demo-1-py3-none-any.whl' }],
        commits: { CORE: COMMIT, MY_RULES: TESTED.commits['my-rules'] },
      });
    }
  });

  test("builds of one day never mix, with each other or with another tool's", async () => {
    const channel = newChannel();
    writeFiles(channel.store.location, { '2026-01-01/old-0.1-py3-none-any.whl': '' });
    const requests = await Promise.all([1, 2, 3].map((n) => request(`r${n}`, [`demo ${n}`], { datedFolder: true })));
    const releases = await Promise.all([...requests, ...requests].map((next) => channel.publish(next)));

    expect([...new Set(releases.map((done) => done!.folder))].sort()).toEqual([2, 3, 4].map((n) => `2026-01-01.${n}`));
    for (const done of releases) {
      const wheels = (await keysOf(channel.store, `${done!.folder}/`)).filter((key) => key.endsWith('.whl'));
      expect(wheels).toEqual([`${done!.folder}/${done!.wheels[0]!.filename}`]);
    }
    expect(await keysOf(channel.store, '2026-01-01/')).toHaveLength(1);
  });

  const folderWith = (files: Record<string, string>) => openStore(tempFolder({ 'a-1-py3-none-any.whl': '', ...files }));

  test.each([
    ['CORE_COMMIT', 'abc1234'],
    ['CORE_COMMIT', '\uFEFFabc1234\r\n'],
    ['core_commit', '\n ABC1234 \n\n'],
  ])('%s holding %j is read', async (name, text) => {
    expect((await readDatedFolder(folderWith({ [name]: text }))).commits).toEqual({ CORE: 'abc1234' });
  });

  test.each(['', 'abc1234\ndef5678\n', '--upload-pack=x'])(
    'a commit file holding %j is refused by name',
    async (text) => {
      await expect(readDatedFolder(folderWith({ CORE_COMMIT: text }))).rejects.toThrow(
        /CORE_COMMIT must hold one commit/,
      );
    },
  );

  test('a folder with no wheels of its own is refused', async () => {
    const bucket = openStore(tempFolder({ '2026-01-01/a-1-py3-none-any.whl': '' }));
    await expect(readDatedFolder(bucket)).rejects.toThrow(/holds no wheels/);
  });
});
