// A zip archive describes each file twice. pip reads the directory at the end. uv reads the header before each file
// while it downloads, and refuses the wheel where the two differ.
import { readSync } from 'node:fs';
import { type Entry, type LocalFileHeader, parseExtraFields } from 'yauzl';

const ZIP64_FIELD = 1;
const OVERFLOW = 0xffffffff;
/** The flag by which a header says that the CRC and the sizes follow the file. */
const HAS_DESCRIPTOR = 1 << 3;
const DESCRIPTOR_MAGIC = 0x08074b50;

/** What is wrong with a file's own header, as a clause. */
export function compareHeaders(fd: number, entry: Entry, header: LocalFileHeader): string | undefined {
  const sizes = statedSizes(header);
  if (!sizes) return 'has a stray ZIP64 field';
  if (entry.fileName.endsWith('/')) return undefined;
  if (header.compressionMethod !== entry.compressionMethod) return 'names another compression method';
  const isDeferred = (header.generalPurposeBitFlag & HAS_DESCRIPTOR) !== 0;
  const crc = isDeferred ? descriptorCrc(fd, header.fileDataStart + entry.compressedSize) : header.crc32;
  if (crc !== entry.crc32) return 'gives a wrong CRC';
  const isRight = isDeferred || (sizes[0] === entry.uncompressedSize && sizes[1] === entry.compressedSize);
  return isRight ? undefined : 'gives a wrong size';
}

/** The unpacked and the packed size. Undefined if a ZIP64 field holds anything else. */
function statedSizes({ uncompressedSize, compressedSize, extraField }: LocalFileHeader): number[] | undefined {
  const short = [uncompressedSize, compressedSize];
  const field = zip64Field(extraField);
  if (!field?.length) return short;
  if (field.length !== 16 && field.length !== 8 * short.filter((size) => size === OVERFLOW).length) return undefined;
  const long = [0, field.length - 8].map((at) => Number(field.readBigUInt64LE(at)));
  const sizes = short.map((size, nth) => (size === OVERFLOW ? (long[nth] as number) : size));
  return field.length === 8 || sizes.every((size, nth) => size === long[nth]) ? sizes : undefined;
}

function zip64Field(extraField: Buffer): Buffer | undefined {
  try {
    return parseExtraFields(extraField).find(({ id }) => id === ZIP64_FIELD)?.data;
  } catch {
    // Tools that align files put padding here, which cannot be parsed as fields.
    return undefined;
  }
}

function descriptorCrc(fd: number, position: number): number {
  const start = Buffer.alloc(8);
  readSync(fd, start, 0, start.length, position);
  return start.readUInt32LE(start.readUInt32LE(0) === DESCRIPTOR_MAGIC ? 4 : 0);
}
