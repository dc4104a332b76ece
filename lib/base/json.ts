import { InputError } from './errors';
import { quote } from './text';
import { floatText, MAX_DEPTH, type Value, type ValueMap } from './values';

export interface JsonOptions {
  /** How many containers may enclose one another; `MAX_DEPTH` unless given. */
  readonly maxDepth?: number;
  /** Called before each value is read, so that the caller can count them and throw. */
  readonly onValue?: () => void;
  /** Called for each member, repeated keys included, with the offsets of its key's opening and closing quotes. */
  readonly onMember?: (object: ValueMap, key: string, start: number, end: number) => void;
  /** Stands in for `BigInt`, which takes seconds over millions of digits. */
  readonly readInt?: (text: string) => bigint;
}

export class JsonError extends InputError {
  constructor(
    readonly problem: string,
    readonly line: number,
    readonly column: number,
    code: 'bad-json' | 'too-deep',
  ) {
    super(`${problem} at line ${line}, column ${column}`, code);
  }
}

/** Reads JSON as Python does: strict, plus `NaN` and the infinities. A repeated key keeps its first place and last value. */
export function parseJson(text: string, options: JsonOptions = {}): Value {
  return new JsonReader(text, options).document();
}

/** JSON without spaces that `parseJson` reads back as the same value. */
export function writeJson(value: Value): string {
  if (Array.isArray(value)) return `[${value.map(writeJson).join(',')}]`;
  if (value instanceof Map) {
    return `{${Array.from(value, ([key, member]) => `${JSON.stringify(key)}:${writeJson(member)}`).join(',')}}`;
  }
  if (typeof value === 'string') return JSON.stringify(value);
  return typeof value === 'number' && Number.isFinite(value) ? floatText(value) : String(value);
}

/** The line, counted from 1, that holds `offset`. */
export function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = 0; at < offset; at++) if (text.charCodeAt(at) === LINE_FEED) line++;
  return line;
}

const [TAB, LINE_FEED, RETURN, SPACE, QUOTE, BACKSLASH] = [9, 10, 13, 32, 34, 92];
const NUMBER = /-?(?:0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?/y;
const WORDS: readonly (readonly [string, Value])[] = [
  ['true', true],
  ['false', false],
  ['null', null],
  ['NaN', Number.NaN],
  ['Infinity', Number.POSITIVE_INFINITY],
  ['-Infinity', Number.NEGATIVE_INFINITY],
];

class JsonReader {
  private at = 0;

  constructor(
    private readonly text: string,
    private readonly options: JsonOptions,
  ) {}

  document(): Value {
    const value = this.value(0);
    if (this.peek() !== undefined) throw this.expected('the end of the text');
    return value;
  }

  private value(depth: number): Value {
    this.options.onValue?.();
    const next = this.peek();
    if (next === '"') return this.string();
    if (next !== '[' && next !== '{') return this.scalar();
    const { maxDepth = MAX_DEPTH } = this.options;
    if (depth >= maxDepth) throw this.error(`values are nested more than ${maxDepth} deep`, 'too-deep');
    this.at++;
    return next === '[' ? this.list(depth + 1) : this.object(depth + 1);
  }

  private list(depth: number): Value[] {
    const list: Value[] = [];
    if (this.take(']')) return list;
    do list.push(this.value(depth));
    while (this.take(','));
    if (!this.take(']')) throw this.expected('"," or "]"');
    return list;
  }

  private object(depth: number): ValueMap {
    const object: ValueMap = new Map();
    if (this.take('}')) return object;
    do {
      if (this.peek() !== '"') throw this.expected('a key in double quotes');
      const start = this.at;
      const key = this.string();
      this.options.onMember?.(object, key, start, this.at - 1);
      if (!this.take(':')) throw this.expected('":"');
      object.set(key, this.value(depth));
    } while (this.take(','));
    if (!this.take('}')) throw this.expected('"," or "}"');
    return object;
  }

  private string(): string {
    const { text } = this;
    let end = this.at + 1;
    while (end < text.length && text.charCodeAt(end) !== QUOTE) end += text.charCodeAt(end) === BACKSLASH ? 2 : 1;
    if (end >= text.length) throw this.error('a string is never closed');
    try {
      const string: string = JSON.parse(text.slice(this.at, end + 1));
      this.at = end + 1;
      return string;
    } catch {
      throw this.error('a string holds an unknown escape, a line break or another control character');
    }
  }

  private scalar(): Value {
    NUMBER.lastIndex = this.at;
    const number = NUMBER.exec(this.text);
    if (number) {
      const [text, fraction, exponent] = number;
      this.at += text.length;
      return fraction || exponent ? Number(text) : (this.options.readInt ?? BigInt)(text);
    }
    const word = WORDS.find(([spelling]) => this.text.startsWith(spelling, this.at));
    if (!word) throw this.expected('a value');
    this.at += word[0].length;
    return word[1];
  }

  /** Skips white space, and gives the character after it. */
  private peek(): string | undefined {
    let code = this.text.charCodeAt(this.at);
    while (code === SPACE || code === LINE_FEED || code === RETURN || code === TAB) {
      code = this.text.charCodeAt(++this.at);
    }
    return this.text[this.at];
  }

  private take(character: string): boolean {
    if (this.peek() !== character) return false;
    this.at++;
    return true;
  }

  private expected(wanted: string): JsonError {
    const [next] = this.text.slice(this.at, this.at + 2);
    if (next === undefined) return this.error(`expected ${wanted} but the text ends`);
    return this.error(`expected ${wanted} but found ${next === '\ufeff' ? 'a byte order mark' : quote(next)}`);
  }

  private error(problem: string, code: 'bad-json' | 'too-deep' = 'bad-json'): JsonError {
    const lineStart = this.at === 0 ? 0 : this.text.lastIndexOf('\n', this.at - 1) + 1;
    return new JsonError(problem, lineAt(this.text, this.at), this.at - lineStart + 1, code);
  }
}

/** Plain JSON, or undefined if the text is none. A syntax error would quote the text, which may be a secret. */
export function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
