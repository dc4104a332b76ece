// Finds any of a great many texts in a stream, at a speed that hardly depends on how many there are.
// Every string here holds bytes, one in each character (`latin1`).

/** Texts of these lengths are looked up in a table. Shorter and longer ones are few, and are searched one by one. */
export const MIN_INDEXED = 8;
export const MAX_INDEXED = 12;

/**
 * A gram is a run of four bytes. Checking every fifth gram is enough, since any text of eight bytes holds one of them.
 */
const GRAM = 4;
const STRIDE = MIN_INDEXED - GRAM + 1;
const GRAM_HASH_BITS = 24;

export type Span = readonly [start: number, end: number];

export class TextSearch {
  private readonly indexed = new Set<string>();
  private readonly indexedLengths = new Set<number>();
  private readonly others = new Set<string>();
  /** One bit for each hash of four bytes, set if the start of an indexed text has such bytes. */
  private grams?: Uint8Array;
  /** Which bytes follow which in the indexed texts, and which bytes start one. */
  private readonly pairs = new Uint8Array(1 << 16);
  private readonly firsts = new Uint8Array(1 << 8);

  get isEmpty(): boolean {
    return this.indexed.size + this.others.size === 0;
  }

  has(text: string): boolean {
    return this.indexed.has(text) || this.others.has(text);
  }

  add(text: string): void {
    if (text.length < MIN_INDEXED || text.length > MAX_INDEXED) {
      if (text !== '') this.others.add(text);
      return;
    }
    this.indexed.add(text);
    this.indexedLengths.add(text.length);
    this.grams ??= new Uint8Array(1 << (GRAM_HASH_BITS - 3));
    for (let at = 0; at < STRIDE; at++) {
      const hash = gramHash(text, at);
      this.grams[hash >>> 3] = (this.grams[hash >>> 3] ?? 0) | (1 << (hash & 7));
    }
    this.firsts[text.charCodeAt(0)] = 1;
    for (let at = 1; at < text.length; at++) this.pairs[pairEndingAt(text, at)] = 1;
  }

  /** Every place where one of the texts occurs, in the order of their starts. They may overlap. */
  find(haystack: string): Span[] {
    const spans = this.findIndexed(haystack);
    for (const text of this.others) {
      for (let at = haystack.indexOf(text); at >= 0; at = haystack.indexOf(text, at + 1)) {
        spans.push([at, at + text.length]);
      }
    }
    return spans.sort(([a], [b]) => a - b);
  }

  /** The earliest place at which one of the texts may have begun without having ended; else the haystack's length. */
  unfinishedFrom(haystack: string): number {
    let earliest = haystack.length;
    for (let at = haystack.length - 1; at >= 0 && haystack.length - at < MAX_INDEXED; at--) {
      if (this.firsts[haystack.charCodeAt(at)]) earliest = at;
      if (at === 0 || !this.pairs[pairEndingAt(haystack, at)]) break;
    }
    for (const text of this.others) {
      let at = haystack.indexOf(text.charAt(0), haystack.length - text.length + 1);
      while (at >= 0 && at < earliest && !text.startsWith(haystack.slice(at))) {
        at = haystack.indexOf(text.charAt(0), at + 1);
      }
      if (at >= 0) earliest = Math.min(earliest, at);
    }
    return earliest;
  }

  private findIndexed(haystack: string): Span[] {
    const { grams, indexed, indexedLengths } = this;
    const spans: Span[] = [];
    if (!grams) return spans;
    for (let at = STRIDE - 1; at + GRAM <= haystack.length; at += STRIDE) {
      const hash = gramHash(haystack, at);
      if (((grams[hash >>> 3] ?? 0) & (1 << (hash & 7))) === 0) continue;
      for (let start = at - STRIDE + 1; start <= at; start++) {
        const first = gramHash(haystack, start);
        if (((grams[first >>> 3] ?? 0) & (1 << (first & 7))) === 0) continue;
        for (const length of indexedLengths) {
          const end = start + length;
          if (end <= haystack.length && indexed.has(haystack.slice(start, end))) spans.push([start, end]);
        }
      }
    }
    return spans;
  }
}

function pairEndingAt(text: string, at: number): number {
  return (text.charCodeAt(at - 1) << 8) | text.charCodeAt(at);
}

function gramHash(text: string, at: number): number {
  const gram = (pairEndingAt(text, at + 1) << 16) | pairEndingAt(text, at + 3);
  return Math.imul(gram, 0x9e3779b1) >>> (32 - GRAM_HASH_BITS);
}
