// Hides secrets in output. Programs cut a secret short and quote it in many ways, so the search is for every piece of
// it, and ignores backslashes and quotes. It compares bytes, held in `latin1` strings, so output need not be UTF-8.
// Its speed hardly depends on how many texts it looks for.
import { encodedSpellings, escapedSpellings, readsAsOrdinary, secretParts } from './secret-forms';

/** Texts of these lengths are looked up in a table. Shorter and longer ones are few, and are searched one by one. */
export const MIN_INDEXED = 8;
export const MAX_INDEXED = 12;

/**
 * A gram is a run of four bytes. Checking every fifth gram is enough, since any text of eight bytes holds one of them.
 */
const GRAM = 4;
const STRIDE = MIN_INDEXED - GRAM + 1;
const SIEVE_HASH_BITS = 19;

type Stretch = readonly [start: number, end: number];

/** A Bloom filter of 32-bit numbers. The two bits of a number share a word, so that a test reads memory once. */
class Sieve {
  private readonly words = new Int32Array(1 << SIEVE_HASH_BITS);

  add(value: number): void {
    const hash = Math.imul(value, 0x9e3779b1);
    const at = hash >>> (32 - SIEVE_HASH_BITS);
    this.words[at] = (this.words[at] ?? 0) | bitsOf(hash);
  }

  mayHave(value: number): boolean {
    const hash = Math.imul(value, 0x9e3779b1);
    const bits = bitsOf(hash);
    return ((this.words[hash >>> (32 - SIEVE_HASH_BITS)] ?? 0) & bits) === bits;
  }
}

/** A shift takes only the lowest five bits of its count. */
const bitsOf = (hash: number): number => (1 << (hash >>> 8)) | (1 << (hash >>> 3));

