import { createHash } from 'node:crypto';
import { closeSync, createWriteStream, fstatSync, openSync, readlinkSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { Header, type HeaderData } from 'tar';
import { CodedError } from '../../base/errors';
import { sha256 } from '../../base/hash';
import type { Manifest } from '../../run/records';
import { CHUNK, gzip } from './gzip';
import { inArchiveOrder, type TreeEntry } from './walk';

const BLOCK = 512;

export interface PackOptions {
  /** The modification time of every entry that `times` does not name. */
  readonly time: Date;
  readonly times?: ReadonlyMap<string, Date>;
  readonly signal?: AbortSignal;
}

/**
 * Writes entries of a folder as a gzipped tar archive. It leaves out the files' owners and times, so that equal folders
 * give equal bytes. Each file is read only once, for both the archive and its hash.
 */
export async function pack(
  folder: string,
  entries: readonly TreeEntry[],
  file: string,
  { time, times, signal }: PackOptions,
): Promise<Manifest> {
  const manifest: Manifest = { entries: [] };
  function* blocks(): Generator<Buffer> {
    for (const { path, type, mode } of inArchiveOrder(entries)) {
      const fields = { path, mode, mtime: times?.get(path) ?? time, uid: 0, gid: 0, size: 0 };
      if (type === 'folder') {
        yield header({ ...fields, path: `${path}/`, type: 'Directory' });
        manifest.entries.push({ path, type, mode });
      } else if (type === 'link') {
        const linkpath = readlinkSync(join(folder, path));
        yield header({ ...fields, type: 'SymbolicLink', linkpath });
        manifest.entries.push({ path, type, mode, sha256: sha256(linkpath) });
      } else {
        manifest.entries.push({ path, type, mode, sha256: yield* fileBlocks(join(folder, path), fields) });
      }
    }
    // Programs that read tar report an archive with no entries as damaged.
    if (entries.length === 0) yield header({ path: './', type: 'Directory', mode: 0o755, mtime: time, size: 0 });
    yield Buffer.alloc(2 * BLOCK);
  }
  await pipeline(gzip(blocks()), createWriteStream(file), { signal });
  return manifest;
}

/** Returns the SHA-256 of the file. */
function* fileBlocks(path: string, fields: HeaderData): Generator<Buffer, string> {
  const descriptor = openSync(path, 'r');
  try {
    const { size } = fstatSync(descriptor);
    const hash = createHash('sha256');
    yield header({ ...fields, type: 'File', size });
    for (let left = size; left > 0; left -= CHUNK) {
      const chunk = Buffer.allocUnsafe(Math.min(left, CHUNK));
      if (readSync(descriptor, chunk) < chunk.length) {
        throw new CodedError('file-changed', `${path} changed while it was being archived.`);
      }
      hash.update(chunk);
      yield chunk;
    }
    yield padding(size);
    return hash.digest('hex');
  } finally {
    closeSync(descriptor);
  }
}

function header(fields: HeaderData): Buffer {
  const block = Buffer.alloc(BLOCK);
  const tooSmall = new Header(fields).encode(block);
  if (!tooSmall) return block;
  const names = [
    ...longName('NextFileHasLongPath', fields.path),
    ...longName('NextFileHasLongLinkpath', fields.linkpath),
  ];
  return Buffer.concat([...names, block]);
}

/** Writes a long name in GNU's format, because the tar package misreads a pax name that has a line break in it. */
function longName(type: HeaderData['type'], name: string | undefined): Buffer[] {
  if (name === undefined) return [];
  const text = Buffer.from(`${name}\0`);
  return [header({ type, path: '././@LongLink', size: text.length }), text, padding(text.length)];
}

function padding(size: number): Buffer {
  return Buffer.alloc((BLOCK - (size % BLOCK)) % BLOCK);
}
