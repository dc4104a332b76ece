import { InputError } from './errors';
import { MAX_QUOTED, quote } from './text';

/**
 * A JSON or YAML value with nothing lost, as Python would hold it: an int is a `bigint`, a float is a `number`
 * (so `4.0` stays a float), and an object is a `Map`, which keeps its order and treats `__proto__` as any other key.
 */
export type Value = null | boolean | string | bigint | number | Value[] | ValueMap;
export type ValueMap = Map<string, Value>;

/** The nesting that any value a user gives us may reach. */
export const MAX_DEPTH = 100;

/** A finite float as Python writes it: `4.0`, `0.0001`, `1e-05`, `1e+16`. */
export function floatText(float: number): string {
  if (float === 0) return Object.is(float, -0) ? '-0.0' : '0.0';
  const size = Math.abs(float);
  if (size >= 1e-4 && size < 1e16) return Number.isInteger(float) ? `${float}.0` : String(float);
  return float.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
}

/** Plain JavaScript data as a `Value`. A whole number is an int, and a member that is undefined is left out. */
export function fromPlain(plain: unknown, maxDepth = MAX_DEPTH): Value {
  const convert = (item: unknown, depth: number): Value => {
    if (item === null || item === undefined) return null;
    if (typeof item === 'string' || typeof item === 'boolean' || typeof item === 'bigint') return item;
    // From 1e21 on, JSON.stringify writes an exponent, which makes a float.
    if (typeof item === 'number') return Number.isInteger(item) && Math.abs(item) < 1e21 ? BigInt(String(item)) : item;
    if (typeof item !== 'object') throw new InputError(`a ${typeof item} cannot be written as JSON`, 'bad-value');
    if (depth >= maxDepth) throw new InputError(`values are nested more than ${maxDepth} deep`, 'bad-value');
    if (Array.isArray(item)) return Array.from(item, (member) => convert(member, depth + 1));
    const members = item instanceof Map ? [...item] : Object.entries(item);
    return new Map(
      members
        .filter(([, member]) => member !== undefined)
        .map(([key, member]) => [`${key}`, convert(member, depth + 1)]),
    );
  };
  return convert(plain, 0);
}

/** A `Value` as `JSON.parse` would have given it: ints become numbers, and maps objects. */
export function toPlain(value: Value): unknown {
  if (Array.isArray(value)) return value.map(toPlain);
  if (value instanceof Map) return Object.fromEntries(Array.from(value, ([key, member]) => [key, toPlain(member)]));
  return typeof value === 'bigint' ? Number(value) : value;
}

/** The path of a member: `kwargs.cfg`, or `kwargs["a b"]` where a dot would mislead. */
export function memberPath(parent: string, key: string): string {
  return key.length <= MAX_QUOTED && /^[A-Za-z_][\w-]*$/.test(key) ? `${parent}.${key}` : `${parent}[${quote(key)}]`;
}

/** What a value is, for "must be a list, not ...". */
export function kindOf(value: Value | undefined): string {
  if (value === undefined) return 'absent';
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'a list';
  if (value instanceof Map) return 'an object';
  if (typeof value === 'bigint') return 'an integer';
  return typeof value === 'number' ? 'a float' : `a ${typeof value}`;
}
