import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { writeFiles } from '../support/paths';
import { contentsOf, keysOf, newChannel, release, textAt } from './support';

async function fullChannel() {
  const channel = newChannel();
  await release(channel, 'r', ['demo 1', { name: 'demo', version: '1', index: 'cu124' }], {
    datedFolder: true,
    fixtures: 'models',
  });
  const keyLike = async (pattern: RegExp) => (await keysOf(channel.store)).find((key) => pattern.test(key))!;
  return { channel, keyLike, folder: channel.store.location };
}

test('a sound channel has no problems, and a repair leaves it alone', async () => {
  const { channel } = await fullChannel();
  const before = await contentsOf(channel.store);
  expect(await channel.verify({ repair: true })).toEqual({
    checked: { releases: 1, projects: 2, files: 12 },
    problems: [],
    repaired: [],
  });
  expect(await contentsOf(channel.store)).toEqual(before);
});

test.each([/^files.*whl$/, /^cu124.*metadata$/, /tar\.gz$/, /manifest/, /^2026.*whl$/, /CORE_COMMIT/])(
  'a changed or missing file like %s is reported, and not called repaired',
  async (pattern) => {
    const { channel, keyLike, folder } = await fullChannel();
    const key = await keyLike(pattern);
    const bytes = (await channel.store.get(key))!.body;
    bytes[0]! ^= 1;
    writeFiles(folder, { [key]: bytes });
    expect((await channel.verify()).problems).toEqual([
      { key, message: expect.stringMatching(/^Its SHA-256 is/), repairable: false },
    ]);
    rmSync(join(folder, key));
    expect(await channel.verify({ repair: true })).toMatchObject({
      problems: [{ key, message: 'The file is missing.' }],
      repaired: [],
    });
  },
);

test('pages and name claims are rebuilt from the records', async () => {
  const { channel, folder } = await fullChannel();
  const before = await contentsOf(channel.store);
  const page = (await textAt(channel.store, 'simple/demo/index.html'))!;
  writeFiles(folder, { 'simple/demo/index.html': page.replace('#sha256=', '#sha256=0') });
  for (const lost of ['cu124/simple', 'names', 'index.html']) rmSync(join(folder, lost), { recursive: true });

  const { problems } = await channel.verify();
  expect(problems.map(({ key }) => key)).toEqual([
    'simple/demo/index.html',
    'cu124/simple/demo/index.json',
    'cu124/simple/demo/index.html',
    'cu124/simple/index.json',
    'cu124/simple/index.html',
    'index.html',
    'names/demo-1-py3-none-any.whl',
  ]);
  expect(await channel.verify({ repair: true })).toMatchObject({ problems: [], repaired: { length: 7 } });
  expect(await contentsOf(channel.store)).toEqual(before);
});

test('a damaged or lost record is reported, and never guessed at', async () => {
  const { channel, folder } = await fullChannel();
  writeFiles(folder, { 'projects/demo.json': '{"format":' });
  expect((await channel.verify({ repair: true })).problems).toMatchObject([{ key: 'projects/demo.json' }]);

  rmSync(join(folder, 'projects/demo.json'));
  expect((await channel.verify({ repair: true })).problems).toMatchObject([
    { key: 'simple/index.json', message: 'The page lists demo, of which there is no record.' },
    { key: 'simple/index.html', message: 'The page lists demo, of which there is no record.' },
    { key: 'releases/r.json', message: expect.stringMatching(/Restore that record/) },
  ]);
});
