import { isUtf8 } from 'node:buffer';
import { InputError } from '../../base/errors';
import { quote } from '../../base/text';
import { Dict, describeObject, Opaque, type PythonObject, Tuple } from './values';

const PROTO = 0x80;
const STOP = 0x2e;
/** Enough for every integer of 4,300 digits, the most that can be written. */
const MAX_INT_BYTES = 1786;
const INT_SCRATCH = Buffer.alloc(MAX_INT_BYTES);
const SET = new Opaque('a set');
const HUGE_INT = new Opaque('an integer of more than 4,300 digits');

/** The opcodes that protocols 2 to 5 write, named as in Python's `pickletools`. */
const OPCODES = new Map<number, (m: PickleMachine) => unknown>([
  [0x80, (m) => checkProtocol(m)], // PROTO
  [0x95, (m) => m.unsigned(8)], // FRAME
  [0x28, (m) => m.mark()], // MARK
  [0x30, (m) => m.drop()], // POP
  [0x31, (m) => m.popSlice()], // POP_MARK

  [0x4e, (m) => m.push(null)], // NONE
  [0x88, (m) => m.push(true)], // NEWTRUE
  [0x89, (m) => m.push(false)], // NEWFALSE
  [0x47, (m) => m.push(m.bytes(8).readDoubleBE())], // BINFLOAT
  [0x4b, (m) => m.push(BigInt(m.unsigned(1)))], // BININT1
  [0x4d, (m) => m.push(BigInt(m.unsigned(2)))], // BININT2
  [0x4a, (m) => m.push(BigInt(m.unsigned(4) | 0))], // BININT
  [0x8a, (m) => m.push(longInt(m.bytes(m.unsigned(1))))], // LONG1
  [0x8b, (m) => m.push(longInt(m.bytes(m.unsigned(4))))], // LONG4
  [0x8c, (m) => m.push(m.text(m.unsigned(1)))], // SHORT_BINUNICODE
  [0x58, (m) => m.push(m.text(m.unsigned(4)))], // BINUNICODE
  [0x8d, (m) => m.push(m.text(m.unsigned(8)))], // BINUNICODE8
  [0x43, (m) => m.push(new Bytes(m.bytes(m.unsigned(1))))], // SHORT_BINBYTES
  [0x42, (m) => m.push(new Bytes(m.bytes(m.unsigned(4))))], // BINBYTES
  [0x8e, (m) => m.push(new Bytes(m.bytes(m.unsigned(8))))], // BINBYTES8
  [0x96, (m) => m.push(new Bytes(m.bytes(m.unsigned(8))))], // BYTEARRAY8

  [0x29, (m) => m.push(new Tuple([]))], // EMPTY_TUPLE
  [0x85, (m) => m.push(new Tuple(m.popMany(1)))], // TUPLE1
  [0x86, (m) => m.push(new Tuple(m.popMany(2)))], // TUPLE2
  [0x87, (m) => m.push(new Tuple(m.popMany(3)))], // TUPLE3
  [0x74, (m) => m.push(new Tuple(m.popSlice()))], // TUPLE
  [0x5d, (m) => m.push([])], // EMPTY_LIST
  [0x61, (m) => append(m, m.popMany(1))], // APPEND
  [0x65, (m) => append(m, m.popSlice())], // APPENDS
  [0x7d, (m) => m.push(new Dict())], // EMPTY_DICT
  [0x73, (m) => setItems(m, m.popMany(2))], // SETITEM
  [0x75, (m) => setItems(m, m.popSlice())], // SETITEMS
  [0x8f, (m) => m.push(SET)], // EMPTY_SET
  [0x90, (m) => addToSet(m)], // ADDITEMS
  [0x91, (m) => frozenSet(m)], // FROZENSET

  [0x71, (m) => m.remember(m.unsigned(1))], // BINPUT
  [0x72, (m) => m.remember(m.unsigned(4))], // LONG_BINPUT
  [0x94, (m) => m.remember()], // MEMOIZE
  [0x68, (m) => m.recall(m.unsigned(1))], // BINGET
  [0x6a, (m) => m.recall(m.unsigned(4))], // LONG_BINGET

  [0x63, (m) => m.push(new Global(m.line(), m.line()))], // GLOBAL
  [0x93, (m) => stackGlobal(m)], // STACK_GLOBAL
  [0x52, (m) => reduce(m)], // REDUCE
  [0x81, (m) => m.push(instanceOf(m.popMany(2)[0] ?? null))], // NEWOBJ
  [0x92, (m) => m.push(instanceOf(m.popMany(3)[0] ?? null))], // NEWOBJ_EX
  [0x62, (m) => build(m)], // BUILD
]);

