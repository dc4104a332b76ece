// The reasons not to upload a release. An index never lets a file name be used again, so all are checked before any
// upload.

import { open } from 'node:fs/promises';
import { basename } from 'node:path';
import { groupBy, mapConcurrently } from '../../base/collections';
import type { Channel } from '../../channel/channel';
import { yankNote } from '../../channel/records/project';
import type { Release, ReleasedWheel } from '../../channel/records/release';
import { readHeader, readHeaders } from '../../wheels/headers';
import {
  isSdist,
  parseFilename,
  parseTags,
  parseWheelFilename,
  splitRequirement,
  wheelsAmong,
} from '../../wheels/names';
import { compareVersions } from '../../wheels/version';
import { readWhole, type WheelFile, withWheel } from '../../wheels/wheel-file';
import { type Holdings, isPypi, normalFilename, type Repository, takesAnyWheel } from './repository';
import type { Copy } from './send';

const MIB = 1 << 20;
const PYPI_FILE_LIMIT_MIB = 100;
const PYPI_OPEN_DAYS = 14;
const SIDECARS_AT_ONCE = 8;

/** The objections that `--allow` can waive, each with when that is right. */
export const WAIVERS = {
  'local-version': 'the index takes versions such as 1.0+cu124',
  'linux-tag': 'the index takes linux_* wheels',
  size: `the index takes files over ${PYPI_FILE_LIMIT_MIB} MiB`,
  'direct-url': 'the index takes requirements that name a URL',
  private: 'the index is meant for private projects',
  archive: "the index does not check a wheel's archive as PyPI does",
  metadata: "the index does not check a wheel's metadata as PyPI does",
  'old-version': 'PyPI has agreed to take new files for that version',
  untested: 'you have tested it in another way',
  'cpu-only': 'it needs no test on a GPU',
  yanked: 'the reason for the yank does not apply there',
};
export type Waiver = keyof typeof WAIVERS;

export interface Objection {
  /** A clash cannot be waived. */
  readonly code: Waiver | 'clash';
  readonly message: string;
}

/** What the channel's own records say against sending these wheels of a release. */
export async function objectionsToRelease(
  channel: Channel,
  release: Release,
  wheels: ReleasedWheel[],
): Promise<Objection[]> {
  const perWheel = await mapConcurrently(wheels, SIDECARS_AT_ONCE, async (wheel) => {
    const metadata = await channel.store.get(channel.locate(wheel).metadata.key);
    return objectionsToWheel(wheel, metadata?.body.toString() ?? '');
  });
  const cpuOnly: Objection = {
    code: 'cpu-only',
    message: 'The release was made with --cpu, so its GPU tests ran without a GPU.',
  };
  return [
    ...(release.provenance?.cpuOnly ? [cpuOnly] : []),
    ...(await channel.yanked(wheels)).map((wheel): Objection => ({ code: 'yanked', message: `${yankNote(wheel)}.` })),
    ...clashesAmong(wheels),
    ...perWheel.flat(),
  ];
}

function objectionsToWheel({ filename, version, size, testedBy }: ReleasedWheel, metadata: string): Objection[] {
  const [headers = ''] = metadata.split(/\r?\n\r?\n/, 1);
  const { platforms } = parseTags(isSdist({ filename }) ? '' : parseWheelFilename(filename).tag);
  // PyPI makes an exception for 32-bit Arm, which had no manylinux tag.
  const linuxTag = platforms.find((platform) => /^linux_(?!armv[67]l$)/.test(platform));
  const byUrl = readHeaders(Buffer.from(metadata), 'Requires-Dist')
    .map(splitRequirement)
    .find(({ rest }) => /^[^;]*@/.test(rest))?.name;
  const faults: [Waiver, unknown, string][] = [
    ['untested', testedBy.length === 0, 'was not tested by a pipeline.'],
    [
      'local-version',
      version.includes('+'),
      `has the local version ${version}, which PyPI refuses. Release it with no label and no "local" stamp.`,
    ],
    [
      'linux-tag',
      linuxTag,
      `has the platform tag ${linuxTag}, which PyPI refuses. Build it again: a wheel job gives a manylinux tag unless it allows unportable-tag or missing-library.`,
    ],
    [
      'size',
      size > PYPI_FILE_LIMIT_MIB * MIB,
      `has ${Math.ceil(size / MIB)} MiB, and PyPI takes ${PYPI_FILE_LIMIT_MIB} MiB unless it has raised the project's limit.`,
    ],
    ['direct-url', byUrl, `requires ${byUrl} by a URL, which PyPI refuses. Require it by name and version.`],
    ['private', /^Classifier:\s*Private\s*::/im.test(headers), 'has a "Private ::" classifier, which PyPI refuses.'],
  ];
  return faults.flatMap(([code, applies, fault]) => (applies ? { code, message: `${filename} ${fault}` } : []));
}

