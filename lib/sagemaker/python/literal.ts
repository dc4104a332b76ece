import { InputError } from '../../base/errors';
import { quote } from '../../base/text';
import { MAX_DEPTH, type Value, type ValueMap } from '../../base/values';
import { parsePythonFloat, parsePythonInt, str } from './values';

/**
 * Reads a Python literal made of dicts, lists, tuples (given as lists), numbers and strings, and evaluates nothing.
 * Text that Python would run as code is `not-a-literal`; other faults are `bad-literal`.
 */
export function parseLiteral(text: string, onMember?: (dict: ValueMap, key: string) => void): Value {
  return new LiteralReader(text, onMember).document();
}

const SPACE = /[ \t\f\r\n]*/y;
const NUMBER = /(?:\d[\d_]*\.?|\.(?=\d))[\d_]*(?:[eE][+-]?[\d_]+)?/y;
const ESCAPE = /\\(?:([0-7]{1,3})|x([\da-fA-F]{2})|u([\da-fA-F]{4})|(.))/gs;
const ESCAPED = new Map(
  Object.entries({ '\\': '\\', "'": "'", '"': '"', a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' }),
);
/** Where a value belongs: a call, an attribute, a prefixed string or a unary operator. */
const CODE_AS_VALUE = /^(?:[a-z_]\w*(?:\s*[(.]|['"])|[-+~*]|lambda\b|not\b)/i;
/** After a value: an operator, a call, a comment, or the rest of a hexadecimal or complex number. */
const CODE_AFTER_VALUE = /^(?:[-+*/%&|^<>@([.#]|[=!]=|(?:if|for|or|and|in|is)\b|[xob][\da-f]|j\b)/i;

class LiteralReader {
  private at = 0;

  constructor(
    private readonly text: string,
    private readonly onMember?: (dict: ValueMap, key: string) => void,
  ) {}

  document(): Value {
    const value = this.value(0);
    if (this.peek() !== undefined) throw this.unexpected('the end of the text', CODE_AFTER_VALUE);
    return value;
  }

  private value(depth: number): Value {
    const next = this.peek();
    if (next === '"' || next === "'") return this.string(next);
    if (next !== '{' && next !== '[' && next !== '(') return this.number();
    if (depth >= MAX_DEPTH) throw this.error(`values are nested more than ${MAX_DEPTH} deep`);
    this.at++;
    if (next === '{') return this.dict(depth + 1);
    const items: Value[] = [];
    const endsInComma = this.sequence(next === '[' ? ']' : ')', () => items.push(this.value(depth + 1)));
    return next === '(' && items.length === 1 && !endsInComma ? (items[0] ?? null) : items;
  }

  private dict(depth: number): ValueMap {
    const dict: ValueMap = new Map();
    this.sequence('}', () => {
      const key = this.value(depth);
      if (typeof key === 'object') throw this.error('a key is neither a string nor a number', 'not-a-literal');
      if (dict.size === 0 && /[,}]/.test(this.peek() ?? '')) throw this.error('a set is not a dict', 'not-a-literal');
      if (!this.take(':')) throw this.unexpected('":"', CODE_AFTER_VALUE);
      this.onMember?.(dict, str(key));
      dict.set(str(key), this.value(depth));
    });
    return dict;
  }

  /** Reads items up to `close`, and says whether a comma followed the last. */
  private sequence(close: string, readItem: () => unknown): boolean {
    while (!this.take(close)) {
      readItem();
      if (this.take(close)) return false;
      if (!this.take(',')) throw this.unexpected(`"," or "${close}"`, CODE_AFTER_VALUE);
    }
    return true;
  }

  private number(): Value {
    const sign = this.take('-') ? '-' : '';
    if (!sign) this.take('+');
    this.peek();
    NUMBER.lastIndex = this.at;
    const [digits] = NUMBER.exec(this.text) ?? [];
    if (digits === undefined) throw this.unexpected('a number, a quoted string, a list or a dict', CODE_AS_VALUE);
    const isFloat = /[.e]/i.test(digits);
    const number = isFloat ? parsePythonFloat(sign + digits) : parsePythonInt(sign + digits);
    if (number === undefined) throw this.error(`${quote(digits)} is not a number`);
    if (!isFloat && digits.startsWith('0') && number !== 0n) throw this.error(`${quote(digits)} has a leading zero`);
    this.at += digits.length;
    return number;
  }

  private string(mark: string): string {
    let end = this.at + 1;
    while (end < this.text.length && this.text[end] !== mark) end += this.text[end] === '\\' ? 2 : 1;
    const body = this.text.slice(this.at + 1, end);
    if (end >= this.text.length || /[\n\r]/.test(body)) throw this.error('a string is not closed on its line');
    if (body.includes('\0')) throw this.error('a string holds U+0000');
    const string = body.replace(ESCAPE, (whole, octal?: string, byte?: string, unit?: string, letter?: string) => {
      if (letter === 'x' || letter === 'u') throw this.error(`\\${letter} lacks its hexadecimal digits`);
      if (letter !== undefined) return ESCAPED.get(letter) ?? whole;
      return String.fromCharCode(Number.parseInt(octal ?? byte ?? unit ?? '', octal ? 8 : 16));
    });
    this.at = end + 1;
    if (/['"]/.test(this.peek() ?? '')) throw this.error('two strings stand side by side', 'not-a-literal');
    return string;
  }

  /** Skips white space, and gives the character after it. */
  private peek(): string | undefined {
    SPACE.lastIndex = this.at;
    SPACE.test(this.text);
    this.at = SPACE.lastIndex;
    return this.text[this.at];
  }

  private take(character: string): boolean {
    if (this.peek() !== character) return false;
    this.at++;
    return true;
  }

  private unexpected(wanted: string, code: RegExp): InputError {
    const rest = this.text.slice(this.at, this.at + 24);
    const found = rest === '' ? 'the text ends' : `found ${quote(rest)}`;
    return this.error(`expected ${wanted} but ${found}`, code.test(rest) ? 'not-a-literal' : 'bad-literal');
  }

  private error(problem: string, code = 'bad-literal'): InputError {
    return new InputError(`${problem} (character ${this.at + 1})`, code);
  }
}
