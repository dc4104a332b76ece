// Reads the bytes of binaries, and undoes the two ways in which nvcc compresses them. Each gives exactly `size` bytes.
import { createContext, runInContext } from 'node:vm';
import { decompress } from 'fzstd';

/** A file that can be read at any place. */
export interface Bytes {
  readonly size: number;
  /** Exactly these bytes. They may be overwritten once the file has been read, so keep no view of them. */
  read(offset: number, length: number): Buffer;
}

/** What is wrong with a binary, as a clause. */
export class Malformed extends Error {}

/** The file contradicts itself, and is not merely larger or stranger than an audit can follow. */
export class Damaged extends Malformed {}

/** The most that is read in one piece, whatever length a header states. */
const MAX_PIECE = 64 * 2 ** 20;

/** Reads a part whose place the file itself has stated, and which may therefore be anywhere. */
export function readPart(bytes: Bytes, offset: number, length: number, part: string): Buffer {
  if (offset + length > bytes.size) throw new Damaged(`its ${part} lies past the end of the file`);
  if (length > MAX_PIECE) throw new Malformed(`its ${part} is larger than ${MAX_PIECE / 2 ** 20} MB`);
  return bytes.read(offset, length);
}

const DAMAGED = 'a compressed cubin in it is damaged';

/** One raw LZ4 block: runs of literal bytes, each followed by a copy of earlier output. */
export function fromLz4(block: Buffer, size: number): Buffer {
  const output = Buffer.alloc(size);
  let [from, to] = [0, 0];
  const next = (): number => {
    if (from >= block.length) throw new Malformed(DAMAGED);
    return block.readUInt8(from++);
  };
  const lengthFrom = (nibble: number): number => {
    let length = nibble;
    for (let more = nibble === 15 ? 255 : 0; more === 255; length += more) more = next();
    return length;
  };
  while (to < size) {
    const token = next();
    const literals = lengthFrom(token >> 4);
    to += block.copy(output, to, from, from + literals);
    from += literals;
    if (to === size) break;
    const distance = next() + 256 * next();
    if (distance === 0 || distance > to) throw new Malformed(DAMAGED);
    const end = Math.min(size, to + 4 + lengthFrom(token & 15));
    // A copy that overlaps itself repeats its start, which is what `fill` does with a pattern.
    output.fill(output.subarray(to - distance, Math.min(to, end - distance)), to, end);
    to = end;
  }
  return output;
}

export type Unzstd = (frame: Buffer, size: number) => Buffer;

/**
 * fzstd trusts the lengths in a frame, so twenty damaged bytes can keep it busy for minutes, and only `vm` can stop it.
 * This gives a function whose calls may take `allowedMs` in total. An undamaged wheel needs a hundredth of that.
 */
export function limitedUnzstd(allowedMs = 10_000): Unzstd {
  let leftMs = allowedMs;
  let context: object | undefined;
  return (frame, size) => {
    if (leftMs <= 0) throw new Malformed("the wheel's compressed cubins take too long to unpack");
    const [output, start] = [Buffer.alloc(size), performance.now()];
    context = Object.assign(context ?? createContext(), { work: () => decompress(frame, output) });
    try {
      runInContext('work()', context, { timeout: Math.ceil(leftMs) + 1 });
      return output;
    } catch {
      throw new Malformed(DAMAGED);
    } finally {
      leftMs -= performance.now() - start;
    }
  };
}
