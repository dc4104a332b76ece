import type { IConstruct } from 'constructs';
import { InputError } from '../base/errors';

/** Ends synthesis over props that cannot work. `message` says what is wrong and how to fix it. */
export function failSynth(scope: IConstruct, message: string): never {
  throw new InputError(`${scope.node.path}: ${message}`);
}
