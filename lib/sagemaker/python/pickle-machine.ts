import { InputError } from '../../base/errors';
import type { PythonObject } from './objects';
import { decodeWithSurrogates } from './utf8';

/** The state of a pickle being read. Every method refuses what a damaged or crafted payload could ask of it. */
export class PickleMachine {
  private at = 0;
  private readonly stack: PythonObject[] = [];
  private readonly marks: number[] = [];
  private readonly memo = new Map<number, PythonObject>();

  constructor(private readonly payload: Buffer) {}

  reject(problem: string): never {
    throw new InputError(`the pickle cannot be read at byte ${this.at}: ${problem}`, 'unsupported-value');
  }

  /** A little-endian number. Beyond 2^53 it is rounded, and still far past the end of any payload. */
  unsigned(size: number): number {
    const start = this.advance(size);
    if (size === 8) return Number(this.payload.readBigUInt64LE(start));
    return this.payload.readUIntLE(start, size);
  }

  bytes(length: number): Buffer {
    return this.payload.subarray(this.advance(length), this.at);
  }

  text(length: number): string {
    return decodeWithSurrogates(this.bytes(length)) ?? this.reject('a string is not UTF-8');
  }

  line(): string {
    const end = this.payload.indexOf('\n', this.at);
    if (end < 0) this.reject('it ends too soon');
    const line = this.text(end - this.at);
    this.at++;
    return line;
  }

  push(object: PythonObject): void {
    this.stack.push(object);
  }

  top(): PythonObject {
    if (this.available() === 0) this.reject('a value is missing');
    return this.stack.at(-1) ?? null;
  }

  pop(): PythonObject {
    const top = this.top();
    this.stack.pop();
    return top;
  }

  popMany(count: number): PythonObject[] {
    if (this.available() < count) this.reject('a value is missing');
    return this.stack.splice(this.stack.length - count);
  }

  mark(): void {
    this.marks.push(this.stack.length);
  }

  /** Removes the last mark, and gives the values above it. */
  popSlice(): PythonObject[] {
    return this.stack.splice(this.marks.pop() ?? this.reject('a mark is missing'));
  }

  /** Drops the top value, or the last mark if nothing is above it. */
  drop(): void {
    if (this.available() > 0) this.pop();
    else this.popSlice();
  }

  remember(index = this.memo.size): void {
    this.memo.set(index, this.top());
  }

  recall(index: number): void {
    const object = this.memo.get(index);
    this.push(object === undefined ? this.reject(`nothing is stored at memo index ${index}`) : object);
  }

  private available(): number {
    return this.stack.length - (this.marks.at(-1) ?? 0);
  }

  private advance(length: number): number {
    if (length > this.payload.length - this.at) this.reject('it ends too soon');
    this.at += length;
    return this.at - length;
  }
}
