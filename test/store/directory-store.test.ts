import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { sha256 } from '../../lib/base/hash';
import { openStore } from '../../lib/store/open';
import { bundleScript } from '../support/bundle';
import { tempFolder } from '../support/paths';
import { run, start } from '../support/programs';

const drafts = (folder: string) => readdirSync(join(folder, '.cas', '.drafts'));

describe('openStore', () => {
  test.each([
    ['s3://bucket', 's3://bucket'],
    ['S3://bucket/two words/x//', 's3://bucket/two words/x'],
    ['relative/../here/', join(process.cwd(), 'here')],
    [pathToFileURL('/srv/two words').href, '/srv/two words'],
  ])('%s is %s', (given, location) => {
    expect(openStore(given).location).toBe(location);
  });

  test.each(['', 's3://', 's3:/bucket', 's3:///x', 's3://bucket/../x', 's3://a b', 'https://example.com/simple'])(
    'refuses %j',
    (location) => {
      expect(() => openStore(location)).toThrow(/is not an? (S3 )?location.*s3:\/\/bucket/);
    },
  );
});

test('reading makes no folder', async () => {
  const folder = join(tempFolder(), 'absent');
  expect(await openStore(folder).get('a')).toBeUndefined();
  expect(existsSync(folder)).toBe(false);
});

test('a folder that was copied without its private state can still be swapped', async () => {
  const store = openStore(tempFolder({ 'a/b': 'copied' }));
  expect(await store.swap('a/b', (await store.get('a/b'))!.version, 'changed')).toBe(true);
  expect(readFileSync(join(store.location, 'a/b'), 'utf8')).toBe('changed');
});

test('a key that ends in a slash is refused', async () => {
  await expect(openStore(tempFolder()).create('simple/', 'x')).rejects.toMatchObject({ code: 'bad-key' });
});

test('a location that is a file is named in the error', async () => {
  const file = join(tempFolder({ file: '' }), 'file');
  await expect(openStore(file).create('a', 'x')).rejects.toThrow(`Cannot write ${file}/a: ENOTDIR`);
});

test("a listing leaves out the private state, a nested store's too", async () => {
  const store = openStore(tempFolder({ '.cas/.drafts/x': '', 'channel/.cas/a/head.1': '', 'channel/a': '' }));
  const keys = [];
  for await (const { key } of store.list('')) keys.push(key);
  expect(keys).toEqual(['channel/a']);
});

test('a delete removes the folders that it leaves empty', async () => {
  const folder = tempFolder({ 'files/a/wheel': '', 'files/b/wheel': '' });
  await openStore(folder).delete('files/a/wheel');
  expect(readdirSync(join(folder, 'files'))).toEqual(['b']);
});

test('an upload removes the drafts of uploads that were killed long ago, and no others', async () => {
  const folder = tempFolder({ '.cas/.drafts/old': '', '.cas/.drafts/busy': '', file: '' });
  utimesSync(join(folder, '.cas/.drafts/old'), new Date(0), new Date(0));
  await openStore(folder).upload('blob', { path: join(folder, 'file'), sha256: sha256(''), size: 0 });
  expect(drafts(folder)).toEqual(['busy']);
});

describe('a writer that died in a swap', () => {
  function died(committed: boolean) {
    const folder = tempFolder({ a: 'old' });
    const swaps = join(folder, '.cas', 'a');
    mkdirSync(swaps, { recursive: true });
    writeFileSync(join(swaps, 'head.1'), '');
    writeFileSync(join(swaps, 'data.2'), 'newer');
    if (committed) renameSync(join(swaps, 'head.1'), join(swaps, 'head.2'));
    return openStore(folder);
  }

  test('before the commit changed nothing and blocks no one', async () => {
    const store = died(false);
    expect(await store.get('a')).toEqual({ body: Buffer.from('old'), version: '1' });
    expect(await store.swap('a', '1', 'mine')).toBe(true);
  });

  test('after the commit is finished by the next reader', async () => {
    expect(await died(true).get('a')).toEqual({ body: Buffer.from('newer'), version: '2' });
    expect(await died(true).head('a')).toMatchObject({ size: 5 });
    expect(await died(true).swap('a', '1', 'stale')).toBe(false);
  });
});

describe('in other processes', () => {
  const imports = `import { openStore } from './lib/store/open'; const store = openStore(process.argv[2]);`;

  test('no swap is lost or won twice while writers are killed', async () => {
    const counter = await bundleScript(`${imports}
      (async () => {
        for (;;) {
          const object = await store.get('count');
          const next = Number(object?.body ?? 0) + 1;
          if (await store.swap('count', object?.version, String(next))) require('node:fs').writeSync(1, next + '\\n');
        }
      })();`);
    const folder = tempFolder();
    const lifeOf = async (wins: number) => {
      const writer = start(process.execPath, [counter, folder]);
      writer.child.stdout.on('data', () => {
        if (writer.output.stdout.split('\n').length > wins) writer.child.kill('SIGKILL');
      });
      const { stdout, stderr } = await writer.ended;
      expect(stderr).toBe('');
      return stdout.split('\n').filter(Boolean).map(Number);
    };
    const lives = [10, 20, 30, 40, 50, 60, 70, 80];
    const won = (await Promise.all(lives.map(lifeOf))).flat();
    const count = Number((await openStore(folder).get('count'))!.body);
    expect(new Set(won).size).toBe(won.length);
    // A writer may be killed between its last win and its report of it.
    expect(count).toBeGreaterThanOrEqual(won.length);
    expect(count).toBeLessThanOrEqual(won.length + lives.length);
  });

  test('a write that runs out of room leaves no partial object and no draft', async () => {
    const big = 'x'.repeat(1 << 20);
    const writer = await bundleScript(`${imports}
      process.on('SIGXFSZ', () => {});
      const big = 'x'.repeat(${big.length});
      const report = (write) => write.catch((error) => console.log(error.message));
      (async () => {
        await report(store.create('created', big));
        await report(store.upload('uploaded', { path: process.argv[3], sha256: '${sha256(big)}', size: big.length }));
        await report(store.swap('page', (await store.get('page')).version, big));
        await store.swap('page', (await store.get('page')).version, 'second');
        await report(store.swap('page', (await store.get('page')).version, big));
      })();`);
    const folder = tempFolder({ page: 'first' });
    const command = [process.execPath, writer, folder, join(tempFolder({ big }), 'big')];
    const { stdout } = await run('sh', ['-c', 'ulimit -f 64 && exec "$@"', 'sh', ...command]);
    expect(stdout.match(/^Cannot write .*: EFBIG/gm)).toHaveLength(4);
    expect(readdirSync(folder).sort()).toEqual(['.cas', 'page']);
    expect(readFileSync(join(folder, 'page'), 'utf8')).toBe('second');
    expect(drafts(folder)).toEqual([]);
    expect(readdirSync(join(folder, '.cas', 'page'))).toEqual([expect.stringMatching(/^head\./)]);
  });
});
