import { CodedError, codeOf, messageOf } from '../base/errors';
import type { Failure } from '../run/records';

/** Ends a task with a reason that the summary shows. */
export class JobFailure extends CodedError {
  constructor(
    override readonly code: Failure['code'],
    message: string,
    options?: ErrorOptions,
  ) {
    super(code, message, options);
  }
}

export const FULL_DISK =
  'The disk is full. Free some space, or use a larger disk: another TMPDIR or --store, or on AWS another compute.';

/** Whatever we did not foresee is not the job's fault, so it counts as infrastructure. */
export function failureOf(error: unknown): Failure {
  if (error instanceof JobFailure) return { code: error.code, message: error.message };
  const message = isFullDisk(error) ? `${FULL_DISK} (${messageOf(error)})` : messageOf(error);
  return { code: 'infrastructure', message };
}

/** The store wraps the system's error in one of its own. */
function isFullDisk(error: unknown): boolean {
  const cause: unknown = Object(error).cause;
  return ['ENOSPC', 'EDQUOT'].includes(codeOf(error) ?? '') || (cause !== undefined && isFullDisk(cause));
}
