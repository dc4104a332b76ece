const MASK = '***';
/** A shorter piece of a secret would match innocent text. */
const MIN_PIECE = 8;

/** The texts to hide. They are matched as bytes, held in `latin1` strings, so that output need not be UTF-8. */
export class Secrets {
  private forms: string[] = [];
  private pattern?: RegExp;

  get isEmpty(): boolean {
    return this.forms.length === 0;
  }

  add(secret: string): void {
    const forms = formsOf(secret).map((form) => Buffer.from(form).toString('latin1'));
    this.forms = [...new Set([...this.forms, ...forms])].filter(Boolean).sort((a, b) => b.length - a.length);
    if (this.isEmpty) return;
    this.pattern = new RegExp(this.forms.map((form) => form.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|'), 'g');
  }

  redact(text: string): string {
    const filter = this.filter();
    return Buffer.concat([filter.push(Buffer.from(text)), filter.end()]).toString();
  }

  /** Masks one stream. It holds back an ending that could be the start of a secret, and nothing else. */
  filter(): { push(chunk: Buffer): Buffer; end(): Buffer } {
    let held = '';
    const release = (text: string, undecided: number): Buffer => {
      let shown = '';
      let from = 0;
      for (const match of this.pattern ? text.matchAll(this.pattern) : []) {
        if (match.index >= undecided) break;
        shown += text.slice(from, match.index) + MASK;
        from = match.index + match[0].length;
      }
      const settled = Math.max(from, undecided);
      held = text.slice(settled);
      return Buffer.from(shown + text.slice(from, settled), 'latin1');
    };
    return {
      push: (chunk) => {
        if (this.isEmpty) return chunk;
        const text = held + chunk.toString('latin1');
        return release(text, this.undecidedFrom(text));
      },
      end: () => release(held, held.length),
    };
  }

  private undecidedFrom(text: string): number {
    for (let at = Math.max(0, text.length - (this.forms[0]?.length ?? 0) + 1); at < text.length; at++) {
      const ending = text.slice(at);
      if (this.forms.some((form) => form.length > ending.length && form.startsWith(ending))) return at;
    }
    return text.length;
  }
}

/** A secret as programs print it: whole, line by line, escaped, or encoded. */
function formsOf(secret: string): string[] {
  const plain = secret.trim();
  const bytes = Buffer.from(plain);
  const percent = encodeURIComponent(bytes.toString());
  const strictPercent = percent.replace(/[!'()*]/g, (c) => `%${c.charCodeAt(0).toString(16).toUpperCase()}`);
  const json = JSON.stringify(plain).slice(1, -1);
  const xml = plain.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  const escaped = [
    percent,
    strictPercent,
    strictPercent.replaceAll('%20', '+'),
    strictPercent.replaceAll('%2F', '/'),
    json,
    json.replace(/[\u0080-\uffff]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`),
    xml,
    xml.replaceAll('"', '&quot;'),
    plain.replaceAll("'", "'\\''"),
  ];
  const pieces = [
    ...plain.split(/\r?\n/).map((line) => line.trim()),
    ...base64Forms(bytes).flatMap((form) => [form, form.replaceAll('+', '-').replaceAll('/', '_')]),
    bytes.toString('hex'),
  ];
  return [plain, ...escaped, ...pieces.filter((piece) => piece.length >= MIN_PIECE)];
}

/** Inside longer text, such as `user:token`, a secret encodes in one of three ways; its neighbours blur both ends. */
function base64Forms(bytes: Buffer): string[] {
  const embedded = [0, 1, 2].map((shift) =>
    Buffer.concat([Buffer.alloc(shift), bytes])
      .toString('base64')
      .slice(Math.ceil((shift * 4) / 3), Math.floor(((shift + bytes.length) * 4) / 3)),
  );
  // The `base64` program wraps its lines.
  return [bytes.toString('base64'), ...embedded, ...(embedded[0]?.match(/.{1,76}/g) ?? [])];
}
