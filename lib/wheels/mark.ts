// Writes into a wheel what its job adds after the build: a label, a stamp, requirements and mends.

import { mkdir, open, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { sha256 } from '../base/hash';
import { count } from '../base/text';
import { withFolder } from '../system/scratch';
import type { InspectedWheel } from './audit';
import { isBuildPath } from './checks/linking';
import { torchClause } from './checks/torch';
import { replaceHeader, replaceHeaders } from './headers';
import { isSignature, Spool } from './members';
import { eachTag, formatWheelFilename, normalizeProject, parseWheelFilename, type WheelFilename } from './names';
import { narrowSearchPath } from './native/elf';
import { withAlias } from './native/manylinux';
import { providerOf } from './native/providers';
import { followSiblings, narrowRequirement, type Sibling } from './requirements';
import { formatVersion, hasLabel, parseVersion, type Stamp, stampVersion } from './version';
import { formatRecordRow, type WheelFile, withWheel } from './wheel-file';
import type { StoredEntry } from './zip-reader';
import { type PackedEntry, withContent, withLongContent, zipArchive } from './zip-writer';

export interface Marks extends Mends {
  /** A local version label, such as `cu124`. */
  readonly label?: string;
  readonly stamp?: Stamp;
  /** Other wheels of the run, with their final versions. The wheel's requirements on them are made to follow. */
  readonly siblings?: readonly Sibling[];
}

/** The files that get new contents, by their old paths. */
type Rewritten = Map<string, { readonly entry: PackedEntry; readonly sha256: string }>;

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
    const { torch, platform, pruned = [] } = marks;
    const version = markVersion(wheel.filename.version, marks);
    const withTorch = torch ? narrowRequirement(wheel.metadata, 'torch', torch) : wheel.metadata;
    const pinned = followSiblings(withTorch, marks.siblings ?? [], marks.stamp?.mode, marks.label);
    const isSame = version === wheel.filename.version && pinned.equals(wheel.metadata);
    if (isSame && !platform && pruned.length === 0) return path;

    const tag = platform ? wheel.filename.tag.replace(/[^-]+$/, platform) : wheel.filename.tag;
    const filename = { ...wheel.filename, version, tag };
    await mkdir(outDir, { recursive: true });
    return withFolder(join(outDir, 'draft-'), async (drafts) => {
      const rewritten = await withoutBuildPaths(wheel, pruned, drafts);
      const rewrite = (name: string, content: Buffer): void => {
        const member = `${wheel.distInfo}/${name}`;
        rewritten.set(member, { entry: withContent(entryOf(wheel, member), content), sha256: sha256(content) });
      };
      rewrite('METADATA', replaceHeader(pinned, 'Version', version));
      if (platform) rewrite('WHEEL', replaceHeaders(wheel.format, 'Tag', eachTag(tag)));
      const [draft, marked] = [join(drafts, 'wheel'), join(outDir, formatWheelFilename(filename))];
      await pipeline(zipArchive(entriesOf(wheel, filename, rewritten)), (await open(draft, 'w')).createWriteStream());
      await rename(draft, marked);
      return marked;
    });
  });
}

function entryOf({ zip }: WheelFile, path: string): StoredEntry {
  return zip.entries.get(path) as StoredEntry;
}

async function withoutBuildPaths(wheel: WheelFile, binaries: readonly string[], folder: string): Promise<Rewritten> {
  const rewritten: Rewritten = new Map();
  const spool = new Spool();
  try {
    for (const path of binaries) {
      spool.clear();
      for await (const chunk of wheel.zip.content(entryOf(wheel, path))) spool.append(chunk);
      const patches = narrowSearchPath(spool, (searched) => !isBuildPath(searched));
      const content = spool.patched(patches);
      rewritten.set(path, await withLongContent(entryOf(wheel, path), content, join(folder, String(rewritten.size))));
    }
  } finally {
    spool.close();
  }
  return rewritten;
}