/** Variant indexes can hold different files of one name, but the index that they are uploaded to cannot. */
function clashesAmong(wheels: readonly ReleasedWheel[]): Objection[] {
  return [...groupBy(wheels, ({ filename }) => normalFilename(filename))].flatMap(([filename, same]) => {
    if (new Set(same.map(({ sha256 }) => sha256)).size === 1) return [];
    const indexes = same.map(({ index }) => index ?? 'the main index').join(' and ');
    return {
      code: 'clash',
      message: `${indexes} hold different files named ${filename}. Choose one with --index or --only.`,
    };
  });
}

/** What the repository's own files say against sending these wheels. */
export function objectionsOfRepository(
  { indexUrl }: Repository,
  { hashes, links }: Holdings,
  wheels: readonly ReleasedWheel[],
  now: Date,
): Objection[] {
  const closedBefore = now.getTime() - PYPI_OPEN_DAYS * 86_400_000;
  const older = links.filter(({ uploadedAt = '' }) => Date.parse(uploadedAt) < closedBefore);
  const closed = isPypi(indexUrl) ? older.map(({ filename }) => parseFilename(filename)) : [];
  return wheels.flatMap(({ filename, sha256, project, version }): Objection[] => {
    const theirs = hashes.get(normalFilename(filename));
    if (theirs === sha256) return [];
    if (theirs !== undefined) {
      const message = `${indexUrl} has another file named ${filename}: its SHA-256 is ${theirs}, and the tested file's is ${sha256}. Release a new version.`;
      return [{ code: 'clash', message }];
    }
    if (!closed.some((other) => other.project === project && compareVersions(other.version, version) === 0)) return [];
    const message = `${filename} would join a version that is over ${PYPI_OPEN_DAYS} days old, which PyPI refuses. Release a new version.`;
    return [{ code: 'old-version', message }];
  });
}

const METADATA_VERSIONS = ['1.0', '1.1', '1.2', '2.1', '2.2', '2.3', '2.4', '2.5'];
/** The `Metadata-Version` that each field needs. */
const FIELD_SINCE = { Dynamic: '2.2', 'License-Expression': '2.4', 'Import-Name': '2.5', 'Import-Namespace': '2.5' };
const MAX_SUMMARY = 512;
const MAX_URL_LABEL = 32;
/** A wheel that unpacks to more than this may not shrink by more than `MAX_RATIO`. */
const RATIO_FROM = 64 << 20;
const MAX_RATIO = 50;

/** The header before each file of a zip archive, and its entry in the directory: their sizes, and where fields lie. */
const HEADER = { size: 30, flags: 6, nameLength: 26, extraLength: 28 };
const ENTRY = { size: 46, nameLength: 28, extraLength: 30, commentLength: 32 };
const HAS_DESCRIPTOR = 1 << 3;

