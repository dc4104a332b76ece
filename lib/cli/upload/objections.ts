// The reasons not to upload a release. An index never lets a file name be used again, so all are checked before any
// upload.
import { groupBy, mapConcurrently } from '../../base/collections';
import type { Channel } from '../../channel/channel';
import { yankNote } from '../../channel/records/project';
import type { Release, ReleasedWheel } from '../../channel/records/release';
import { parseWheelFilename } from '../../wheels/names';
import { compareVersions } from '../../wheels/version';
import { type Holdings, isPypi, normalFilename, type Repository } from './repository';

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
  const platforms = parseWheelFilename(filename).tag.replace(/.*-/, '').split('.');
  // PyPI makes an exception for 32-bit Arm, which had no manylinux tag.
  const linuxTag = platforms.find((platform) => /^linux_(?!armv[67]l$)/.test(platform));
  const byUrl = /^Requires-Dist:\s*([\w.-]+)[^;@\n]*@/im.exec(headers)?.[1];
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
  const closed = isPypi(indexUrl) ? older.map(({ filename }) => parseWheelFilename(filename)) : [];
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
