import { Flaw } from './zip-reader';

/** A line of a wheel's RECORD. */
export interface RecordRow {
  readonly path: string;
  readonly hash?: { readonly algorithm: string; readonly hex: string };
  readonly size?: number;
}

/** hashlib's names for the hashes that are at least as strong as SHA-256, and Node's. */
export const ALGORITHMS: ReadonlyMap<string, string> = new Map([
  ['sha256', 'sha256'],
  ['sha384', 'sha384'],
  ['sha512', 'sha512'],
  ['sha3_256', 'sha3-256'],
  ['sha3_384', 'sha3-384'],
  ['sha3_512', 'sha3-512'],
  ['blake2b', 'blake2b512'],
  ['blake2s', 'blake2s256'],
]);

export function* parseRecordFile(text: string): Generator<RecordRow> {
  // A CSV line of three fields, of which only the path can need quotes around a comma or a line break.
  const line = /[\r\n]*(?:"((?:[^"]|""){0,65535})"|([^,\r\n]+)),"?([^,"\r\n]*)"?,"?(\d*)"?(?:[\r\n]+|$)/y;
  const end = text.trimEnd().length;
  for (let nth = 1; line.lastIndex < end; nth++) {
    const start = line.lastIndex;
    const match = line.exec(text);
    if (!match) throw new Flaw(`Row ${nth} of RECORD is not "path,hash,size": ${excerpt(text, start)}`);
    const [, quoted, plain = '', hash, size] = match;
    // Some builders on Windows write RECORD with backslashes.
    const path = (quoted?.replaceAll('""', '"') ?? plain).replaceAll('\\', '/');
    yield { path, hash: hash ? parseHash(hash) : undefined, size: size ? Number(size) : undefined };
  }
}

export function formatRecordRow({ path, hash, size }: RecordRow): string {
  const fields = [
    /[,"\r\n]/.test(path) ? `"${path.replaceAll('"', '""')}"` : path,
    hash && `${hash.algorithm}=${Buffer.from(hash.hex, 'hex').toString('base64url')}`,
    size,
  ];
  return `${fields.join(',')}\n`;
}

function parseHash(field: string): RecordRow['hash'] {
  const [algorithm = '', digest = ''] = field.split('=');
  // The standard asks for base64, but some builders write hex, and installers let them.
  const isHex = /^(?:[\da-f]{32}){2,4}$/.test(digest);
  return { algorithm, hex: isHex ? digest : Buffer.from(digest, 'base64url').toString('hex') };
}

function excerpt(text: string, start: number): string {
  return JSON.stringify(/[^\r\n]+/.exec(text.slice(start, start + 200))?.[0] ?? '');
}