/** Reads the data in a pickle, and never imports or calls anything. `onOpcode` may throw to bound the work. */
export function readPickle(payload: Buffer, onOpcode: () => void): PythonObject {
  const machine: PickleMachine = new PickleMachine(payload);
  if (payload[0] !== PROTO) machine.reject('it is not a pickle of protocol 2, 3, 4 or 5');
  for (;;) {
    onOpcode();
    const opcode = machine.unsigned(1);
    if (opcode === STOP) return machine.top();
    const perform = OPCODES.get(opcode) ?? machine.reject(`opcode 0x${opcode.toString(16)} is not supported`);
    perform(machine);
  }
}

function checkProtocol(m: PickleMachine): void {
  const protocol = m.unsigned(1);
  if (protocol < 2 || protocol > 5) m.reject(`protocol ${protocol} is not 2, 3, 4 or 5`);
}

function longInt(littleEndian: Buffer): PythonObject {
  if (littleEndian.length > MAX_INT_BYTES) return HUGE_INT;
  const bigEndian = INT_SCRATCH.subarray(0, littleEndian.copy(INT_SCRATCH)).reverse();
  return BigInt.asIntN(8 * bigEndian.length, BigInt(`0x0${bigEndian.toString('hex')}`));
}

function append(m: PickleMachine, items: PythonObject[]): void {
  const target = m.top();
  const list: PythonObject[] | undefined = Array.isArray(target) ? target : undefined;
  if (list) for (const item of items) list.push(item);
  else dropItems(m);
}

function setItems(m: PickleMachine, items: PythonObject[]): void {
  if (items.length % 2 !== 0) m.reject('a key has no value');
  const target = m.top();
  if (!(target instanceof Dict)) dropItems(m);
  else for (let at = 0; at < items.length; at += 2) target.pairs.push([items[at] ?? null, items[at + 1] ?? null]);
}

function addToSet(m: PickleMachine): void {
  m.popSlice();
  dropItems(m);
}

/** An opaque object accepts items and forgets them. */
function dropItems(m: PickleMachine): void {
  if (!(m.top() instanceof Opaque)) m.reject(`items of this kind cannot be added to ${describeObject(m.top())}`);
}

function frozenSet(m: PickleMachine): void {
  m.popSlice();
  m.push(SET);
}

function stackGlobal(m: PickleMachine): void {
  const [module, name] = m.popMany(2);
  if (typeof module !== 'string' || typeof name !== 'string') m.reject('a class is not named by two strings');
  m.push(new Global(module, name));
}

function reduce(m: PickleMachine): void {
  const [callee, args] = m.popMany(2);
  if (!(callee instanceof Opaque && args instanceof Tuple)) m.reject('a call needs a callable and a tuple');
  m.push(resultOfCall(callee, args));
}

/** The one piece of state that matters to us is the byte order of a dtype. */
function build(m: PickleMachine): void {
  const [state, target] = [m.pop(), m.top()];
  if (target instanceof Dtype && state instanceof Tuple) target.byteOrder = state.items[1] ?? null;
}

/** The state of a pickle being read. Every method refuses what a damaged or crafted payload could ask of it. */
class PickleMachine {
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

class Bytes extends Opaque {
  constructor(readonly bytes: Buffer) {
    super('bytes');
  }
}

/** A class or a function, by name. Nothing is ever imported. */
class Global extends Opaque {
  /** Made once, and shared by every object that is built from this class. */
  readonly instance: Opaque;

  constructor(
    readonly module: string,
    readonly name: string,
  ) {
    super('a class or function');
    this.instance = new Opaque(`an object made by ${quote(`${module.slice(0, 80)}.${name.slice(0, 80)}`)}`);
  }
}

class Dtype extends Opaque {
  byteOrder: PythonObject = null;

