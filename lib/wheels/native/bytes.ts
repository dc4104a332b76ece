/** A file that can be read at any place. */
export interface Bytes {
  readonly size: number;
  /** Exactly these bytes. They may be overwritten once the file has been read, so keep no view of them. */
  read(offset: number, length: number): Buffer;
}

/** What is wrong with a binary, as a clause. */
export class Malformed extends Error {}

/** The most that is read in one piece, whatever length a header states. */
const MAX_PIECE = 64 * 2 ** 20;

/** Reads a part whose place the file itself has stated, and which may therefore be anywhere. */
export function readPart(bytes: Bytes, offset: number, length: number, part: string): Buffer {
  if (offset + length > bytes.size) throw new Malformed(`its ${part} lies past the end of the file`);
  if (length > MAX_PIECE) throw new Malformed(`its ${part} is larger than ${MAX_PIECE / 2 ** 20} MB`);
  return bytes.read(offset, length);
}
