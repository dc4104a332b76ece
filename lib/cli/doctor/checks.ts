import { messageOf } from '../../base/errors';

/**
 * `failed` means that a run will not work. `warning` means that some runs will not, or that the check could not be
 * made.
 */
export interface Finding {
  readonly status: 'ok' | 'warning' | 'failed';
  readonly detail: string;
}

export interface Check extends Finding {
  readonly name: string;
}

export const ok = (detail: string): Finding => ({ status: 'ok', detail });
export const warning = (detail: string): Finding => ({ status: 'warning', detail });
export const failed = (detail: string): Finding => ({ status: 'failed', detail });

/** One check that breaks does not keep the others from being made. */
export async function check(name: string, look: () => Promise<Finding>, onError = failed): Promise<Check> {
  return { name, ...(await look().catch((error: unknown) => onError(messageOf(error)))) };
}
