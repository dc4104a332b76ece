import { InputError } from '../../base/errors';

/** Something that SageMaker would crash on or silently get wrong. The codes are listed in docs/sagemaker.md. */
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
