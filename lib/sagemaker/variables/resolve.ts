import { remembered } from '../../base/collections';
import { InputError } from '../../base/errors';
import { writeJson } from '../../base/json';
import { fromPlain, toPlain, type Value, type ValueMap } from '../../base/values';
import type { PythonObject } from '../python/values';
import { type ResultVariable, readEvent, type TextVariable } from './event';
import { OutputWriter } from './output';
import { PathFinder } from './paths';
import { MAX_JSON_DEPTH, readJsonText, variableError } from './payloads';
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
