import { randomUUID } from 'node:crypto';
import { Channel } from '../../lib/channel/channel';
import { migrate } from '../../lib/channel/earlier/migrate';
import { readPage } from '../../lib/channel/pages/formats';
import { currentLines, currentOverviewPage } from '../../lib/channel/pages/overview/update';
import type { Store } from '../../lib/store/store';
import { faultyStore } from '../support/faults';
import { useMoto } from '../support/moto';
import {
  contentsOf,
  day,
  deadLinks,
  keysOf,
  killedAt,
  linksAt,
  newChannel,
  release,
  type Sample,
  sample,
  sampleInS3,
  shown,
  textAt,
} from './support';

const moto = useMoto();
const formatOf = async (store: Store, key: string) => JSON.parse((await textAt(store, key))!).format;

async function overwrite(store: Store, key: string, change: (text: string) => string) {
  const object = await store.get(key);
  await store.swap(key, object?.version, change(object?.body.toString() ?? ''));
}

/** The links of every HTML page that installers read. */
async function offered(store: Store) {
  const pages = (await keysOf(store)).filter(
    (key) => /^(\w+\/)?simple\/.*(\/|\.html)$/.test(key) && !key.startsWith('_'),
  );
  return Promise.all(pages.map((key) => linksAt(store, key)));
}

/** Gives the number of writes. A prune that keeps everything does nothing but migrate. */
async function killAtEveryWrite(fresh: () => Promise<Channel>) {
  const undisturbed = await fresh();
  const links = await offered(undisturbed.store);
  await undisturbed.prune({ keep: 9 });
  const whole = await contentsOf(undisturbed.store);
  for (let write = 1; ; write++) {
    const { store } = await fresh();
    const error = await killedAt(store, write)
      .prune({ keep: 9 })
      .then(
        () => undefined,
        (error) => error,
      );
    if (!error) return write - 1;
    expect(error.message).toBe('killed');
    expect({ write, dead: await deadLinks(store), links: await offered(store) }).toEqual({ write, dead: [], links });
    await migrate(store);
    expect(await contentsOf(store)).toEqual(whole);
  }
}

describe.each<[Sample, number]>([
  ['0.1.0', 9],
  ['0.2.0', 4],
])('the migration of a channel of version %s', (version, writes) => {
  test('killed at any write changes no link, and the next one finishes it', async () => {
    expect(await killAtEveryWrite(async () => sample(version))).toBe(writes);
  });

  test('ends the same if another runs whole before any one of its writes, or side by side with it', async () => {
    const alone = sample(version).store;
    await migrate(alone);
    const whole = await contentsOf(alone);
    for (let overtaken = 1; overtaken <= writes; overtaken++) {
      const { store } = sample(version);
      let write = 0;
      await migrate(
        faultyStore(store, (call) => call.writes && call.phase === 'before' && ++write === overtaken && migrate(store)),
      );
      expect(await contentsOf(store)).toEqual(whole);
    }
    const { store } = sample(version);
    await Promise.all([migrate(store), migrate(store), migrate(store)]);
    expect(await contentsOf(store)).toEqual(whole);
  });

  test('loses nothing of the commands that race to make it', async () => {
    const channel = sample(version);
    const at = new Date('2030-01-01');
    await Promise.all([
      release(channel, 'x', ['demo 3'], { at }),
      release(channel, 'y', ['other 1'], { at }),
      channel.yank(['demo==1.1']),
    ]);
    expect(await shown(channel, 'demo')).toEqual(expect.arrayContaining(['1.1!', '3']));
    expect(await shown(channel, 'other')).toEqual(['1']);
    const { problems, outdated } = await channel.verify();
    expect([problems.filter(({ message }) => !message.includes('unfinished')), outdated]).toEqual([[], undefined]);
  });

  test.each<[string, (channel: Channel) => Promise<unknown>]>([
    ['publish', (channel) => release(channel, 'next', ['other 1'], { at: day(4) })],
    ['finish', async (channel) => channel.finish((await channel.findRelease('latest')).id)],
    ['yank', (channel) => channel.yank(['demo==1.1'])],
    ['unyank', (channel) => channel.unyank(['demo==1.1'])],
    ['prune', (channel) => channel.prune({ keep: 9 })],
    ['repair', (channel) => channel.verify({ repair: true })],
  ])(
    'is made by a %s, with no right to delete, and raises the format of all that earlier versions change',
    async (_, act) => {
      const { store } = sample(version);
      await act(new Channel(faultyStore(store, ({ method }) => expect(method).not.toBe('delete'))));
      const changing = (await keysOf(store)).filter((key) => /projects\/|latest\.json$/.test(key));
      expect(changing.length).toBeGreaterThanOrEqual(3);
      for (const key of changing) {
        expect([key, await formatOf(store, key)]).toEqual([key, 2]);
        expect(await textAt(store, key)).not.toContain('allPages');
      }
      expect(await new Channel(store).verify()).not.toHaveProperty('outdated');
    },
  );

  test('is not made by a reader, nor by a command that is refused', async () => {
    const store = faultyStore(sample(version).store, ({ writes, key }) =>
      expect({ writes, key }).toEqual({ writes: false, key }),
    );
    const [channel, tag] = [new Channel(store), version === '0.1.0' ? 'py3-none-any' : 'py2.py3-none-any'];
    await Promise.all([
      channel.list(),
      channel.releases(),
      channel.highestRank(),
      channel.prune({ keep: 1, dryRun: true }),
    ]);
    expect((await channel.verify()).outdated).toEqual([
      { key: 'latest.json', message: expect.stringContaining('format 1') },
    ]);
    expect((await readPage(store, { index: undefined, project: 'demo' }, true))!.text).toContain('"demo-1.1-');
    expect(await currentOverviewPage(store)).toContain('wrong sums');
    expect((await currentLines(store, String)).join()).toContain('demo==1.');
    expect((await release(channel, 'revival', [{ name: 'demo', version: '1.0', tag }])).state).toBe('refused');
    await expect(channel.yank(['demo==7'])).rejects.toThrow('lists no');
  });
});

