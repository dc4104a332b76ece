import { InputError } from '../../base/errors';
import { quote } from '../../base/text';
import { MAX_DEPTH } from '../../base/values';
import { hint } from '../findings';
import { type Scalar, scalarOf } from '../tree';

export const EXECUTION_NAMES = ['PipelineExecutionId', 'PipelineName', 'StartDateTime', 'Date', 'Channel'] as const;

/** A key of a mapping, or an index into a list. */
export type Selector = string | bigint;

export type Expression = { readonly written: string } & (
  | { readonly kind: 'literal'; readonly scalar: Scalar }
  | { readonly kind: 'matrix'; readonly name: string }
  | { readonly kind: 'Parameters' | 'Execution' | 'Sources'; readonly name: string }
  | { readonly kind: 'Steps'; readonly name: string; readonly path: readonly Selector[] }
);

const FORMS = new Map([
  ['matrix', 'matrix.<key>'],
  ['Parameters', 'Parameters.<name>'],
  ['Execution', 'Execution.<name>'],
  ['Sources', 'Sources.<source>.Commit'],
  ['Steps', 'Steps.<job>.Result'],
]);

const NAME = String.raw`[\p{L}\p{M}\p{N}_-]+`;
const QUOTED = `'[^']*'(?:'[^']*')*|"[^"]*"`;
const LITERAL = new RegExp(String.raw`\s*(${QUOTED}|true|false|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)(?=\s*\}\})`, 'y');
const ROOT = new RegExp(String.raw`\s*(${NAME})`, 'uy');
const SELECTOR = new RegExp(String.raw`\.(${NAME})|\[(?:(-?\d{1,18})|(${QUOTED}))\]`, 'uy');
const END = /\s*\}\}/y;

export function hasExpression(text: string): boolean {
  return text.includes('${{');
}

/** The key of a text that is nothing but `${{ matrix.key }}`. */
export function soleMatrixKey(text: string): string | undefined {
  return /^\$\{\{\s*matrix\.([\w-]+)\s*\}\}$/.exec(text)?.[1];
}

/** Splits text into its plain parts and its `${{ }}` expressions. */
export function parseTemplate(text: string): (string | Expression)[] {
  const parts: (string | Expression)[] = [];
  let at = 0;
  for (let start = text.indexOf('${{'); start >= 0; start = text.indexOf('${{', at)) {
    const expression = parseExpression(text, start);
    parts.push(text.slice(at, start), expression);
    at = start + expression.written.length;
  }
  parts.push(text.slice(at));
  return parts.filter((part) => part !== '');
}

function parseExpression(text: string, start: number): Expression {
  let at = start + '${{'.length;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    if (match) at = pattern.lastIndex;
    return match;
  };

  const literal = take(LITERAL)?.[1];
  const root = literal === undefined ? take(ROOT)?.[1] : undefined;
  const selectors: Selector[] = [];
  for (let selector = take(SELECTOR); selector && selectors.length <= MAX_DEPTH; selector = take(SELECTOR)) {
    const [, name, index, quoted = ''] = selector;
    selectors.push(name ?? (index === undefined ? unquote(quoted) : BigInt(index)));
  }
  const isClosed = take(END) !== null;
  const written = text.slice(start, at);
  if (isClosed && literal !== undefined) return { kind: 'literal', scalar: literalOf(literal), written };
  if (isClosed && root !== undefined) return referenceOf(root, selectors, written);

  const end = text.indexOf('}}', start);
  if (end < 0) throw malformed(`${quote(text.slice(start))} is never closed. End it with "}}".`);
  throw malformed(
    `${quote(text.slice(start, end + 2))} is not an expression. An expression names a single value, as in \${{ matrix.cuda }}, ` +
      'and has no operators or functions.',
  );
}

function referenceOf(root: string, [name, ...rest]: Selector[], written: string): Expression {
  if (typeof name === 'string') {
    const [member, ...path] = rest;
    const isWhole = rest.length === 0;
    if ((root === 'matrix' || root === 'Parameters' || root === 'Execution') && isWhole) {
      return { kind: root, name, written };
    }
    if (root === 'Sources' && member === 'Commit' && path.length === 0) return { kind: root, name, written };
    if (root === 'Steps' && member === 'Result') return { kind: root, name, path, written };
  }
  const form = FORMS.get(root);
  if (form) throw malformed(`${quote(written)} must have the form \${{ ${form} }}.`);
  const advice = root === 'secrets' ? 'A job gets secrets through its "secrets" key.' : hint(root, FORMS.keys());
  throw malformed(`An expression cannot start with ${quote(root)}. ${advice}`);
}

function literalOf(text: string): Scalar {
  if (/^['"]/.test(text)) return scalarOf(unquote(text));
  if (text === 'true' || text === 'false') return scalarOf(text === 'true');
  if (/^-?\d+$/.test(text)) return scalarOf(BigInt(text));
  if (!Number.isFinite(Number(text))) throw malformed(`${quote(text)} is too large for a float.`);
  return scalarOf(Number(text));
}

function unquote(quoted: string): string {
  const text = quoted.slice(1, -1);
  return quoted.startsWith("'") ? text.replaceAll("''", "'") : text;
}

function malformed(message: string): InputError {
  return new InputError(message, 'bad-expression');
}
