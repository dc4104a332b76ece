import { Channel } from '../../lib/channel/channel';
import { faultyStore } from '../support/faults';
import { writeFiles } from '../support/paths';
import { makeWheel } from '../support/wheels';
import { contentsOf, day, deadLinks, keysOf, newChannel, release, request, shown, TESTED, textAt } from './support';

/** demo 1 to 4, released on days 10, 20, 30 and 40. */
async function fourNightlies(settings: { datedFolder?: boolean; fixtures?: string } = {}) {
  const channel = newChannel();
  for (const n of [1, 2, 3, 4]) await release(channel, `r${n}`, [`demo ${n}`], { at: day(10 * n), ...settings });
  return channel;
}

test.each([
  [{ olderThanDays: 30 }, ['2', '3', '4']],
  [{ olderThanDays: 1 }, ['4']],
  [{ keep: 2 }, ['3', '4']],
  [{ olderThanDays: 1, keep: 3 }, ['2', '3', '4']],
  [{ olderThanDays: 30, keep: 1 }, ['2', '3', '4']],
])('on day 45, %j leaves %j', async (rules, left) => {
  const channel = await fourNightlies();
  await channel.prune({ ...rules, now: day(45) });
  expect(await shown(channel, 'demo')).toEqual(left);
  expect(await keysOf(channel.store, 'files/')).toHaveLength(2 * left.length);
  expect(await deadLinks(channel.store)).toEqual([]);
});

test.each([{}, { keep: 0 }, { keep: 1.5 }, { olderThanDays: -1 }, { olderThanDays: Number.NaN }])(
  '%j is bad input',
  (rules) => expect(newChannel().prune(rules)).rejects.toMatchObject({ code: 'bad-input' }),
);

test('a dry run reports the same, and changes nothing', async () => {
  const channel = await fourNightlies({ datedFolder: true });
  const before = await contentsOf(channel.store);
  const dry = await channel.prune({ keep: 2, dryRun: true });
  expect(await contentsOf(channel.store)).toEqual(before);
  expect(dry.wheels.map(({ filename }) => filename)).toEqual(['demo-2-py3-none-any.whl', 'demo-1-py3-none-any.whl']);
  expect(await channel.prune({ keep: 2 })).toEqual({ ...dry, dryRun: false });
});

test('an unreadable upload time is an error, and nothing is deleted from any project', async () => {
  const channel = await fourNightlies();
  await release(channel, 'z', ['zeta 1']);
  const record = (await textAt(channel.store, 'projects/zeta.json'))!;
  writeFiles(channel.store.location, { 'projects/zeta.json': record.replace(day(1).toISOString(), 'last Tuesday') });
  const before = await contentsOf(channel.store);

  await expect(channel.prune({ olderThanDays: 30, now: day(99) })).rejects.toThrow(
    /zeta\.json is damaged[\s\S]*uploadedAt/,
  );
  expect(await contentsOf(channel.store)).toEqual(before);
});

test("a project's only build stays, all of it, and its age is reported", async () => {
  const channel = newChannel();
  for (const tag of ['cp311-cp311-any', 'cp312-cp312-any'])
    await release(channel, tag, [{ name: 'demo', version: '1', tag }]);
  const report = await channel.prune({ olderThanDays: 30, now: day(41) });
  expect(report).toMatchObject({ wheels: [], spared: [{ project: 'demo', version: '1', ageDays: 40 }] });
  expect(await shown(channel, 'demo')).toEqual(['1', '1']);
});

test('a half-published build does not take the place of the newest complete one', async () => {
  const channel = await fourNightlies();
  const crashing = faultyStore(
    channel.store,
    ({ key, method }) => key === 'latest.json' && method === 'swap' && Promise.reject('stop'),
  );
  await expect(release(new Channel(crashing), 'r5', ['demo 5'], { at: day(50) })).rejects.toBe('stop');
  await channel.prune({ keep: 1 });
  expect(await shown(channel, 'demo')).toEqual(['4', '5']);
  expect((await channel.findRelease('latest')).id).toBe('r4');
});

test('the highest version that is not yanked stays, and so does the last one released', async () => {
  const channel = await fourNightlies();
  await channel.yank(['demo==4']);
  await release(channel, 'backport', ['demo 1.1'], { at: day(50) });
  await channel.prune({ keep: 1 });
  expect(await shown(channel, 'demo')).toEqual(['1.1', '3', '4!']);
});

test('the variants of one release count as one build, and each index counts for itself', async () => {
  const channel = newChannel();
  await release(channel, 'rocm', [{ name: 'demo', version: '0', index: 'rocm' }]);
  for (const n of [1, 2, 3]) await release(channel, `r${n}`, [`demo 1+cpu.${n}`, `demo 1+cu124.${n}`], { at: day(n) });
  await channel.prune({ keep: 2 });
  expect(await shown(channel, 'demo')).toEqual(['1+cpu.2', '1+cpu.3', '1+cu124.2', '1+cu124.3']);
  expect(await shown(channel, 'demo', 'rocm')).toEqual(['0']);
});

