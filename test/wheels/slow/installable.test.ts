// What the audit says of pip and uv is put to pip and uv.
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import fc from 'fast-check';
import { inspectWheel } from '../../../lib/wheels/audit';
import { mixedRequirements, parseRequirement } from '../../../lib/wheels/requirements';
import { requirementLines } from '../../support/fuzz-targets';
import { install, toolEnvironment } from '../../support/installers';
import { pythonTool, tempFolder } from '../../support/paths';
import { mustRun, run } from '../../support/programs';
import { serve } from '../../support/servers';
import { makeWheel, type WheelOptions, wheelFiles, writeZip } from '../../support/wheels';
import { matching, told } from '../support';

const demo = (options: Partial<WheelOptions> = {}) => makeWheel({ name: 'demo', version: '1.0', ...options });
const METADATA = 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n';
const scripts = (line: string) => ({ 'demo-1.0.dist-info/entry_points.txt': `[console_scripts]\r\n${line}\r\n` });

/** uv reads the headers before the files only when it downloads. */
async function uvInstalls(wheel: string) {
  const { url } = await serve((_, response) => response.end(readFileSync(wheel)));
  return (await install('uv', ['--no-deps', `${url}/${basename(wheel)}`])).code === 0;
}

async function pipInstalls(wheel: string) {
  const pip = join(await toolEnvironment('pip==26.3.1'), 'python');
  const flags = ['--isolated', '--disable-pip-version-check', '--no-index', '--no-compile', '--target', tempFolder()];
  return (await run(pip, ['-m', 'pip', 'install', ...flags, wheel])).code === 0;
}

