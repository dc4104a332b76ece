import { parseJson, writeJson } from '../../lib/base/json';
import { fromPlain, toPlain } from '../../lib/base/values';

test.each([
  ['{"b":4.0,"10":4,"2":[],"__proto__":{}}', '{"b":4.0,"10":4,"2":[],"__proto__":{}}'],
  ['[18446744073709551617,-0,-0.0,1E-5,1e16,1e999,NaN]', '[18446744073709551617,0,-0.0,1e-05,1e+16,Infinity,NaN]'],
  ['{"a":1,"b":2,"a":3}', '{"a":3,"b":2}'],
  ['\r\n\t "\\u00e9\\ud800\\\\" ', '"é\\ud800\\\\"'],
])('%j is written back as %s', (text, written) => {
  expect(writeJson(parseJson(text))).toBe(written);
});

test.each([
  ['{"a":1,\n}', 'expected a key in double quotes but found "}" at line 2, column 1'],
  ['\ufeff{}', 'found a byte order mark'],
  ['', 'the text ends'],
  ['01', 'expected the end of the text'],
  ['"a\tb"', 'control character'],
  ['"a\\"', 'never closed'],
  ['['.repeat(101), 'nested more than 100 deep'],
])('%j is refused', (text, message) => {
  expect(() => parseJson(text)).toThrow(message);
});

test('nesting may reach the limit', () => {
  const text = '['.repeat(100) + ']'.repeat(100);
  expect(writeJson(parseJson(text))).toBe(text);
});

test('in plain data a whole number is an int, and __proto__ is a key like any other', () => {
  const plain = JSON.parse('{"__proto__":[4,0.5,1e21,null]}');
  expect(writeJson(fromPlain({ ...plain, gone: undefined }))).toBe('{"__proto__":[4,0.5,1e+21,null]}');
  expect(JSON.stringify(toPlain(fromPlain(plain)))).toBe(JSON.stringify(plain));
});

test('plain data that holds itself is refused', () => {
  const cycle: unknown[] = [];
  cycle.push(cycle);
  expect(() => fromPlain(cycle)).toThrow('nested more than 100 deep');
});
