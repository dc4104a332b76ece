import { InputError, type Validation } from '../base/errors';
import { fromPlain, kindOf, memberPath, type Value, type ValueMap } from '../base/values';

const MAX_TEXT_BYTES = 1024 * 1024;

/** A validator never throws: what stops it is a diagnostic. */
export function refusal(error: unknown, effective: Value): Validation<Value> {
  if (!(error instanceof InputError)) throw error;
  const path = 'path' in error ? String(error.path) : '$';
  return {
    valid: false,
    diagnostics: [{ severity: 'error', code: error.code, path, message: error.message }],
    effective,
  };
}

export function checkSize(text: string): void {
  if (Buffer.byteLength(text) > MAX_TEXT_BYTES)
    throw new InputError('The file is larger than the limit of 1 MB.', 'LIMIT');
}

/** What a validator is told of the machine, as a `Value` or as plain data. Each getter gives undefined for an absent key. */
export class Context {
  private readonly members: ValueMap;

  constructor(given: unknown) {
    const context = given instanceof Map ? given : fromPlain(given ?? {});
    if (!(context instanceof Map)) throw misfit('context', 'an object', context);
    this.members = context;
  }

  has(key: string, value: Value): boolean {
    return this.members.get(key) === value;
  }

  number(key: string): number | undefined {
    return this.read(key, 'a number', (value) =>
      typeof value === 'bigint' || typeof value === 'number' ? Number(value) : undefined,
    );
  }

  integer(key: string): bigint | undefined {
    return this.read(key, 'an integer', (value) => (typeof value === 'bigint' ? value : undefined));
  }

  count(key: string): number | undefined {
    const isCount = (value: Value): boolean => typeof value === 'bigint' && value >= 0n && value < 2n ** 53n;
    return this.read(key, 'a count', (value) => (isCount(value) ? Number(value) : undefined));
  }

  string(key: string): string | undefined {
    return this.read(key, 'a string', (value) => (typeof value === 'string' ? value : undefined));
  }

  env(): Record<string, string> {
    const env = this.read('env', 'an object', (value) => (value instanceof Map ? value : undefined)) ?? [];
    return Object.fromEntries(
      Array.from(env, ([name, value]) => {
        if (typeof value !== 'string') throw misfit(memberPath('context.env', name), 'a string', value);
        return [name, value];
      }),
    );
  }

  private read<T>(key: string, wanted: string, convert: (value: Value) => T | undefined): T | undefined {
    const value = this.members.get(key) ?? null;
    if (value === null) return undefined;
    const converted = convert(value);
    if (converted === undefined) throw misfit(`context.${key}`, wanted, value);
    return converted;
  }
}

function misfit(place: string, wanted: string, found: Value): InputError {
  return new InputError(`${place} must be ${wanted}, but is ${kindOf(found)}.`, 'CONTEXT');
}
