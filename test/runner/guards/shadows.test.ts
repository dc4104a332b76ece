import { readdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { nothingRemoved, removeShadows } from '../../../lib/runner/guards/shadows';
import { readNeededWheel } from '../../../lib/runner/job/needed-wheels';
import { JobLog } from '../../../lib/runner/log';
import { walk } from '../../../lib/system/walk';
import { inspectWheel } from '../../../lib/wheels/audit';
import { tempFolder } from '../../support/paths';
import { makeWheel } from '../../support/wheels';

const empty = (paths: string) => Object.fromEntries(paths.split(' ').map((path) => [path, '']));

async function removeFrom(source: string, inWheel: string, project = source) {
  const path = await makeWheel({ name: 'demo', version: '1', files: empty(inWheel) });
  const wheel = await readNeededWheel({ ...(await inspectWheel(path)).info, job: 'demo' }, dirname(path));
  const log = new JobLog(join(tempFolder(), 'log'));
  removeShadows(source, [wheel], log, nothingRemoved(), project);
  return log;
}

test('nothing is removed through a link that leaves the source', async () => {
  const [source, outside] = [tempFolder(), tempFolder(empty('demo/__init__.py'))];
  symlinkSync(outside, join(source, 'acme'));
  symlinkSync(join(outside, 'demo'), join(source, 'demo'));
  await removeFrom(source, 'acme/demo/__init__.py demo/__init__.py');
  expect([readdirSync(source), readdirSync(join(outside, 'demo'))]).toEqual([['acme'], ['__init__.py']]);
});

test.each([
  ['a flat layout', 'demo/__init__.py', 'demo/__init__.py demo/fast.py demo.egg-info/PKG-INFO', 'demos/a.py setup.py'],
  ['a src layout', 'demo/__init__.py', 'src/demo/__init__.py src/Demo.egg-info/PKG-INFO', 'src/other.egg-info/a'],
  ['single modules', 'demo.py _demo.cpython-311-x86_64-linux-gnu.so', 'demo.py _demo.so', 'demo.txt demo/data.csv'],
  ['a package with no __init__.py', 'demo/core.py', 'demo/core.py demo/fast.py', 'demo/test_core.py'],
  ['a namespace', 'acme/demo/__init__.py', 'acme/demo/__init__.py', 'acme/other/__init__.py'],
  [
    'a project in a subfolder',
    'demo/__init__.py demo/a.py',
    'py/src/demo/__init__.py py/src/demo/a.py',
    'examples/demo/__init__.py',
  ],
  [
    'tests that mirror the package',
    'demo/__init__.py',
    'demo/__init__.py',
    'tests/demo/__init__.py tests/demo/test_a.py',
  ],
  ['a wheel that ships the tests', 'demo.py tests/__init__.py', 'demo.py', 'tests/__init__.py tests/helper.py'],
  ['a wheel with a platlib folder', 'demo-1.data/platlib/demo/__init__.py', 'demo/__init__.py', 'README.md'],
  [
    'tests inside the package',
    'demo/__init__.py',
    'demo/core.py demo/other/__init__.py',
    'demo/__init__.py demo/data.csv demo/io/__init__.py demo/io/tests/helper.py',
  ],
])('%s', async (_, inWheel, removed, kept) => {
  const source = tempFolder(empty(`${removed} ${kept}`));
  const log = await removeFrom(source, inWheel);
  const left = walk(source).filter(({ type }) => type === 'file');
  expect(left.map(({ path }) => path).sort()).toEqual(kept.split(' ').sort());
  expect(log.tail()).toMatch(/^Removed \S*demo.* since it would shadow the wheel/);
});

test("a job's subdirectory is cleared like the top of its source, however deep it lies", async () => {
  const source = tempFolder(empty('a/b/c/src/demo/__init__.py a/b/c/src/other.py'));
  await removeFrom(source, 'demo/__init__.py demo/x.py demo/y.py', join(source, 'a/b/c'));
  expect(readdirSync(join(source, 'a/b/c/src'))).toEqual(['other.py']);
});
