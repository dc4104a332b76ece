// The channels that earlier versions wrote, which every later version must go on reading.
import { sha256 } from '../../lib/base/hash';
import { migrate } from '../../lib/channel/earlier/migrate';
import { Lock } from '../../lib/records/lock';
import { COMMIT, day, deadLinks, keysOf, newChannel, release, type Sample, sample, shown, textAt } from './support';

describe.each(['before', 'after'])('%s its migration', (when) => {
  async function open(version: Sample) {
    const channel = sample(version);
    if (when === 'after') await migrate(channel.store);
    return channel;
  }

  test.each<Sample>(['0.1.0', '0.2.0'])(
    'a channel of version %s gives every member that was stored',
    async (version) => {
      const [{ store }, channel] = [sample(version), await open(version)];
      const keys = (await keysOf(store)).filter((key) => /^(releases|builds|(\w+\/)?projects)\/[^/]+$/.test(key));
      expect(keys).toHaveLength(version === '0.1.0' ? 6 : 11);
      for (const key of keys) {
        const { format, ...stored } = JSON.parse((await textAt(store, key))!);
        if (key.startsWith('releases/')) expect(await channel.release(stored.id)).toMatchObject(stored);
        else if (key.startsWith('builds/')) {
          const isPruned = stored.wheels[0].version.startsWith('1.0');
          expect(await channel.findBuild(key.slice('builds/'.length, -'.json'.length))).toEqual(
            isPruned ? undefined : stored.wheels,
          );
        } else expect(await channel.everListed([/^(\w+)\/projects/.exec(key)?.[1]])).toMatchObject(stored.entries);
      }
    },
  );

  test('that of version 0.1.0 gives its wheels, releases and builds', async () => {
    const channel = await open('0.1.0');
    expect(await channel.list()).toMatchObject([
      { version: '1.1', requiresPython: '>=3.9', testing: 'tested' },
      { version: '1.1+cu124', index: 'cu124', yanked: 'wrong sums' },
    ]);
    const latest = await channel.findRelease('latest');
    expect(latest).toMatchObject({
      id: '20260102-120000-b',
      folder: '2026-01-02',
      wheels: Array(2).fill({ evidence: [{ job: 'unit', gpu: { model: 'T4' } }] }),
      provenance: {
        commits: { core: COMMIT },
        code: { sequence: day(2).getTime(), sources: { core: { commit: COMMIT } } },
      },
    });
    expect(await channel.findRelease('2026-01-02')).toEqual(latest);
    await expect(channel.findRelease('2026-01-01')).rejects.toThrow(/pruned/);
    expect(await channel.findBuild(sha256('core'))).toMatchObject([
      { filename: 'demo-1.1-py3-none-any.whl', job: 'core' },
    ]);
    expect(await channel.verify()).toMatchObject({
      checked: { releases: 3, projects: 2, files: 12 },
      problems: [{ key: 'releases/20260103-120000-c.json', message: 'The release is unfinished.' }],
    });
  });

  test('that of version 0.2.0 gives its yank, its evidence, its figures and the lock of each build', async () => {
    const channel = await open('0.2.0');
    expect((await channel.list()).map(({ version, index, yanked }) => [version, index, yanked])).toEqual([
      ['1.1', undefined, undefined],
      ['1.2', undefined, undefined],
      ['1.1+cpu', 'cpu', 'wrong sums'],
      ['1.2+cpu', 'cpu', undefined],
    ]);
    const latest = await channel.findRelease('latest');
    expect(latest.wheels).toMatchObject(
      ['unit', 'labelled'].map((job) => ({ evidence: [{ job, use: { imported: true } }] })),
    );
    expect(latest.provenance!.tests[0]!.figures!.benchmarks).toEqual([{ name: 'BM_add', seconds: 0.00025 }]);
    expect([...channel.locateLocks(latest).keys()]).toEqual(['core', 'variant', 'unit', 'labelled']);
    for (const { buildKey, index } of latest.wheels) {
      const { key } = (await channel.findBuildLock(buildKey!))!;
      const lock = Lock.parse(JSON.parse((await textAt(channel.store, key))!));
      expect([lock.packages[0]!.name, lock.commits, lock.settings.label]).toEqual([
        'flit-core',
        latest.provenance!.commits,
        index,
      ]);
    }
    expect(await channel.verify()).toMatchObject({ checked: { releases: 3, projects: 2, files: 20 }, problems: [] });

    const stable = newChannel();
    expect(await stable.promote(channel, 'latest')).toMatchObject({
      wheels: latest.wheels,
      provenance: latest.provenance,
    });
    expect((await stable.verify()).problems).toEqual([]);
  });
});

test('a channel of version 0.1.0 is repaired, added to, promoted from and pruned', async () => {
  const channel = sample('0.1.0');
  await channel.verify({ repair: true });
  expect((await release(channel, 'revival', ['demo 1.0'])).state).toBe('refused');
  await release(channel, 'next', ['demo 2.0'], { at: day(4), datedFolder: true, fixtures: 'models' });
  expect(await shown(channel, 'demo')).toEqual(['1.1', '1.2', '2.0']);
  expect((await newChannel().promote(channel, '2026-01-03')).wheels).toMatchObject([{ version: '1.2' }]);

  await channel.prune({ keep: 1 });
  expect(await keysOf(channel.store, 'files/')).toHaveLength(2);
  expect(await deadLinks(channel.store)).toEqual([]);
  expect((await channel.verify()).problems).toEqual([]);
});

test('the next release gives a channel of version 0.1.0 its JSON pages, and a page for people with the older projects', async () => {
  const channel = sample('0.1.0');
  await release(channel, 'next', ['other 1'], { at: day(4) });
  expect([await shown(channel, 'demo'), await shown(channel, 'demo', 'cu124')]).toEqual([['1.1'], ['1.1+cu124!']]);
  expect(JSON.parse((await textAt(channel.store, 'simple/index.json'))!).projects).toHaveLength(2);
  const page = await textAt(channel.store, 'index.html');
  for (const text of ['demo==1.1', 'other==1', 'wrong sums', COMMIT, '20260102-120000-b']) expect(page).toContain(text);
});
