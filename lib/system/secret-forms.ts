// A secret is often a document, such as a JSON login, a URL with a password or a PEM key. A program prints its parts one
// at a time, so each must be masked alone. The words around them (keys, headers, hosts) also occur in ordinary output.

import { unescape as unquote } from 'node:querystring';
import { tryJson } from '../base/json';

/** A shorter value would match innocent text, so it is masked alone only where its name says that it is secret. */
const MIN_VALUE = 8;
const MIN_PASSWORD = 4;
/** In a URL, text of this length is taken for a token even if it reads like words. */
const MIN_TOKEN = 16;
/** What lies deeper in a document is masked only with the whole of it. */
const MAX_NESTING = 200;

const PASSWORD_NAME = /pass|pwd|secret|token|key|credential|^(pin|auth|sig)$/;
const USER_NAME = /^(user(_name|name|_id)?|login)$/;
const DESCRIPTIVE_NAME =
  /(^|_)(host(name)?|server|machine|domain|registry|endpoint|port|region|engine|type|dbname|database|project_id|email)$/;
/** A host, an e-mail address, or a name such as us-east-1. */
const PLACE = /^[\w@.-]+\.[a-z]{2,}(:\d+)?$|^[a-z]+(-[a-z\d]+)+$/;
const PEM_BOUNDARY = /-----(?:BEGIN|END) [A-Z0-9 ]+-----/g;
const SECTION_HEADING = /^\[[\w .-]+\]$/;
const SETTING = /^(?:export )?([A-Za-z_][\w.-]*(?: Id)?)(?:\s*=\s*(?!=)|:\s+)(.+)$/;
const URL_PARTS = /^[a-z][a-z0-9+.:-]*:\/\/(?:([^\s/:]*)(?::(\S*))?@)?[^\s/?#@]+([/?#]\S*)?$/i;

/** The texts in a secret that must not be shown. A secret that has no structure is its own only part. */
export function secretParts(secret: string): string[] {
  return [...new Set(partsOf(secret.trim(), 0))].filter(Boolean);
}

/** Whether a text could be words or a number, as opposed to something that was drawn at random. */
export function readsAsOrdinary(text: string): boolean {
  return /^(?:[A-Z]?[a-z]+(?![a-z])|[ _./:=-])+$|^[A-Z_ ]+$|^[\d .:-]+$/.test(text);
}

function partsOf(text: string, depth: number): string[] {
  if (depth > MAX_NESTING) return [text];
  const json = jsonDocument(text);
  if (json) return jsonParts('', json, depth);
  const lines = text.replace(PEM_BOUNDARY, '\n').split(/[\r\n]+/);
  if (lines.length > 1) return lines.flatMap((line) => lineParts(line.trim(), depth));
  const url = urlParts(text);
  if (url) return url;
  const fields = text.split(text.includes(';') ? /;\s*/ : /\s+/).filter(Boolean);
  if (fields.length > 2 && fields.every((field) => SETTING.test(field))) {
    return fields.flatMap((field) => lineParts(field, depth));
  }
  const password = /^[^:=]+[:=](.+)$/.exec(text)?.[1] ?? '';
  return password.length >= MIN_VALUE ? [text, password] : [text];
}

function jsonDocument(text: string): object | undefined {
  return /^[[{]/.test(text) ? (tryJson(text) as object | undefined) : undefined;
}

function jsonParts(name: string, value: unknown, depth: number): string[] {
  if (typeof value === 'string' || typeof value === 'number') return valueParts(name, String(value).trim(), depth);
  if (typeof value !== 'object' || value === null) return [];
  if (depth > MAX_NESTING) return [];
  if (Array.isArray(value)) return value.flatMap((item) => jsonParts(name, item, depth + 1));
  return Object.entries(value).flatMap(([key, item]) => [
    ...(isToken(key) ? [key] : []),
    ...jsonParts(key, item, depth + 1),
  ]);
}

/** A line of a key, or of a file such as .env, ~/.aws/credentials or .netrc. */
function lineParts(line: string, depth: number): string[] {
  if (SECTION_HEADING.test(line)) return [];
  if (/^(machine|login|password)\s+[^\s=:]/.test(line)) {
    return [...line.matchAll(/(\S+)\s+("[^"]*"|\S+)/g)].flatMap(([, name = '', value = '']) =>
      valueParts(name, value, depth),
    );
  }
  const [, name, value = ''] = SETTING.exec(line) ?? [];
  if (!name || isToken(name)) return valueParts('', line, depth);
  return valueParts(name, value.replace(/^(["'])(.*)\1$/, '$2'), depth);
}

function valueParts(written: string, value: string, depth: number): string[] {
  const name = written.replace(/(?<=[a-z])(?=[A-Z])|[ .-]/g, '_').toLowerCase();
  if (DESCRIPTIVE_NAME.test(name) && (readsAsOrdinary(value) || PLACE.test(value)) && !isToken(value)) return [];
  if (USER_NAME.test(name) && value.length < MIN_TOKEN && readsAsOrdinary(value)) return [];
  return value.length >= (PASSWORD_NAME.test(name) ? MIN_PASSWORD : MIN_VALUE) ? partsOf(value, depth + 1) : [];
}

/** The login of a URL, and any token in its path or query, as a webhook has. Undefined if the text is no URL. */
function urlParts(text: string): string[] | undefined {
  const [url, user = '', password = '', rest = ''] = URL_PARTS.exec(text) ?? [];
  if (!url) return undefined;
  const [path = '', ...query] = rest.split(/[?#&;]/);
  const tokens = [user, ...path.split('/')].filter(
    (part) => part.length >= MIN_TOKEN || (part.length >= MIN_VALUE && !readsAsOrdinary(part)),
  );
  const values = query.flatMap((field) => {
    const [, name = '', value = ''] = /^(?:([^=]*)=)?(.*)$/.exec(field) ?? [];
    return valueParts(name, value, MAX_NESTING);
  });
  const parts = [...tokens, ...values, ...(password.length >= MIN_PASSWORD ? [password] : [])];
  return parts.flatMap((part) => [part, unquote(part)]);
}

/** Whether what stands in the place of a name is itself a secret. */
function isToken(text: string): boolean {
  const mixed = [/[a-z]/, /[A-Z]/, /\d/].every((kind) => kind.test(text));
  return text.length >= MIN_TOKEN && !text.includes('.') && (mixed || /[0-9a-f]{16}/i.test(text));
}

// The ways in which programs write a text out. Those that only add backslashes and quotes need no entry here, because
// the search ignores both: that covers repr(), JSON, `export -p`, `printf %q` and any mixture of them.

const hex = (character: string, digits: number): string => character.charCodeAt(0).toString(16).padStart(digits, '0');

/** A text as it is, and as it is escaped in URLs, JSON, XML, Python and the shell. */
export function escapedSpellings(text: string): string[] {
  const bytes = Buffer.from(text);
  const percent = encodeURIComponent(bytes.toString());
  const strictPercent = percent.replace(/[!'()*]/g, (c) => `%${hex(c, 2).toUpperCase()}`);
  const json = JSON.stringify(text).slice(1, -1);
  const jsonBytes = Buffer.from(json).toString('latin1');
  const xml = text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  const attribute = xml.replaceAll('"', '&quot;');
  const spellings = [
    text,
    percent,
    strictPercent,
    strictPercent.replaceAll('%20', '+'),
    strictPercent.replaceAll('%2F', '/'),
    json,
    json.replace(/[\u0080-\uffff]/g, (c) => `\\u${hex(c, 4)}`),
    json.replace(/[<>&]/g, (c) => `\\u${hex(c, 4)}`),
    jsonBytes.replace(/[\x80-\xff]/g, (c) => `\\x${hex(c, 2)}`),
    jsonBytes.replace(/[\x80-\xff]/g, (c) => `\\${c.charCodeAt(0).toString(8)}`),
    xml,
    attribute,
    ...['&apos;', '&#39;', '&#x27;'].map((apostrophe) => attribute.replaceAll("'", apostrophe)),
  ];
  return [...new Set(spellings)];
}

/** A text in hexadecimal, and in both alphabets of base64. */
export function encodedSpellings(text: string): string[] {
  const bytes = Buffer.from(text);
  // Inside longer text, such as `user:token`, a text encodes in one of three ways, and its neighbours blur both ends.
  const embedded = [0, 1, 2].map((shift) =>
    Buffer.concat([Buffer.alloc(shift), bytes])
      .toString('base64')
      .slice(Math.ceil((shift * 4) / 3), Math.floor(((shift + bytes.length) * 4) / 3)),
  );
  const base64 = [bytes.toString('base64'), ...embedded];
  const urlSafe = base64.map((form) => form.replaceAll('+', '-').replaceAll('/', '_'));
  return [...new Set([bytes.toString('hex'), ...base64, ...urlSafe])];
}
