import { Dict, describeObject, Opaque, type PythonObject, Tuple } from './objects';
import { applyState, Bytes, Global, instanceOf, resultOfCall } from './pickle-calls';
import { PickleMachine } from './pickle-machine';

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

function build(m: PickleMachine): void {
  const state = m.pop();
  applyState(m.top(), state);
}
