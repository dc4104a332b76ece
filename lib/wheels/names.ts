import { InputError } from '../base/errors';
import { count } from '../base/text';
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

/** Parts a requirement such as `My.Lib[fast]>=2` after its name, without judging the rest. */
export function splitRequirement(requirement: string): { name: string; project: string; rest: string } {
  const [, name = '', rest = ''] = /^\s*([\w.-]*)(.*)$/s.exec(requirement) ?? [];
  return { name, project: normalizeProject(name), rest };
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

/** A release lists its source distributions among its wheels. Only the name tells them apart. */
export const isSdist = ({ filename }: { readonly filename: string }): boolean => filename.endsWith('.tar.gz');

export const wheelsAmong = <File extends { readonly filename: string }>(files: readonly File[]): File[] =>
  files.filter((file) => !isSdist(file));

/** `2 wheels and 1 sdist` */
export function countFiles(wheels: number, sdists = 0): string {
  const parts = [wheels > 0 || sdists === 0 ? count(wheels, 'wheel') : [], sdists > 0 ? count(sdists, 'sdist') : []];
  return parts.flat().join(' and ');
}

export const countAmong = (files: readonly { readonly filename: string }[]): string =>
  countFiles(wheelsAmong(files).length, files.filter(isSdist).length);

/** As PEP 625 spells it. */
export function sdistFilename({ project, version }: Pick<WheelFilename, 'project' | 'version'>): string {
  return `${project.replaceAll('-', '_')}-${version}.tar.gz`;
}

/** The project and the version of a wheel or an sdist. */
export function parseFilename(filename: string): Pick<WheelFilename, 'project' | 'version'> {
  if (!isSdist({ filename })) return parseWheelFilename(filename);
  const [, name, version = ''] = /^([a-z\d][\w.-]*)-([\w.!+]+)\.tar\.gz$/i.exec(filename) ?? [];
  const parsed = tryParseVersion(version);
  if (name && parsed) return { project: normalizeProject(name), version: formatVersion(parsed) };
  throw new InputError(`"${filename}" is not an sdist's name: installers expect name-version.tar.gz.`, 'bad-wheel');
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

/** Every single tag that a file name's tag stands for. */
export function eachTag(tag: string): string[] {
  const { pythons, abis, platforms } = parseTags(tag);
  return pythons.flatMap((python) =>
    abis.flatMap((abi) => platforms.map((platform) => `${python}-${abi}-${platform}`)),
  );
}

export interface PythonTag {
  /** Such as `cp`, `pp`, or `py` for any. */
  readonly interpreter: string;
  readonly major: number;
  /** Absent from a tag such as `py3`. */
  readonly minor?: number;
  /** The letters that end an ABI tag, such as the `t` of `cp313t`. */
  readonly flags: string;
}

/** Reads a Python tag such as `cp311`, or an ABI tag of CPython. */
export function parsePythonTag(tag: string): PythonTag | undefined {
  const [, interpreter, major, minor, flags = ''] = /^([a-z]+)(\d)(\d*)([a-z]*)$/.exec(tag) ?? [];
  return interpreter
    ? { interpreter, major: Number(major), minor: minor ? Number(minor) : undefined, flags }
    : undefined;
}

/** The manylinux tags that are older than `manylinux_2_N`, with their N. */
export const LEGACY_MANYLINUX: Readonly<Record<string, number>> = {
  manylinux1: 5,
  manylinux2010: 12,
  manylinux2014: 17,
};

export interface LinuxTag {
  /** As the tag spells it. */
  readonly machine: string;
  readonly isMusl: boolean;
  /** The minor number of the glibc that a manylinux tag promises to be enough. */
  readonly glibc?: number;
}

/** Undefined for a platform that is not Linux. */
export function parseLinuxTag(platform: string): LinuxTag | undefined {
  const [, policy = '', machine] = /^(linux|manylinux\d+|(?:many|musl)linux_\d+_\d+)_(.+)$/.exec(platform) ?? [];
  const minor = /^manylinux_2_(\d+)/.exec(policy)?.[1];
  const glibc = minor === undefined ? LEGACY_MANYLINUX[policy] : Number(minor);
  return machine === undefined ? undefined : { machine, isMusl: policy.startsWith('musl'), glibc };
}

/** The processor of a Linux platform tag, such as `aarch64`. */
export function architectureOf(platform: string): string | undefined {
  // An ELF header does not tell the generations of 32-bit processors apart.
  return parseLinuxTag(platform)
    ?.machine.replace(/^armv\dl$/, 'armv7l')
    .replace(/^i\d86$/, 'i686');
}
