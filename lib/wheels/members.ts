// The one pass over a wheel's files: each is unpacked, compared with RECORD and, if it is a binary, read.
import { createHash, randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, rmSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CodedError, messageOf } from '../base/errors';
import { type Bytes, limitedUnzstd } from './native/bytes';
import { ELF_MAGIC, type Patch } from './native/elf';
import { type Binary, type Library, readBinary, weightOf } from './native/library';
import { ALGORITHMS, type RecordRow, type WheelFile, withWheel } from './wheel-file';
import type { AuditSummary } from './wheel-info';
import type { StoredEntry, ZipReader } from './zip-reader';

export interface Members {
  readonly libraries: Library[];
  readonly unreadable: { readonly path: string; readonly problem: string; readonly isDamaged: boolean }[];
  /** The first way in which RECORD is wrong, as a sentence, and how many there are. */
  wrongRecord?: { readonly path: string; readonly problem: string; count: number };
}

/** What the libraries of one wheel may take in memory. */
const MAX_REMEMBERED = 48 * 2 ** 20;
const LINUX_MODULE = /\.(?:abi3t?|[\w-]+-linux-\w+)\.so$/;

export async function readMembers({ zip, distInfo, record, filename }: WheelFile): Promise<Members> {
  const members: Members = { libraries: [], unreadable: [] };
  const [spool, unzstd] = [new Spool(), limitedUnzstd()];
  let remembered = 0;
  const keep = (path: string, { library, problem, isDamaged = false }: Binary): void => {
    remembered += library ? weightOf(library) : 0;
    if (remembered > MAX_REMEMBERED) problem = 'the wheel has more libraries and symbols than an audit can hold';
    else if (library) members.libraries.push(library);
    if (problem) members.unreadable.push({ path, problem, isDamaged });
  };
  const read = async (entry: StoredEntry, algorithm?: string): Promise<string | undefined> => {
    const hash = algorithm === undefined ? undefined : createHash(algorithm);
    let isElf: boolean | undefined;
    spool.clear();
    for await (const chunk of zip.content(entry)) {
      hash?.update(chunk);
      isElf ??= ELF_MAGIC.equals(chunk.subarray(0, ELF_MAGIC.length));
      if (isElf) spool.append(chunk);
    }
    if (isElf) keep(entry.fileName, readBinary(entry.fileName, spool, unzstd));
    else if (filename.tag.includes('linux') && LINUX_MODULE.test(entry.fileName)) {
      keep(entry.fileName, { problem: 'it is not an ELF file', isDamaged: true });
    }
    return hash?.digest('hex');
  };
  const complain = (path: string, problem: string): void => {
    members.wrongRecord ??= { path, problem, count: 0 };
    members.wrongRecord.count++;
  };

  try {
    const unread = new Set(zip.entries.keys());
    for (const row of record()) {
      const { path, hash } = row;
      if (!needsHash(distInfo, path)) continue;
      const entry = zip.entries.get(path);
      if (!entry) complain(path, `RECORD lists ${path}, which the wheel does not hold.`);
      else if (!unread.delete(path)) complain(path, `RECORD lists ${path} twice.`);
      else {
        const problem = compareRow(row, entry, await read(entry, hash && ALGORITHMS.get(hash.algorithm)));
        if (problem) complain(path, problem);
      }
    }
    for (const path of unread) {
      if (!needsHash(distInfo, path)) continue;
      complain(path, `The wheel holds ${path}, which RECORD does not list.`);
      await read(zip.entries.get(path) as StoredEntry);
    }
  } finally {
    spool.close();
  }
  members.libraries.sort((a, b) => (a.path < b.path ? -1 : 1));
  return members;
}

function compareRow({ path, hash, size }: RecordRow, entry: StoredEntry, hex: string | undefined): string | undefined {
  if (!hash) return `RECORD has no hash for ${path}.`;
  if (hex === undefined) return `RECORD hashes ${path} with "${hash.algorithm}", which the standard does not allow.`;
  const sameSize = size === undefined || size === entry.uncompressedSize;
  if (sameSize && hex === hash.hex) return undefined;
  return `${path} does not have the ${sameSize ? 'hash' : 'size'} that RECORD gives.`;
}

