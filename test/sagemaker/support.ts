import { createHash, createHmac } from 'node:crypto';
import type { ReadObject } from '../../lib/sagemaker';
import { handleResolveEvent } from '../../lib/sagemaker/variables/resolve';
import { pythonTool } from '../support/paths';
import { mustRun } from '../support/programs';

/** S3 URI to content. */
export type Objects = Record<string, Buffer>;

/** The two objects that a step leaves in its folder: a Buffer is a pickle, and a string is JSON. */
export function stored(folder: string, payload: Buffer | string, key?: string, overrides = {}): Objects {
  const isJson = typeof payload === 'string';
  const metadata = {
    sha256_hash: (key === undefined ? createHash('sha256') : createHmac('sha256', key)).update(payload).digest('hex'),
    version: '2023-04-24',
    serialization_module: isJson ? 'json' : 'cloudpickle',
    ...overrides,
  };
  return {
    [`${folder}/metadata.json`]: Buffer.from(JSON.stringify(metadata)),
    [`${folder}/payload.${isJson ? 'json' : 'pkl'}`]: Buffer.from(payload),
  };
}

export const result = (uri: unknown, ...path: unknown[]) => ({ $result: { uri: [uri].flat(), path } });
export const withReferences = (propertyReferences: object, rest: object) => ({
  context: { propertyReferences },
  ...rest,
});

export const readerOf =
  (objects: Objects): ReadObject =>
  async (bucket, key) =>
    objects[`s3://${bucket}/${key}`];

/** The output text of an event. */
export function resolve(event: object | string, objects: Objects | ReadObject = {}) {
  const text = typeof event === 'string' ? event : JSON.stringify(event);
  return handleResolveEvent(text, typeof objects === 'function' ? objects : readerOf(objects)) as Promise<string>;
}

/** The text of the arguments, or else the error's code. */
export const outcome = (resolving: Promise<unknown>) =>
  resolving.then(
    (output) => String(output).replace(/^\{"args":\[(.*)\],"kwargs":\{\}\}$/s, '$1'),
    (error) => error.code ?? Promise.reject(error),
  );

/** What a path into one stored payload gives. */
export const pick = (payload: Buffer | string, ...path: unknown[]) =>
  outcome(resolve({ args: [result('s3://b/r', ...path)] }, stored('s3://b/r', payload)));

/** A protocol 4 pickle of these opcodes, in hexadecimal. */
export const opcodes = (hex: string) => Buffer.from(`8004${hex.replaceAll(' ', '')}2e`, 'hex');

/** Has CPython apply `answer`, a function that `code` defines, to each input. */
export async function askPython<Answer>(code: string, inputs: unknown[]): Promise<Answer[]> {
  const program = `import json, sys\n${code}\nprint(json.dumps([answer(item) for item in json.load(sys.stdin.buffer)]))`;
  return JSON.parse(
    await mustRun(pythonTool('python'), ['-W', 'ignore', '-c', program], { input: JSON.stringify(inputs) }),
  );
}
