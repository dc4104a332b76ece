import * as z from 'zod';
import { CodedError, messageOf } from '../base/errors';
import { backoff, retry } from '../base/retry';
import type { Headers, Store } from './store';

/** Every record carries a format number, so that a later release knows what it is reading. Most have this one. */
export const FORMAT = 1;

/** Turns the JSON of an earlier format into that of today's. It throws a ZodError if the record is damaged. */
export type Upgrade = (earlier: unknown) => unknown;

const formats = new WeakMap<z.ZodType, { format: number; upgrade?: Upgrade }>();

/**
 * Gives the records of one schema a later format number. Earlier ones are read through `upgrade`, and `updateRecord`
 * stores them in today's format. With no `upgrade`, they are read as far as the schema takes them.
 */
export function inFormat<Schema extends z.ZodType>(format: number, schema: Schema, upgrade?: Upgrade): Schema {
  formats.set(schema, { format, upgrade });
  return schema;
}

const formatOf = (schema: z.ZodType): number => formats.get(schema)?.format ?? FORMAT;

const HEADERS: Headers = { contentType: 'application/json', cacheControl: 'no-cache' };
const MAX_SWAPS = 200;
const Formatted = z.object({ format: z.int() });

export async function readRecord<T>(store: Store, key: string, schema: z.ZodType<T>): Promise<T | undefined> {
  const object = await store.get(key);
  return object && parseRecord(`${store.location}/${key}`, object.body, schema).record;
}

/** A record as it was read, with the version that is needed to replace it. Both are absent if there was no record. */
export interface Versioned<T> {
  readonly record?: T;
  /** For `swapRecord` alone: the store's version and, on a second line, any members that the schema does not know. */
  readonly version?: string;
  /** It is stored in an earlier format, and was read through its `upgrade`. */
  readonly isUpgraded?: boolean;
}

/**
 * Reads a record in order to replace it. Members that the schema does not know, which a later release wrote, survive
 * that at any depth. Those in an item of an array go where the item goes, so change an item in place or spread it.
 */
export async function readVersioned<T>(store: Store, key: string, schema: z.ZodType<T>): Promise<Versioned<T>> {
  const object = await store.get(key);
  if (!object) return {};
  const { record, json, isUpgraded } = parseRecord(`${store.location}/${key}`, object.body, schema);
  const unknown = restoreUnknown(json, record);
  return { record, version: unknown ? `${object.version}\n${JSON.stringify(unknown)}` : object.version, isUpgraded };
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
  const [stored, unknown] = version?.split('\n') ?? [];
  const whole = unknown ? withUnknown(record, JSON.parse(unknown)) : record;
  return store.swap(key, stored, recordText(schema, whole), HEADERS);
}

/**
 * Applies `change` to the newest state of a record, again and again until no other writer gets in between, and gives
 * the record that is then stored. `change` returns its argument to change nothing. If the caller has just read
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
    const { record: current, version, isUpgraded } = earlier.pop() ?? (await readVersioned(store, key, schema));
    const next = change(current);
    const stands = (next === current && !isUpgraded) || (await swapRecord(store, key, schema, version, next));
    return stands ? { value: next } : undefined;
  });
}

/** Calls `attempt` until it gives a value. It gives none when another writer came first; a random pause follows. */
export async function untilSwapped<T>(what: string, attempt: () => Promise<{ value: T } | undefined>): Promise<T> {
  const won = await retry(attempt, { pauses: backoff(MAX_SWAPS - 1, 10, { mostMs: 1000 }), ifResult: (won) => !won });
  if (won) return won.value;
  throw new CodedError('store', `Other writers changed ${what} ${MAX_SWAPS} times in a row. Try again.`);
}

function recordText(schema: z.ZodType, record: unknown): string {
  return `${JSON.stringify({ format: formatOf(schema), ...Object(record) })}\n`;
}

/** `json` is what is stored, in today's format and without its number. It is absent if there is no such form of it. */
export function parseRecord<T>(place: string, body: Buffer, schema: z.ZodType<T>) {
  try {
    const stored = JSON.parse(body.toString());
    const format = Formatted.safeParse(stored).data?.format;
    if (format === undefined) throw new SyntaxError('it has no format number.');
    if (format > formatOf(schema)) {
      throw new CodedError('newer-format', `${place} has format ${format}. Upgrade cdk-gpu-wheels to read it.`);
    }
    const isEarlier = format < formatOf(schema);
    const upgrade = isEarlier ? formats.get(schema)?.upgrade : undefined;
    const current = upgrade ? upgrade(stored) : stored;
    const record = schema.parse(current);
    const { format: _, ...json } = current;
    return { record, json: isEarlier && !upgrade ? undefined : json, isUpgraded: upgrade !== undefined };
  } catch (error) {
    if (error instanceof CodedError) throw error;
    const why = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw new CodedError('bad-record', `${place} is damaged: ${why}`);
  }
}

type Members = Record<string, unknown>;

/** The members that a schema does not know: those of one object, and those of the objects in it. */
interface Unknown {
  readonly own: Members;
  readonly within: Record<string, Unknown>;
}

const isObject = (value: unknown): value is Members => typeof value === 'object' && value !== null;

/** Puts back into `parsed` what the schema left out of `json`. Gives those members, apart from any inside an array. */
function restoreUnknown(json: unknown, parsed: unknown): Unknown | undefined {
  if (json === parsed || !isObject(json) || !isObject(parsed)) return undefined;
  if (Array.isArray(json)) {
    if (json.length === parsed.length) for (const [nth, item] of json.entries()) restoreUnknown(item, parsed[nth]);
    return undefined;
  }
  let unknown: Unknown | undefined;
  for (const name in json) {
    if (name === '__proto__') continue;
    const isKnown = Object.hasOwn(parsed, name);
    const within = isKnown ? restoreUnknown(json[name], parsed[name]) : undefined;
    if (isKnown && !within) continue;
    unknown ??= { own: {}, within: {} };
    if (within) unknown.within[name] = within;
    else parsed[name] = unknown.own[name] = json[name];
  }
  return unknown;
}

/** For the objects that a writer has built afresh. One that it has dropped takes its members with it. */
function withUnknown(value: unknown, { own, within }: Unknown): unknown {
  if (!isObject(value) || Array.isArray(value)) return value;
  const inner = Object.entries(within).map(([name, unknown]) => [name, withUnknown(value[name], unknown)]);
  return { ...value, ...own, ...Object.fromEntries(inner) };
}