/** What PyPI refuses inside a wheel that installers accept, by the rules of its source, `warehouse/forklift`. */
export async function objectionsToFiles(
  channel: Channel,
  copies: readonly Copy[],
  repository: Repository,
  signal: AbortSignal,
): Promise<Objection[]> {
  const objections: Objection[] = [];
  for (const sdist of copies.filter(isSdist)) {
    const metadata = (await channel.store.get(channel.locate(sdist).metadata.key))?.body ?? Buffer.alloc(0);
    const faults = [...metadataFaults({ metadata }), ...oldLicenseFaults(metadata, isPypi(repository.uploadUrl))];
    for (const fault of faults) objections.push({ code: 'metadata', message: `${sdist.filename} ${fault}` });
  }
  for (const { path, filename } of wheelsAmong(copies))
    objections.push(...(await objectionsToFile(path, filename, isPypi(repository.uploadUrl))));
  // An index that gives no answer is held to the rules.
  const isLenient = objections.length > 0 && (await takesAnyWheel(repository, signal).catch(() => false));
  return isLenient ? [] : objections;
}

/** `path` has the name under which the wheel is sent, and `filename` is its name in the channel. */
export function objectionsToFile(path: string, filename: string, toPypi: boolean): Promise<Objection[]> {
  return withWheel(path, async (wheel) => {
    const faults = {
      archive: [...(await layoutFaults(wheel, path)), ...folderFaults(wheel, basename(path))],
      metadata: [...metadataFaults(wheel), ...licenseFaults(wheel, toPypi), ...(await scriptFaults(wheel))],
    };
    return (['archive', 'metadata'] as const).flatMap((code) =>
      faults[code].map((fault) => ({ code, message: `${filename} ${fault}` })),
    );
  });
}

function folderFaults({ distInfo }: WheelFile, sentAs: string): string[] {
  const wanted = `${sentAs.split('-', 2).join('-')}.dist-info`;
  if (distInfo === wanted) return [];
  return [`has the folder ${distInfo}, and PyPI looks for ${wanted}. Build it with a newer build backend.`];
}

/** PyPI reads an archive from its first byte to its last, and takes nothing but headers, files and the directory. */
async function layoutFaults({ zip }: WheelFile, path: string): Promise<string[]> {
  const file = await open(path);
  const read = async (position: number, length: number): Promise<Buffer> =>
    (await file.read(Buffer.alloc(length), 0, length, position)).buffer;
  const repack = (fault: string): string[] => [
    `${fault}, which PyPI refuses. Have its job repack it with "wheel unpack" and "wheel pack".`,
  ];
  try {
    const entries = [...zip.entries.values()].sort((a, b) => a.start - b.start);
    let position = 0;
    for (const { fileName, start, compressedSize } of entries) {
      const header = await read(position, HEADER.size);
      const length = HEADER.size + header.readUInt16LE(HEADER.nameLength) + header.readUInt16LE(HEADER.extraLength);
      if (position + length !== start) return repack(`has stray bytes before ${fileName}`);
      if (header.readUInt16LE(HEADER.flags) & HAS_DESCRIPTOR) return repack('is a zip archive with data descriptors');
      // biome-ignore lint/suspicious/noControlCharactersInRegex: these are what PyPI looks for
      if (/[\x00-\x1f\x7f]/.test(fileName)) {
        return [
          `has a control character in the name ${JSON.stringify(fileName)}, which PyPI refuses. Rename that file.`,
        ];
      }
      position = start + compressedSize;
    }
    for (const _ of entries) {
      const entry = await read(position, ENTRY.size);
      if (entry.toString('latin1', 0, 4) !== 'PK\x01\x02') return repack('has stray bytes before its list of files');
      if (entry.readUInt16LE(ENTRY.commentLength) > 0) return repack('has a comment on one of its files');
      position += ENTRY.size + entry.readUInt16LE(ENTRY.nameLength) + entry.readUInt16LE(ENTRY.extraLength);
    }
    if (zip.contradiction)
      return repack(`has a header for ${zip.contradiction.path} that ${zip.contradiction.problem}`);
    const unpacked = entries.reduce((total, { uncompressedSize }) => total + uncompressedSize, 0);
    if (unpacked <= RATIO_FROM || unpacked <= MAX_RATIO * (await file.stat()).size) return [];
    return [`unpacks to over ${MAX_RATIO} times its size, which PyPI refuses. Leave out or shrink its largest file.`];
  } finally {
    await file.close();
  }
}

