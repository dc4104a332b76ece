import { InputError } from '../base/errors';
import { JsonError, parseJson, writeJson } from '../base/json';
import { fromPlain, toPlain } from '../base/plain';
import type { Value } from '../base/values';
import { CONFIG_KINDS, validateConfig } from './kinds';

/**
 * Answers JSON text with JSON text, and an object with an object. Only a malformed event throws: whatever is wrong
 * with its `text` is a diagnostic.
 */
export function handleValidateEvent(event: unknown): unknown {
  const request = decode(event);
  if (!(request instanceof Map)) throw badEvent('It must be an object with "kind" and "text".');
  const kind = CONFIG_KINDS.find((known) => known === request.get('kind'));
  if (!kind) throw badEvent(`"kind" must be one of ${CONFIG_KINDS.join(', ')}.`);
  const text = request.get('text');
  if (typeof text !== 'string') throw badEvent('"text" must be a string: the whole content of the file.');

  const { valid, diagnostics, effective } = validateConfig(kind, text, request.get('context'));
  const answer = new Map<string, Value>([
    ['valid', valid],
    ['diagnostics', fromPlain(diagnostics)],
    ['effective', effective],
  ]);
  return typeof event === 'string' ? writeJson(answer) : toPlain(answer);
}

function decode(event: unknown): Value {
  try {
    return typeof event === 'string' ? parseJson(event) : fromPlain(event);
  } catch (error) {
    throw error instanceof JsonError ? badEvent(`It is not JSON: ${error.message}.`) : error;
  }
}

function badEvent(problem: string): InputError {
  return new InputError(`The event cannot be used. ${problem}`, 'bad-value');
}
