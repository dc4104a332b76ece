import { InputError } from '../../base/errors';
import { quote } from '../../base/text';
import { kindOf, memberPath, type Value, type ValueMap } from '../../base/values';
import { asciiDigits, parsePythonFloat, parsePythonInt } from '../python/values';
import { variableError } from './payloads';

/** A variable that stands for text in the event itself. */
export type TextVariable =
  | { readonly kind: 'reference'; readonly place: string; readonly key: string; readonly type: ParameterType }
  | { readonly kind: 'base-uri'; readonly place: string };

export interface ResultVariable {
  readonly kind: 'result';
  readonly place: string;
  readonly uri: readonly (string | TextVariable)[];
  readonly path: readonly Value[];
}

export type Variable = TextVariable | ResultVariable;

/** An event whose shape has been checked. */
export interface ResolveEvent {
  readonly references: ReadonlyMap<string, string>;
  readonly s3BaseUri?: string;
  readonly hmacKey?: string;
  readonly args: Value[];
  readonly kwargs: ValueMap;
  /** Each object among the arguments that is a variable, in document order. */
  readonly variables: ReadonlyMap<ValueMap, Variable>;
}

const MAX_PATH_STEPS = 100;
const MARKERS = ['$parameter', '$execution', '$property', '$s3BaseUri', '$result'] as const;

export function readEvent(value: Value): ResolveEvent {
  const event = asObject(value, 'event');
  const references = readReferences(event);
  const [s3BaseUri, hmacKey] = ['s3BaseUri', 'hmacKey'].map((key) =>
    event.has(key) ? asString(event.get(key), key) : undefined,
  );
  const args = asList(event.get('args') ?? [], 'args');
  const kwargs = asObject(event.get('kwargs') ?? new Map(), 'kwargs');
  const variables = new Map<ValueMap, Variable>();
  findVariables(args, 'args', variables);
  for (const [key, argument] of kwargs) findVariables(argument, memberPath('kwargs', key), variables);
  return { references, s3BaseUri, hmacKey, args, kwargs, variables };
}

function readReferences(event: ValueMap): Map<string, string> {
  const place = 'context.propertyReferences';
  const context = event.has('context') ? asObject(event.get('context'), 'context') : undefined;
  const references = context?.has('propertyReferences') ? asObject(context.get('propertyReferences'), place) : [];
  return new Map(Array.from(references, ([key, text]) => [key, asString(text, memberPath(place, key))]));
}

function findVariables(value: Value, place: string, found: Map<ValueMap, Variable>): void {
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) findVariables(item, `${place}[${index}]`, found);
  } else if (value instanceof Map) {
    const variable = readVariable(value, place);
    if (variable) found.set(value, variable);
    else for (const [key, member] of value) findVariables(member, memberPath(place, key), found);
  }
}

function readVariable(object: ValueMap, place: string): Variable | undefined {
  const marker = MARKERS.find((key) => object.has(key));
  if (marker === undefined) return undefined;
  allowOnly(object, marker === '$parameter' ? [marker, 'type'] : [marker], place);
  const content = object.get(marker);
  const name = (): string => asString(content, `${place}.${marker}`);
  switch (marker) {
    case '$parameter':
      return { kind: 'reference', place, key: `Parameters.${name()}`, type: readType(object, place) };
    case '$execution':
      return { kind: 'reference', place, key: `Execution.${name()}`, type: 'string' };
    case '$property':
      return { kind: 'reference', place, key: name(), type: 'string' };
    case '$s3BaseUri':
      if (content !== true) throw variableError('bad-value', `${place}.${marker}`, 'must be true');
      return { kind: 'base-uri', place };
    case '$result':
      return readResult(asObject(content, `${place}.${marker}`), place);
  }
}

function readType(parameter: ValueMap, place: string): ParameterType {
  const type = PARAMETER_TYPES.find((known) => known === parameter.get('type'));
  if (!type) throw variableError('bad-value', `${place}.type`, `must be one of ${PARAMETER_TYPES.join(', ')}`);
  return type;
}

function readResult(result: ValueMap, place: string): ResultVariable {
  const inside = `${place}.$result`;
  allowOnly(result, ['uri', 'path'], inside);
  const uri = asList(result.get('uri'), `${inside}.uri`).map((part, at) => readPart(part, `${inside}.uri[${at}]`));
  const path = result.has('path') ? asList(result.get('path'), `${inside}.path`) : [];
  if (path.length > MAX_PATH_STEPS) {
    throw variableError('bad-value', `${inside}.path`, `has ${path.length} steps; the limit is ${MAX_PATH_STEPS}`);
  }
  return { kind: 'result', place, uri, path };
}

function readPart(part: Value, place: string): string | TextVariable {
  if (typeof part === 'string') return part;
  const variable = part instanceof Map ? readVariable(part, place) : undefined;
  if (variable && variable.kind !== 'result') return variable;
  throw variableError('bad-value', place, 'must be a string, or a variable other than $result');
}

function allowOnly(object: ValueMap, allowed: readonly string[], place: string): void {
  const extra = [...object.keys()].find((key) => !allowed.includes(key));
  if (extra === undefined) return;
  throw variableError('bad-value', place, `may hold only ${allowed.join(' and ')}; remove ${quote(extra)}`);
}

function asObject(value: Value | undefined, place: string): ValueMap {
  if (value instanceof Map) return value;
  throw variableError('bad-value', place, `must be an object, but is ${kindOf(value)}`);
}

function asList(value: Value | undefined, place: string): Value[] {
  if (Array.isArray(value)) return value;
  throw variableError('bad-value', place, `must be a list, but is ${kindOf(value)}`);
}

function asString(value: Value | undefined, place: string): string {
  if (typeof value === 'string') return value;
  throw variableError('bad-value', place, `must be a string, but is ${kindOf(value)}`);
}

const PARAMETER_TYPES = ['integer', 'float', 'boolean', 'string'] as const;
export type ParameterType = (typeof PARAMETER_TYPES)[number];

const READERS: Record<ParameterType, { expected: string; read(text: string): Value | undefined }> = {
  integer: { expected: 'an integer (4,300 digits at most)', read: (text) => parsePythonInt(asciiDigits(text)) },
  float: { expected: 'a float, such as 0.5 or 1e-5', read: (text) => parsePythonFloat(asciiDigits(text)) },
  boolean: {
    expected: 'a boolean: true or false',
    read: (text) => (/^(?:true|false)$/i.test(text) ? text.toLowerCase() === 'true' : undefined),
  },
  string: { expected: 'a string', read: (text) => text },
};

/** A parameter travels as text. This gives it its type, or throws `bad-value`. */
export function convertParameter(text: string, type: ParameterType): Value {
  const value = READERS[type].read(text);
  if (value === undefined) throw new InputError(`${quote(text)} is not ${READERS[type].expected}`, 'bad-value');
  return value;
}
