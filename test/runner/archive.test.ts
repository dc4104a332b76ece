import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { Header, type HeaderData } from 'tar';
import { sha256 } from '../../lib/base/hash';
import { mergeTrees, restoreFolder, saveFolder, saveTree } from '../../lib/runner/archive';
import { unpackTar, unpackZip } from '../../lib/system/unpack';
import { tempFolder } from '../support/paths';
import { contentsOf, taskContext, unpacked } from '../support/task-context';

const context = taskContext();
const { port, scratch } = context;
const modeOf = (...path: string[]) => fs.lstatSync(join(...path)).mode & 0o7777;
const blobFile = (blob: { sha256: string }) => join(port.location, 'blobs', blob.sha256);

function models() {
  const long = `${'deep/'.repeat(60)}${'é'.repeat(110)}`;
  const folder = tempFolder({ 'a b/模型.plan': 'plan', 'run.sh': '#!/bin/sh', private: 'x', '@list': '', [long]: 'y' });
  fs.mkdirSync(join(folder, 'ensemble/1'), { recursive: true, mode: 0o750 });
  fs.chmodSync(join(folder, 'run.sh'), 0o775);
  fs.chmodSync(join(folder, 'private'), 0o400);
  const links = { absolute: '/usr/lib/libcuda.so', dangling: 'nothing', up: '../../x', inner: 'a b', far: long };
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, join(folder, name));
  return folder;
}

