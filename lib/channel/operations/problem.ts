import { mapConcurrently } from '../../base/concurrency';
import { REQUESTS } from '../layout';

/** Something that `verify` has found wrong with one key. */
export interface Problem {
  readonly key: string;
  readonly message: string;
  readonly repair?: () => Promise<unknown>;
  /** True for a page that is out of date but misleads no installer, such as one that an older cdk-gpu-wheels left. */
  readonly isHarmless?: boolean;
}

/** The problems of all the items, in their order. */
export async function check<Item>(items: Item[], inspect: (item: Item) => Promise<Problem[]>): Promise<Problem[]> {
  return (await mapConcurrently(items, REQUESTS, inspect)).flat();
}
