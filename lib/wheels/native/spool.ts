import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, rmSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CodedError, messageOf } from '../../base/errors';
import type { Bytes } from './bytes';
import type { Patch } from './elf';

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
