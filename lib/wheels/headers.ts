// METADATA and WHEEL are e-mail headers, then perhaps a blank line and a description.
// Latin-1 maps each byte to one character, so whatever we do not change is written back as it was.

/** Python also takes a carriage return alone for the end of a line. */
export const BLANK_LINE = /(?:^|\n)[\r\n]|\r\r/;

/** The value of the first header called `name`, in any letter case. */
export function readHeader(file: Buffer, name: string): string | undefined {
  return findHeader(file, name)?.value.replace(/\s+/g, ' ').trim() || undefined;
}

/** The values of all headers called `name`, as UTF-8 text. */
export function readHeaders(file: Buffer, name: string): string[] {
  return Array.from(matchHeaders(file, name), ([, value = '']) =>
    Buffer.from(value, 'latin1').toString().replace(/\s+/g, ' ').trim(),
  );
}

export function replaceHeader(file: Buffer, name: string, value: string): Buffer {
  const found = findHeader(file, name);
  if (!found) return file;
  return Buffer.concat([file.subarray(0, found.start), Buffer.from(` ${value}`), file.subarray(found.end)]);
}

/** Puts one header for each of `values` at the end of the headers, in place of all that are called `name`. */
export function replaceHeaders(file: Buffer, name: string, values: readonly string[]): Buffer {
  const others = file.toString('latin1').replace(new RegExp(String.raw`^${name}:.*\r?\n?`, 'gim'), '');
  return values.reduce((text, value) => addHeader(text, name, value), Buffer.from(others, 'latin1') as Buffer);
}

export function addHeader(file: Buffer, name: string, value: string): Buffer {
  const [headers = ''] = file.toString('latin1').split(BLANK_LINE, 1);
  const end = headers.replace(/[\r\n]+$/, '').length;
  return Buffer.concat([file.subarray(0, end), Buffer.from(`\n${name}: ${value}`), file.subarray(end)]);
}

function findHeader(file: Buffer, name: string): { value: string; start: number; end: number } | undefined {
  const [match] = matchHeaders(file, name);
  if (!match) return undefined;
  const [whole, value = ''] = match;
  const end = match.index + whole.length;
  return { value, start: end - value.length, end };
}

function matchHeaders(file: Buffer, name: string): Iterable<RegExpExecArray> {
  const [headers = ''] = file.toString('latin1').split(BLANK_LINE, 1);
  return headers.matchAll(new RegExp(String.raw`^${name}:(.*(?:(?:\r\n?|\n)[ \t].*)*)`, 'gim'));
}
