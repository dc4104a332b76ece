import { createHash, createHmac, timingSafeEqual } from 'node:crypto';
import { InputError, messageOf } from '../../base/errors';
import { parseJson } from '../../base/json';
import type { Value } from '../../base/values';
import { readPickle } from '../python/pickle';
import { MAX_INT_DIGITS, type PythonObject } from '../python/values';

/** How deep JSON text may nest, in an event or in a stored object. What is written has a lower limit. */
export const MAX_JSON_DEPTH = 1000;
/** The smallest integer that is too long to write. */
export const UNWRITABLE_INT = 10n ** BigInt(MAX_INT_DIGITS);

/** V8 hashes a string this long by its length alone, so a map of many takes quadratic time to fill. */
const UNHASHED_LENGTH = 16_384;
const MAX_LONG_KEYS = 50;
const METADATA_VERSION = '2023-04-24';

/** Calls `spend` for each opcode or value. */
type Decode = (payload: Buffer, spend: () => void) => PythonObject;

const FORMATS = new Map<Value | undefined, { file: string; decode: Decode }>([
  ['cloudpickle', { file: 'payload.pkl', decode: readPickle }],
  ['json', { file: 'payload.json', decode: readJsonBytes }],
]);

export interface Metadata {
  readonly digest: string;
  readonly file: string;
  readonly decode: Decode;
}

/** Reads `metadata.json`. The error says only what is wrong with it. */
export function readMetadata(bytes: Buffer): Metadata {
  const metadata = readJsonBytes(bytes);
  if (!(metadata instanceof Map)) throw new InputError('it is not a JSON object');
  const digest = metadata.get('sha256_hash');
  if (typeof digest !== 'string' || digest === '') throw new InputError('it has no sha256_hash');
  if (metadata.get('version') !== METADATA_VERSION) throw new InputError(`its version is not ${METADATA_VERSION}`);
  const format = FORMATS.get(metadata.get('serialization_module'));
  if (!format) throw new InputError('its serialization_module is neither cloudpickle nor json');
  return { digest, ...format };
}

/**
 * If a key is given, even an empty one, the hash must be an HMAC: anyone who can write the folder can forge a plain
 * digest.
 */
export function matchesDigest(payload: Buffer, digest: string, hmacKey: string | undefined): boolean {
  const hash = hmacKey === undefined ? createHash('sha256') : createHmac('sha256', hmacKey);
  const [computed, stored] = [Buffer.from(hash.update(payload).digest('hex')), Buffer.from(digest)];
  return computed.length === stored.length && timingSafeEqual(computed, stored);
}

/** Parses JSON, and refuses the inputs that would take many seconds to read. */
export function readJsonText(text: string, onValue?: () => void): Value {
  // An integer that is too long to write is not worth converting.
  const readInt = (int: string): bigint => (int.length > '-'.length + MAX_INT_DIGITS ? UNWRITABLE_INT : BigInt(int));
  let longKeys = 0;
  const onMember = (_: unknown, key: string): void => {
    if (key.length < UNHASHED_LENGTH || ++longKeys <= MAX_LONG_KEYS) return;
    throw new InputError(`more than ${MAX_LONG_KEYS} keys have ${UNHASHED_LENGTH} characters or more`);
  };
  return parseJson(text, { maxDepth: MAX_JSON_DEPTH, onValue, onMember, readInt });
}

export function readJsonBytes(bytes: Buffer, onValue?: () => void): Value {
  return readJsonText(decodeUtf8(bytes), onValue);
}

function decodeUtf8(bytes: Buffer): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (error) {
    throw new InputError(`it is not UTF-8 (${messageOf(error)})`);
  }
}

export type VariableErrorCode =
  'bad-value' | 'missing-reference' | 'missing-object' | 'integrity' | 'bad-path' | 'unsupported-value';

const MAX_PLACE = 200;

/** `place` is where the event asks for the value, such as `kwargs.cfg.lr`. */
export function variableError(code: VariableErrorCode, place: string, message: string): InputError {
  const shown = place.length > MAX_PLACE ? `${place.slice(0, MAX_PLACE)}...` : place;
  return new InputError(`${shown}: ${message}`, code);
}
