import { eachTag, parseLinuxTag, parsePythonTag, splitRequirement } from '../../lib/wheels/names';

test.each([
  ['cp311', { interpreter: 'cp', major: 3, minor: 11, flags: '' }],
  ['cp313t', { interpreter: 'cp', major: 3, minor: 13, flags: 't' }],
  ['py30', { interpreter: 'py', major: 3, minor: 0, flags: '' }],
  ['py3', { interpreter: 'py', major: 3, flags: '' }],
  ['none', undefined],
])('reads the Python of %s', (tag, python) => {
  expect(parsePythonTag(tag)).toEqual(python);
});

test.each([
  ['manylinux2014_x86_64', { machine: 'x86_64', isMusl: false, glibc: 17 }],
  ['manylinux_2_28_aarch64', { machine: 'aarch64', isMusl: false, glibc: 28 }],
  ['musllinux_1_2_x86_64', { machine: 'x86_64', isMusl: true }],
  ['linux_armv6l', { machine: 'armv6l', isMusl: false }],
  ['macosx_11_0_arm64', undefined],
])('reads the platform %s', (tag, platform) => {
  expect(parseLinuxTag(tag)).toEqual(platform);
});

test('a tag stands for every combination of its parts', () => {
  expect(eachTag('py2.PY3-none-any')).toEqual(['py2-none-any', 'py3-none-any']);
});

test('parts a requirement after its name', () => {
  expect(splitRequirement(' My_Lib[fast]>=2')).toEqual({ name: 'My_Lib', project: 'my-lib', rest: '[fast]>=2' });
});
