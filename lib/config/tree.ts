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
