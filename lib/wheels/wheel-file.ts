import { open, stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { codeOf, InputError, messageOf } from '../base/errors';
import { BLANK_LINE, readHeader } from './headers';
import { normalizeProject, parseWheelFilename, type WheelFilename } from './names';
import { compareVersions, tryParseVersion } from './version';
import { Flaw, joined, ZipReader } from './zip-reader';

const GB = 2 ** 30;
/** What S3 can copy in one request. */
export const MAX_SIZE = 5 * GB;
const MAX_UNPACKED_SIZE = 50 * GB;
/** For the files that are read whole. */
const MAX_DIST_INFO_FILE_MB = 16;

/** An open wheel whose name, layout and metadata agree. Its files have not been compared with RECORD. */
export interface WheelFile {
  readonly filename: WheelFilename;
  readonly zip: ZipReader;
  /** The name of the `.dist-info` folder. */
  readonly distInfo: string;
  readonly metadata: Buffer;
  /** The WHEEL file. */
  readonly format: Buffer;
  readonly recordHasBlankLine: boolean;
  /** Parsed anew for each pass, since the rows of a large wheel take three times the memory of their text. */
  record(): Iterable<RecordRow>;
}

/** Opens a wheel and calls `use`. A `Flaw` thrown by either step becomes an `InputError` that names the file. */
export async function withWheel<T>(path: string, use: (wheel: WheelFile) => Promise<T>): Promise<T> {
  const unreadable = (error: unknown): never => {
    throw new InputError(codeOf(error) === 'ENOENT' ? `${path} does not exist.` : messageOf(error), 'bad-wheel');
  };
  const stats = await stat(path).catch(unreadable);
  if (!stats.isFile()) throw new InputError(`${path} is not a file. Name the .whl files themselves.`, 'bad-wheel');
  const filename = parseWheelFilename(basename(path));
  const file = await open(path).catch(unreadable);
  try {
    if (stats.size > MAX_SIZE) throw new Flaw(`It has ${stats.size} bytes; the limit is ${MAX_SIZE / GB} GB.`);
    return await use(await readWheel(filename, await ZipReader.open(file)));
  } catch (error) {
    throw error instanceof Flaw ? new InputError(`${path} is not a valid wheel. ${error.message}`, 'bad-wheel') : error;
  } finally {
    await file.close();
  }
}

async function readWheel(filename: WheelFilename, zip: ZipReader): Promise<WheelFile> {
  const unpacked = [...zip.entries.values()].reduce((sum, entry) => sum + entry.uncompressedSize, 0);
  if (unpacked > MAX_UNPACKED_SIZE) {
    throw new Flaw(`It unpacks to ${unpacked} bytes; the limit is ${MAX_UNPACKED_SIZE / GB} GB.`);
  }
  const distInfo = findDistInfo(zip);
  const metadata = await readWhole(zip, `${distInfo}/METADATA`);
  checkIdentity(filename, metadata, distInfo);
  const format = await readWhole(zip, `${distInfo}/WHEEL`);
  const version = readHeader(format, 'Wheel-Version');
  if (!/^1(\.\d+)*$/.test(version ?? '')) {
    throw new Flaw(
      `Its WHEEL file gives ${version ? `Wheel-Version ${version}` : 'no Wheel-Version'}; installers read 1.x.`,
    );
  }
  const recordText = (await readWhole(zip, `${distInfo}/RECORD`)).toString();
  const recordHasBlankLine = BLANK_LINE.test(recordText);
  return { filename, zip, distInfo, metadata, format, recordHasBlankLine, record: () => parseRecordFile(recordText) };
}

function findDistInfo(zip: ZipReader): string {
  const folders = new Set([...zip.entries.keys()].flatMap((name) => /^[^/]+\.dist-info(?=\/)/.exec(name) ?? []));
  const [only, ...others] = folders;
  if (only === undefined) throw new Flaw('It has no .dist-info folder at its top.');
  if (others.length > 0) throw new Flaw(`It has more than one .dist-info folder: ${only} and ${others[0]}.`);
  return only;
}

function checkIdentity({ project, version }: WheelFilename, metadata: Buffer, distInfo: string): void {
  if (metadata.toString('utf8', 0, 3) === '\uFEFF') {
    throw new Flaw('METADATA starts with a byte order mark, which installers misread.');
  }
  const [statedName, statedVersion] = [readHeader(metadata, 'Name'), readHeader(metadata, 'Version')];
  if (!statedName || !statedVersion) throw new Flaw(`METADATA has no ${statedName ? 'Version' : 'Name'}.`);
  const agrees =
    normalizeProject(statedName) === project &&
    tryParseVersion(statedVersion) &&
    compareVersions(statedVersion, version) === 0;
  if (!agrees) {
    throw new Flaw(
      `Its name says ${project} ${version}, but METADATA says ${statedName} ${statedVersion}. ` +
        'Renaming a wheel breaks it: set the name and version before the build.',
    );
  }
  if (!normalizeProject(distInfo).startsWith(`${project}-`))
    throw new Flaw(`${distInfo} is not named after ${project}.`);
}

export async function readWhole(zip: ZipReader, name: string): Promise<Buffer> {
  const entry = zip.entries.get(name);
  if (!entry) throw new Flaw(`It has no ${name}.`);
  if (entry.uncompressedSize > MAX_DIST_INFO_FILE_MB * 2 ** 20) {
    throw new Flaw(`${name} has ${entry.uncompressedSize} bytes; the limit is ${MAX_DIST_INFO_FILE_MB} MB.`);
  }
  return joined(zip.content(entry));
}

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

function* parseRecordFile(text: string): Generator<RecordRow> {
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
