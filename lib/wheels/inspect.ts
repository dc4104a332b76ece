import { createHash } from 'node:crypto';
import { basename } from 'node:path';
import { mapConcurrently } from '../base/concurrency';
import { digestFile, sha256 } from '../base/hash';
import { Flaw } from './flaw';
import { readHeader } from './headers';
import { ALGORITHMS, type RecordRow } from './record-file';
import { type WheelFile, withWheel } from './wheel-file';
import type { AuditSummary, WheelInfo } from './wheel-info';
import type { StoredEntry, ZipReader } from './zip-reader';

const REBUILD = 'Build the wheel again, or repack it with `wheel pack`, which rewrites RECORD.';

/** Checks a wheel through and through, and gives what an index needs: its facts and its METADATA file. */
export function inspectWheel(path: string): Promise<{ info: WheelInfo; metadata: Buffer }> {
  return withWheel(path, async (wheel) => {
    const { filename, metadata } = wheel;
    await checkFiles(wheel);
    const requiresPython = readHeader(metadata, 'Requires-Python');
    const info = {
      filename: basename(path),
      ...(await digestFile(path)),
      project: filename.project,
      version: filename.version,
      ...(requiresPython && { requiresPython }),
      metadata: { sha256: sha256(metadata), size: metadata.length },
    };
    return { info, metadata };
  });
}

/** What a job or a command says about the wheels that it has. */
export interface Expectations {
  readonly cudaArchs?: readonly string[];
  readonly allow?: readonly string[];
  /** The variant index that they go to. */
  readonly index?: string;
  readonly label?: string;
  /** The file names of libraries in other wheels that these require. */
  readonly provided?: readonly string[];
}

/** Inspects the wheels of one job or one command, in order. Throws an `InputError` if any has an error. */
export function acceptWheels(paths: readonly string[], _expectations: Expectations = {}) {
  return mapConcurrently(paths, 4, inspectWheel);
}

export interface RecordedFile {
  readonly path: string;
  /** In hex. Absent for RECORD itself and its signatures. */
  readonly sha256?: string;
  readonly size?: number;
}

/** The files of a wheel as its RECORD lists them. */
export function readWheelRecord(path: string, _audit?: AuditSummary): Promise<RecordedFile[]> {
  return withWheel(path, async ({ zip, record }) => {
    const files: RecordedFile[] = [];
    for (const { path, hash, size } of record()) {
      if (isFolder(path)) continue;
      const entry = zip.entries.get(path);
      const sha256 = hash && entry && hash.algorithm !== 'sha256' ? await hashOf(zip, entry, 'sha256') : hash?.hex;
      files.push({ path, sha256, size });
    }
    return files;
  });
}

/** Refuses a wheel unless RECORD lists exactly its files, each with the right hash. */
export async function checkFiles({ zip, distInfo, record }: WheelFile): Promise<void> {
  const listed = new Set<string>();
  for (const { path } of record()) {
    if (listed.has(path)) throw new Flaw(`RECORD lists ${path} twice. ${REBUILD}`);
    listed.add(path);
  }
  const needsHash = (path: string): boolean =>
    !isFolder(path) && path !== `${distInfo}/RECORD` && !isSignature(distInfo, path);
  const unlisted = [...zip.entries.keys()].find((path) => needsHash(path) && !listed.has(path));
  if (unlisted !== undefined) throw new Flaw(`It holds ${unlisted}, which RECORD does not list. ${REBUILD}`);
  for (const row of record()) if (needsHash(row.path)) await checkFile(zip, row);
}

export function isSignature(distInfo: string, path: string): boolean {
  return path === `${distInfo}/RECORD.jws` || path === `${distInfo}/RECORD.p7s`;
}

async function checkFile(zip: ZipReader, { path, hash, size }: RecordRow): Promise<void> {
  const entry = zip.entries.get(path);
  if (!entry) throw new Flaw(`RECORD lists ${path}, which it does not hold. ${REBUILD}`);
  if (!hash) throw new Flaw(`RECORD has no hash for ${path}. ${REBUILD}`);
  const sameSize = size === undefined || size === entry.uncompressedSize;
  if (!sameSize || hash.hex !== (await hashOf(zip, entry, hash.algorithm))) {
    throw new Flaw(`${path} does not have the ${sameSize ? 'hash' : 'size'} that RECORD gives. ${REBUILD}`);
  }
}

async function hashOf(zip: ZipReader, entry: StoredEntry, algorithm: string): Promise<string> {
  const hash = createHash(ALGORITHMS.get(algorithm) ?? algorithm);
  for await (const chunk of zip.content(entry)) hash.update(chunk);
  return hash.digest('hex');
}

function isFolder(path: string): boolean {
  return path.endsWith('/');
}
