import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { Channel } from '../../lib/channel/channel';
import { openStore } from '../../lib/store/open';
import { faultyStore } from '../support/faults';
import { useMoto } from '../support/moto';
import { tempFolder } from '../support/paths';
import { gpuWheels } from '../support/programs';
import { makeWheel } from '../support/wheels';
import { day, deadLinks, keysOf, linksAt, newChannel, release, request, shown, textAt } from './support';

jest.setTimeout(600_000);
const moto = useMoto();
const RACERS = Array.from({ length: 32 }, (_, nth) => nth);

test.each([
  ['a directory', async () => tempFolder()],
  ['S3', async () => `s3://${await moto.newBucket()}`],
])('32 processes that publish to %s at once, against a prune and a yank, are all listed', async (_, newLocation) => {
  const location = await newLocation();
  const channel = new Channel(openStore(location));
  await release(channel, 'old', ['demo 0.1', 'demo 0.2'], { at: new Date(0) });
  for (const version of ['0.3', '0.4']) await release(channel, version, [`demo ${version}`], { at: new Date() });
  // Each publishes to the project that all share, and to one of eight others.
  const commands = await Promise.all(
    RACERS.map(async (nth) => {
      const wheels = ['demo', `other${nth % 8}`].map((name) => makeWheel({ name, version: `1.${nth}` }));
      return ['publish', ...(await Promise.all(wheels)), '--to', location];
    }),
  );
  commands.splice(16, 0, ['prune', location, '--older-than', '30'], ['yank', location, 'demo==0.3']);
  const results = await Promise.all(commands.map((command) => gpuWheels(command)));

  expect(results.filter(({ code }) => code !== 0)).toEqual([]);
  expect(await shown(channel, 'demo')).toEqual(['0.3!', '0.4', ...RACERS.map((nth) => `1.${nth}`)]);
  for (const other of RACERS.slice(0, 8)) {
    expect(await shown(channel, `other${other}`)).toEqual([0, 8, 16, 24].map((step) => `1.${other + step}`));
  }
  expect(await linksAt(channel.store, 'simple/index.html')).toHaveLength(9);
  expect(await keysOf(channel.store, 'files/')).toHaveLength(2 * (2 + 64));
  expect((await channel.verify()).problems).toEqual([]);
});

test.each(['simple/demo/index.json', 'simple/demo/index.html', 'index.html'])(
  'a writer that stalls before %s cannot bring back what was pruned meanwhile',
  async (page) => {
    const channel = newChannel();
    for (const n of [1, 2]) await release(channel, `r${n}`, [`demo ${n}`], { at: day(n) });
    let stalled = false;
    const slow = faultyStore(channel.store, async ({ method, key, phase }) => {
      if (stalled || method !== 'swap' || key !== page || phase !== 'before') return;
      stalled = true;
      await channel.prune({ keep: 1 });
    });
    await release(new Channel(slow), 'r3', ['demo 3'], { at: day(3) });
    expect(await shown(channel, 'demo')).toEqual(['2', '3']);
    expect(await deadLinks(channel.store)).toEqual([]);
    expect([stalled, (await channel.verify()).problems]).toEqual([true, []]);
  },
);

test('however publishes, a clash, a yank and a prune interleave, nothing is deleted while linked', async () => {
  const rival = { name: 'demo', version: '3', files: { 'demo.py': '' } };
  const [old, recent, ours, theirs] = [
    await request('old', ['demo 1']),
    await request('recent', ['demo 2'], { at: day(40) }),
    await request('ours', ['alpha 1', 'demo 3'], { at: day(41) }),
    await request('theirs', ['beta 1', rival], { at: day(41) }),
  ];
  const interleaved = fc.asyncProperty(fc.infiniteStream(fc.nat(20)), async (delays) => {
    const channel = newChannel();
    for (const earlier of [old, recent]) await channel.publish(earlier);
    const racing = new Channel(
      faultyStore(channel.store, async ({ method, key, phase }) => {
        for (let turns = delays.next().value; turns > 0; turns--) await nextTurn();
        if (method !== 'delete' || phase !== 'before') return;
        const filename = /[^/]+\.whl/.exec(key)![0];
        for (const form of ['html', 'json']) {
          expect(await textAt(channel.store, `simple/demo/index.${form}`)).not.toContain(filename);
        }
      }),
    );
    const [first, twin, second] = await Promise.all([
      racing.publish(ours),
      racing.publish(ours),
      racing.publish(theirs),
      racing.yank(['demo==2']),
      racing.prune({ olderThanDays: 30, now: day(41) }),
    ]);

    expect([first!.state, second!.state].sort()).toEqual(['done', 'refused']);
    expect(twin!.state).toBe(first!.state);
    expect(await shown(channel, first!.state === 'done' ? 'beta' : 'alpha')).toEqual([]);
    expect((await shown(channel, 'demo')).slice(-2)).toEqual(['2!', '3']);
    expect((await channel.verify()).problems).toEqual([]);
  });
  await fc.assert(interleaved, { numRuns: 10, endOnFailure: true });
});
