import type { InputError } from '../../base/errors';
import { writeJson } from '../../base/json';
import { quote } from '../../base/text';
import { MAX_DEPTH, type Value, type ValueMap } from '../../base/values';
import { Dict, describeObject, Opaque, type PythonObject, Tuple } from '../python/values';
import { memberPath } from '../validation';
import { UNWRITABLE_INT, variableError } from './payloads';

/** The most that a Step Functions state may hold. */
const MAX_OUTPUT_BYTES = 262_144;
const ENVELOPE = '{"args":,"kwargs":}';

type Scalar = Exclude<Value, object>;
type Pair = readonly [PythonObject, PythonObject];

/**
 * Copies arguments into plain data, with each variable replaced. It counts the bytes of the JSON as it goes, because
 * a few shared references can stand for more values than any memory holds.
 */
export class OutputWriter {
  private bytes = ENVELOPE.length;

  constructor(private readonly resolved: ReadonlyMap<ValueMap, PythonObject>) {}

  /** `depth` is the number of containers that an argument has opened around these items. */
  list(items: readonly PythonObject[], place: string, depth = 0): Value[] {
    this.spend(Math.max(items.length + 1, 2), place);
    return items.map((item, index) => this.value(item, `${place}[${index}]`, depth));
  }

  object(pairs: readonly Pair[], place: string, depth = 0): ValueMap {
    this.spend(Math.max(2 * pairs.length + 1, 2), place);
    const object: ValueMap = new Map();
    for (const [key, member] of pairs) {
      const name = this.key(key, place);
      if (object.has(name)) throw unsupported(place, `two keys are both written as ${quote(name)}`);
      object.set(name, this.value(member, memberPath(place, name), depth));
    }
    return object;
  }

  value(given: PythonObject, place: string, depth = 0): Value {
    const replacement = given instanceof Map ? this.resolved.get(given) : undefined;
    const object = replacement === undefined ? given : replacement;
    if (object === null || typeof object !== 'object') return this.scalar(object, place);
    if (object instanceof Opaque) {
      throw unsupported(
        place,
        `JSON cannot hold ${object.description}. Return plain data from the step, or use a path to select the part that is plain data`,
      );
    }
    if (depth >= MAX_DEPTH)
      throw unsupported(place, `the value holds itself, or is nested more than ${MAX_DEPTH} deep`);
    if (object instanceof Dict) return this.object(object.pairs, place, depth + 1);
    if (object instanceof Map) return this.object([...object], place, depth + 1);
    return this.list(object instanceof Tuple ? object.items : object, place, depth + 1);
  }

  private key(key: PythonObject, place: string): string {
    if (key !== null && typeof key === 'object')
      throw unsupported(place, `${describeObject(key)} cannot be a JSON key`);
    this.scalar(key, place);
    if (typeof key === 'string') return key;
    this.spend('""'.length, place);
    return writeJson(key);
  }

  private scalar(scalar: Scalar, place: string): Scalar {
    if (typeof scalar === 'number' && !Number.isFinite(scalar)) throw unsupported(place, `JSON cannot hold ${scalar}`);
    if (typeof scalar === 'bigint' && (scalar >= UNWRITABLE_INT || -scalar >= UNWRITABLE_INT)) {
      throw unsupported(place, 'an integer has more than 4,300 digits');
    }
    const isHuge = typeof scalar === 'string' && scalar.length > MAX_OUTPUT_BYTES;
    this.spend(isHuge ? scalar.length : Buffer.byteLength(writeJson(scalar)), place);
    return scalar;
  }

  private spend(bytes: number, place: string): void {
    this.bytes += bytes;
    if (this.bytes <= MAX_OUTPUT_BYTES) return;
    throw unsupported(place, 'the output is larger than 262,144 bytes. Pick a smaller part with a path');
  }
}

/** One value, if JSON can hold it and it is within the limits of an output. `place` names it in the error. */
export function writableValue(value: Value, place: string): Value {
  return new OutputWriter(new Map()).value(value, place);
}

function unsupported(place: string, problem: string): InputError {
  return variableError('unsupported-value', place, problem);
}
