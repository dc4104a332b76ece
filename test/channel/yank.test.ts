import fc from 'fast-check';
import { day, linksAt, newChannel, release, shown, textAt } from './support';

test('a yank survives a rerun and a later release of the same wheel, until it is undone', async () => {
  const channel = newChannel();
  await release(channel, 'a', ['demo 1', 'demo 2']);
  const original = await textAt(channel.store, 'simple/demo/index.html');
  await channel.yank(['Demo == 2.0']);
  await channel.finish('a');
  await release(channel, 'b', ['demo 2']);
  expect(await textAt(channel.store, 'simple/demo/index.html')).toContain('data-yanked=""');
  expect(await shown(channel, 'demo')).toEqual(['1', '2!']);

  await channel.unyank(['dist/demo-2-py3-none-any.whl']);
  expect(await shown(channel, 'demo')).toEqual(['1', '2']);
  // Were the page as before, so would its ETag be, and a slow writer's swap could still win.
  expect(await textAt(channel.store, 'simple/demo/index.html')).not.toBe(original);
});

test('a pin matches as it does in pip, in every index unless one is named', async () => {
  const channel = newChannel();
  await release(channel, 'r', [
    'demo 1+cpu',
    'demo 1+cu124',
    'demo 1.1',
    { name: 'demo', version: '1', index: 'rocm' },
  ]);
  await channel.yank(['demo==1']);
  await channel.unyank(['demo==1+cpu']);
  expect(await shown(channel, 'demo', 'rocm')).toEqual(['1!']);
  await channel.unyank(['demo==1'], { index: 'rocm' });
  expect(await shown(channel, 'demo', 'rocm')).toEqual(['1']);
  expect(await shown(channel, 'demo')).toEqual(['1+cpu', '1+cu124!', '1.1']);
});

test('any reason stays text', async () => {
  const channel = newChannel();
  await release(channel, 'r', ['demo 1']);
  const staysText = fc.asyncProperty(fc.string({ unit: 'grapheme' }), async (reason) => {
    await channel.yank(['demo==1'], { reason });
    expect(await linksAt(channel.store, 'simple/demo/index.html')).toMatchObject([{ 'data-yanked': reason }]);
  });
  await fc.assert(staysText, {
    numRuns: 20,
    examples: [['"><a href="x">&amp;\n<meta name="gpu-wheels:rev" content="99">']],
  });
});

test.each([
  ['demo', /PROJECT==VERSION/],
  ['demo==one', /PROJECT==VERSION/],
  ['dmeo-x==1', /no project "dmeo-x"/],
  ['demo==3', /lists no demo==3/],
  ['demo-1-cp39-none-any.whl', /Did you mean "demo-1-py3-none-any.whl"/],
])('%s is refused, and the other targets are left alone', async (target, message) => {
  const channel = newChannel();
  await release(channel, 'r', ['demo 1']);
  await expect(channel.yank(['demo==1', target])).rejects.toThrow(message);
  expect(await shown(channel, 'demo')).toEqual(['1']);
});

describe('a release that holds a yanked wheel', () => {
  async function threeNights() {
    const channel = newChannel();
    for (const n of [1, 2, 3]) await release(channel, `r${n}`, ['rules 1', `demo ${n}`], { at: day(n) });
    await channel.yank(['demo==2', 'demo==3'], { reason: 'wrong sums' });
    return channel;
  }

  test('is passed over by "latest", and taken by its id with a warning', async () => {
    const channel = await threeNights();
    expect(await channel.findUsableRelease('latest')).toMatchObject({
      release: { id: 'r1' },
      warnings: [expect.stringMatching(/r3 was passed over.*demo-3-.*wrong sums/), expect.stringContaining('r2')],
    });
    expect(await channel.findUsableRelease('r3')).toMatchObject({
      release: { id: 'r3' },
      warnings: [expect.stringMatching(/demo-3-\S+ is yanked/)],
    });
    expect(await channel.findUsableRelease('2026-01-01')).toMatchObject({ release: { id: 'r1' }, warnings: [] });
  });

  test('is not replaced by one of another day, nor by one that was pruned', async () => {
    const channel = await threeNights();
    await expect(channel.findUsableRelease('2026-01-02')).rejects.toThrow(/on 2026-01-02.*give its id, r2/);
    await channel.yank(['demo==1']);
    await channel.prune({ keep: 2 });
    await expect(channel.findUsableRelease('latest')).rejects.toThrow(/yanked or pruned/);
  });

  test('is published with a warning for as long as the yank stands', async () => {
    const channel = await threeNights();
    const again = () => release(channel, 'r4', ['demo 3'], { at: day(4) });
    expect((await again()).warnings).toEqual([expect.stringMatching(/demo-3-\S+ is yanked \(wrong sums\)/)]);
    await channel.unyank(['demo==3']);
    expect((await again()).warnings).toBeUndefined();
  });
});
