import { InputError } from '../../base/errors';
import { quote } from '../../base/quote';
import type { ValueMap } from '../../base/values';
import { kindOf } from '../wording';

/** Something that SageMaker would crash on or silently get wrong. The codes are listed in docs/reference/sagemaker.md. */
export class TrainingError extends InputError {
  constructor(
    code: 'T9' | 'T10' | 'T14' | 'T15' | 'LIMIT',
    /** Such as `$.hyperparameters.lr`. */
    readonly path: string,
    message: string,
  ) {
    super(message, code);
  }
}

/** For the member `key` of `object`, which lies at `parent`. */
export function malformed(object: ValueMap, parent: string, key: string, wanted: string): TrainingError {
  const found = object.get(key);
  const kind = Array.isArray(found) && found.length === 0 ? 'an empty list' : kindOf(found);
  // SageMaker's API and its files spell these keys differently.
  const fold = (name: string): string => name.toLowerCase().replaceAll('_', '');
  const misspelt = object.has(key) ? undefined : [...object.keys()].find((name) => fold(name) === fold(key));
  const fix = misspelt === undefined ? '' : ` Write ${quote(misspelt)} as "${key}".`;
  return new TrainingError('T14', `${parent}.${key}`, `${key} must be ${wanted}, but is ${kind}.${fix}`);
}
