import { parsePythonFloat, parsePythonInt } from '../python/numbers';
import { repr } from '../python/text';
import { kindOf } from '../wording';
import type { Field } from './document';
import { Rejection, type Report } from './report';

// Each conversion gives undefined where Python raises ValueError, which smdebug catches. Its other errors escape.

export function toFloat(field: Field): number | undefined {
  const { value } = field;
  if (typeof value === 'string') return parsePythonFloat(value);
  if (typeof value === 'object') throw crash(field, `it must be a number, but is ${kindOf(value)}`);
  if (typeof value === 'bigint' && !Number.isFinite(Number(value))) throw crash(field, 'it is too large for a float');
  return Number(value);
}

export function toInt(field: Field): bigint | undefined {
  const { value } = field;
  if (typeof value === 'string') return parsePythonInt(value);
  return typeof value === 'bigint' ? value : toFloatThenInt(field);
}

export function toFloatThenInt(field: Field): bigint | undefined {
  const float = toFloat(field);
  if (float === undefined || Number.isNaN(float)) return undefined;
  if (!Number.isFinite(float)) throw crash(field, 'it must be finite');
  return BigInt(Math.trunc(float));
}

/** Warns of a number that smdebug accepts, though its author can hardly have meant it. */
export function warnIfOdd(field: Field, number: bigint | number, report: Report): void {
  const { value } = field;
  const given = typeof value === 'string' ? parsePythonFloat(value) : value;
  const warn = (message: string): void => report.warn('P7', field, message);
  if (typeof value === 'boolean') warn(`A boolean counts as the number ${Number(value)}. Write a number.`);
  if (typeof number === 'number' && !Number.isFinite(number)) warn(`${repr(number)} is not a finite number.`);
  if (typeof number === 'bigint' && typeof given === 'number' && given % 1) {
    warn(`The fraction is cut off, which leaves ${number}. Write a whole number.`);
  }
  if (number < 0) warn('This number is negative.');
}

function crash(field: Field, why: string): Rejection {
  return new Rejection('P13', field, `smdebug would crash on this value: ${why}.`);
}
