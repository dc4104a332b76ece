import { InputError } from '../../base/errors';
import type { Value } from '../../base/values';
import { envText } from '../../sagemaker';
import type { Findings } from '../findings';
import { type JobDescription, type JobKey, KEY_RULES } from '../job-keys';
import type { MatrixValues, Resolved } from '../pipeline';
import { type Path, type Scalar, scalarOf, textsIn } from '../tree';
import { type Expression, hasExpression, parseTemplate, soleMatrixKey } from './parse';

/** The keys whose values may hold expressions. */
export const TEMPLATED_KEYS = KEY_RULES.flatMap(([key, { takes }]) => (takes ? key : []));

/** Each string under one of `TEMPLATED_KEYS`, with its path from that key. */
export function textsOf(job: JobDescription, key: JobKey, matrix: MatrixValues = new Map()): [string, Path][] {
  const given = job[key] ?? null;
  if (Array.isArray(given)) {
    return given.flatMap((item, at) => itemsOf(String(item), matrix).map((text): [string, Path] => [text, [key, at]]));
  }
  const isRecord = typeof given === 'object' && given !== null;
  return [...textsIn((isRecord ? new Map(Object.entries(given)) : given) as Value, [key])];
}

/** An item of a list that only names a matrix value stands for all the items of that value, if that is a list too. */
export function itemsOf(item: string, matrix: MatrixValues): string[] {
  const list = matrix.get(soleMatrixKey(item) ?? '')?.value;
  if (!Array.isArray(list)) return [item];
  return list.map(envText).map((text) => (hasExpression(text) ? `\${{ '${text.replaceAll("'", "''")}' }}` : text));
}

/** What an expression stands for, where that is known before a run. */
export function fixedValue(expression: Expression, matrix: MatrixValues): Resolved | undefined {
  if (expression.kind === 'literal') return expression.scalar;
  return expression.kind === 'matrix' ? matrix.get(expression.name) : undefined;
}

/** Text with its expressions replaced; undefined if `lookUp` has no value for one. */
export function fillText(text: string, lookUp: (expression: Expression) => string | undefined): string | undefined {
  const parts = parseTemplate(text).map((part) => (typeof part === 'string' ? part : lookUp(part)));
  return parts.includes(undefined) ? undefined : parts.join('');
}

/** As `fillText`, for every string in a value. An expression that is a whole string keeps its type. */
export function fillValue(value: Value, lookUp: (expression: Expression) => Resolved): Value {
  if (Array.isArray(value)) return value.map((item) => fillValue(item, lookUp));
  if (value instanceof Map) return new Map([...value].map(([key, member]) => [key, fillValue(member, lookUp)]));
  if (typeof value !== 'string') return value;
  const parts = parseTemplate(value).map((part) => (typeof part === 'string' ? scalarOf(part) : lookUp(part)));
  const [only] = parts;
  return only && parts.length === 1 ? only.value : parts.map(({ written }) => written).join('');
}

/** `parseTemplate`, which reports a mistake and then gives undefined. */
export function readTemplate(text: string, path: Path, findings: Findings): (string | Expression)[] | undefined {
  try {
    return parseTemplate(text);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    findings.error(path, error.code, error.message);
    return undefined;
  }
}

/** A value that no run can change. It may be one literal expression, as `Expr.float` gives. */
export function constantOf(scalar: Scalar, path: Path, findings: Findings): Scalar {
  const parts = readTemplate(scalar.written, path, findings) ?? [];
  const expression = parts.find((part) => typeof part !== 'string');
  if (!expression) return scalar;
  if (expression.kind === 'literal' && parts.length === 1) return expression.scalar;
  findings.error(
    path,
    'bad-expression',
    'This value must be known before a run starts, so it cannot hold a ${{ }} expression. Write the value itself.',
  );
  return scalar;
}
