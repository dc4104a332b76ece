import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { digestStream, sha256 } from '../../lib/base/hash';
import { openStore } from '../../lib/store/open';
import type { Store } from '../../lib/store/store';
import { useMoto } from '../support/moto';
import { tempFolder } from '../support/paths';

const moto = useMoto();

const forms = {
  directory: async () => openStore(join(tempFolder(), 'not made yet')),
  s3: async () => openStore(`s3://${await moto.newBucket()}/some/prefix`),
};

const SMALL = Buffer.from('a small file');
/** Three parts in S3. */
const LARGE = randomBytes(17 * 2 ** 20);
const SIZES = [
  ['empty', Buffer.alloc(0)],
  ['small', SMALL],
  ['large', LARGE],
] as const;

const digest = (bytes: Buffer) => ({ sha256: sha256(bytes), size: bytes.length });
const localFile = (bytes: Buffer) => ({ path: join(tempFolder({ file: bytes }), 'file'), ...digest(bytes) });
const text = async (store: Store, key: string) => (await store.get(key))?.body.toString();

async function keysOf(store: Store, prefix = '') {
  const keys = [];
  for await (const { key } of store.list(prefix)) keys.push(key);
  return keys;
}

describe.each(Object.entries(forms))('a %s store', (kind, newStore) => {
  let store: Store;
  beforeEach(async () => {
    store = await newStore();
  });

  test('says what it is, and can be opened again from its location', async () => {
    await store.create('a', 'one');
    expect(store.kind).toBe(kind);
    expect(await text(openStore(store.location), 'a')).toBe('one');
  });

  test.each(SIZES.slice(0, 2))(
    'gives the start of an object that is %s, with the version of it all',
    async (_, bytes) => {
      await store.create('a', bytes);
      const start = (await store.get('a', 4))!;
      expect(start.body.subarray(0, 4)).toEqual(bytes.subarray(0, 4));
      expect(await store.swap('a', start.version, 'next')).toBe(true);
      expect(await store.get('absent', 4)).toBeUndefined();
    },
  );

  test('has nothing at an absent key, at a folder, or below a file', async () => {
    expect(await keysOf(store)).toEqual([]);
    await store.create('a/b', 'one');
    for (const key of ['x', 'a', 'a/b/c']) {
      expect([await store.get(key), await store.head(key), await store.read(key)]).toEqual(Array(3).fill(undefined));
      await store.delete(key);
    }
    expect(await keysOf(store)).toEqual(['a/b']);
  });

  test('creates once, and describes the object', async () => {
    expect(await store.create('a', 'één')).toBe(true);
    expect(await store.create('a', 'two')).toBe(false);
    expect(await store.swap('a', undefined, 'three')).toBe(false);
    expect(await text(store, 'a')).toBe('één');
    const info = await store.head('a');
    expect(info).toMatchObject({ key: 'a', size: 5 });
    expect(info!.modified.getTime()).toBeGreaterThan(Date.now() - 3_600_000);
  });

  test('swaps only the version that was read', async () => {
    expect(await store.swap('a', undefined, 'v0')).toBe(true);
    for (const next of ['v1', 'v2', 'v3']) {
      const { version } = (await store.get('a'))!;
      expect(await store.swap('a', version, next)).toBe(true);
      expect(await store.swap('a', version, 'stale')).toBe(false);
      expect(await text(store, 'a')).toBe(next);
    }
    expect(await store.create('a', 'late')).toBe(false);
    expect(await keysOf(store)).toEqual(['a']);
  });

  test.each([0, 2])('a version does not outlive a delete, after %i swaps', async (swaps) => {
    await store.create('a', 'first');
    for (let swap = 0; swap < swaps; swap++) await store.swap('a', (await store.get('a'))!.version, `swap ${swap}`);
    const { version } = (await store.get('a'))!;
    await store.delete('a');
    expect(await store.swap('a', version, 'ghost')).toBe(false);
    expect(await store.create('a', 'second')).toBe(true);
    expect(await store.swap('a', version, 'ghost')).toBe(false);
    expect(await store.swap('a', (await store.get('a'))!.version, 'third')).toBe(true);
  });

  test('every race has one winner, whose bytes stand', async () => {
    for (let round = 0; round < 3; round++) {
      const version = (await store.get('a'))?.version;
      const write = (rival: number) =>
        round === 0 && rival % 2 ? store.create('a', `0 ${rival}`) : store.swap('a', version, `${round} ${rival}`);
      const won = await Promise.all(Array.from({ length: 12 }, (_, rival) => write(rival)));
      expect(won.filter(Boolean)).toHaveLength(1);
      expect(await text(store, 'a')).toBe(`${round} ${won.indexOf(true)}`);
    }
  });

  test('lists by any prefix, in the order of the keys', async () => {
    const keys = ['a-b', 'a/b/c', 'a/bc', 'a0', 'b/.hidden'];
    for (const key of keys.toReversed()) await store.create(key, key);
    expect(await keysOf(store)).toEqual(keys);
    expect(await keysOf(store, 'a/')).toEqual(['a/b/c', 'a/bc']);
    expect(await keysOf(store, 'a/b')).toEqual(['a/b/c', 'a/bc']);
    expect(await keysOf(store, 'a/b/')).toEqual(['a/b/c']);
    expect(await keysOf(store, 'c/')).toEqual([]);
  });

  test.each(['demo-1.0+cu121.whl', 'two words/日本語', '100%25 &<?#', '__proto__'])('keeps the key %s', async (key) => {
    await store.upload(key, localFile(SMALL));
    await store.copy(`z/${key}`, { store, key, ...digest(SMALL) });
    expect(await keysOf(store)).toEqual([key, `z/${key}`]);
    expect(await text(store, `z/${key}`)).toBe('a small file');
  });

  test.each(['', '..', '../x', 'a/../../x', '/x', 'a//b', './a', 'a\\b', 'a\0', '.cas/a'])(
    'refuses the key %j',
    async (key) => {
      const refused = { code: 'bad-key' };
      await expect(store.get(key)).rejects.toMatchObject(refused);
      await expect(store.create(key, 'x')).rejects.toMatchObject(refused);
      await expect(store.upload(key, localFile(SMALL))).rejects.toMatchObject(refused);
      await expect(store.delete(key)).rejects.toMatchObject(refused);
      await expect(keysOf(store, `${key}/`)).rejects.toMatchObject(refused);
    },
  );

  test.each(SIZES)('uploads, renews and streams back the %s file', async (_, bytes) => {
    const progress = [0];
    await store.upload('blob', localFile(bytes), { onProgress: (sent) => progress.push(sent) });
    expect(progress.at(-1)).toBe(bytes.length);
    expect(progress).toEqual(progress.toSorted((a, b) => a - b));
    await store.copy('blob', { store, key: 'blob', ...digest(bytes) });
    expect(await digestStream((await store.read('blob'))!)).toEqual(digest(bytes));
  });

  test('copying an object onto itself renews it', async () => {
    await store.upload('blob', localFile(SMALL));
    const before = (await store.head('blob'))!.modified.getTime();
    await new Promise((resolve) => setTimeout(resolve, 1100));
    await store.copy('blob', { store, key: 'blob', ...digest(SMALL) });
    expect((await store.head('blob'))!.modified.getTime()).toBeGreaterThan(before);
  });

  test.each(SIZES)('refuses the %s file under another hash or size', async (_, bytes) => {
    for (const lie of [{ sha256: sha256('other') }, { size: bytes.length + 1 }, { size: 3 }]) {
      await expect(store.upload('blob', { ...localFile(bytes), ...lie })).rejects.toMatchObject({
        code: 'hash-mismatch',
      });
    }
    expect(await keysOf(store)).toEqual([]);
  });

  test('names a local file that is missing', async () => {
    const path = join(tempFolder(), 'gone');
    await expect(store.upload('blob', { path, ...digest(SMALL) })).rejects.toThrow(path);
  });

  describe.each(Object.entries(forms))('copying from a %s store', (_, newSource) => {
    test.each(SIZES.slice(1))('takes the %s file, and never shows it under another hash', async (_, bytes) => {
      const source = { store: await newSource(), key: 'a+b', ...digest(bytes) };
      await expect(store.copy('copy', source)).rejects.toMatchObject({ code: 'missing-object' });
      await source.store.upload(source.key, localFile(bytes));
      await expect(store.copy('copy', { ...source, sha256: sha256('other') })).rejects.toThrow(
        `has the SHA-256 ${source.sha256}, not ${sha256('other')}`,
      );
      expect(await keysOf(store)).toEqual([]);
      await store.copy('copy', source);
      expect(await digestStream((await store.read('copy'))!)).toEqual(digest(bytes));
    });
  });
});
