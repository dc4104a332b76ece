import { setTimeout as sleep } from 'node:timers/promises';

export interface Patience<T> {
  /** The milliseconds before each further attempt, so also how many of those there may be. */
  readonly pauses: readonly number[];
  /** Whether an error may pass. By default none does. */
  readonly ifError?: (error: unknown) => boolean;
  /** Whether a result is not yet the wanted one. By default any will do. */
  readonly ifResult?: (result: T) => boolean;
  /** Gets each result that is dropped for another attempt. */
  readonly onDropped?: (result: T) => void;
  /** Ends a pause. */
  readonly signal?: AbortSignal;
}

/** Does `work` again for as long as its trouble may pass. What the last attempt gives or throws stands. */
export async function retry<T>(work: (attempt: number) => Promise<T>, patience: Patience<T>): Promise<T> {
  const { pauses, ifError, ifResult, onDropped, signal } = patience;
  for (const [attempt, pause] of pauses.entries()) {
    try {
      const result = await work(attempt);
      if (!ifResult?.(result)) return result;
      onDropped?.(result);
    } catch (error) {
      if (!ifError?.(error)) throw error;
    }
    if (pause > 0) await sleep(pause, undefined, { signal });
  }
  return work(pauses.length);
}

/** Pauses that grow by `factor`. Each is cut by up to a half, so that callers that failed together come back apart. */
export function backoff(count: number, firstMs: number, { factor = 2, mostMs = 120_000 } = {}): number[] {
  return Array.from({ length: count }, (_, at) => Math.min(mostMs, firstMs * factor ** at) * (1 - Math.random() / 2));
}