test.each<[Partial<WheelOptions>, RegExp]>([
  [{ requires: ['six>=1.0numpy>=2; extra == "a"'] }, /^error bad-metadata: .*"six>=1.0numpy>=2;/],
  [
    { files: { 'demo-1.0.dist-info/METADATA': Buffer.from(`${METADATA}\nJörg\n`, 'latin1') } },
    /^error bad-metadata: METADATA is not UTF-8/,
  ],
  [{ files: { 'demo-1.0.data/lib/a.so': '' } }, /^error bad-data-folder: .*demo-1.0.data\/lib\/a.so/],
  [{ files: scripts('demo = demo') }, /^error bad-metadata: .*"demo = demo"/],
])('pip refuses what the audit refuses: %j', async (options, finding) => {
  const wheel = await demo(options);
  expect(told((await inspectWheel(wheel)).audit)).toEqual(matching([finding]));
  expect(await pipInstalls(wheel)).toBe(false);
});

test('a version with an underscore for its hyphen is refused', async () => {
  const files = wheelFiles({ name: 'demo', version: '1.0-1' });
  const wheel = await writeZip(join(tempFolder(), 'demo-1.0_1-py3-none-any.whl'), files);
  expect(told((await inspectWheel(wheel)).audit)).toEqual(matching([/^error bad-metadata: .*"1.0_1".* 1.0.post1/]));
  expect([await pipInstalls(wheel), await uvInstalls(wheel)]).toEqual([false, false]);
});

test('a RECORD with blank lines, as the csv module writes it on Windows, is refused', async () => {
  const [files, record] = [wheelFiles({ name: 'demo', version: '1.0' }), 'demo-1.0.dist-info/RECORD'];
  const changed = { ...files, [record]: String(files[record]).replaceAll('\n', '\r\r\n') };
  const wheel = await writeZip(join(tempFolder(), 'demo-1.0-py3-none-any.whl'), changed);
  expect(told((await inspectWheel(wheel)).audit)).toEqual(matching([/^error bad-metadata: RECORD has a blank line/]));
  expect(await pipInstalls(wheel)).toBe(false);
});

test('both install a wheel that gets only warnings, or none', async () => {
  const files = wheelFiles({
    name: 'demo',
    version: '1.0',
    tag: 'cp36-cp36m-linux_x86_64',
    requires: ['six (>=1.0,) ; extra == "a"'],
    files: { ...scripts('demo = demo.cli:main [a]'), 'demo-1.0.data/data/a': '', 'demo/a.data': '' },
  });
  const changed = { ...files, 'demo/a.data': 'changed', 'unlisted.py': '' };
  const wheel = await writeZip(join(tempFolder(), 'demo-1.0-py3-none-any.whl'), changed);
  expect(told((await inspectWheel(wheel)).audit)).toEqual(matching([/^warning wrong-record/, /^warning tag-mismatch/]));
  expect([await pipInstalls(wheel), await uvInstalls(wheel)]).toEqual([true, true]);
});

test('refuses a folder among the scripts, which only uv refuses', async () => {
  const wheel = await demo({ files: { 'demo-1.0.data/scripts/__pycache__/a.pyc': '' } });
  expect(told((await inspectWheel(wheel)).audit)).toEqual(matching([/^error bad-data-folder: uv/]));
  expect(await uvInstalls(wheel)).toBe(false);
});

/** Packs a wheel anew with Python's zipfile. `first` is code that prepares `info`, the header of the first file. */
const REPACK = `
import io, struct, sys, zipfile
path, first, mode = sys.argv[1:]
source = zipfile.ZipFile(io.BytesIO(open(path, "rb").read()))
class Pipe(io.FileIO):
    def seek(self, *args): raise OSError
with zipfile.ZipFile((Pipe if "pipe" in mode else io.FileIO)(path, "w"), "w") as target:
    for nth, info in enumerate(source.infolist()):
        body, info.extra = source.read(info), b""
        if nth == 0: exec(first)
        with target.open(info, "w", force_zip64="zip64" in mode) as file: file.write(body)
        info.extra = b""
`;
const zip64Field = (format: string, values: string) =>
  `info.extra = struct.pack("<HH${format}", 1, ${8 * format.length}, ${values})`;
const setting = (offset: number, value: number) => (bytes: Buffer) => bytes.writeUInt32LE(value, offset);

test.each<[string, { first?: string; mode?: string; patch?: (bytes: Buffer) => void }, string?]>([
  ['plain headers', {}],
  ['ZIP64 headers', { mode: 'zip64' }],
  ['sizes that follow the files', { mode: 'pipe' }],
  ['ZIP64 sizes that follow the files', { mode: 'pipe zip64' }],
  ['a ZIP64 field with an offset', { first: zip64Field('Q', '5') }, 'has a stray ZIP64 field'],
  ['a ZIP64 field with other sizes', { first: zip64Field('QQ', '1, 2') }, 'has a stray ZIP64 field'],
  ['a CRC of 0', { patch: setting(14, 0) }, 'gives a wrong CRC'],
  [
    'a wrong CRC after the file',
    { mode: 'pipe', patch: (bytes) => setting(bytes.indexOf('PK\x07\x08') + 4, 1)(bytes) },
    'gives a wrong CRC',
  ],
  ['a size of 0', { patch: setting(22, 0) }, 'gives a wrong size'],
  ['another method', { patch: (bytes) => bytes.writeUInt16LE(0, 8) }, 'names another compression method'],
])('agrees with uv on %s', async (_, { first = '', mode = '', patch }, problem = undefined) => {
  const wheel = await demo();
  await mustRun(pythonTool('python'), ['-c', REPACK, wheel, first, mode]);
  const bytes = readFileSync(wheel);
  patch?.(bytes);
  writeFileSync(wheel, bytes);
  const findings = problem ? [new RegExp(`^error zip-headers: .*demo/__init__.py ${problem}`)] : [];
  expect(told((await inspectWheel(wheel)).audit)).toEqual(matching(findings));
  expect(await uvInstalls(wheel)).toBe(!problem);
});

test("refuses the requirements that pip's parser refuses", async () => {
  const lines = fc.sample(requirementLines, { numRuns: 3000, seed: 1 }).filter((line) => /^[ -~]*$/.test(line));
  const script = `
import json, sys
from packaging.requirements import Requirement
def parses(line):
    try: return bool(Requirement(line))
    except Exception: return False
print(json.dumps([parses(line) for line in json.load(sys.stdin)]))`;
  const parses: boolean[] = JSON.parse(
    await mustRun(pythonTool('python'), ['-c', script], { input: JSON.stringify(lines) }),
  );
  expect(parses.filter(Boolean).length).toBeGreaterThan(300);
  const differing = lines.flatMap((line, nth) =>
    parses[nth] === Boolean(parseRequirement(line)) ? [] : `${parses[nth]}: ${line}`,
  );
  expect(differing).toEqual([]);
});

test("notices when a version's files differ in their requirements, and not in how they spell them", async () => {
  const infoOf = async (requires: string[], options = {}) =>
    (await inspectWheel(await demo({ requires, ...options }))).info;
  const first = await infoOf(['a_b>=1,<2', 'c; os_name == "posix"']);
  const same = await infoOf(["c ; os_name=='posix'", 'A-B (<2, >=1)'], { tag: 'py2-none-any' });
  const other = await infoOf(['a_b>=1,<2'], { tag: 'py3-none-win_amd64' });
  const harmless = [
    same,
    await infoOf([]),
    await infoOf([], { version: '1.1' }),
    { ...other, requiresDigest: undefined },
  ];
  expect(mixedRequirements(first, harmless)).toBeUndefined();
  expect(mixedRequirements(first, [same, other])).toContain(`${first.filename} and ${other.filename} differ`);
});
