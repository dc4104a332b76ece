// format-1/ was written by the first release. Never write it again: every later release must go on reading it.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../lib/base/hash';
import { Channel } from '../../lib/channel/channel';
import { openStore } from '../../lib/store/open';
import { tempFolder } from '../support/paths';
import { COMMIT, day, deadLinks, keysOf, newChannel, release, releaseAsFirstVersion, shown, textAt } from './support';

function sample() {
  const folder = tempFolder();
  cpSync(join(__dirname, 'format-1'), folder, { recursive: true });
  return new Channel(openStore(folder));
}

test('a channel of format 1 is read', async () => {
  const channel = sample();
  expect(await channel.list()).toMatchObject([
    { version: '1.1', requiresPython: '>=3.9', testing: 'tested' },
    { version: '1.1+cu124', index: 'cu124', yanked: 'wrong sums' },
  ]);
  const latest = await channel.findRelease('latest');
  expect(latest).toMatchObject({
    id: '20260102-120000-b',
    folder: '2026-01-02',
    provenance: { commits: { core: COMMIT } },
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

test('a channel of format 1 is repaired, added to, promoted from and pruned', async () => {
  const channel = sample();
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

describe('the pages that format 1 lacked', () => {
  const NEW_PAGES = [
    'simple/demo/index.json',
    'cu124/simple/demo/index.json',
    'simple/index.json',
    'cu124/simple/index.json',
    'index.html',
  ];

  test('are no problem to verify, and a repair writes them', async () => {
    const channel = sample();
    expect((await channel.verify()).outdated!.map(({ key }) => key)).toEqual(NEW_PAGES);
    expect(await channel.verify({ repair: true })).not.toHaveProperty('outdated');
    expect([await shown(channel, 'demo'), await shown(channel, 'demo', 'cu124')]).toEqual([
      ['1.1', '1.2'],
      ['1.1+cu124!'],
    ]);
  });

  test('come with the next publish, whose page for people has the older projects too', async () => {
    const channel = sample();
    await release(channel, 'next', ['other 1'], { at: day(4) });
    expect(JSON.parse((await textAt(channel.store, 'simple/index.json'))!).projects).toHaveLength(2);
    const page = await textAt(channel.store, 'index.html');
    for (const text of ['demo==1.1', 'other==1', 'wrong sums', COMMIT, '20260102-120000-b'])
      expect(page).toContain(text);
  });

  test('catch up after the first release has published again', async () => {
    const channel = newChannel();
    await release(channel, 'a', ['demo 1']);
    await releaseAsFirstVersion(channel, 'b', ['demo 2', 'rules 1'], { at: day(2) });
    expect(await channel.verify()).toMatchObject({ problems: [], outdated: { length: 4 } });

    await release(channel, 'c', ['other 1'], { at: day(3) });
    expect(await textAt(channel.store, 'index.html')).toMatch(/demo==2.*other==1.*rules==1/s);
    await channel.prune({ keep: 5 });
    expect(await shown(channel, 'demo')).toEqual(['1', '2']);
    expect(await channel.verify()).not.toHaveProperty('outdated');
  });
});
