import { contentsOf, day, deadLinks, newChannel, release, shown, TESTED } from './support';

test('a promotion brings the same bytes, the fixtures and the test record, and ages from then', async () => {
  const [nightly, stable] = [newChannel(), newChannel()];
  const wheels = ['demo 1', { name: 'demo', version: '1', index: 'cu124' }];
  const source = await release(nightly, 'r', wheels, { fixtures: 'models', datedFolder: true });
  await stable.promote(nightly, '2026-01-01', { now: day(9) });

  expect(await stable.findRelease('latest')).toEqual({
    ...source,
    provenance: { ...TESTED, code: source.provenance!.code },
    promotedAt: day(9).toISOString(),
  });
  expect((await stable.list())[0]).toMatchObject({ testing: 'tested', uploadedAt: day(9).toISOString() });
  expect(await deadLinks(stable.store)).toEqual([]);
  const before = await contentsOf(stable.store);
  await stable.promote(nightly, 'r');
  expect(await contentsOf(stable.store)).toEqual(before);
});

test('promoting an older release does not move latest back', async () => {
  const [nightly, stable] = [newChannel(), newChannel()];
  for (const n of [1, 2]) await release(nightly, `r${n}`, [`demo ${n}`], { at: day(n) });
  await stable.promote(nightly, 'r2', { now: day(3) });
  await stable.promote(nightly, 'r1', { now: day(4) });
  expect((await stable.findRelease('latest')).id).toBe('r2');
});

test('pre-releases go only when asked', async () => {
  const [nightly, stable] = [newChannel(), newChannel()];
  await release(nightly, 'r', ['alpha 1', 'demo 1.1.dev1']);
  await expect(stable.promote(nightly, 'latest')).rejects.toThrow(/demo-1\.1\.dev1.*--pre/);
  expect(await contentsOf(stable.store)).toEqual({});
  await stable.promote(nightly, 'latest', { prereleases: true });
  expect(await shown(stable, 'demo')).toEqual(['1.1.dev1']);
});

test('a yanked wheel, a name that other bytes own, and the channel itself are refused', async () => {
  const [nightly, stable] = [newChannel(), newChannel()];
  await release(nightly, 'r', ['demo 1']);
  await release(stable, 'other', [{ name: 'demo', version: '1', files: { 'demo.py': '' } }]);
  await expect(stable.promote(nightly, 'r')).rejects.toThrow(/never gets new bytes/);
  await expect(nightly.promote(nightly, 'r')).rejects.toThrow(/both the source and the target/);
  await nightly.yank(['demo==1']);
  await expect(newChannel().promote(nightly, 'r')).rejects.toThrow(/is yanked/);
});