export class TextSearch {
  private readonly indexed = new Set<string>();
  private readonly indexedLengths = new Set<number>();
  private readonly others = new Set<string>();
  /** The grams near the start of each indexed text, and its first eight bytes. They spare most lookups in `indexed`. */
  private sieves?: { readonly grams: Sieve; readonly starts: Sieve };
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
    this.sieves ??= { grams: new Sieve(), starts: new Sieve() };
    for (let at = 0; at < STRIDE; at++) this.sieves.grams.add(gramAt(text, at));
    this.sieves.starts.add(twoGramsAt(text, 0));
    this.firsts[text.charCodeAt(0)] = 1;
    for (let at = 1; at < text.length; at++) this.pairs[pairEndingAt(text, at)] = 1;
  }

  /** Every place where one of the texts occurs, in the order of their starts. They may overlap. */
  find(haystack: string): Stretch[] {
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

  private findIndexed(haystack: string): Stretch[] {
    const { sieves, indexed, indexedLengths } = this;
    const spans: Stretch[] = [];
    if (!sieves) return spans;
    const { grams, starts } = sieves;
    for (let at = STRIDE - 1; at + GRAM <= haystack.length; at += STRIDE) {
      if (!grams.mayHave(gramAt(haystack, at))) continue;
      for (let start = at - STRIDE + 1; start <= at && start + MIN_INDEXED <= haystack.length; start++) {
        if (!starts.mayHave(twoGramsAt(haystack, start))) continue;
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

function gramAt(text: string, at: number): number {
  return (pairEndingAt(text, at + 1) << 16) | pairEndingAt(text, at + 3);
}

function twoGramsAt(text: string, at: number): number {
  return Math.imul(gramAt(text, at), 0x85ebca6b) ^ gramAt(text, at + GRAM);
}

const MASK = '***';
/** Any piece of this length is masked. pytest shows 12 characters from the start of a value that it shortens. */
const LONG_PIECE = 12;
/** A piece of this length is masked unless it reads like a word or a number. */
const SHORT_PIECE = 8;
const QUOTING = /[\\'"]/g;
/** Output that ends in more quotes and backslashes than this is no longer held back as the start of a secret. */
const MAX_HELD_QUOTING = 4096;

export interface MaskingFilter {
  push(chunk: Buffer): Buffer;
  end(): Buffer;
}

/** The secrets of one task. */
export class Secrets {
  private readonly added = new Set<string>();
  /** The passwords, tokens and other texts in them that must not be shown. */
  readonly parts: string[] = [];
  private readonly search = new TextSearch();
  /** Those of the texts searched for that could also be in innocent output by chance. */
  private readonly doubtful = new Set<string>();

  get isEmpty(): boolean {
    return this.search.isEmpty;
  }

  add(secret: string): void {
    const whole = secret.trim();
    if (this.added.has(whole)) return;
    this.added.add(whole);
    const parts = secretParts(whole);
    this.parts.push(...parts);
    for (const part of parts) for (const spelling of escapedSpellings(part)) this.addPieces(spelling);
    // A document may have values that are too short to mask alone. They are still hidden where all of it is printed.
    if (!parts.includes(whole)) for (const spelling of escapedSpellings(whole)) this.addText(spelling);
    for (const spelling of [...new Set([whole, ...parts])].flatMap(encodedSpellings)) {
      if (spelling.length < SHORT_PIECE) continue;
      for (const piece of piecesOf(spelling, LONG_PIECE)) this.search.add(piece);
    }
  }

  redact(text: string): string {
    const filter = this.filter();
    return Buffer.concat([filter.push(Buffer.from(text)), filter.end()]).toString();
  }

  /** Whether `text` holds so much of a secret that it cannot be chance. */
  areIn(text: string): boolean {
    const bare = unquoted(text);
    return this.search.find(bare).some((span) => !this.doubtful.has(bare.slice(...span)));
  }

  /** Whether `text` holds all of a password, a token or another part of a secret, other than one made of plain words. */
  areWhollyIn(text: string): boolean {
    return this.parts.some((part) => part.length >= SHORT_PIECE && !readsAsOrdinary(part) && text.includes(part));
  }

  /** Masks one stream. It holds back only an ending that could be the start of a secret. */
  filter(): MaskingFilter {
    let held = '';
    /** How many bytes at the start of `held` the last mask already stands for. */
    let masked = 0;
    const release = (text: string, isLast: boolean): Buffer => {
      const { spans, undecided } = this.locate(text, isLast);
      let shown = '';
      for (const [start, end] of spans) {
        if (start >= undecided) break;
        if (start >= masked) shown += text.slice(masked, start) + MASK;
        masked = Math.max(masked, end);
      }
      shown += text.slice(masked, undecided);
      held = text.slice(undecided);
      masked = Math.max(0, masked - undecided);
      return Buffer.from(shown, 'latin1');
    };
    return {
      push: (chunk) => (this.isEmpty ? chunk : release(held + chunk.toString('latin1'), false)),
      end: () => release(held, true),
    };
  }

  /**
   * Finds the secrets in `text`. From `undecided` on, the text may be the start of a secret that the next chunk ends.
   */
  private locate(text: string, isLast: boolean): { spans: Stretch[]; undecided: number } {
    const bare = text.replace(QUOTING, '');
    const found = this.search.find(bare);
    const unfinished = isLast ? 0 : bare.length - this.search.unfinishedFrom(bare);
    const places = found.length > 0 ? placesOfUnquoted(text) : [];
    return {
      spans: found.map(([start, end]) => [places[start] ?? 0, (places[end - 1] ?? 0) + 1]),
      undecided: startOfEnding(text, unfinished),
    };
  }

  private addText(spelling: string): void {
    const bare = unquoted(spelling);
    this.search.add(bare);
    if (spelling.length < SHORT_PIECE) this.doubtful.add(bare);
    else this.doubtful.delete(bare);
  }

  private addPieces(spelling: string): void {
    const bare = unquoted(spelling);
    if (bare.length <= LONG_PIECE) this.addText(spelling);
    else for (const piece of piecesOf(bare, LONG_PIECE)) if (!isRuler(piece)) this.search.add(piece);
    for (const piece of piecesOf(bare, SHORT_PIECE)) {
      if (piece === bare || readsAsOrdinary(piece) || isRuler(piece) || this.search.has(piece)) continue;
      this.search.add(piece);
      this.doubtful.add(piece);
    }
  }
}

/** The UTF-8 bytes of a text, less its quotes and backslashes. */
function unquoted(text: string): string {
  return Buffer.from(text).toString('latin1').replace(QUOTING, '');
}

function isQuoting(code: number): boolean {
  return code === 0x5c || code === 0x27 || code === 0x22;
}

/** For each byte that is not a quote or a backslash, its place in `text`. */
function placesOfUnquoted(text: string): Uint32Array {
  const places = new Uint32Array(text.length);
  for (let at = 0, count = 0; at < text.length; at++) if (!isQuoting(text.charCodeAt(at))) places[count++] = at;
  return places;
}

/** Where the last `count` bytes of `text` start, if quotes and backslashes do not count. */
function startOfEnding(text: string, count: number): number {
  let at = text.length;
  for (let left = count, quoting = 0; left > 0 && quoting <= MAX_HELD_QUOTING; ) {
    quoting = isQuoting(text.charCodeAt(--at)) ? quoting + 1 : 0;
    if (quoting === 0) left--;
  }
  return at;
}

/** Every run of `length` characters in a text. A shorter text is its own only piece. */
function* piecesOf(text: string, length: number): Generator<string> {
  for (let at = 0; at <= Math.max(0, text.length - length); at++) yield text.slice(at, at + length);
}

/** Test runners draw lines of such characters, and indent with them. */
function isRuler(piece: string): boolean {
  return /^([ =_.#*-])\1*$/.test(piece);
}
