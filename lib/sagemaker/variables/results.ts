import { mapConcurrently } from '../../base/concurrency';
import { InputError } from '../../base/errors';
import type { PythonObject } from '../python/objects';
import { type VariableErrorCode, variableError } from './errors';
import { matchesDigest, readMetadata } from './payloads';
import type { Location } from './references';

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
