import { InputError } from '../../base/errors';

export type VariableErrorCode =
  'bad-value' | 'missing-reference' | 'missing-object' | 'integrity' | 'bad-path' | 'unsupported-value';

/** `place` is where the event asks for the value, such as `kwargs.cfg.lr`. */
export function variableError(code: VariableErrorCode, place: string, message: string): InputError {
  return new InputError(`${place}: ${message}`, code);
}
