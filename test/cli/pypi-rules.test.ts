import { join } from 'node:path';
import { objectionsToFile } from '../../lib/cli/upload/objections';
import { pythonTool, tempFolder } from '../support/paths';
import { mustRun } from '../support/programs';
import { makeWheel, wheelFiles, writeZip } from '../support/wheels';

const INFO = 'demo-1.dist-info';
const faultsOf = async (path: string, toPypi = false) =>
  (await objectionsToFile(path, 'demo.whl', toPypi)).map(({ message }) => message);
const expected = (fault?: string) => (fault ? [expect.stringContaining(fault)] : []);

function wheelWith(version: string, lines: string, files: Record<string, string> = {}) {
  const METADATA = `Metadata-Version: ${version}\r\nName: demo\r\nVersion: 1\r\n${lines}`;
  return makeWheel({ name: 'demo', version: '1', files: { 'demo.py': '', [`${INFO}/METADATA`]: METADATA, ...files } });
}

test.each<[string | undefined, ...Parameters<typeof wheelWith>]>([
  [undefined, '2.4', 'License-Expression: MIT\nLicense-File: a/LICENSE\n', { [`${INFO}/licenses/a/LICENSE`]: '' }],
  [undefined, '2.1', `Summary: ${'é'.repeat(512)}\n\nLicense-File: said in the description\n`],
  [
    undefined,
    '2.1',
    '',
    { [`${INFO}/entry_points.txt`]: '[console_scripts]\r\nmy-tool = a:b\r\n[other]\r\na b = a:b' },
  ],
  [`has no ${INFO}/licenses/LICENSE`, '2.4', 'License-File: LICENSE\n', { [`${INFO}/LICENSE`]: '' }],
  ['Metadata-Version "2.0"', '2.0', ''],
  ['has a Dynamic', '2.1', 'Dynamic: summary\n'],
  ['Summary of over 512', '2.1', `Summary: ${'a'.repeat(513)}\n`],
  ['URL label', '2.1', `Project-URL: ${'a'.repeat(33)}, https://example.com\n`],
  ['both a License and', '2.4', 'License: MIT\nLicense-Expression: MIT\n'],
  ['script named "my tool"', '2.1', '', { [`${INFO}/entry_points.txt`]: '[console_scripts]\nmy tool = demo:main\n' }],
])('finds the fault %j in metadata %s', async (fault, ...wheel) => {
  expect(await faultsOf(await wheelWith(...wheel))).toEqual(expected(fault));
});

test('a license file as setuptools before 77 writes it is refused for PyPI itself, and for no other index', async () => {
  const path = await wheelWith('2.1', 'License-File: LICENSE\n', { [`${INFO}/LICENSE`]: '' });
  expect([await faultsOf(path), await faultsOf(path, true)]).toEqual([[], expected('setuptools 77')]);
});

test('a ZIP64 archive passes, and a folder with another spelling than the sent name does not', async () => {
  const write = (name: string) =>
    writeZip(join(tempFolder(), 'my_core-1-py3-none-any.whl'), wheelFiles({ name, version: '1' }), { zip64: true });
  expect(await faultsOf(await write('my_core'))).toEqual([]);
  expect(await faultsOf(await write('My_Core'))).toEqual(expected('PyPI looks for my_core-1.dist-info'));
});

const REPACK = `
import sys, zipfile
old, new, how = sys.argv[1:]
class Pipe:
    def __init__(self, file): self.write, self.flush = file.write, file.flush
with open(new, "wb") as file, zipfile.ZipFile(old) as source:
    if how == "prefix": file.write(b"#!/bin/sh\\n" * 9)
    with zipfile.ZipFile(Pipe(file) if how == "stream" else file, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            info = zipfile.ZipInfo(name)
            if how == "comment": info.comment = b"note"
            target.writestr(info, source.read(name))
        if how == "zeros": target.writestr("zeros", bytes(65 << 20))
`;

test.each([
  ['plain', undefined],
  ['stream', 'data descriptors'],
  ['prefix', 'stray bytes'],
  ['comment', 'a comment'],
  ['zeros', '50 times its size'],
])('an archive that Python writes as "%s" has the fault %j', async (how, fault) => {
  const path = join(tempFolder(), 'demo-1-py3-none-any.whl');
  await mustRun(pythonTool('python'), ['-c', REPACK, await wheelWith('2.1', ''), path, how]);
  expect(await faultsOf(path)).toEqual(expected(fault));
});
