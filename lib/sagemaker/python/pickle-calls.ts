import { quote } from '../../base/quote';
import { Dict, Opaque, type PythonObject, Tuple } from './objects';

export class Bytes extends Opaque {
  constructor(readonly bytes: Buffer) {
    super('bytes');
  }
}

/** A class or a function, by name. Nothing is ever imported. */
export class Global extends Opaque {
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

export function instanceOf(maker: PythonObject): Opaque {
  return maker instanceof Global ? maker.instance : UNKNOWN_OBJECT;
}

/** What a call would have returned, for the three callees whose result is plain data. */
export function resultOfCall(callee: Opaque, { items }: Tuple): PythonObject {
  if (!(callee instanceof Global)) return UNKNOWN_OBJECT;
  const { module, name } = callee;
  const [first, second] = items;
  if (module === 'collections' && name === 'OrderedDict' && items.length === 0) return new Dict();
  if (module === 'numpy' && name === 'dtype' && typeof first === 'string') return new Dtype(first);
  const isScalar = SCALAR_MODULES.includes(module) && name === 'scalar' && items.length === 2;
  if (isScalar && first instanceof Dtype && second instanceof Bytes) return scalar(first, second) ?? callee.instance;
  return callee.instance;
}

/** The one piece of state that matters to us is the byte order of a dtype. */
export function applyState(target: PythonObject, state: PythonObject): void {
  if (target instanceof Dtype && state instanceof Tuple) target.byteOrder = state.items[1] ?? null;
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
