import { remembered } from '../../base/collections';
import { InputError } from '../../base/errors';
import { writeJson } from '../../base/json';
import { quote } from '../../base/text';
import { fromPlain, MAX_DEPTH, memberPath, toPlain, type Value, type ValueMap } from '../../base/values';
import { Dict, describeObject, Opaque, type PythonObject, Tuple } from '../python/values';
import { type ResultVariable, readEvent, type TextVariable } from './event';
import { PathFinder } from './paths';
import { MAX_JSON_DEPTH, readJsonText, UNWRITABLE_INT, variableError } from './payloads';
import { type Location, locate, type ReadObject, ResultLoader, typedValue } from './results';

export interface ResolvedArguments {
  readonly args: Value[];
  readonly kwargs: ValueMap;
}

/**
 * Replaces every pipeline variable in the arguments of an event. Each phase ends before the next begins (check,
 * locate, load, resolve, write), so the same event always fails with the same error.
 */
export async function resolveVariables(given: Value, readObject: ReadObject): Promise<ResolvedArguments> {
  const event = readEvent(given);

  const locations = new Map<ResultVariable, Location>();
  for (const variable of event.variables.values()) {
    if (variable.kind === 'result') locations.set(variable, locate(variable, event));
  }

  const results = await new ResultLoader(readObject, event.hmacKey).loadAll(locations.values());

  const finder = new PathFinder();
  const pick = (variable: ResultVariable): PythonObject => {
    const uri = locations.get(variable)?.uri ?? '';
    return finder.follow(results.get(uri) ?? null, variable.path, variable.place, uri);
  };
  const converted = new Map<string, Value>();
  const convert = (variable: TextVariable): Value => {
    const name = variable.kind === 'reference' ? `${variable.type} ${variable.key}` : variable.kind;
    return remembered(converted, name, () => typedValue(variable, event));
  };
  const resolved = new Map<ValueMap, PythonObject>();
  for (const [object, variable] of event.variables) {
    resolved.set(object, variable.kind === 'result' ? pick(variable) : convert(variable));
  }

  const writer = new OutputWriter(resolved);
  return { args: writer.list(event.args, 'args'), kwargs: writer.object([...event.kwargs], 'kwargs') };
}

/**
 * Answers JSON text with JSON text, and an object with an object. Only text keeps `4.0`, big integers and key order.
 */
export async function handleResolveEvent(event: unknown, readObject: ReadObject): Promise<unknown> {
  const { args, kwargs } = await resolveVariables(decode(event), readObject);
  const output = new Map<string, Value>().set('args', args).set('kwargs', kwargs);
  return typeof event === 'string' ? writeJson(output) : toPlain(output);
}

function decode(event: unknown): Value {
  try {
    return typeof event === 'string' ? readJsonText(event) : fromPlain(event, MAX_JSON_DEPTH);
  } catch (error) {
    throw error instanceof InputError ? variableError('bad-value', 'event', `is not JSON: ${error.message}`) : error;
  }
}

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
