export interface Symbols {
  /** The symbols that the binary needs. Those with a version are left out, since the linker found them in a library. */
  readonly imports: readonly string[];
  /** Sorted hashes, since a wheel can export millions of long names. A collision can only hide a warning. */
  readonly exports: Uint32Array;
}

const HASHED_BYTES = 256;

/** FNV-1a, of the name that starts at `at`. */
export function hashSymbol(names: Uint8Array, at: number): number {
  let hash = 0x811c9dc5;
  const end = Math.min(names.length, at + HASHED_BYTES);
  for (let index = at; index < end && names[index] !== 0; index++) {
    hash = Math.imul(hash ^ (names[index] as number), 0x01000193);
  }
  return hash >>> 0;
}

export function hasSymbol(exports: Uint32Array, name: string): boolean {
  const hash = hashSymbol(Buffer.from(name), 0);
  let [low, high] = [0, exports.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((exports[middle] as number) < hash) low = middle + 1;
    else high = middle;
  }
  return exports[low] === hash;
}

export function mergeExports(parts: readonly Uint32Array[]): Uint32Array {
  const all = new Uint32Array(parts.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const part of parts) {
    all.set(part, at);
    at += part.length;
  }
  return all.sort();
}
