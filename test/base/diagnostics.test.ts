import { type Diagnostic, formatDiagnostic, hasErrors, suggest } from '../../lib/base/errors';

const warning: Diagnostic = { severity: 'warning', code: 'c', path: '$.a', message: 'Look.' };

test('warnings alone are not errors', () => {
  expect([hasErrors([warning]), hasErrors([warning, { ...warning, severity: 'error' }])]).toEqual([false, true]);
});

test('a diagnostic starts with its file and, if known, its line', () => {
  expect(formatDiagnostic('p.yaml', warning)).toBe('p.yaml: warning: $.a: Look.');
  expect(formatDiagnostic('p.yaml', { ...warning, line: 3 })).toBe('p.yaml:3: warning: $.a: Look.');
});

test.each([
  ['comand', ['image', 'command'], 'Did you mean "command"?'],
  ['EXTRASOURCES', ['extraSources', 'source'], 'Did you mean "extraSources"?'],
  ['banana', ['image', 'command'], 'Choose from: image, command.'],
  ['x', [], 'There are none.'],
])('suggests for %s', (given, choices, sentence) => {
  expect(suggest(given, choices)).toBe(sentence);
});

test('a long list of choices is cut', () => {
  const choices = Array.from({ length: 100 }, (_, index) => `job${index}`);
  expect(suggest('something else', choices)).toMatch(/ job29, \.\.\.$/);
});