describe('a saved folder', () => {
  test('comes back with its empty folders, modes and links', async () => {
    const folder = models();
    const copy = await unpacked(context, await saveFolder(port, folder, scratch));
    expect(contentsOf(copy)).toEqual(contentsOf(folder));
    expect(contentsOf(copy).absolute).toBe('-> /usr/lib/libcuda.so');
    expect(['ensemble/1', 'run.sh', 'private'].map((path) => modeOf(copy, path))).toEqual([0o750, 0o775, 0o400]);
    expect(fs.readdirSync(scratch)).toEqual([]);
  });

  test('is an archive that tar reads', async () => {
    const [folder, copy] = [models(), tempFolder()];
    execFileSync('tar', ['-xzf', blobFile(await saveFolder(port, folder, scratch)), '-C', copy]);
    expect(contentsOf(copy)).toEqual(contentsOf(folder));
  });

  test('gives the same blobs whenever it was written, and others after a change of mode', async () => {
    const [first, second] = [models(), models()];
    fs.utimesSync(join(second, 'run.sh'), 5, 5);
    const tree = await saveTree(port, first, scratch);
    expect(await saveTree(port, second, scratch)).toEqual(tree);
    fs.chmodSync(join(second, 'run.sh'), 0o644);
    expect((await saveTree(port, second, scratch)).manifest).not.toEqual(tree.manifest);
  });

  test('has a manifest of all in it but pipes', async () => {
    const folder = tempFolder({ 'm/file': 'abc' });
    fs.chmodSync(join(folder, 'm'), 0o700);
    fs.chmodSync(join(folder, 'm/file'), 0o640);
    fs.symlinkSync('m/file', join(folder, 'link'));
    execFileSync('mkfifo', [join(folder, 'pipe')]);
    const { manifest } = await saveTree(port, folder, scratch);
    expect(JSON.parse((await port.read(manifest)).toString()).entries).toEqual([
      { path: 'link', type: 'link', mode: 0o777, sha256: sha256('m/file') },
      { path: 'm', type: 'folder', mode: 0o700 },
      { path: 'm/file', type: 'file', mode: 0o640, sha256: sha256('abc') },
    ]);
  });

  test('may be empty, or hold only some paths', async () => {
    expect(contentsOf(await unpacked(context, await saveFolder(port, tempFolder(), scratch)))).toEqual({});
    const folder = tempFolder({ 'logs/a/1': '1', 'out/keep': '2', 'out/drop': '3' });
    const blob = await saveFolder(port, folder, scratch, ['logs/', './out/keep', 'logs/a', 'absent', 'out/keep/x']);
    expect(contentsOf(await unpacked(context, blob))).toEqual({ 'logs/a/1': '1', 'out/keep': '2' });
  });

  test('keeps files of any size around the edges of blocks and chunks', async () => {
    const sizes = [0, 1, 511, 512, 513, (1 << 20) - 512, 1 << 20, (3 << 20) + 1];
    const files = Object.fromEntries(sizes.map((size) => [`${size}`, randomBytes(size)]));
    const copy = await unpacked(context, await saveFolder(port, tempFolder(files), scratch));
    for (const [name, bytes] of Object.entries(files))
      expect(sha256(fs.readFileSync(join(copy, name)))).toBe(sha256(bytes));
  });

  test('compresses what compresses, before and after what does not', async () => {
    const text = Buffer.alloc(4 << 20, 'text ');
    const weights = randomBytes(4 << 20);
    const blob = await saveFolder(port, tempFolder({ a: text, b: weights, c: text }), scratch);
    expect(blob.size).toBeLessThan(6 << 20);
    const joined = execFileSync('tar', ['-xzOf', blobFile(blob)], { maxBuffer: 1 << 24 });
    expect(sha256(joined)).toBe(sha256(Buffer.concat([text, weights, text])));
    expect(await saveFolder(port, await unpacked(context, blob), scratch)).toEqual(blob);
  });

  test('keeps any name', async () => {
    const piece = fc.constantFrom('a', '0', '1'.repeat(30), ' ', '\n', '\\', '=', '-', '..', '*', 'é', '模', '😀');
    const name = fc.array(piece, { minLength: 1, maxLength: 8 }).map((pieces) => pieces.join(''));
    const path = fc.array(
      name.filter((text) => text !== '..'),
      { minLength: 1, maxLength: 3 },
    );
    const roundTrip = async (steps: string[], target: string) => {
      const folder = tempFolder({ [steps.join('/')]: 'text' });
      fs.symlinkSync(target, join(folder, 'link'));
      expect(contentsOf(await unpacked(context, await saveFolder(port, folder, scratch)))).toEqual(contentsOf(folder));
    };
    await fc.assert(fc.asyncProperty(path, name, roundTrip), {
      numRuns: 25,
      examples: [
        [['1'.repeat(120)], '2'.repeat(120)],
        [['a\né'.repeat(40)], '\né'],
      ],
    });
  });
});

describe('merging', () => {
  const tree = async (job: string, files: Record<string, string>) => ({
    job,
    ...(await saveTree(port, tempFolder(files), scratch)),
  });

  test('shares folders and identical files', async () => {
    const folder = join(tempFolder(), 'merged');
    const trees = [
      await tree('onnx', { 'qa/onnx': '1', LICENSE: 'L' }),
      await tree('trt', { 'qa/trt': '2', LICENSE: 'L' }),
    ];
    await mergeTrees(port, trees, folder);
    expect(contentsOf(folder)).toEqual({ 'qa/onnx': '1', 'qa/trt': '2', LICENSE: 'L' });
  });

  test.each([{ qa: '2' }, { 'qa/inner': '1' }])(
    'names both jobs of a clash with %j, and writes nothing',
    async (files) => {
      const folder = tempFolder();
      const merging = mergeTrees(port, [await tree('onnx', { qa: '1' }), await tree('trt', files)], folder);
      await expect(merging).rejects.toMatchObject({
        code: 'fixture-clash',
        message: expect.stringMatching(/onnx.*trt.*"qa"/),
      });
      expect(fs.readdirSync(folder)).toEqual([]);
    },
  );
});

