import { MAX_DEPTH } from '../../base/values';
import type { Findings } from '../findings';
import { MAX_DESCRIPTION_BYTES, TOO_DEEP, TOO_LARGE } from '../limits';
import { type Path, scalarOf, type Tree } from '../tree';

/** The CDK encodes a number that is known only at deployment as a float below this. */
const NUMBER_TOKENS_BELOW = -1.8e289;

/** Reads a description that was written in code, where a whole number is an int. */
export function readSpec(spec: unknown, findings: Findings): Tree {
  let size = 0;
  const reject = (path: Path, code: string, message: string): Tree => {
    findings.error(path, code, message);
    findings.markUnusable(path);
    return scalarOf(null);
  };

  function read(value: unknown, path: Path): Tree {
    size += 1 + (typeof value === 'string' ? value.length : 0);
    if (size > MAX_DESCRIPTION_BYTES) findings.stop([], 'limit', TOO_LARGE);
    if (typeof value === 'number') {
      if (Number.isFinite(value) && value < NUMBER_TOKENS_BELOW) {
        return reject(
          path,
          'token',
          'This number is a CDK token, and tokens work only in text. Pass it as a string, or give the number itself.',
        );
      }
      return scalarOf(Number.isSafeInteger(value) ? BigInt(value) : value);
    }
    if (typeof value === 'string' || typeof value === 'boolean' || typeof value === 'bigint') return scalarOf(value);
    if (value === null || value === undefined) return scalarOf(null);
    if (path.length >= MAX_DEPTH) findings.stop(path.slice(0, 4), 'limit', TOO_DEEP);
    if (Array.isArray(value))
      return { kind: 'list', items: Array.from(value, (item, at) => read(item, [...path, at])) };
    if (!isPlain(value)) {
      return reject(path, 'bad-type', 'Only text, numbers, booleans, lists and plain objects can be given here.');
    }
    const given = Object.entries(value).filter(([, member]) => member !== undefined);
    return { kind: 'mapping', members: new Map(given.map(([key, member]) => [key, read(member, [...path, key])])) };
  }

  return read(spec, []);
}

function isPlain(value: unknown): value is object {
  const prototype: unknown = typeof value === 'object' ? Object.getPrototypeOf(value) : Function.prototype;
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
