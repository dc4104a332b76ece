import { writeJson } from '../base/json';
import type { Value } from '../base/values';
import type { Scalar } from './tree';

const SPELLED = Symbol('spelled');

/** A scalar as it is kept in a description: without its line, and marked for `writeDescription`. */
export function spelled({ value, written }: Scalar): Scalar {
  return Object.assign({ kind: 'scalar', value, written } as const, { [SPELLED]: true });
}

/**
 * Whether a number or a boolean would be written back as its author wrote it. `32`, `0.1`, `1e-5` and `true` would.
 * `3.10`, `007` and `True` would not, and so are kept as text.
 */
export function exactNumeral({ value, written }: Scalar): boolean {
  if (typeof value !== 'number') return typeof value !== 'string' && written === String(value);
  return Number.isFinite(value) && (written === writeJson(value) || /^-?\d(\.\d+)?e-\d+$/.test(written));
}

/** A description, or a part of one, as JSON that reads back as the same. */
export function writeDescription(part: unknown): string {
  if (Array.isArray(part)) return `[${part.map(writeDescription).join(',')}]`;
  if (typeof part !== 'object' || part === null || part instanceof Map) return writeJson(part as Value);
  if (isScalar(part)) return exactNumeral(part) ? part.written : JSON.stringify(part.written);
  const members = Object.entries(part).map(([key, member]) => `${JSON.stringify(key)}:${writeDescription(member)}`);
  return `{${members.join(',')}}`;
}

/** A mapping of the description may have the key `kind`, but never a symbol. */
function isScalar(part: object): part is Scalar {
  return SPELLED in part;
}