export interface RecordedFile {
  readonly path: string;
  /** In hex. Absent for RECORD itself and its signatures. */
  readonly sha256?: string;
  readonly size?: number;
}

/** The files that a wheel really holds. They are unpacked and hashed, unless its audit has found RECORD right. */
export function readWheelRecord(path: string, audit?: AuditSummary): Promise<RecordedFile[]> {
  const doubts = audit && [...(audit.allowed ?? []), ...(audit.findings ?? []).map(({ code }) => code)];
  const isRight = doubts !== undefined && !doubts.includes('wrong-record');
  return withWheel(path, async ({ zip, distInfo, record }) => {
    const known = new Map<string, string>();
    for (const { path, hash } of isRight ? record() : []) if (hash?.algorithm === 'sha256') known.set(path, hash.hex);
    const files: RecordedFile[] = [];
    for (const [path, entry] of zip.entries) {
      if (needsHash(distInfo, path)) {
        files.push({ path, sha256: known.get(path) ?? (await sha256Of(zip, entry)), size: entry.uncompressedSize });
      } else if (!isFolder(path)) files.push({ path });
    }
    return files;
  });
}

async function sha256Of(zip: ZipReader, entry: StoredEntry): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of zip.content(entry)) hash.update(chunk);
  return hash.digest('hex');
}

export function isSignature(distInfo: string, path: string): boolean {
  return path === `${distInfo}/RECORD.jws` || path === `${distInfo}/RECORD.p7s`;
}

function needsHash(distInfo: string, path: string): boolean {
  return !isFolder(path) && path !== `${distInfo}/RECORD` && !isSignature(distInfo, path);
}

function isFolder(path: string): boolean {
  return path.endsWith('/');
}

const IN_MEMORY = 32 * 2 ** 20;
const PIECE = 2 ** 20;

/**
 * Holds one unpacked binary after another. A binary cannot be read as it streams past, because the table that says
 * what its parts are comes last. Its start stays in memory, and the rest of a large one goes to a temporary file.
 */
export class Spool implements Bytes {
  size = 0;
  private start?: Buffer;
  private file?: number;

  clear(): void {
    this.size = 0;
  }

  append(chunk: Buffer): void {
    this.start ??= Buffer.allocUnsafe(IN_MEMORY);
    let done = this.size < IN_MEMORY ? chunk.copy(this.start, this.size) : 0;
    try {
      while (done < chunk.length) {
        this.file ??= openNameless();
        done += writeSync(this.file, chunk, done, chunk.length - done, this.size + done - IN_MEMORY);
      }
    } catch (error) {
      const advice = 'Set TMPDIR to a folder with room for the largest library of the wheel.';
      throw new CodedError('no-space', `A library cannot be unpacked in ${tmpdir()}: ${messageOf(error)}. ${advice}`);
    }
    this.size += chunk.length;
  }

  read(offset: number, length: number): Buffer {
    const inMemory = this.start?.subarray(offset, offset + length) ?? Buffer.alloc(0);
    if (inMemory.length === length || this.file === undefined) return inMemory;
    const piece = Buffer.allocUnsafe(length);
    const done = inMemory.copy(piece);
    readSync(this.file, piece, done, length - done, offset + done - IN_MEMORY);
    return piece;
  }

  /** All of its bytes, a piece at a time, with the patches applied. */
  *patched(patches: readonly Patch[]): Iterable<Buffer> {
    for (let at = 0; at < this.size; at += PIECE) {
      const piece = Buffer.from(this.read(at, Math.min(PIECE, this.size - at)));
      for (const { offset, bytes } of patches) {
        if (offset + bytes.length > at) bytes.copy(piece, Math.max(0, offset - at), Math.max(0, at - offset));
      }
      yield piece;
    }
  }

  close(): void {
    if (this.file !== undefined) closeSync(this.file);
  }
}

/** A file without a name vanishes with the process, however that ends. */
function openNameless(): number {
  const path = join(tmpdir(), `gpu-wheels-${randomUUID()}`);
  const file = openSync(path, 'wx+', 0o600);
  rmSync(path);
  return file;
}