describe('unpacking', () => {
  function tarOf(...entries: HeaderData[]) {
    const blocks = entries.map((fields) => {
      const block = Buffer.alloc(512);
      new Header({ type: 'File', size: 0, mode: 0o644, ...fields }).encode(block);
      return block;
    });
    return Readable.from([gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]))]);
  }
  const link = (path: string, linkpath: string): HeaderData => ({ type: 'SymbolicLink', path, linkpath });

  test.each<[string, (outside: string) => HeaderData[]]>([
    ['a path that climbs', () => [{ path: 'a/../../new' }]],
    ['an absolute path', (outside) => [{ path: join(outside, 'new') }]],
    ['a file under a link', () => [link('up', '..'), { path: 'up/new' }]],
    ['a folder that is a link', () => [link('up', '..'), { type: 'Directory', path: 'up/', mode: 0o777 }]],
    ['a link that replaces a folder', () => [{ path: 'a/b' }, link('a', '..'), { path: 'a/new' }]],
    ['a hard link to the outside', () => [{ type: 'Link', path: 'a', linkpath: '../kept' }]],
    ['a hard link through a link', () => [link('up', '..'), { type: 'Link', path: 'a', linkpath: 'up/kept' }]],
  ])('refuses %s', async (_, entries) => {
    const outside = tempFolder({ kept: 'kept' });
    await expect(unpackTar(tarOf(...entries(outside)), join(outside, 'in'))).rejects.toMatchObject({
      code: 'bad-archive',
    });
    expect([contentsOf(outside, 'in'), modeOf(outside)]).toEqual([{ kept: 'kept' }, 0o700]);
  });

  test('replaces a link rather than write through it, follows hard links, and drops setuid', async () => {
    const outside = tempFolder({ kept: 'kept' });
    const entries = [
      link('a', '../kept'),
      { path: 'a', mode: 0o4755 },
      { type: 'Link' as const, path: 'b', linkpath: './a' },
    ];
    await unpackTar(tarOf(...entries), join(outside, 'in'));
    expect(contentsOf(outside)).toEqual({ kept: 'kept', 'in/a': '', 'in/b': '' });
    expect(modeOf(outside, 'in/a')).toBe(0o755);
  });

  test('says that an archive is damaged', async () => {
    const damaged = { code: 'bad-archive', message: expect.stringContaining('damaged') };
    const cutShort = tarOf({ path: 'a', size: 5000 });
    for (const bytes of [
      cutShort,
      Readable.from([Buffer.from('<html>')]),
      Readable.from([gzipSync('x'.repeat(2000))]),
    ]) {
      await expect(unpackTar(bytes, tempFolder())).rejects.toMatchObject(damaged);
    }
    await expect(unpackZip(join(tempFolder({ zip: '<html>' }), 'zip'), tempFolder())).rejects.toMatchObject(damaged);
  });
});

describe('a blob', () => {
  test('is fetched only while it has its hash', async () => {
    const folder = tempFolder({ file: 'right' });
    const blob = await port.store(join(folder, 'file'));
    expect(blob).toEqual({ sha256: sha256('right'), size: 5 });
    await port.fetch(blob, join(folder, 'new/copy'));
    fs.rmSync(blobFile(blob));
    await expect(port.fetch(blob, join(folder, 'gone'))).rejects.toMatchObject({ code: 'missing-blob' });
    fs.writeFileSync(blobFile(blob), 'wrong');
    await expect(port.fetch(blob, join(folder, 'bad'))).rejects.toMatchObject({ code: 'damaged-blob' });
    expect(contentsOf(folder)).toEqual({ file: 'right', 'new/copy': 'right' });
  });

  test('that another archive has replaced is not restored in silence', async () => {
    const blob = await saveFolder(port, tempFolder({ model: 'right' }), scratch);
    fs.renameSync(blobFile(await saveFolder(port, tempFolder({ model: 'wrong' }), scratch)), blobFile(blob));
    await expect(restoreFolder(port, blob, tempFolder())).rejects.toMatchObject({ code: 'damaged-blob' });
  });
});
