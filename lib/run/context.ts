import type { Store } from '../store/store';

/** The outside world, as Plan, Next and Conclude see it. */
export interface RunContext {
  readonly work: Store;
  /** Opens a channel, or the prefix that a `from` run tests. */
  openStore(location: string): Store;
  now(): Date;
}

/** How many small requests one step sends to a store at a time. */
export const REQUESTS_AT_ONCE = 16;