test('an unchanged wheel is as young as the last release that held it', async () => {
  const channel = newChannel();
  await release(channel, 'a', ['demo 1']);
  await release(channel, 'b', ['demo 1'], { at: day(39) });
  await release(channel, 'c', ['demo 2'], { at: day(40) });
  await channel.prune({ olderThanDays: 30, now: day(41) });
  expect((await channel.findRelease('b')).wheels).toHaveLength(1);
  expect((await channel.list())[0]).toMatchObject({ version: '1', uploadedAt: day(1).toISOString() });
});

test('dated folders and fixtures go with their release, but the newest fixtures stay', async () => {
  const channel = await fourNightlies({ datedFolder: true, fixtures: 'models' });
  await release(channel, 'r5', ['demo 5'], { at: day(41), datedFolder: true });
  writeFiles(channel.store.location, { '2026-01-10/notes.txt': 'not ours' });
  const { releases } = await channel.prune({ keep: 1 });

  expect(releases.map(({ id }) => id)).toEqual(['r3', 'r2', 'r1']);
  expect(await keysOf(channel.store, '2026-01')).toEqual(['2026-01-10/notes.txt']);
  expect(await keysOf(channel.store, 'fixtures/r')).toEqual([
    'fixtures/r4/fixtures.tar.gz',
    'fixtures/r4/manifest.json',
  ]);
  await expect(channel.findRelease('2026-01-10')).rejects.toThrow(/pruned/);
  expect((await channel.verify()).problems).toEqual([]);
});

test('a pruned name is never listed again, and whoever tries is told', async () => {
  const channel = newChannel();
  const old = await makeWheel({ name: 'demo', version: '1' });
  const { id } = await channel.publishFiles([old], { now: day(1) });
  await release(channel, 'r2', ['demo 2'], { at: day(2) });
  await channel.prune({ keep: 1 });

  await expect(channel.publishFiles([old])).rejects.toThrow(/was pruned/);
  expect(await release(channel, 'again', ['demo 1'])).toMatchObject({ state: 'refused' });
  await channel.finish(id);
  expect(await shown(channel, 'demo')).toEqual(['2']);
});

test('files that a publish has stored and not yet listed are left alone', async () => {
  const channel = await fourNightlies();
  const interrupted = faultyStore(channel.store, async ({ key, method, phase }) => {
    if (key === 'releases/r5.json' && method === 'create' && phase === 'before') await channel.prune({ keep: 1 });
  });
  await new Channel(interrupted).publish(await request('r5', ['demo 5'], { at: day(50) }));
  expect(await shown(channel, 'demo')).toEqual(['4', '5']);
  expect(await deadLinks(channel.store)).toEqual([]);
});

describe('the newest release stays whole', () => {
  const listed = async (channel: Channel) => (await shown(channel, 'demo')).sort();

  test.each([
    ['a variant that did not change', ['1.0+1.cpu', '1.0+1.cu124'], ['1.0+2.cpu', '1.0+1.cu124']],
    ['two series', ['1.9.4', '2.0.0'], ['1.9.5', '2.0.1']],
  ])('when it holds %s', async (_, first, second) => {
    const channel = newChannel();
    const wheels = (versions: string[]) => versions.map((version) => `demo ${version}`);
    await release(channel, 'oldest', ['demo 0.9']);
    await release(channel, 'a', wheels(first), { at: day(2) });
    await release(channel, 'b', wheels(second), { at: day(3) });
    await channel.prune({ keep: 1 });
    expect(await listed(channel)).toEqual(expect.arrayContaining(second));
    expect(await listed(channel)).not.toContain('0.9');
    expect((await channel.findRelease('latest')).id).toBe('b');
  });

  test('and so does the one before it, while it has a yanked wheel', async () => {
    const channel = newChannel();
    for (const n of [1, 2, 3]) await release(channel, `r${n}`, [`demo 1.${n}`, `demo 2.${n}`], { at: day(n) });
    await channel.yank(['demo==1.3']);
    await channel.prune({ keep: 1 });
    expect(await listed(channel)).toEqual(['1.2', '1.3!', '2.2', '2.3']);
    expect((await channel.findUsableRelease('latest')).release.id).toBe('r2');
  });

  test('for each pipeline that publishes the project', async () => {
    const channel = newChannel();
    const provenance = { ...TESTED, pipeline: 'maintenance' };
    for (const n of [1, 2]) await release(channel, `old${n}`, [`demo 1.${n}`], { at: day(n), provenance });
    await release(channel, 'main', ['demo 2'], { at: day(3) });
    await channel.prune({ keep: 1 });
    expect(await listed(channel)).toEqual(['1.2', '2']);
  });
});
