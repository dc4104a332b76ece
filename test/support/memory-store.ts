import { readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { CodedError } from '../../lib/base/errors';
import { sha256 } from '../../lib/base/hash';
import type { Body, Store } from '../../lib/store/store';

export type Memory = Map<string, { body: Buffer; version: string; modified: Date }>;

let writes = 0;

/** A store in a map, for tests that make hundreds of runs. Stores that share the map see each other's objects. */
export function memoryStore(memory: Memory, location: string): Store {
  const at = (key: string) => memory.get(`${location}/${key}`);
  const info = (key: string) => {
    const object = at(key);
    return object && { key, size: object.body.length, modified: object.modified };
  };
  const put = (key: string, body: Body) =>
    memory.set(`${location}/${key}`, { body: Buffer.from(body), version: String(++writes), modified: new Date() });
  const swap = async (key: string, version: string | undefined, body: Body) =>
    at(key)?.version === version && Boolean(put(key, body));
  const receive = (key: string, body: Buffer | undefined, hash: string) => {
    if (!body) throw new CodedError('missing-object', `The source of ${key} does not exist.`);
    if (sha256(body) !== hash) throw new CodedError('hash-mismatch', `${key} does not have the SHA-256 ${hash}.`);
    put(key, body);
  };
  return {
    kind: 'directory',
    location,
    get: async (key) => at(key),
    head: async (key) => info(key),
    read: async (key) => at(key) && Readable.from([at(key)?.body]),
    async *list(prefix) {
      const paths = [...memory.keys()].filter((path) => path.startsWith(`${location}/${prefix}`)).sort();
      yield* paths.flatMap((path) => info(path.slice(location.length + 1)) ?? []);
    },
    create: (key, body) => swap(key, undefined, body),
    swap,
    upload: async (key, file) => receive(key, readFileSync(file.path), file.sha256),
    copy: async (key, source) => receive(key, (await source.store.get(source.key))?.body, source.sha256),
    delete: async (key) => void memory.delete(`${location}/${key}`),
  };
}
