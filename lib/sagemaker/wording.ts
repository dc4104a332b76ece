import { MAX_QUOTED, quote } from '../base/quote';
import type { Value } from '../base/values';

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
