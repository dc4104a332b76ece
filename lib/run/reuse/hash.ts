import { sha256 } from '../../base/hash';

/**
 * The SHA-256 of a value as JSON with sorted keys, so that the order in which a file lists them counts for nothing.
 * Channels store build keys that were made with it, so it must never change.
 */
export function hashOf(value: unknown): string {
  const text = JSON.stringify(value, (_, member: unknown) =>
    typeof member === 'object' && member !== null && !Array.isArray(member)
      ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1)))
      : member,
  );
  return sha256(text);
}

/** One member for each item, with a name such as `source core`. */
export function named<T>(
  kind: string,
  items: Readonly<Record<string, T>> = {},
  pick: (item: T, name: string) => unknown = (item) => item,
): Record<string, unknown> {
  return Object.fromEntries(Object.entries(items).map(([name, item]) => [`${kind} ${name}`, pick(item, name)]));
}
