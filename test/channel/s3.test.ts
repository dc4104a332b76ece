import { join } from 'node:path';
import { HeadObjectCommand } from '@aws-sdk/client-s3';
import { writeSizedWheel } from '../../bench/support/sized-wheel';
import { digestFile } from '../../lib/base/hash';
import { Channel } from '../../lib/channel/channel';
import { openStore } from '../../lib/store/open';
import { useMoto } from '../support/moto';
import { ROOT, tempFolder } from '../support/paths';
import { CLI, run } from '../support/programs';
import { contentsOf, deadLinks, linksAt, newChannel, release, TESTED, textAt } from './support';

const moto = useMoto();
const bucketChannel = async (prefix = '') => new Channel(openStore(`s3://${await moto.newBucket()}${prefix}`));

test('pages are also at the keys that end in a slash, and all is served with the right headers', async () => {
  const channel = await bucketChannel();
  const [wheel] = (await release(channel, 'r', ['demo 1.0+cu121'])).wheels;
  await channel.yank(['demo==1.0']);
  const served = async (Key: string) => {
    const head = await moto.s3().send(new HeadObjectCommand({ Bucket: channel.store.location.slice(5), Key }));
    return `${head.ContentType} | ${head.CacheControl}`;
  };

  for (const page of ['simple/', 'simple/demo/']) {
    expect(await textAt(channel.store, page)).toBe(await textAt(channel.store, `${page}index.html`));
    for (const key of [page, `${page}index.html`])
      expect(await served(key)).toBe('text/html; charset=utf-8 | no-cache');
  }
  const file = `files/${wheel!.sha256}/demo-1.0+cu121-py3-none-any.whl`;
  expect(await served(file)).toBe('application/octet-stream | max-age=31536000, immutable');
  expect(await served(`${file}.metadata`)).toBe('text/plain; charset=utf-8 | max-age=31536000, immutable');
  expect(await linksAt(channel.store, 'simple/demo/')).toMatchObject([
    { text: 'demo-1.0+cu121-py3-none-any.whl', href: expect.stringContaining('/demo-1.0%2Bcu121-py3') },
  ]);
});

test('a release goes from a directory to a bucket, to another bucket, and back, unchanged', async () => {
  const [first, last] = [newChannel(), newChannel()];
  const wheels = ['demo 1', { name: 'demo', version: '1+cu124', index: 'cu124' }];
  const original = await release(first, 'r', wheels, { fixtures: 'models', datedFolder: true });
  let source = first;
  for (const target of [await bucketChannel('/é nightly'), await bucketChannel(), last]) {
    await target.promote(source, 'latest');
    expect((await target.verify()).problems).toEqual([]);
    source = target;
  }
  expect(await last.findRelease('r')).toMatchObject(original);
  expect(await deadLinks(last.store)).toEqual([]);
});

test('a release that ran without its GPUs reaches S3 neither directly nor by promotion', async () => {
  const [local, other, bucket] = [newChannel(), newChannel(), await bucketChannel()];
  const settings = { provenance: { ...TESTED, cpuOnly: true } };
  await release(local, 'r', ['demo 1'], settings);
  await other.promote(local, 'r');

  expect(await other.list()).toMatchObject([{ testing: 'cpu-only' }]);
  await expect(release(bucket, 'r', ['demo 1'], settings)).rejects.toThrow(/without a GPU/);
  await expect(bucket.promote(other, 'r')).rejects.toThrow(/without a GPU/);
  expect(await contentsOf(bucket.store)).toEqual({});
});

test('a wheel larger than the memory limit goes up in parts, with progress, and is linked by its whole hash', async () => {
  const [channel, wheel] = [await bucketChannel(), await writeSizedWheel(tempFolder(), 'big', '1.0', 260)];
  const probe = join(ROOT, 'bench', 'support', 'peak-memory.cjs');
  const { code, stderr } = await run(process.execPath, [
    '-r',
    probe,
    CLI,
    'publish',
    wheel,
    '--to',
    channel.store.location,
  ]);

  expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringMatching(/Storing big-1.0-\S+: 100% of 272.6 MB/) });
  expect(Number(/peak memory: (\d+)/.exec(stderr)![1])).toBeLessThan(256);
  const { sha256 } = await digestFile(wheel);
  const Key = `files/${sha256}/big-1.0-py3-none-any.whl`;
  const { ETag } = await moto.s3().send(new HeadObjectCommand({ Bucket: channel.store.location.slice(5), Key }));
  expect(ETag).toMatch(/-\d+"$/);
  expect(await linksAt(channel.store, 'simple/big/')).toMatchObject([{ href: `../../${Key}#sha256=${sha256}` }]);
});

test('an empty bucket is a channel, but a mistyped or forgotten prefix is not', async () => {
  const bucket = `s3://${await moto.newBucket()}`;
  const at = (prefix: string) => new Channel(openStore(bucket + prefix));
  expect(await at('').exists()).toBe(true);
  await release(at('/nightly'), 'r', ['demo 1']);
  expect(await Promise.all(['/nightly', '/nighty', ''].map((prefix) => at(prefix).exists()))).toEqual([
    true,
    false,
    false,
  ]);
});
