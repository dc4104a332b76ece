import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { CodedError, codeOf, InputError, messageOf } from '../../lib/base/errors';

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