test('a migration in S3 that is killed at any write changes no link, and the next one finishes it', async () => {
  const bucket = await moto.newBucket();
  expect(await killAtEveryWrite(() => sampleInS3('0.1.0', `s3://${bucket}/${randomUUID()}`))).toBe(13);
});

test('a migrated channel costs a writer one read', async () => {
  const { store } = sample('0.2.0');
  await migrate(store);
  const calls: string[] = [];
  await migrate(faultyStore(store, ({ phase, method, key }) => phase === 'before' && calls.push(`${method} ${key}`)));
  expect(calls).toEqual(['get latest.json']);
});

test('a project that an earlier version publishes during the migration is migrated too', async () => {
  const { store } = sample('0.1.0');
  let hasPublished = false;
  await migrate(
    faultyStore(store, async ({ method, key }) => {
      if (method !== 'swap' || key !== 'latest.json' || hasPublished) return;
      hasPublished = true;
      await store.create('projects/late.json', '{"format":1,"rev":1,"entries":[]}');
      await overwrite(store, key, (text) => text.replace('-b"', '-c"'));
    }),
  );
  expect([await formatOf(store, 'projects/late.json'), await formatOf(store, 'latest.json')]).toEqual([2, 2]);
  expect(await textAt(store, 'simple/index.json')).toContain('"late"');
});

test('a damaged project does not stop the migration, and a repair takes it in once it is restored', async () => {
  const channel = sample('0.1.0');
  const [{ store }, key] = [channel, 'cu124/projects/demo.json'];
  const backup = (await textAt(store, key))!;
  await overwrite(store, key, () => '{');
  await release(channel, 'next', ['other 1'], { at: day(4) });
  expect([await formatOf(store, 'latest.json'), await textAt(store, key)]).toEqual([2, '{']);

  await overwrite(store, key, () => backup);
  expect((await channel.verify({ repair: true })).problems).toEqual([]);
  expect([await formatOf(store, key), await shown(channel, 'demo', 'cu124')]).toEqual([2, ['1.1+cu124!']]);
});

test('a channel of a later format is refused by name, before anything is written', async () => {
  const channel = newChannel();
  await release(channel, 'a', ['demo 1']);
  await overwrite(channel.store, 'latest.json', () => '{"format":3}');
  const before = await contentsOf(channel.store);
  await expect(release(channel, 'b', ['other 1'], { provenance: undefined })).rejects.toThrow(
    'latest.json has format 3. Upgrade',
  );
  await expect(channel.yank(['demo==1'])).rejects.toThrow('has format 3');
  expect(await contentsOf(channel.store)).toEqual(before);
});

test('members that this version does not know outlive a migration, a publish, a yank and a prune', async () => {
  const channel = sample('0.1.0');
  const keys = ['projects/demo.json', 'releases/20260103-120000-c.json', 'latest.json'];
  const counts = () =>
    Promise.all(keys.map(async (key) => (await textAt(channel.store, key))!.split('"later":7').length));
  for (const key of keys)
    await overwrite(channel.store, key, (text) => text.replace(/\{"(format|filename|sha256|job)"/g, '{"later":7,"$1"'));
  const before = await counts();
  await channel.verify({ repair: true });
  await release(channel, 'next', ['demo 2'], { at: day(4), datedFolder: true, fixtures: 'models' });
  await channel.yank(['demo==1.1']);
  await channel.prune({ keep: 1 });
  for (const key of keys) expect(await formatOf(channel.store, key)).toBe(2);
  expect(await counts()).toEqual(before);
});
