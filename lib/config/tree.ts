import { writeJson } from '../base/json';
import { quote } from '../base/text';
import type { Value } from '../base/values';

/** A description as it was written, in a file or in code, before anything is known of its shape. */
export type Tree = Scalar | List | Mapping;

export interface Scalar {
  readonly kind: 'scalar';
  readonly value: null | boolean | string | bigint | number;
  /** The spelling, which tells `3.10` from `3.1`. */
  readonly written: string;
  readonly line?: number;
}

export interface List {
  readonly kind: 'list';
  readonly items: readonly Tree[];
  readonly line?: number;
}

export interface Mapping {
  readonly kind: 'mapping';
  readonly members: ReadonlyMap<string, Tree>;
  /** For a member of a mapping, of any kind, this is the line of its key. */
  readonly line?: number;
}

export type Path = readonly (string | number)[];

export function scalarOf(value: Scalar['value']): Scalar {
  return { kind: 'scalar', value, written: typeof value === 'string' ? value : writeJson(value) };
}

export function pathText(path: Path): string {
  const step = (key: string | number): string =>
    typeof key === 'string' && /^[\p{L}\p{N}_-]{1,100}$/u.test(key)
      ? `.${key}`
      : `[${typeof key === 'string' ? quote(key) : key}]`;
  return `$${path.map(step).join('')}`;
}

/** The line of `path`, or of as much of it as is there. */
export function lineOf(root: Tree, path: Path): number | undefined {
  let tree = root;
  for (const key of path) {
    const child = childOf(tree, key);
    if (!child) break;
    tree = child;
  }
  return tree.line;
}

function childOf(tree: Tree, key: string | number): Tree | undefined {
  if (tree.kind === 'mapping') return tree.members.get(String(key));
  return tree.kind === 'list' ? tree.items[Number(key)] : undefined;
}

/** How many keys and values a tree holds, itself included. */
export function countValues(tree: Tree): number {
  if (tree.kind === 'scalar') return 1;
  let count = tree.kind === 'mapping' ? 1 + tree.members.size : 1;
  for (const child of tree.kind === 'mapping' ? tree.members.values() : tree.items) count += countValues(child);
  return count;
}

/** Entries in an order that does not depend on how they were written. */
export function sortedEntries<T>(entries: Iterable<[string, T]>): [string, T][] {
  return [...entries].sort(([a], [b]) => (a < b ? -1 : 1));
}

/** Every string in a value, with the way to it. */
export function* textsIn(value: Value, path: Path): Generator<[string, Path]> {
  if (typeof value === 'string') yield [value, path];
  else if (Array.isArray(value) || value instanceof Map) {
    for (const [key, member] of value.entries()) yield* textsIn(member, [...path, key]);
  }
}

/** Whether text holds the CDK's placeholder for a value that is known only at deployment. */
export function hasToken(text: string): boolean {
  return text.includes('${Token[');
}

export function isListToken(text: string): boolean {
  return text.startsWith('#{Token[');
}

export const TOKEN_REFUSED = 'This must be known when the stack is synthesised, so it cannot hold a CDK token.';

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
