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
