import type { Store } from '../../lib/store/store';

export interface StoreCall {
  readonly method: Exclude<keyof Store, 'location' | 'kind'>;
  /** The prefix, for `list`. */
  readonly key: string;
  /** `before`: the store has not seen the call. `after`: it has done the work, and the caller does not know yet. */
  readonly phase: 'before' | 'after';
  readonly writes: boolean;
}

/**
 * Calls `hook` before and after every call to `store`. A hook that throws before makes the call fail, one that throws
 * after loses the reply, and one that waits delays it.
 */
export function faultyStore(store: Store, hook: (call: StoreCall) => unknown): Store {
  const hooked =
    <Rest extends unknown[], Result>(
      method: StoreCall['method'],
      writes: boolean,
      call: (key: string, ...rest: Rest) => Promise<Result>,
    ) =>
    async (key: string, ...rest: Rest) => {
      await hook({ method, key, phase: 'before', writes });
      const result = await call.call(store, key, ...rest);
      await hook({ method, key, phase: 'after', writes });
      return result;
    };
  return {
    location: store.location,
    kind: store.kind,
    get: hooked('get', false, store.get),
    head: hooked('head', false, store.head),
    read: hooked('read', false, store.read),
    async *list(key) {
      await hook({ method: 'list', key, phase: 'before', writes: false });
      yield* store.list(key);
      await hook({ method: 'list', key, phase: 'after', writes: false });
    },
    create: hooked('create', true, store.create),
    swap: hooked('swap', true, store.swap),
    upload: hooked('upload', true, store.upload),
    copy: hooked('copy', true, store.copy),
    delete: hooked('delete', true, store.delete),
  };
}
