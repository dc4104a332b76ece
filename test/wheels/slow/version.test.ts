import fc from 'fast-check';
import { normalizeProject, parseWheelFilename } from '../../../lib/wheels/names';
import { compareVersions, formatVersion, isPrerelease, parseVersion } from '../../../lib/wheels/version';
import { pythonTool } from '../../support/paths';
import { mustRun } from '../../support/programs';

test('versions sort as PEP 440 says', () => {
  const ordered = `0.9 0.10 1.0.dev1 1.0a1.dev1 1.0a1 1.0b20260101 1.0rc1 1.0 1.0+12e4 1.0+cpu 1.0+cu121 1.0+cu92 1.0+9
    1.0+10 1.0+9007199254740992 1.0+9007199254740993 1.0.post1.dev1 1.0.post1 1.1.dev20260101 1!0.1`.split(/\s+/);
  expect(ordered.toReversed().sort(compareVersions)).toEqual(ordered);
  expect([compareVersions('1.0', '1.0.0'), compareVersions('v1.0-RC1', '1.0rc1')]).toEqual([0, 0]);
});

test("normal forms, order and pre-releases agree with pip's", async () => {
  const spelling = fc.stringMatching(
    /^v?([01]!)?[01](\.0?[01]){0,2}([-_.]?(a|alpha|B|c|rc|pre|preview)\.?[01]?)?(-1|\.?(post|rev|r)[01]?)?([-.]?dev[01]?)?(\+[01ae]{1,3}([-_.][01a])?)?$/,
  );
  const versions = fc.sample(spelling, 1500);
  const script = `
import json, sys
from pip._vendor.packaging.version import Version
print(json.dumps([[text, str(Version(text)), Version(text).is_prerelease] for text in sorted(json.load(sys.stdin), key=Version)]))`;
  const pip = JSON.parse(await mustRun(pythonTool('python'), ['-c', script], { input: JSON.stringify(versions) }));
  const ours = versions
    .sort(compareVersions)
    .map((text) => [text, formatVersion(parseVersion(text)), isPrerelease(text)]);
  expect(ours).toEqual(pip);
});

test.each(['', 'latest', '1..0', '1.0+', '1.0+é'])('%j is not a version', (text) => {
  expect(() => isPrerelease(text)).toThrow('is not a Python version');
});

test('project names are normalised as PEP 503 says', () => {
  expect(normalizeProject('My__Pkg.-x')).toBe('my-pkg-x');
});

test.each([
  ['demo-1.0+cu121-py3-none-any.whl', { project: 'demo', version: '1.0+cu121', build: undefined }],
  ['Zope.Thing_x-1.0RC1-2b-py2.py3-none-any.whl', { project: 'zope-thing-x', version: '1.0rc1', build: '2b' }],
  [
    'a-1!2.0_3-cp312-abi3-manylinux_2_28_x86_64.whl',
    { version: '1!2.0.post3', tag: 'cp312-abi3-manylinux_2_28_x86_64' },
  ],
])('reads the name %s', (filename, parts) => {
  expect(parseWheelFilename(filename)).toMatchObject(parts);
});

test.each([
  'demo-1.0.tar.gz',
  'demo-1.0-py3-none.whl',
  'demo-1.0-x-py3-none-any.whl',
  'demo-latest-py3-none-any.whl',
  'demo-1.0-py3-none-any (1).whl',
  'demo-1.0%2Bcu121-py3-none-any.whl',
  'demo-1.0-py3-none-any.WHL',
  '../demo-1.0-py3-none-any.whl',
  'démo-1.0-py3-none-any.whl',
])('refuses the name %s', (filename) => {
  expect(() => parseWheelFilename(filename)).toThrow(`"${filename}" is not a wheel's name`);
});
