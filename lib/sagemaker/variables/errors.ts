import { InputError } from '../../base/errors';

export type VariableErrorCode =
  'bad-value' | 'missing-reference' | 'missing-object' | 'integrity' | 'bad-path' | 'unsupported-value';

const MAX_PLACE = 200;

/** `place` is where the event asks for the value, such as `kwargs.cfg.lr`. */
export function variableError(code: VariableErrorCode, place: string, message: string): InputError {
  const shown = place.length > MAX_PLACE ? `${place.slice(0, MAX_PLACE)}...` : place;
  return new InputError(`${shown}: ${message}`, code);
}
