import { InputError } from '../../base/errors';
import { writeJson } from '../../base/json';
import { fromPlain, toPlain } from '../../base/plain';
import type { Value } from '../../base/values';
import { variableError } from './errors';
import { MAX_JSON_DEPTH, readJsonText } from './payloads';
import { resolveVariables } from './resolve';
import type { ReadObject } from './results';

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
