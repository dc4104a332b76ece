import { remembered } from '../../base/collections';

/** CPython refuses to convert an integer with more digits than this to or from text. */
export const MAX_INT_DIGITS = 4300;

// Without a repeated group, which would exhaust the stack on a long number; `misplacesUnderscore` does the rest.
const DIGITS = String.raw`\d[\d_]*`;
const INT = new RegExp(`^[+-]?${DIGITS}$`);
const DECIMAL = new RegExp(String.raw`^[+-]?(?:${DIGITS}(?:\.(?:${DIGITS})?)?|\.${DIGITS})(?:e[+-]?${DIGITS})?$`, 'i');
const NON_FINITE = /^([+-]?)(?:(inf|infinity)|nan)$/i;
const SPACE = /[\t-\r \u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]/;
const DECIMAL_DIGIT = /\p{Nd}/u;
const digitValues = new Map<string, string>();

/** Python's `int(text)` for ASCII digits, or undefined where that raises. */
export function parsePythonInt(text: string): bigint | undefined {
  const number = strip(text);
  if (!INT.test(number) || misplacesUnderscore(number)) return undefined;
  const plain = number.replaceAll('_', '');
  return plain.replace(/^[+-]/, '').length > MAX_INT_DIGITS ? undefined : BigInt(plain);
}

/** Python's `float(text)` for ASCII digits, or undefined where that raises. */
export function parsePythonFloat(text: string): number | undefined {
  const number = strip(text);
  const word = NON_FINITE.exec(number);
  if (word) return word[2] ? Number(`${word[1]}Infinity`) : Number.NaN;
  return DECIMAL.test(number) && !misplacesUnderscore(number) ? Number(number.replaceAll('_', '')) : undefined;
}

/** Rewrites the digits of other scripts, which Python also reads. Unicode lays each set out as a run from zero. */
export function asciiDigits(text: string): string {
  return text.replace(/(?![0-9])\p{Nd}/gu, (digit) => remembered(digitValues, digit, () => digitValue(digit)));
}

function digitValue(digit: string): string {
  const point = digit.codePointAt(0) ?? 0;
  let below = 0;
  while (DECIMAL_DIGIT.test(String.fromCodePoint(point - below - 1))) below++;
  return String(below % 10);
}

function misplacesUnderscore(number: string): boolean {
  return /_(?!\d)/.test(number);
}

/** Not `trim()`, which also removes U+FEFF and leaves U+0085. */
function strip(text: string): string {
  let [start, end] = [0, text.length];
  while (start < end && SPACE.test(text.charAt(start))) start++;
  while (start < end && SPACE.test(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}
