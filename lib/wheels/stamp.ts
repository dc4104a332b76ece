import { mkdir, open, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { sha256 } from '../base/hash';
import { replaceHeader } from './headers';
import { checkFiles, isSignature } from './inspect';
import { formatWheelFilename, normalizeProject } from './names';
import { formatRecordRow } from './record-file';
import { formatVersion, parseVersion, type Version } from './version';
import { type WheelFile, withWheel } from './wheel-file';
import { type PackedEntry, withContent, zipArchive } from './zip-writer';

export interface Stamp {
  readonly mode: 'dev' | 'local';
  /** When the source was committed. It counts to the second, in UTC. */
  readonly time: Date;
}

/**
 * A version above `version` that rises with the time. `dev` makes 1.0 into 1.1.dev20260102030405, a preview of the
 * next version. `local` makes it 1.0+20260102030405, which still satisfies `==1.0`.
 */
export function stampVersion(version: string, { mode, time }: Stamp): string {
  const own = parseVersion(version);
  const number = BigInt(digitsOf(time));
  // The time goes first: behind a label such as a commit hash it would never decide the order.
  if (mode === 'local') return formatVersion({ ...own, local: [number, ...own.local] });
  return formatVersion({ ...upcoming(own), post: undefined, dev: number });
}

const STAMP_IN_NAME = { dev: /(?<=\.dev)\d{14}(?=[+-])/, local: /(?<=\+)\d{14}(?=[.-])/ };

export function isStampedBefore(filename: string, now: Stamp): boolean {
  const own = STAMP_IN_NAME[now.mode].exec(filename)?.[0];
  return own !== undefined && own < digitsOf(now.time);
}

/** Whether one of `others` is this same file name with a stamp that is later than its own, and earlier than `now`. */
export function isOvertaken(filename: string, others: readonly string[], now: Stamp): boolean {
  const pattern = STAMP_IN_NAME[now.mode];
  const own = pattern.exec(filename)?.[0];
  if (own === undefined) return false;
  const [unstamped, limit] = [filename.replace(pattern, ''), digitsOf(now.time)];
  return others.some((other) => {
    const stamp = pattern.exec(other)?.[0] ?? own;
    return own < stamp && stamp < limit && other.replace(pattern, '') === unstamped;
  });
}

function digitsOf(time: Date): string {
  return time.toISOString().slice(0, 19).replace(/\D/g, '');
}

/** The version that a project with this one is working towards. */
function upcoming(version: Version): Version {
  const { release, pre, post, dev } = version;
  if (dev !== undefined && post === undefined) return version;
  if (pre) return { ...version, pre: { ...pre, number: pre.number + 1n } };
  return { ...version, release: release.with(-1, (release.at(-1) ?? 0n) + 1n) };
}

/** Writes a copy of the wheel with a stamped version into `outDir`, and gives its path. The same input gives the same bytes. */
export function stampWheel(path: string, stamp: Stamp, outDir: string): Promise<string> {
  return withWheel(path, async (wheel) => {
    await checkFiles(wheel);
    const version = stampVersion(wheel.filename.version, stamp);
    const stamped = join(outDir, formatWheelFilename({ ...wheel.filename, version }));
    const draft = `${stamped}.part`;
    await mkdir(outDir, { recursive: true });
    try {
      await pipeline(zipArchive(withVersion(wheel, version)), (await open(draft, 'w')).createWriteStream());
      await rename(draft, stamped);
    } finally {
      await rm(draft, { force: true });
    }
    return stamped;
  });
}

function* withVersion(wheel: WheelFile, version: string): Iterable<PackedEntry> {
  const { filename, zip, distInfo, record } = wheel;
  const moved = (path: string): string =>
    path.replace(/^[^/]+(?=\.(?:dist-info|data)\/)/, (stem) =>
      normalizeProject(stem).startsWith(`${filename.project}-`) ? `${filename.name}-${version}` : stem,
    );
  // A signature of the old RECORD would not hold for the new one.
  const isKept = (path: string): boolean => !isSignature(distInfo, path);

  const metadata = replaceHeader(wheel.metadata, 'Version', version);
  const metadataRow = { hash: { algorithm: 'sha256', hex: sha256(metadata) }, size: metadata.length };
  const rows = Array.from(record(), (row) =>
    isKept(row.path)
      ? formatRecordRow({ ...(row.path === `${distInfo}/METADATA` ? metadataRow : row), path: moved(row.path) })
      : '',
  );
  const rewritten = new Map([
    [`${distInfo}/METADATA`, metadata],
    [`${distInfo}/RECORD`, Buffer.from(rows.join(''))],
  ]);

  for (const [path, entry] of zip.entries) {
    if (!isKept(path)) continue;
    // The new key goes first: after the spread, it costs V8 hundreds of bytes a file that it is slow to free.
    const renamed = { packed: zip.packed(entry), ...entry, fileName: moved(path) };
    const content = rewritten.get(path);
    yield content ? withContent(renamed, content) : renamed;
  }
}
