import { mkdir, open, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { sha256 } from '../base/hash';
import { timeOfDigits } from '../base/units';
import { replaceHeader } from './headers';
import { isSignature } from './members';
import { formatWheelFilename, normalizeProject } from './names';
import { followSiblings, type Sibling } from './pins';
import { formatRecordRow } from './record-file';
import { formatVersion, hasLabel, parseVersion, upcoming } from './version';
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

/** The time in a wheel's stamp, if it has one of this mode. */
export function stampTimeOf(filename: string, mode: Stamp['mode']): Date | undefined {
  const digits = STAMP_IN_NAME[mode].exec(filename)?.[0];
  return digits === undefined ? undefined : timeOfDigits(digits);
}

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

/** What a wheel job writes into a wheel once it is built. */
export interface Marks {
  /** A local version label, such as `cu124`. */
  readonly label?: string;
  readonly stamp?: Stamp;
  /** Other wheels of the run, with their final versions. The wheel's pins on them are made to follow. */
  readonly siblings?: readonly Sibling[];
}

/** `version` with the label and then the stamp. A label that the build has written itself is not added again. */
export function markVersion(version: string, { label, stamp }: Marks): string {
  const own = parseVersion(version);
  const labelled =
    label === undefined || hasLabel(version, label)
      ? version
      : formatVersion({ ...own, local: [...parseVersion(`0+${label}`).local, ...own.local] });
  return stamp ? stampVersion(labelled, stamp) : labelled;
}

/**
 * Writes a marked copy of the wheel into `outDir` and gives its path, or gives `path` if there is nothing to change.
 * The same input gives the same bytes. The other files are copied without being read, so inspect the result.
 */
export function markWheel(path: string, marks: Marks, outDir: string): Promise<string> {
  return withWheel(path, async (wheel) => {
    const version = markVersion(wheel.filename.version, marks);
    const pinned = followSiblings(wheel.metadata, marks.siblings ?? [], marks.stamp?.mode, marks.label);
    if (version === wheel.filename.version && pinned.equals(wheel.metadata)) return path;
    const entries = withVersion(wheel, version, replaceHeader(pinned, 'Version', version));
    const marked = join(outDir, formatWheelFilename({ ...wheel.filename, version }));
    const draft = `${marked}.part`;
    await mkdir(outDir, { recursive: true });
    try {
      await pipeline(zipArchive(entries), (await open(draft, 'w')).createWriteStream());
      await rename(draft, marked);
    } finally {
      await rm(draft, { force: true });
    }
    return marked;
  });
}

function* withVersion(wheel: WheelFile, version: string, metadata: Buffer): Iterable<PackedEntry> {
  const { filename, zip, distInfo, record } = wheel;
  const moved = (path: string): string =>
    path.replace(/^[^/]+(?=\.(?:dist-info|data)\/)/, (stem) =>
      normalizeProject(stem).startsWith(`${filename.project}-`) ? `${filename.name}-${version}` : stem,
    );
  // A signature of the old RECORD would not hold for the new one.
  const isKept = (path: string): boolean => !isSignature(distInfo, path);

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
    // `packed` comes before the spread. Placed after it, it costs V8 hundreds of bytes per file, which are freed
    // slowly.
    const renamed = { packed: zip.packed(entry), ...entry, fileName: moved(path) };
    const content = rewritten.get(path);
    yield content ? withContent(renamed, content) : renamed;
  }
}
