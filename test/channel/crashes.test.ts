import { randomUUID } from 'node:crypto';
import { sha256 } from '../../lib/base/hash';
import { Channel } from '../../lib/channel/channel';
import type { ReleaseRequest } from '../../lib/channel/records/release';
import { openStore } from '../../lib/store/open';
import type { Store } from '../../lib/store/store';
import { faultyStore } from '../support/faults';
import { useMoto } from '../support/moto';
import { tempFolder } from '../support/paths';
import { contentsOf, day, deadLinks, killedAt, newChannel, request } from './support';

const moto = useMoto();

interface Scenario {
  readonly before: ReleaseRequest[];
  act(channel: Channel): Promise<unknown>;
}

/** With `rich`, the releases use every part of the layout. */
async function scenario(operation: string, rich: boolean): Promise<Scenario> {
  const nightly = (n: number) => {
    const variant = { name: 'extra', version: `${n}`, index: 'cu124', buildKey: sha256(`${n}`) };
    const extras = rich ? { datedFolder: true, fixtures: `models ${n}` } : {};
    return request(`r${n}`, [`demo ${n}`, ...(rich ? [variant] : [])], { at: day(n), ...extras });
  };
  const [first, second, source] = [await nightly(1), await nightly(2), newChannel()];
  await source.publish(second);
  return {
    publish: { before: [], act: (channel: Channel) => channel.publish(first) },
    promotion: {
      before: [first],
      act: (channel: Channel) => channel.promote(source, 'r2', { now: day(3) }),
    },
    prune: { before: [first, second], act: (channel: Channel) => channel.prune({ keep: 1, now: day(3) }) },
    yank: { before: [first], act: (channel: Channel) => channel.yank(['demo==1']) },
  }[operation]!;
}

async function prepared(store: Store, { before }: Scenario) {
  for (const earlier of before) await new Channel(store).publish(earlier);
  return store;
}

/** Runs `check` on what each kill leaves, with what an undisturbed run leaves. Gives the number of writes. */
async function atEveryWrite(
  newStore: () => Store,
  what: Scenario,
  check: (left: Store, whole: object) => Promise<void>,
) {
  const undisturbed = await prepared(newStore(), what);
  await what.act(new Channel(undisturbed));
  const whole = await contentsOf(undisturbed);
  for (let write = 1; ; write++) {
    const store = await prepared(newStore(), what);
    const error = await what.act(killedAt(store, write)).then(
      () => undefined,
      (error) => error,
    );
    if (!error) return write - 1;
    expect(error.message).toBe('killed');
    expect({ write, dead: await deadLinks(store) }).toEqual({ write, dead: [] });
    await check(store, whole);
  }
}

const newDirectory = () => openStore(tempFolder());

const rerun = (what: Scenario) => async (store: Store, whole: object) => {
  await what.act(new Channel(store));
  expect(await contentsOf(store)).toEqual(whole);
};

describe.each([
  ['publish', 35],
  ['promotion', 31],
  ['prune', 20],
  ['yank', 4],
])('a %s', (operation, writes) => {
  test('killed at any write to a directory leaves no dead link, and a rerun completes it', async () => {
    const what = await scenario(operation, true);
    expect(await atEveryWrite(newDirectory, what, rerun(what))).toBe(writes);
  });

  test('whose every winning write is answered as lost, as after a resent request, ends the same', async () => {
    const what = await scenario(operation, true);
    const [honest, store] = [await prepared(newDirectory(), what), await prepared(newDirectory(), what)];
    const resending: Store = {
      ...faultyStore(store, () => {}),
      create: (...args) => store.create(...args).then(() => false),
      swap: (...args) => store.swap(...args).then(() => false),
    };
    await what.act(new Channel(honest));
    await what.act(new Channel(resending));
    expect(await contentsOf(store)).toEqual(await contentsOf(honest));
  });
});

// S3 differs in having two copies of each page, and these two operations write pages in both ways that there are.
test.each([
  ['publish', 19],
  ['prune', 8],
])('a %s killed at any write to S3 leaves no dead link, and a rerun completes it', async (operation, writes) => {
  const [what, bucket] = [await scenario(operation, false), await moto.newBucket()];
  expect(await atEveryWrite(() => openStore(`s3://${bucket}/${randomUUID()}`), what, rerun(what))).toBe(writes);
});

test('a repair completes a publish that was killed at any write after its record', async () => {
  await atEveryWrite(newDirectory, await scenario('publish', true), async (store, whole) => {
    const isRecorded = (await store.head('releases/r1.json')) !== undefined;
    const { problems, repaired } = await new Channel(store).verify({ repair: true });
    expect([problems, repaired.length > 0]).toEqual([[], isRecorded]);
    if (isRecorded) expect(await contentsOf(store)).toEqual(whole);
  });
});

test('a repair deletes what a prune that was killed at any write had condemned', async () => {
  await atEveryWrite(newDirectory, await scenario('prune', true), async (store) => {
    const channel = new Channel(store);
    expect((await channel.verify({ repair: true })).problems).toEqual([]);
    const stored = Object.keys(await contentsOf(store)).filter((key) => /files\/.*\.whl$/.test(key));
    expect(stored).toHaveLength((await channel.list()).length);
    expect(await deadLinks(store)).toEqual([]);
  });
});
