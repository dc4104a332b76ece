import { globMatcher, keptBy, matchesWildcard, selectPaths, wildcardRegex } from '../../lib/base/globs';

const PATHS = ['.config', 'setup.py', 'src/a.py', 'src/deep/b.cu'];

test('a star stays inside one folder in a glob, and crosses folders as a wildcard', () => {
  expect(PATHS.filter(globMatcher(['*', '']))).toEqual(['.config', 'setup.py']);
  expect(PATHS.filter((path) => matchesWildcard('*.py', path))).toEqual(['setup.py', 'src/a.py']);
});

test('globs that only drop keep the rest of a source, and no artifact', () => {
  expect(selectPaths(PATHS, ['!./src/'], String)).toEqual(['.config', 'setup.py']);
  expect(selectPaths([], ['!src'], String)).toEqual([]);
  expect(keptBy(PATHS, ['!src'], String, () => {})).toEqual([]);
});

test.each([
  ['unit[tag=25.*]', 'unit[tag=25.01/a]', true],
  ['unit[tag=25.*]', 'unit[tag=2501]', false],
  ['v?.(x)', 'v1.(x)', true],
  ['main', 'main-old', false],
])('the wildcard %s and its regular expression agree on %s', (pattern, text, matches) => {
  expect([matchesWildcard(pattern, text), new RegExp(wildcardRegex(pattern)).test(text)]).toEqual([matches, matches]);
});
