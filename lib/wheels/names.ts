import { InputError } from '../base/errors';
import { formatVersion, tryParseVersion } from './version';

export interface WheelFilename {
  /** As the file name spells it. */
  readonly name: string;
  /** Normalised as in PEP 503. */
  readonly project: string;
  /** In the normal form of PEP 440. */
  readonly version: string;
  readonly build?: string;
  /** `<python>-<abi>-<platform>`, each perhaps a dotted set. */
  readonly tag: string;
}

const FILENAME =
  /^(?<name>[a-z\d](?:[\w.]*[a-z\d])?)-(?<version>[\w.!+]+)(?:-(?<build>\d[\w.]*))?-(?<tag>[\w.]+-[\w.]+-[\w.]+)$/i;

export function normalizeProject(name: string): string {
  return name.toLowerCase().replace(/[-_.]+/g, '-');
}

export function parseWheelFilename(filename: string): WheelFilename {
  const groups = filename.endsWith('.whl') ? FILENAME.exec(filename.slice(0, -'.whl'.length))?.groups : undefined;
  const refuse = (why: string): InputError =>
    new InputError(`"${filename}" is not a wheel's name: ${why}`, 'bad-wheel');
  if (!groups) throw refuse('installers expect name-version[-build]-python-abi-platform.whl, as the build wrote it.');
  const { name = '', version = '', build, tag = '' } = groups;
  // Older builders wrote the `-` of a version as `_`.
  const parsed = tryParseVersion(version.replaceAll('_', '-'));
  if (!parsed) throw refuse(`"${version}" is not a version (PEP 440).`);
  return { name, project: normalizeProject(name), version: formatVersion(parsed), build, tag };
}

export function formatWheelFilename({ name, version, build, tag }: WheelFilename): string {
  return `${[name, version, build, tag].filter((part) => part !== undefined).join('-')}.whl`;
}

/** The name that a wheel had before it was given a manylinux tag, which its builds share whatever tags they get. */
export function withPlainTag(filename: string): string {
  return filename.replace(/-manylinux[^-]*?_(x86_64|aarch64)\.whl$/, '-linux_$1.whl');
}

/** The tags of a file name. Each of the three parts is a set, and the wheel claims every combination. */
export interface Tags {
  readonly pythons: readonly string[];
  readonly abis: readonly string[];
  readonly platforms: readonly string[];
}

export function parseTags(tag: string): Tags {
  const [pythons = [], abis = [], platforms = []] = tag
    .toLowerCase()
    .split('-')
    .map((part) => part.split('.'));
  return { pythons, abis, platforms };
}

/** The processor of a Linux platform tag, such as `aarch64`. */
export function architectureOf(platform: string): string | undefined {
  const architecture = /^(?:linux|manylinux\d+|(?:many|musl)linux_\d+_\d+)_(.+)$/.exec(platform)?.[1];
  // An ELF header does not tell the generations of 32-bit processors apart.
  return architecture?.replace(/^armv\dl$/, 'armv7l').replace(/^i\d86$/, 'i686');
}
