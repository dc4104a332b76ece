import {
  chmodSync,
  closeSync,
  fchmodSync,
  futimesSync,
  linkSync,
  lstatSync,
  mkdirSync,
  openSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { join, posix } from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { createGunzip } from 'node:zlib';
import { Parser, type ReadEntry } from 'tar';
import * as yauzl from 'yauzl';
import { CodedError, codeOf, messageOf } from '../base/errors';

/**
 * Unpacks a gzipped tar archive as it arrives, and gives the paths of its folders, with `.` for the top. tar's own
 * extractor would rewrite or drop links that leave the folder.
 */
export async function unpackTar(gzipped: AsyncIterable<Buffer>, folder: string): Promise<string[]> {
  const destination = new Destination(folder);
  let writing: FileWriter | undefined;
  const finishFile = (): void => {
    const file = writing;
    writing = undefined;
    file?.close();
  };

  // Every listener is synchronous, so the parser holds nothing back, and what a listener throws comes out of `write`.
  const parser = new Parser({ strict: true });
  parser.on('entry', (entry: ReadEntry) => {
    writing = begin(destination, entry);
    entry.on('end', finishFile).on('data', (chunk) => writing?.write(chunk));
  });
  parser.on('error', (error) => {
    throw new CodedError('bad-archive', `The archive is damaged: ${messageOf(error)}.`);
  });

  try {
    await pipeline(gzipped, createGunzip({ chunkSize: 1 << 20 }), async (chunks) => {
      for await (const chunk of chunks) parser.write(chunk);
      parser.end();
    });
    return [...destination.realFolders];
  } catch (error) {
    if (!codeOf(error)?.startsWith('Z_')) throw error;
    throw new CodedError('bad-archive', `The archive is damaged: ${messageOf(error)}.`);
  } finally {
    finishFile();
  }
}

function begin(destination: Destination, entry: ReadEntry): FileWriter | undefined {
  const { path, type, mode = 0o644, linkpath = '', mtime = new Date() } = entry;
  if (type === 'File' || type === 'OldFile' || type === 'ContiguousFile') return destination.addFile(path, mode, mtime);
  if (type === 'Directory') destination.addFolder(path, mode);
  if (type === 'SymbolicLink') destination.addLink(path, linkpath);
  if (type === 'Link') destination.addHardLink(path, linkpath);
  return undefined;
}

const UNIX_TYPE = 0o170000;
const UNIX_LINK = 0o120000;

export async function unpackZip(file: string, folder: string): Promise<void> {
  const destination = new Destination(folder);
  try {
    const zip = await promisify<string, yauzl.Options, yauzl.ZipFile>(yauzl.open)(file, { lazyEntries: true });
    const open = promisify<yauzl.Entry, Readable>(zip.openReadStream.bind(zip));
    await new Promise((resolve, reject) => {
      zip.on('error', reject).on('end', resolve);
      zip.on('entry', (entry) => unpackEntry(destination, entry, open).then(() => zip.readEntry(), reject));
      zip.readEntry();
    }).finally(() => zip.close());
  } catch (error) {
    const code = codeOf(error);
    if (code && !code.startsWith('Z_')) throw error;
    throw new CodedError('bad-archive', `The archive is damaged: ${messageOf(error)}.`);
  }
}

async function unpackEntry(
  destination: Destination,
  entry: yauzl.Entry,
  open: (entry: yauzl.Entry) => Promise<Readable>,
): Promise<void> {
  // An archive made on Windows has no modes.
  const mode = entry.externalFileAttributes >>> 16;
  if (entry.fileName.endsWith('/')) return destination.addFolder(entry.fileName, mode || 0o755);
  if ((mode & UNIX_TYPE) === UNIX_LINK) return destination.addLink(entry.fileName, await text(await open(entry)));
  const file = destination.addFile(entry.fileName, mode || 0o644, entry.getLastModDate({ timezone: 'UTC' }));
  try {
    for await (const chunk of await open(entry)) file.write(chunk);
  } finally {
    file.close();
  }
}

interface FileWriter {
  write(chunk: Buffer): void;
  close(): void;
}

/** A folder that an archive is unpacked into. Links may point anywhere, because no file is written through a link. */
class Destination {
  readonly realFolders = new Set(['.']);

  constructor(private readonly root: string) {
    mkdirSync(root, { recursive: true });
  }

  /** The folder's owner always gets the right to write, since otherwise it could be neither filled nor removed. */
  addFolder(name: string, mode: number): void {
    const path = checked(name);
    if (path === '.') return;
    this.ensureFolder(path, name);
    chmodSync(join(this.root, path), (mode & 0o777) | 0o700);
  }

  addFile(name: string, mode: number, time: Date): FileWriter {
    const descriptor = openSync(this.vacate(name), 'wx');
    return {
      write: (chunk) => writeFileSync(descriptor, chunk),
      close() {
        fchmodSync(descriptor, mode & 0o777);
        futimesSync(descriptor, time, time);
        closeSync(descriptor);
      },
    };
  }

  addLink(name: string, target: string): void {
    symlinkSync(target, this.vacate(name));
  }

  addHardLink(name: string, original: string): void {
    const path = this.locate(original);
    if (!lstatSync(path, { throwIfNoEntry: false })?.isFile())
      throw badArchive(name, 'is a hard link to a file that the archive lacks');
    linkSync(path, this.vacate(name));
  }

  private vacate(name: string): string {
    const path = this.locate(name);
    const existing = lstatSync(path, { throwIfNoEntry: false });
    if (existing?.isDirectory()) throw badArchive(name, 'would replace a folder');
    if (existing) unlinkSync(path);
    return path;
  }

  private locate(name: string): string {
    const path = checked(name);
    this.ensureFolder(posix.dirname(path), name);
    return join(this.root, path);
  }

  private ensureFolder(path: string, name: string): void {
    if (this.realFolders.has(path)) return;
    this.ensureFolder(posix.dirname(path), name);
    const existing = lstatSync(join(this.root, path), { throwIfNoEntry: false });
    if (!existing) mkdirSync(join(this.root, path));
    else if (!existing.isDirectory()) throw badArchive(name, `would be written through the link or file ${path}`);
    this.realFolders.add(path);
  }
}

function checked(name: string): string {
  if (name.startsWith('/') || name.split('/').includes('..')) throw badArchive(name, 'would land outside the folder');
  return posix.join(name, '.');
}

function badArchive(name: string, why: string): CodedError {
  return new CodedError('bad-archive', `The archive cannot be unpacked: ${name} ${why}.`);
}
