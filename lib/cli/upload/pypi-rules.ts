// What PyPI refuses inside a wheel that installers accept. The rules are those of its source, `warehouse/forklift`.
import { open } from 'node:fs/promises';
import { basename } from 'node:path';
import { readHeader, readHeaders } from '../../wheels/headers';
import { compareVersions } from '../../wheels/version';
import { readWhole, type WheelFile, withWheel } from '../../wheels/wheel-file';
import type { Objection } from './objections';
import { isPypi, type Repository, takesAnyWheel } from './repository';
import type { Copy } from './send';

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

export async function objectionsToFiles(
  copies: readonly Copy[],
  repository: Repository,
  signal: AbortSignal,
): Promise<Objection[]> {
  const objections: Objection[] = [];
  for (const { path, filename } of copies)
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

function metadataFaults({ metadata }: WheelFile): string[] {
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
function licenseFaults({ metadata, zip, distInfo }: WheelFile, toPypi: boolean): string[] {
  const names = readHeaders(metadata, 'License-File');
  const isOld = /^(1\.|2\.[0-3]$)/.test(readHeader(metadata, 'Metadata-Version') ?? '');
  if (isOld && toPypi && names.length > 0) {
    return [
      'has a License-File, which PyPI refuses before Metadata-Version 2.4. Build it with setuptools 77 or later.',
    ];
  }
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