function metadataFaults({ metadata }: Pick<WheelFile, 'metadata'>): string[] {
  const version = readHeader(metadata, 'Metadata-Version') ?? '';
  if (!METADATA_VERSIONS.includes(version)) {
    return [`has the Metadata-Version "${version}", which PyPI does not know. Build it with another build backend.`];
  }
  const has = (field: string): boolean => readHeader(metadata, field) !== undefined;
  const tooNew = Object.entries(FIELD_SINCE).filter(
    ([field, since]) => has(field) && compareVersions(version, since) < 0,
  );
  const labels = readHeaders(metadata, 'Project-URL').map((value) => value.replace(/\s*,.*/, ''));
  const summaries = readHeaders(metadata, 'Summary').filter((summary) => [...summary].length > MAX_SUMMARY);
  return [
    ...tooNew.map(
      ([field]) =>
        `has a ${field}, which PyPI refuses in Metadata-Version ${version}. Build it with a newer build backend.`,
    ),
    ...summaries.map(
      () => `has a Summary of over ${MAX_SUMMARY} characters, which PyPI refuses. Shorten the project's description.`,
    ),
    ...labels
      .filter((label) => [...label].length > MAX_URL_LABEL)
      .map((label) => `has the URL label "${label}", and PyPI takes ${MAX_URL_LABEL} characters. Shorten it.`),
    ...(has('License') && has('License-Expression')
      ? ['has both a License and a License-Expression, which PyPI refuses. Keep the second.']
      : []),
  ];
}

/**
 * setuptools before 77 names license files in an older `Metadata-Version`, and keeps them beside METADATA. Such wheels
 * are common and other indexes take them, but uv passes the field on, and PyPI itself then refuses it.
 */
function oldLicenseFaults(metadata: Buffer, toPypi: boolean): string[] {
  return toPypi && predatesLicenses(metadata) && readHeader(metadata, 'License-File')
    ? ['has a License-File, which PyPI refuses before Metadata-Version 2.4. Build it with setuptools 77 or later.']
    : [];
}

const predatesLicenses = (metadata: Buffer): boolean =>
  /^(1\.|2\.[0-3]$)/.test(readHeader(metadata, 'Metadata-Version') ?? '');

function licenseFaults({ metadata, zip, distInfo }: WheelFile, toPypi: boolean): string[] {
  const old = oldLicenseFaults(metadata, toPypi);
  if (old.length > 0) return old;
  const names = readHeaders(metadata, 'License-File');
  const isOld = predatesLicenses(metadata);
  const placesOf = (name: string): string[] => [`licenses/${name}`, ...(isOld ? [name, basename(name)] : [])];
  return names
    .filter((name) => !placesOf(name).some((place) => zip.entries.has(`${distInfo}/${place}`)))
    .map(
      (name) =>
        `names the License-File ${name} but has no ${distInfo}/licenses/${name}, which PyPI refuses. Correct the project's license-files.`,
    );
}

async function scriptFaults({ zip, distInfo }: WheelFile): Promise<string[]> {
  const path = `${distInfo}/entry_points.txt`;
  const sections = zip.entries.has(path) ? String(await readWhole(zip, path)).split(/^(?=\[)/m) : [];
  return sections
    .filter((section) => /^\[(console|gui)_scripts\]/.test(section))
    .flatMap((section) => [...section.matchAll(/^([^\s#;[=][^=\n]*?)\s*=/gm)].map(([, name = '']) => name))
    .filter((name) => !/^[\p{L}\p{N}_.-]+$/u.test(name))
    .map((name) => `has a script named "${name}", which PyPI refuses. Use letters, digits, "_", "." and "-".`);
}
