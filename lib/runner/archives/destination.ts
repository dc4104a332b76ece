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
import { CodedError } from '../../base/errors';

export interface FileWriter {
  write(chunk: Buffer): void;
  close(): void;
}

/** A folder that an archive is unpacked into. Links may point anywhere, because no file is written through a link. */
export class Destination {
  private readonly realFolders = new Set(['.']);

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
