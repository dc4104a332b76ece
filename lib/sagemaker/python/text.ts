import { floatText, type Value, type ValueMap } from '../../base/values';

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
