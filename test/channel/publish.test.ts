import { copyFileSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { sha256 } from '../../lib/base/hash';
import { Channel } from '../../lib/channel/channel';
import { indexNameProblem } from '../../lib/channel/layout';
import { faultyStore } from '../support/faults';
import { tempFolder, writeFiles } from '../support/paths';
import { makeWheel } from '../support/wheels';
import { contentsOf, day, deadLinks, keysOf, linksAt, newChannel, release, request, shown, textAt } from './support';

const otherBytes = { name: 'demo', version: '1.1.dev1', files: { 'demo.py': 'changed' } };

describe('pages', () => {
  test('a link carries the hash, the Python version, the sidecar and the upload time', async () => {
    const channel = newChannel();
    const { wheels } = await release(channel, 'r', [{ name: 'My__Pkg.x', version: '1.0', requiresPython: '>=3.9,<4' }]);
    const { filename, sha256: hash } = wheels[0]!;
    const sidecar = await textAt(channel.store, `files/${hash}/${filename}.metadata`);

    expect(sidecar).toContain('Name: My__Pkg.x');
    expect(await linksAt(channel.store, 'simple/index.html')).toEqual([{ href: 'my-pkg-x/', text: 'my-pkg-x' }]);
    expect(await linksAt(channel.store, 'simple/my-pkg-x/index.html')).toEqual([
      {
        text: filename,
        href: `../../files/${hash}/${filename}#sha256=${hash}`,
        'data-requires-python': '>=3.9,<4',
        'data-core-metadata': `sha256=${sha256(sidecar!)}`,
        'data-dist-info-metadata': `sha256=${sha256(sidecar!)}`,
        'data-upload-time': '2026-01-01T12:00:00.000Z',
      },
    ]);
    expect(await textAt(channel.store, 'simple/my-pkg-x/index.html')).toContain('"&gt;=3.9,&lt;4"');
    for (const page of ['simple/index.html', 'simple/my-pkg-x/index.html']) {
      expect(await textAt(channel.store, page)).toContain('<meta name="pypi:repository-version" content="1.0">');
    }
  });

  test('the JSON pages say the same, with sizes and versions', async () => {
    const channel = newChannel();
    const specs = [{ name: 'My_Pkg', version: '1.0+cu121', requiresPython: '>=3.9' }, 'My_Pkg 0.9', 'My_Pkg 0.8'];
    const { sha256: hash, size, metadata } = (await release(channel, 'r', specs)).wheels[0]!;
    await channel.yank(['my-pkg==0.8']);
    await channel.yank(['my-pkg==0.9'], { reason: 'wrong "sums"' });
    const jsonAt = async (key: string) => JSON.parse((await textAt(channel.store, key))!);

    expect(await jsonAt('simple/index.json')).toEqual({
      meta: { 'api-version': '1.1' },
      projects: [{ name: 'my-pkg' }],
    });
    expect(await jsonAt('simple/my-pkg/index.json')).toEqual({
      meta: { 'api-version': '1.1', _rev: 3 },
      name: 'my-pkg',
      versions: ['0.8', '0.9', '1.0+cu121'],
      files: [
        expect.objectContaining({ yanked: true }),
        expect.objectContaining({ yanked: 'wrong "sums"' }),
        {
          filename: 'My_Pkg-1.0+cu121-py3-none-any.whl',
          url: `../../files/${hash}/My_Pkg-1.0%2Bcu121-py3-none-any.whl`,
          hashes: { sha256: hash },
          size,
          'upload-time': '2026-01-01T12:00:00.000Z',
          'requires-python': '>=3.9',
          'core-metadata': { sha256: metadata.sha256 },
        },
      ],
    });
  });

  test("the channel's own index has a root page even if every wheel is in a variant", async () => {
    const channel = newChannel();
    await release(channel, 'r', [{ name: 'demo', version: '1', index: 'cu124' }]);
    expect(await keysOf(channel.store, 'simple/')).toEqual(['simple/index.html', 'simple/index.json']);
  });

  test("a page of the owner's own at the root is left alone", async () => {
    const channel = newChannel();
    writeFiles(channel.store.location, { 'index.html': '<h1>Our downloads</h1>' });
    await release(channel, 'r', ['demo 1']);
    expect(await channel.verify({ repair: true })).toMatchObject({ problems: [], repaired: [] });
    expect(await textAt(channel.store, 'index.html')).toBe('<h1>Our downloads</h1>');
  });

  test('versions are in the order of PEP 440, whatever the order of publishing', async () => {
    const versions = ['0.9', '0.10', '1.0.dev1', '1.0b20260101', '1.0rc1', '1.0', '1.0+cu121', '1.0.post1', '1!0.1'];
    const requests = await Promise.all(versions.map((version, nth) => request(`r${nth}`, [`demo ${version}`])));
    const orders = fc.shuffledSubarray(requests, { minLength: requests.length });
    const inOrder = fc.asyncProperty(orders, async (order) => {
      const channel = newChannel();
      for (const next of order) await channel.publish(next);
      expect(await shown(channel, 'demo')).toEqual(versions);
    });
    await fc.assert(inOrder, { numRuns: 3 });
  });

  test('a project may be named after a member of every object', async () => {
    const channel = newChannel();
    await release(channel, 'r', ['constructor 1.0']);
    expect(await shown(channel, 'constructor')).toEqual(['1.0']);
  });

  test("another tool's page is not replaced unasked", async () => {
    const channel = newChannel();
    const theirs = '<html><a href="demo-0.1-py3-none-any.whl">demo-0.1-py3-none-any.whl</a></html>';
    writeFiles(channel.store.location, { 'simple/demo/index.html': theirs });
    await expect(release(channel, 'r', ['demo 1.0'])).rejects.toThrow(/written by another tool.*--repair/);
    expect(await textAt(channel.store, 'simple/demo/index.html')).toBe(theirs);

    await channel.verify({ repair: true });
    expect(await shown(channel, 'demo')).toEqual(['1.0']);
  });

  test('a page that is ahead of its record fails the publish instead of hiding it', async () => {
    const channel = newChannel();
    await release(channel, 'a', ['demo 1.0']);
    await release(channel, 'b', ['demo 2.0']);
    await channel.store.delete('projects/demo.json');
    await expect(release(channel, 'c', ['demo 3.0'])).rejects.toThrow(/demo\.json is older than the project's page/);
  });
});

describe('file names', () => {
  test('the same bytes again change nothing; other bytes are refused with both hashes', async () => {
    const channel = newChannel();
    const [first, second] = [await makeWheel({ name: 'demo', version: '1.1.dev1' }), await makeWheel(otherBytes)];
    await channel.publishFiles([first]);
    const before = await contentsOf(channel.store);

    await channel.publishFiles([first, first]);
    const hashes = new RegExp(`${sha256(readFileSync(first))}.*${sha256(readFileSync(second))}`);
    await expect(channel.publishFiles([second])).rejects.toThrow(hashes);
    expect(await contentsOf(channel.store)).toEqual(before);
  });

  test('one clash keeps the whole release out, and can be foreseen', async () => {
    const channel = newChannel();
    const { wheels } = await release(channel, 'a', ['demo 1.1.dev1']);
    const clashing = await request('b', ['alpha 1.0', otherBytes]);

    expect(await channel.refusal(wheels[0]!)).toBeUndefined();
    expect(await channel.refusal({ ...clashing.wheels[1]!, index: 'cu124' })).toBeUndefined();
    expect(await channel.refusal(clashing.wheels[1]!)).toMatch(/never gets new bytes/);
    expect(await channel.publish(clashing)).toMatchObject({
      state: 'refused',
      reason: expect.stringMatching(/demo-1/),
    });
    expect(await keysOf(channel.store, 'names/')).toEqual(['names/demo-1.1.dev1-py3-none-any.whl']);
  });

  test('a clash that arises during the upload refuses the release, with nothing listed', async () => {
    const channel = newChannel();
    const overtaken = faultyStore(channel.store, async ({ method, key, phase }) => {
      if (method === 'create' && key === 'releases/slow.json' && phase === 'before') {
        await release(channel, 'fast', ['demo 1.1.dev1']);
      }
    });
    expect((await release(new Channel(overtaken), 'slow', ['alpha 1.0', otherBytes])).state).toBe('refused');
    expect(await shown(channel, 'alpha')).toEqual([]);
    expect((await channel.finish('slow'))?.state).toBe('refused');
    expect((await channel.findRelease('latest')).id).toBe('fast');
    await expect(channel.findRelease('slow')).rejects.toThrow(/was refused/);
    expect((await channel.verify()).problems).toEqual([]);
  });

  test('two files of one name in one release are bad input', async () => {
    await expect(release(newChannel(), 'r', ['demo 1.1.dev1', otherBytes])).rejects.toThrow(/Two different files/);
  });

  test('bytes that differ from the hash that was tested are not published', async () => {
    const channel = newChannel();
    const tested = await request('r', ['demo 1.1.dev1']);
    copyFileSync(await makeWheel(otherBytes), (tested.locate(tested.wheels[0]!) as { path: string }).path);
    await expect(channel.publish(tested)).rejects.toMatchObject({ code: 'hash-mismatch' });
    expect(await channel.finish('r')).toBeUndefined();
    expect(await keysOf(channel.store, 'simple/')).toEqual([]);
  });
});

describe('variant indexes', () => {
  test('each has its own pages and its own names', async () => {
    const channel = newChannel();
    const cu121 = { name: 'demo', version: '1.1.dev1', index: 'cu121' };
    await release(channel, 'r', [cu121, { ...otherBytes, index: 'cu12.4' }, 'rules 1.0']);

    expect(await shown(channel, 'demo', 'cu121')).toEqual(['1.1.dev1']);
    expect(await shown(channel, 'demo', 'cu12.4')).toEqual(['1.1.dev1']);
    expect(await linksAt(channel.store, 'simple/index.html')).toEqual([{ href: 'rules/', text: 'rules' }]);
    expect((await channel.list()).map(({ index }) => index)).toEqual([undefined, 'cu12.4', 'cu121']);
    expect(await deadLinks(channel.store)).toEqual([]);
  });

  test('none can take the name of anything that a channel stores', async () => {
    const channel = newChannel();
    const built = { name: 'demo', version: '1.0', buildKey: sha256('key') };
    await release(channel, 'r', [built, { ...built, index: 'cu124' }], { datedFolder: true, fixtures: 'x' });
    const topLevel = new Set((await keysOf(channel.store)).map((key) => key.split('/')[0]!));

    expect([...topLevel].filter((name) => indexNameProblem(name) === undefined)).toEqual(['cu124']);
    for (const index of ['Simple', '.cas', '..', 'a/b', '', '2026-01-01.2']) {
      await expect(release(channel, 'bad', [{ ...built, index }])).rejects.toThrow(/cannot name an index/);
    }
  });
});

test('a publish that cannot read the existing state fails and changes nothing', async () => {
  const channel = newChannel();
  await release(channel, 'a', ['demo 0.9']);
  await release(channel, 'b', ['demo 0.10']);
  const before = await contentsOf(channel.store);
  const unreadable = faultyStore(channel.store, ({ method, key }) => {
    if (method === 'get' && key === 'projects/demo.json') throw new Error('access denied');
  });

  await expect(release(new Channel(unreadable), 'c', ['demo 0.11'])).rejects.toThrow('access denied');
  expect(await contentsOf(channel.store)).toEqual(before);
  expect(await shown(channel, 'demo')).toEqual(['0.9', '0.10']);
});

test('a wheel is not listed until its sidecar is stored, and a retry completes the same release', async () => {
  const channel = newChannel();
  const wheel = await makeWheel({ name: 'demo', version: '1.0' });
  const failingAt = (pattern: RegExp) =>
    new Channel(faultyStore(channel.store, ({ key, writes }) => writes && pattern.test(key) && Promise.reject('stop')));

  await expect(failingAt(/\.metadata$/).publishFiles([wheel])).rejects.toBe('stop');
  expect(await keysOf(channel.store)).toEqual([expect.stringMatching(/^files\/.*\.whl$/)]);
  await expect(failingAt(/^simple/).publishFiles([wheel])).rejects.toBe('stop');

  const elsewhere = join(tempFolder(), 'demo-1.0-py3-none-any.whl');
  copyFileSync(wheel, elsewhere);
  rmSync(wheel);
  await channel.publishFiles([elsewhere]);
  expect(await channel.releases()).toMatchObject([{ state: 'done', wheels: [{ testedBy: [] }] }]);
  expect(await channel.list()).toMatchObject([{ version: '1.0', testing: 'untested' }]);
});

test.each([
  ['1.0+gitf000', '1.0+git1000', true],
  ['1.0', '1.0.dev5', true],
  ['1.0', '1.1.dev5', false],
])('after %s, publishing %s warns: %s', async (first, second, warns) => {
  const channel = newChannel();
  await release(channel, 'monday', [`demo ${first}`]);
  const { warnings } = await release(channel, 'tuesday', [`demo ${second}`], { at: day(2) });
  expect(warnings).toEqual(warns ? [expect.stringContaining(`demo ${second} sorts below ${first}`)] : undefined);
});

test('a file that joins a version with other requirements is published with a warning', async () => {
  const channel = newChannel();
  const wheel = (python: string, requires: string[]) => ({
    name: 'demo',
    version: '1',
    tag: `${python}-none-any`,
    requires,
  });
  await release(channel, 'a', [wheel('py310', ['six'])]);
  expect((await release(channel, 'b', [wheel('py311', ['six'])])).warnings).toBeUndefined();
  expect((await release(channel, 'c', [wheel('py312', [])])).warnings).toEqual([expect.stringContaining('py312')]);
});

test('a publish that must always pause still gets to the end, and stores each file once', async () => {
  const channel = newChannel();
  const sent: string[] = [];
  const watched = faultyStore(channel.store, ({ method, key, phase }) => {
    if (['upload', 'copy'].includes(method) && phase === 'after') sent.push(key);
  });
  const big = await request('r', ['a 1.0', 'b 1.0'], { datedFolder: true, fixtures: 'x' });
  let pauses = 0;
  while (!(await new Channel(watched).publish(big, { shouldPause: () => true }))) pauses++;

  expect(pauses).toBe(6);
  expect([sent.length, new Set(sent).size]).toEqual([8, 8]);
  expect((await channel.verify()).problems).toEqual([]);
});

test('store calls for a publish do not grow with the channel', async () => {
  const callsAfter = async (files: number) => {
    const channel = newChannel();
    await release(
      channel,
      'seed',
      Array.from({ length: files }, (_, nth) => [`demo 0.${nth}`, `other${nth} 1`]).flat(),
    );
    let calls = 0;
    await release(new Channel(faultyStore(channel.store, () => calls++)), 'next', ['demo 1.0'], { at: day(2) });
    return calls;
  };
  expect(await callsAfter(20)).toBe(await callsAfter(1));
});
