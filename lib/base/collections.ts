import pLimit from 'p-limit';

/** What `cache` holds for `key`, made on first use. */
export function remembered<K, V>(cache: Map<K, V>, key: K, make: () => V): V {
  const value = cache.get(key) ?? make();
  cache.set(key, value);
  return value;
}

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) remembered(groups, keyOf(item), () => []).push(item);
  return groups;
}

/** Maps `items` with at most `limit` calls under way. A failure is thrown only when every call has ended. */
export async function mapConcurrently<Item, Result>(
  items: Iterable<Item>,
  limit: number,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const throttle = pLimit(limit);
  const outcomes = await Promise.allSettled([...items].map((item) => throttle(work, item)));
  return outcomes.map((outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  });
}

/** The goals and all that they need, directly or not: each once, the goals first. Needs may form a circle. */
export function withNeeds<Item>(goals: Iterable<Item>, needsOf: (item: Item) => Iterable<Item>): Set<Item> {
  const found = new Set(goals);
  // A set's iterator also visits what is added during the loop.
  for (const item of found) for (const need of needsOf(item)) found.add(need);
  return found;
}

/** A member by a name that a user chose, which may be `constructor` or the like. */
export function memberOf<T>(record: Readonly<Record<string, T>> | undefined, name: string): T | undefined {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}

export function sum<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((total, item) => total + amount(item), 0);
}
