import { isUtf8 } from 'node:buffer';

const CHUNK_BYTES = 1 << 16;
const SURROGATE_LEAD = 0xed;

/** Python's `bytes.decode("utf-8", "surrogatepass")`, which pickle uses; undefined where that raises. */
export function decodeWithSurrogates(bytes: Buffer): string | undefined {
  if (isUtf8(bytes)) return bytes.toString();
  // Piece by piece, because each piece is copied three times.
  let text = '';
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    end = Math.min(start + CHUNK_BYTES, bytes.length);
    while (isContinuation(bytes[end] ?? 0)) end++;
    const piece = decodePiece(Buffer.from(bytes.subarray(start, end)));
    if (piece === undefined) return undefined;
    text += piece;
  }
  return text;
}

/** Lowers each surrogate by 0x800, which makes it a valid character, decodes, and raises it again. */
function decodePiece(bytes: Buffer): string | undefined {
  const lowered: number[] = [];
  for (let at = 0, unit = 0; at < bytes.length; at++) {
    const byte = bytes[at] ?? 0;
    if (isContinuation(byte)) continue;
    const second = bytes[at + 1] ?? 0;
    if (byte === SURROGATE_LEAD && second >= 0xa0 && second <= 0xbf) {
      bytes[at + 1] = second - 0x20;
      lowered.push(unit);
    }
    unit += byte >= 0xf0 ? 2 : 1;
  }
  if (!isUtf8(bytes)) return undefined;
  const units = Buffer.from(bytes.toString(), 'utf16le');
  for (const unit of lowered) units[2 * unit + 1] = (units[2 * unit + 1] ?? 0) + 0x08;
  return units.toString('utf16le');
}

function isContinuation(byte: number): boolean {
  return (byte & 0xc0) === 0x80;
}
