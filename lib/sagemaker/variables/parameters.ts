import { InputError } from '../../base/errors';
import { quote } from '../../base/quote';
import type { Value } from '../../base/values';
import { asciiDigits, parsePythonFloat, parsePythonInt } from '../python/numbers';

export const PARAMETER_TYPES = ['integer', 'float', 'boolean', 'string'] as const;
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
