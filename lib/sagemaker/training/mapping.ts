import { InputError } from '../../base/errors';
import { parseJson } from '../../base/json';
import { quote } from '../../base/text';
import { fromPlain, kindOf, memberPath, toPlain, type Value, type ValueMap } from '../../base/values';
import { compactJson, sortedEntries, str } from '../python/values';
import { TrainingError } from './hyperparameters';

/** An object, or its JSON text. In an object a whole number is an int; only text can say `4.0`. */
export type Mapping = string | ValueMap | Readonly<Record<string, unknown>>;

export interface SplitCriteria {
  readonly keys?: readonly string[];
  readonly prefix?: string;
}

export interface Split {
  readonly included: Record<string, unknown>;
  readonly excluded: Record<string, unknown>;
}

/** A flag and a value for each key, in sorted order, as SageMaker passes hyperparameters to a script. */
export function toCmdArgs(mapping: Mapping): string[] {
  return commandArguments(readMapping(mapping), '$');
}

/** An `SM_` variable for each key. */
export function toEnvVars(mapping: Mapping): Record<string, string> {
  return environmentVariables(readMapping(mapping), 'SM_', '$');
}

/** Separates the entries that are among `keys` or start with `prefix` from the rest. */
export function splitByCriteria(mapping: Mapping, { keys, prefix }: SplitCriteria = {}): Split {
  if (
    !Array.isArray(keys ?? []) ||
    keys?.some((key) => typeof key !== 'string') ||
    typeof (prefix ?? '') !== 'string'
  ) {
    throw new InputError('keys must be a list of strings, and prefix a string', 'bad-value');
  }
  const entries = isPlainObject(mapping)
    ? Object.entries(mapping)
    : Array.from(readMapping(mapping), ([key, value]) => [key, toPlain(value)] as const);
  const listed = new Set(keys);
  const isIncluded = (key: string): boolean => listed.has(key) || (!!prefix && key.startsWith(prefix));
  return {
    included: Object.fromEntries(entries.filter(([key]) => isIncluded(key))),
    excluded: Object.fromEntries(entries.filter(([key]) => !isIncluded(key))),
  };
}

/** A value as a variable holds it: a string as it is, null as nothing, the rest as compact JSON. */
export function envText(value: Value): string {
  if (value === null) return '';
  return typeof value === 'string' ? value : compactJson(value);
}

/** `path` says where the mapping lies in the user's file. */
export function commandArguments(mapping: ValueMap, path: string): string[] {
  return sortedEntries(mapping).flatMap(([key, value]) => {
    const pair = [flag(key), argumentText(value)];
    for (const text of pair) checkPassable(text, key, path);
    return pair;
  });
}

export function environmentVariables(mapping: ValueMap, prefix: string, path: string): Record<string, string> {
  const keyOfName = new Map<string, string>();
  const variables = Array.from(mapping, ([key, value]) => {
    const name = key === '' && prefix === 'SM_' ? '' : prefix + key.toUpperCase();
    const text = envText(value);
    const reject = (code: 'T9' | 'T10', message: string) => new TrainingError(code, memberPath(path, key), message);
    const rival = keyOfName.get(name);
    if (rival !== undefined) {
      throw reject('T9', `The keys ${quote(rival)} and ${quote(key)} both become ${quote(name)}. Rename one of them.`);
    }
    if (name.includes('='))
      throw reject(
        'T10',
        `The key ${quote(key)} holds "=", which is not allowed in the name of an environment variable.`,
      );
    for (const part of [name, text]) checkPassable(part, key, path);
    keyOfName.set(name, key);
    return [name, text] as const;
  });
  return Object.fromEntries(variables);
}

function flag(key: string): string {
  if (key === '') return '';
  return /^.$/su.test(key) ? `-${key}` : `--${key}`;
}

function argumentText(value: Value): string {
  if (value === null) return '';
  if (!(value instanceof Map)) return str(value);
  return sortedEntries(value)
    .map(([key, member]) => `${key}=${str(member)}`)
    .join(',');
}

function checkPassable(text: string, key: string, path: string): void {
  if (!text.includes('\0') && !/\p{Surrogate}/u.test(text)) return;
  const message = `The key ${quote(key)} or its value holds U+0000 or a lone surrogate, which no process can be given.`;
  throw new TrainingError('T10', memberPath(path, key), message);
}

function readMapping(mapping: Mapping): ValueMap {
  if (mapping instanceof Map) return mapping;
  const value = typeof mapping === 'string' ? parseJson(mapping) : fromPlain(mapping);
  if (value instanceof Map) return value;
  throw new InputError(`A mapping must be an object or the JSON text of one, but is ${kindOf(value)}.`, 'bad-value');
}

function isPlainObject(mapping: Mapping): mapping is Readonly<Record<string, unknown>> {
  return Object.prototype.toString.call(mapping) === '[object Object]';
}
