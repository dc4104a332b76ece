import { messageOf } from '../../base/errors';
import { quote } from '../../base/quote';
import type { Value } from '../../base/values';
import { variableError } from './errors';
import type { ResolveEvent, ResultVariable, TextVariable } from './event';
import { convertParameter } from './parameters';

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
