// METADATA and WHEEL are e-mail headers, then perhaps a blank line and a description.
// Latin-1 maps each byte to one character, so whatever we do not change is written back as it was.

/** The value of the first header called `name`, in any letter case. */
export function readHeader(file: Buffer, name: string): string | undefined {
  return findHeader(file, name)?.value.replace(/\s+/g, ' ').trim() || undefined;
}

export function replaceHeader(file: Buffer, name: string, value: string): Buffer {
  const found = findHeader(file, name);
  if (!found) return file;
  return Buffer.concat([file.subarray(0, found.start), Buffer.from(` ${value}`), file.subarray(found.end)]);
}

function findHeader(file: Buffer, name: string): { value: string; start: number; end: number } | undefined {
  const [headers = ''] = file.toString('latin1').split(/(?:^|\n)\r?\n/, 1);
  const match = new RegExp(String.raw`^${name}:(.*(?:\r?\n[ \t].*)*)`, 'im').exec(headers);
  if (!match) return undefined;
  const [whole, value = ''] = match;
  const end = match.index + whole.length;
  return { value, start: end - value.length, end };
}
