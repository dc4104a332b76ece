import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  CodedError,
  codeOf,
  type Diagnostic,
  formatDiagnostic,
  hasErrors,
  InputError,
  messageOf,
  suggest,
} from '../../lib/base/errors';

test('the code is also the name, which is all that Lambda passes on', () => {
  expect(new CodedError('store', 'Broken.')).toMatchObject({ name: 'store', code: 'store', message: 'Broken.' });
  expect(new InputError('Fix it.')).toMatchObject({ name: 'bad-input', code: 'bad-input' });
});

test("codeOf reads Node's errors, and nothing from other values", async () => {
  expect(await readFile(join(__dirname, 'absent')).catch(codeOf)).toBe('ENOENT');
  expect([null, 'text', new Error('plain')].map(codeOf)).toEqual([undefined, undefined, undefined]);
});

test('messageOf always has something to say', () => {
  const refused = Object.assign(new AggregateError([]), { code: 'ECONNREFUSED' });
  expect([new Error('Why.'), 'text', refused, new Error()].map(messageOf)).toEqual([
    'Why.',
    'text',
    'ECONNREFUSED',
    'unknown error',
  ]);
});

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