  constructor(readonly code: string) {
    super('a numpy dtype');
  }
}

const UNKNOWN_OBJECT = new Opaque('a Python object');
const SCALAR_MODULES = ['numpy.core.multiarray', 'numpy._core.multiarray'];

/** Reads one numpy scalar. The digit in a dtype's code, such as `f4`, is its size in bytes. */
const SCALARS = new Map<string, (littleEndian: Buffer) => PythonObject>([
  ['b1', (bytes) => bytes.readUInt8() !== 0],
  ['i1', (bytes) => BigInt(bytes.readInt8())],
  ['i2', (bytes) => BigInt(bytes.readInt16LE())],
  ['i4', (bytes) => BigInt(bytes.readInt32LE())],
  ['i8', (bytes) => bytes.readBigInt64LE()],
  ['u1', (bytes) => BigInt(bytes.readUInt8())],
  ['u2', (bytes) => BigInt(bytes.readUInt16LE())],
  ['u4', (bytes) => BigInt(bytes.readUInt32LE())],
  ['u8', (bytes) => bytes.readBigUInt64LE()],
  ['f2', (bytes) => halfFloat(bytes.readUInt16LE())],
  ['f4', (bytes) => bytes.readFloatLE()],
  ['f8', (bytes) => bytes.readDoubleLE()],
]);

function instanceOf(maker: PythonObject): Opaque {
  return maker instanceof Global ? maker.instance : UNKNOWN_OBJECT;
}

/** What a call would have returned, for the three callees whose result is plain data. */
function resultOfCall(callee: Opaque, { items }: Tuple): PythonObject {
  if (!(callee instanceof Global)) return UNKNOWN_OBJECT;
  const { module, name } = callee;
  const [first, second] = items;
  if (module === 'collections' && name === 'OrderedDict' && items.length === 0) return new Dict();
  if (module === 'numpy' && name === 'dtype' && typeof first === 'string') return new Dtype(first);
  const isScalar = SCALAR_MODULES.includes(module) && name === 'scalar' && items.length === 2;
  if (isScalar && first instanceof Dtype && second instanceof Bytes) return scalar(first, second) ?? callee.instance;
  return callee.instance;
}

function scalar({ code, byteOrder }: Dtype, { bytes }: Bytes): PythonObject | undefined {
  const read = SCALARS.get(code);
  if (!read || bytes.length !== Number(code[1])) return undefined;
  if (byteOrder === '>') return read(Buffer.from(bytes).reverse());
  return byteOrder === '<' || byteOrder === '|' ? read(bytes) : undefined;
}

function halfFloat(bits: number): number {
  const sign = bits & 0x8000 ? -1 : 1;
  const exponent = (bits >> 10) & 0x1f;
  const fraction = bits & 0x3ff;
  if (exponent === 0x1f) return fraction === 0 ? sign * Number.POSITIVE_INFINITY : Number.NaN;
  return exponent === 0 ? sign * fraction * 2 ** -24 : sign * (0x400 + fraction) * 2 ** (exponent - 25);
}

const CHUNK_BYTES = 1 << 16;
const SURROGATE_LEAD = 0xed;

/** Python's `bytes.decode("utf-8", "surrogatepass")`, which pickle uses; undefined where that raises. */
function decodeWithSurrogates(bytes: Buffer): string | undefined {
  if (isUtf8(bytes)) return bytes.toString();
  // Piece by piece, because each piece is copied three times.
  let text = '';
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    end = Math.min(start + CHUNK_BYTES, bytes.length);
    while (isContinuation(bytes[end] ?? 0)) end++;
    const piece = decodePiece(Buffer.from(bytes.subarray(start, end)));
    if (piece === undefined) return undefined;
    text += piece;
  }
  return text;
}

/** Lowers each surrogate by 0x800, which makes it a valid character, decodes, and raises it again. */
function decodePiece(bytes: Buffer): string | undefined {
  const lowered: number[] = [];
  for (let at = 0, unit = 0; at < bytes.length; at++) {
    const byte = bytes[at] ?? 0;
    if (isContinuation(byte)) continue;
    const second = bytes[at + 1] ?? 0;
    if (byte === SURROGATE_LEAD && second >= 0xa0 && second <= 0xbf) {
      bytes[at + 1] = second - 0x20;
      lowered.push(unit);
    }
    unit += byte >= 0xf0 ? 2 : 1;
  }
  if (!isUtf8(bytes)) return undefined;
  const units = Buffer.from(bytes.toString(), 'utf16le');
  for (const unit of lowered) units[2 * unit + 1] = (units[2 * unit + 1] ?? 0) + 0x08;
  return units.toString('utf16le');
}

function isContinuation(byte: number): boolean {
  return (byte & 0xc0) === 0x80;
}
