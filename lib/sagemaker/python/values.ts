import { remembered } from '../../base/collections';
import { floatText, kindOf, type Value, type ValueMap } from '../../base/values';

/** What a stored result decodes to. Containers are shared, so one may hold itself. */
export type PythonObject = Value | PythonObject[] | Tuple | Dict | Opaque;

export class Tuple {
  constructor(readonly items: readonly PythonObject[]) {}
}

/** Keys may be anything, so they are neither hashed nor compared here. */
export class Dict {
  readonly pairs: (readonly [key: PythonObject, value: PythonObject])[] = [];
}

/** An object that only running code could rebuild. It does no harm until it is indexed or written. */
export class Opaque {
  constructor(readonly description: string) {}
}

export function describeObject(object: PythonObject): string {
  if (object instanceof Opaque) return object.description;
  if (object instanceof Tuple) return 'a tuple';
  if (object instanceof Dict || object instanceof Map) return 'a dict';
  return Array.isArray(object) ? 'a list' : kindOf(object);
}

const ESCAPES = new Map([
  ['\\', '\\\\'],
  ['\t', '\\t'],
  ['\n', '\\n'],
  ['\r', '\\r'],
]);

/** Python's `repr`. */
export function repr(value: Value): string {
  if (value === null) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (typeof value === 'bigint') return String(value);
  if (typeof value === 'string') return reprString(value);
  if (typeof value === 'number') {
    if (Number.isFinite(value)) return floatText(value);
    return Number.isNaN(value) ? 'nan' : `${value < 0 ? '-' : ''}inf`;
  }
  if (Array.isArray(value)) return `[${value.map(repr).join(', ')}]`;
  return `{${Array.from(value, ([key, member]) => `${reprString(key)}: ${repr(member)}`).join(', ')}}`;
}

/** Python's `str`. */
export function str(value: Value): string {
  return typeof value === 'string' ? value : repr(value);
}

/** Python's `json.dumps(value, separators=(",", ":"), sort_keys=True)`. */
export function compactJson(value: Value): string {
  if (Array.isArray(value)) return `[${value.map(compactJson).join(',')}]`;
  if (value instanceof Map) {
    const members = sortedEntries(value).map(([key, member]) => `${compactJson(key)}:${compactJson(member)}`);
    return `{${members.join(',')}}`;
  }
  if (typeof value === 'string') return JSON.stringify(value).replace(/[^ -~]/g, unicodeEscape);
  return typeof value === 'number' && Number.isFinite(value) ? floatText(value) : String(value);
}

/** One UTF-16 unit as `\uhhhh`. */
export function unicodeEscape(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

export function isTruthy(value: Value): boolean {
  if (Array.isArray(value)) return value.length > 0;
  if (value instanceof Map) return value.size > 0;
  return Boolean(value) || Number.isNaN(value);
}

/** In the order of Python's `sorted`, which compares code points where JavaScript compares UTF-16 units. */
export function sortedEntries(map: ValueMap): [string, Value][] {
  return [...map].sort(([left], [right]) => {
    let at = 0;
    while (at < left.length && left.codePointAt(at) === right.codePointAt(at)) at++;
    return (left.codePointAt(at) ?? -1) - (right.codePointAt(at) ?? -1);
  });
}

function reprString(text: string): string {
  const quote = text.includes("'") && !text.includes('"') ? '"' : "'";
  const escaped = text.replace(/(?! )[\\'\p{C}\p{Z}]/gu, (character) => {
    if (character === "'") return quote === "'" ? "\\'" : character;
    return ESCAPES.get(character) ?? hexEscape(character.codePointAt(0) ?? 0);
  });
  return quote + escaped + quote;
}

function hexEscape(point: number): string {
  const hex = point.toString(16);
  if (point < 0x100) return `\\x${hex.padStart(2, '0')}`;
  return point < 0x10000 ? `\\u${hex.padStart(4, '0')}` : `\\U${hex.padStart(8, '0')}`;
}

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