function* entriesOf(wheel: WheelFile, filename: WheelFilename, rewritten: Rewritten): Iterable<PackedEntry> {
  const { zip, distInfo, record } = wheel;
  const moved = (path: string): string =>
    path.replace(/^[^/]+(?=\.(?:dist-info|data)\/)/, (stem) =>
      normalizeProject(stem).startsWith(`${filename.project}-`) ? `${filename.name}-${filename.version}` : stem,
    );
  // A signature of the old RECORD would not hold for the new one.
  const isKept = (path: string): boolean => !isSignature(distInfo, path);

  const rows = Array.from(record(), (row) => {
    const changed = rewritten.get(row.path);
    const facts = changed && {
      hash: { algorithm: 'sha256', hex: changed.sha256 },
      size: changed.entry.uncompressedSize,
    };
    return isKept(row.path) ? formatRecordRow({ ...(facts ?? row), path: moved(row.path) }) : '';
  });

  for (const [path, entry] of zip.entries) {
    if (!isKept(path)) continue;
    // `packed` comes before the spread. Placed after it, it costs V8 hundreds of bytes per file, which are freed
    // slowly.
    const renamed = { packed: zip.packed(entry), ...(rewritten.get(path)?.entry ?? entry), fileName: moved(path) };
    yield path === `${distInfo}/RECORD` ? withContent(renamed, Buffer.from(rows.join(''))) : renamed;
  }
}

/** The faults of a new wheel that need no decision, and so are mended before any test sees it. */
interface Mends {
  /** What the requirement on torch gains, such as `==2.8.*`. */
  readonly torch?: string;
  /** The platform tag that takes the place of the wheel's own. */
  readonly platform?: string;
  /** The binaries that are to lose the search paths of the build's machine. */
  readonly pruned?: readonly string[];
}

/** A job keeps the tag and the search paths that it allows, since they are then not among the findings. */
export function mendsOf(wheel: InspectedWheel): Mends {
  const { audit, info } = wheel;
  const torch = info.audit?.torch;
  const { findings, native, torchAbi, platformTag } = audit;
  const has = (code: string, severity?: string): boolean =>
    findings.some((finding) => finding.code === code && finding.severity === (severity ?? finding.severity));
  const outside = leftToUsers(wheel);
  // manylinux promises that users need install nothing but the wheel's requirements.
  const isPortable = outside.length === 0 && (has('unportable-tag') || has('native-in-pure', 'error'));
  const isMistagged = (isPortable || has('newer-than-tag', 'error')) && !audit.isIncomplete;
  const isMusl = parseWheelFilename(info.filename).tag.includes('musllinux');
  return {
    torch: torchAbi && torch && torchClause(wheel, torchAbi, torch),
    platform: isMistagged && !isMusl && platformTag ? withAlias(platformTag) : undefined,
    // A binary that takes a library from the user's machine may need its search path to find it there.
    pruned: native
      .filter(({ searchPath }) => has('build-path') && searchPath.some(isBuildPath))
      .filter(({ needed }) => !needed.some((name) => outside.includes(name)))
      .map(({ path }) => path),
  };
}

/** The libraries that the wheel needs, and that neither a requirement nor an extra is known to bring. */
export function leftToUsers({ optionalRequirements, audit: { external, torchAbi } }: InspectedWheel): string[] {
  const further = [...optionalRequirements.map(({ project }) => project), ...(torchAbi ? ['torch'] : [])];
  return external.filter(({ name, provider }) => !provider && !providerOf(name, further)).map(({ name }) => name);
}

/** The mends as a clause, or nothing if there are none. */
export function describeMends({ torch, platform, pruned = [] }: Mends): string {
  const clauses = [
    torch && `it requires torch${torch}`,
    platform && `it is tagged ${platform.replace(/.*\./, '')}`,
    pruned.length > 0 && `the search paths of this machine are removed from ${count(pruned.length, 'file')}`,
  ];
  return clauses.filter(Boolean).join('; ');
}
