import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import { CodedError, messageOf } from '../base/errors';
import type { Headers, Store } from './store';

/** Every record carries a format number, so that a later release knows what it is reading. Most have this one. */
export const FORMAT = 1;

const formats = new WeakMap<z.ZodType, number>();

/**
 * Gives the records of one schema a later format number. Earlier ones are still read, as far as the schema takes them.
 */
export function inFormat<Schema extends z.ZodType>(format: number, schema: Schema): Schema {
  formats.set(schema, format);
  return schema;
}

const formatOf = (schema: z.ZodType): number => formats.get(schema) ?? FORMAT;

const HEADERS: Headers = { contentType: 'application/json', cacheControl: 'no-cache' };
const MAX_SWAPS = 200;
const Formatted = z.object({ format: z.int() });

export async function readRecord<T>(store: Store, key: string, schema: z.ZodType<T>): Promise<T | undefined> {
  return (await readVersioned(store, key, schema)).record;
}

/** A record as it was read, with the version that is needed to replace it. Both are absent if there was no record. */
export interface Versioned<T> {
  readonly record?: T;
  readonly version?: string;
}

export async function readVersioned<T>(store: Store, key: string, schema: z.ZodType<T>): Promise<Versioned<T>> {
  const object = await store.get(key);
  return object
    ? { record: parseRecord(`${store.location}/${key}`, object.body, schema), version: object.version }
    : {};
}

/** Writes a record that never changes, and gives what is stored: this record, or that of an earlier writer. */
export async function createRecord<T>(store: Store, key: string, schema: z.ZodType<T>, record: T): Promise<T> {
  if (await store.create(key, recordText(schema, record), HEADERS)) return record;
  const winner = await readRecord(store, key, schema);
  if (winner === undefined) throw new CodedError('store', `${store.location}/${key} was deleted while in use.`);
  return winner;
}

/** Replaces the `version` that was read, or creates the record if there was none. False if another writer won. */
export function swapRecord<T>(
  store: Store,
  key: string,
  schema: z.ZodType<T>,
  version: string | undefined,
  record: T | undefined,
): Promise<boolean> {
  return store.swap(key, version, recordText(schema, record), HEADERS);
}

/**
 * Applies `change` to the newest state of a record, again and again until no other writer gets in between, and gives
 * the record that is then stored. `change` returns its argument to leave the record alone. If the caller has just read
 * the record, it can pass that as `seen` to save a request.
 */
export async function updateRecord<T, Next extends T | undefined>(
  store: Store,
  key: string,
  schema: z.ZodType<T>,
  change: (current: T | undefined) => Next,
  seen?: Versioned<T>,
): Promise<Next> {
  const earlier = seen ? [seen] : [];
  return untilSwapped(`${store.location}/${key}`, async () => {
    const { record: current, version } = earlier.pop() ?? (await readVersioned(store, key, schema));
    const next = change(current);
    const stands = next === current || (await swapRecord(store, key, schema, version, next));
    return stands ? { value: next } : undefined;
  });
}

/** Calls `attempt` until it gives a value. It gives none when another writer came first; a random pause follows. */
export async function untilSwapped<T>(what: string, attempt: () => Promise<{ value: T } | undefined>): Promise<T> {
  for (let lost = 0; lost < MAX_SWAPS; lost++) {
    const won = await attempt();
    if (won) return won.value;
    await sleep(Math.random() * Math.min(1000, 10 * 2 ** lost));
  }
  throw new CodedError('store', `Other writers changed ${what} ${MAX_SWAPS} times in a row. Try again.`);
}

function recordText(schema: z.ZodType, record: unknown): string {
  return `${JSON.stringify({ format: formatOf(schema), ...Object(record) })}\n`;
}

function parseRecord<T>(place: string, body: Buffer, schema: z.ZodType<T>): T {
  const damaged = (why: string): CodedError => new CodedError('bad-record', `${place} is damaged: ${why}`);
  let json: unknown;
  try {
    json = JSON.parse(body.toString());
  } catch (error) {
    throw damaged(messageOf(error));
  }
  const format = Formatted.safeParse(json).data?.format;
  if (format === undefined) throw damaged('it has no format number.');
  if (format > formatOf(schema)) {
    throw new CodedError('newer-format', `${place} has format ${format}. Upgrade cdk-gpu-wheels to read it.`);
  }
  const parsed = schema.safeParse(json);
  if (!parsed.success) throw damaged(z.prettifyError(parsed.error));
  return parsed.data;
}
