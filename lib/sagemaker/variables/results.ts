import { mapConcurrently } from '../../base/collections';
import { InputError, messageOf } from '../../base/errors';
import { quote } from '../../base/text';
import type { Value } from '../../base/values';
import type { PythonObject } from '../python/values';
import { convertParameter, type ResolveEvent, type ResultVariable, type TextVariable } from './event';
import { matchesDigest, readMetadata, type VariableErrorCode, variableError } from './payloads';

/**
 * Gives an object's bytes, or undefined if it is absent. A reader that learns the size first awaits `admit(size)`
 * before it takes the body into memory; that throws if the object is too large.
 */
export type ReadObject = (
  bucket: string,
  key: string,
  admit: (size: number) => Promise<void>,
) => Promise<Buffer | undefined>;

const CONCURRENT_READS = 16;
const MAX_METADATA_BYTES = 64 * 1024;
const MAX_PAYLOAD_BYTES = 32 * 1024 * 1024;
const MAX_PAYLOAD_VALUES = 250_000;

/**
 * Loads the results of one event. Requests overlap, but each payload waits for the one before it to be decoded, so
 * that the limits are spent, and failures reported, in document order whatever order the answers arrive in.
 */
export class ResultLoader {
  private bytes = 0;
  private values = 0;

  constructor(
    private readonly readObject: ReadObject,
    private readonly hmacKey: string | undefined,
  ) {}

  /** Gives the value at each distinct URI. */
  async loadAll(locations: Iterable<Location>): Promise<Map<string, PythonObject>> {
    const distinct = new Map<string, Location>();
    for (const location of locations) if (!distinct.has(location.uri)) distinct.set(location.uri, location);

    const loaded = new Map<string, PythonObject>();
    let previous: Promise<unknown> = Promise.resolve();
    let failed = false;
    await mapConcurrently(distinct.values(), CONCURRENT_READS, async (location) => {
      if (failed) return;
      try {
        const loading = this.load(location, previous);
        previous = loading;
        loaded.set(location.uri, await loading);
      } catch (error) {
        failed = true;
        throw error;
      }
    });
    return loaded;
  }

  private async load(location: Location, turn: Promise<unknown>): Promise<PythonObject> {
    const reject = (code: VariableErrorCode, file: string, problem: string): InputError =>
      variableError(code, location.place, `${location.uri}${file} ${problem}`);
    const decoding = <T>(code: VariableErrorCode, file: string, decode: () => T): T => {
      try {
        return decode();
      } catch (error) {
        throw error instanceof InputError ? reject(code, file, `cannot be used: ${error.message}`) : error;
      }
    };

    const metadata = await this.read(location, 'metadata.json', async (size) => {
      if (size > MAX_METADATA_BYTES) throw reject('integrity', 'metadata.json', 'is larger than the limit of 64 KiB');
    });
    const { file, digest, decode } = decoding('integrity', 'metadata.json', () => readMetadata(metadata));

    const payload = await this.read(location, file, async (size) => {
      await turn;
      if (this.bytes + size <= MAX_PAYLOAD_BYTES) return;
      throw reject('unsupported-value', file, `has ${size} bytes, which takes the event's results past 32 MiB`);
    });
    this.bytes += payload.length;

    if (!matchesDigest(payload, digest, this.hmacKey)) throw reject('integrity', file, this.mismatch());
    return decoding('unsupported-value', file, () => decode(payload, () => this.spendValue()));
  }

  private async read(location: Location, file: string, admit: (size: number) => Promise<void>): Promise<Buffer> {
    const bytes = await this.readObject(location.bucket, location.prefix + file, admit);
    if (!bytes) throw variableError('missing-object', location.place, `${location.uri}${file} does not exist`);
    await admit(bytes.length);
    return bytes;
  }

  private spendValue(): void {
    if (++this.values <= MAX_PAYLOAD_VALUES) return;
    throw new InputError("the event's results hold more than 250,000 pickle opcodes or JSON values");
  }

  private mismatch(): string {
    return this.hmacKey === undefined
      ? 'does not match its metadata by plain SHA-256. If the step signed it, give its key as hmacKey'
      : 'does not match its metadata by HMAC-SHA256. Check hmacKey, or leave it out if the step stored a plain digest';
  }
}

/** A folder in S3 that holds a result. */
export interface Location {
  readonly bucket: string;
  /** Empty, or ending in a slash. */
  readonly prefix: string;
  readonly uri: string;
  /** The variable that asks for it, for messages. */
  readonly place: string;
}

const SCHEME = 's3://';
/** Well above the 1,024 bytes of an S3 key. Without it, one long reference in many URIs could fill the memory. */
const MAX_URI_LENGTH = 4096;

export function typedValue(variable: TextVariable, event: ResolveEvent): Value {
  const text = rawText(variable, event);
  if (variable.kind === 'base-uri') return text;
  try {
    return convertParameter(text, variable.type);
  } catch (error) {
    throw variableError('bad-value', variable.place, `${quote(variable.key)} does not fit: ${messageOf(error)}`);
  }
}

/** No URL parser is used, because `#`, `?`, `%20` and `..` are ordinary text in an S3 key. */
export function locate({ uri, place }: ResultVariable, event: ResolveEvent): Location {
  const parts = uri.map((part) => (typeof part === 'string' ? part : rawText(part, event)));
  if (parts.reduce((length, part) => length + part.length, 0) > MAX_URI_LENGTH) {
    throw variableError('bad-value', place, 'the URI is longer than the limit of 4,096 characters');
  }
  const joined = parts.filter(Boolean).join('/');
  const [bucket, ...folders] = joined.slice(SCHEME.length).split('/').filter(Boolean);
  if (!parts.find(Boolean)?.startsWith(SCHEME) || bucket === undefined) {
    throw variableError('bad-value', place, `the URI must start with s3:// and a bucket, but is ${quote(joined)}`);
  }
  const prefix = folders.map((folder) => `${folder}/`).join('');
  return { bucket, prefix, uri: `${SCHEME}${bucket}/${prefix}`, place };
}

function rawText(variable: TextVariable, { references, s3BaseUri }: ResolveEvent): string {
  const text = variable.kind === 'base-uri' ? s3BaseUri : references.get(variable.key);
  if (text !== undefined) return text;
  const missing =
    variable.kind === 'base-uri'
      ? 'the event has no s3BaseUri'
      : `context.propertyReferences has no ${quote(variable.key)}`;
  throw variableError('missing-reference', variable.place, missing);
}
