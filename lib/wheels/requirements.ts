// The `Requires-Dist` lines of a wheel, in the grammar of PEP 508 as pip reads it, and changes to them. A stamp or a
// label changes a wheel's version, and so breaks the other wheels of the run that require the old one.
import { sha256 } from '../base/hash';
import { addHeader, BLANK_LINE, readHeaders } from './headers';
import { normalizeProject } from './names';
import {
  compareVersions,
  formatVersion,
  hasLabel,
  parseVersion,
  Specifiers,
  tryParseVersion,
  upcoming,
} from './version';
import type { WheelInfo } from './wheel-info';

export interface Requirement {
  /** Normalised as in PEP 503. */
  readonly project: string;
  /** Such as `>=2.6` and `<2.7`. */
  readonly clauses: readonly string[];
  /** Only users who ask for an extra get it. */
  readonly isOptional: boolean;
  /** The first extra that its marker names. */
  readonly extra?: string;
}

const NAME = String.raw`[a-z\d](?:[\w.-]*[a-z\d])?`;
const HEAD = new RegExp(String.raw`^(${NAME}) ?(?:\[ ?(?:${NAME}(?: ?, ?${NAME})* ?)?\] ?)?`, 'i');
const VARIABLE =
  'python_(?:full_)?version|os[._]name|sys[._]platform|platform_(?:release|system)|python_implementation|' +
  'platform[._](?:version|machine|python_implementation)|implementation_(?:name|version)|extras?|dependency_groups';
const VALUE = `(?:'[^']*'|"[^"]*"|\\b(?:${VARIABLE})\\b)`;
const COMPARISON = new RegExp(String.raw`${VALUE} ?(?:===|[=~!<>]=|[<>]|\b(?:not )?in\b) ?${VALUE}`, 'g');
/** Longer lines are not judged, which bounds the time that the patterns take. */
export const MAX_REQUIREMENT = 4096;

/** Undefined if pip would refuse the line, whose white space must be single blanks. */
export function parseRequirement(line: string): Requirement | undefined {
  const [head, name] = HEAD.exec(line) ?? [];
  if (head === undefined || name === undefined) return undefined;
  const rest = line.slice(head.length);
  const parts = /^(?:@ ?\S+(?: |$)|\((?<enclosed>[^;)]*)\) ?|(?<bare>[^;]*))(?:;(?<marker>.*))?$/.exec(rest)?.groups;
  if (!parts) return undefined;
  const { enclosed, bare = enclosed ?? '', marker } = parts;
  const clauses = bare.split(',').map((clause) => clause.trim());
  if (clauses.at(-1) === '') clauses.pop();
  if (!clauses.every(isClause) || (marker !== undefined && !isMarker(marker))) return undefined;
  const extra = /\bextra ?== ?['"]([^'"]*)/.exec(marker ?? '')?.[1];
  return { project: normalizeProject(name), clauses, isOptional: /\bextra\b/.test(marker ?? ''), extra };
}

function isClause(clause: string): boolean {
  return /^(===|[=~!<>]=|[<>]) ?[^\s)]+$/.test(clause) && Specifiers.parse(clause) !== undefined;
}

/**
 * Checks a marker's grammar: each comparison becomes a placeholder, and `and`, `or` and brackets must reduce to one.
 */
function isMarker(marker: string): boolean {
  let rest = marker.replace(COMPARISON, '\n');
  for (let before = ''; rest !== before; ) {
    before = rest;
    rest = rest.replace(/\n ?(?:and|or) ?\n|\( ?\n ?\)/g, '\n');
  }
  return /^ ?\n ?$/.test(rest);
}

/** A short hash of the lines, which ignores their order, spacing, letter case, brackets and quotes. */
export function digestRequirements(lines: readonly string[]): string {
  const normal = lines.map((line) => {
    const [versions = '', ...marker] = line
      .replace(/[ ()'"]/g, '')
      .toLowerCase()
      .replaceAll('_', '-')
      .split(';');
    return [versions.split(/,|(?<![<>=!~,])(?=[<>=!~])/).sort(), marker].join(';');
  });
  return sha256([...new Set(normal)].sort().join('\n')).slice(0, 8);
}

type Requirer = Pick<WheelInfo, 'filename' | 'project' | 'version' | 'requiresDigest'>;

/** Returns a message if another wheel of the same project and version has different requirements. */
export function mixedRequirements(wheel: Requirer, others: readonly Requirer[]): string | undefined {
  const other = others.find(
    ({ filename, project, version, requiresDigest = wheel.requiresDigest }) =>
      // Two files of the same name are never in the same index.
      filename !== wheel.filename &&
      project === wheel.project &&
      version === wheel.version &&
      requiresDigest !== wheel.requiresDigest,
  );
  if (!other || wheel.requiresDigest === undefined) return undefined;
  return (
    `${wheel.filename} and ${other.filename} differ in Requires-Dist. uv and Poetry read only one wheel of a version and ` +
    'apply its requirements to all the others. List the same requirements in each, with markers such as sys_platform.'
  );
}

/** Another wheel of the same run, with its final version. */
export interface Sibling {
  readonly project: string;
  readonly version: string;
  /** The version that it had when this wheel was compiled against it, perhaps for another channel. */
  readonly formerly?: string;
}

type StampMode = 'dev' | 'local';

/** The parts of a line are the project with its extras, and the versions. What follows is a marker. */
const REQUIRES_DIST =
  /^(?<head>Requires-Dist:[ \t]*(?<name>[\w.-]+)(?:[ \t]*\[[^\]\n]*\])?)(?<range>[^;@\r\n]*)(?<marker>.*)/gim;

/** What a wheel requires, on any system and for any extra. */
export function requirementsOf(metadata: Buffer): Requirement[] {
  return readHeaders(metadata, 'Requires-Dist').flatMap((line) => parseRequirement(line) ?? []);
}

/**
 * Returns `metadata` with each requirement that a sibling's label or stamp broke pinned to that sibling's new version.
 */
export function followSiblings(
  metadata: Buffer,
  siblings: readonly Sibling[],
  mode: StampMode | undefined,
  label: string | undefined,
): Buffer {
  const { headers, description } = split(metadata);
  const followed = headers.replace(REQUIRES_DIST, (line, head: string, name: string, range: string, marker: string) => {
    const version = versionToPin(bare(range), siblingsNamed(name, siblings), mode, label);
    return version === undefined ? line : `${head}==${version}${marker}`;
  });
  return Buffer.from(followed + description, 'latin1');
}

/**
 * Returns `metadata` with `clause` added to its requirement on `project`, which it gains if it has none. A project that
 * only extras require stays optional.
 */
export function narrowRequirement(metadata: Buffer, project: string, clause: string): Buffer {
  const existing = requirementsOf(metadata).filter((requirement) => requirement.project === project);
  const isOptional = existing.length > 0 && existing.every((requirement) => requirement.isOptional);
  const { headers, description } = split(metadata);
  const narrowed = headers.replace(REQUIRES_DIST, (line, head: string, name: string, range: string, marker: string) => {
    if (normalizeProject(name) !== project || !(isOptional ? marker.startsWith(';') : marker === '')) return line;
    return `${head}${[bare(range), clause].filter(Boolean).join()}${marker}`;
  });
  if (narrowed === headers && !isOptional) return addHeader(metadata, 'Requires-Dist', project + clause);
  return Buffer.from(narrowed + description, 'latin1');
}

/** Returns a message if `wheel` cannot be installed with these siblings, because it pins their unstamped versions. */
export function strandedPin(
  wheel: { readonly filename: string },
  metadata: Buffer,
  siblings: readonly Sibling[],
  mode: StampMode,
): string | undefined {
  for (const { groups = {} } of split(metadata).headers.matchAll(REQUIRES_DIST)) {
    const { name = '', range = '', marker = '' } = groups;
    // A requirement with a marker may not apply at all.
    const version = marker === '' && versionToPin(bare(range), siblingsNamed(name, siblings), mode, undefined);
    if (!version) continue;
    return (
      `${wheel.filename} requires ${name}${bare(range)}, but the channel's stamp has changed that wheel to ${name} ${version}. ` +
      `Add the job that builds ${name} to the "needs" of this job, and the pin will follow the stamp.`
    );
  }
  return undefined;
}

function versionToPin(
  range: string,
  siblings: readonly Sibling[],
  mode: StampMode | undefined,
  label: string | undefined,
): string | undefined {
  const specifiers = Specifiers.parse(range);
  if (!specifiers) return undefined;
  const meets = (version: string): boolean => specifiers.allow(version);
  const intended = siblings
    .filter(({ version, formerly = version }) => [formerly, ...earlierVersions(version, range, mode)].some(meets))
    .map(({ version }) => version);
  // `==1.0` also admits 1.0+cu126, which a wheel for cu124 must not be installed with.
  const sameVariant = label === undefined ? undefined : intended.find((version) => hasLabel(version, label));
  if (sameVariant && /^==[^,*]+$/.test(range)) return sameVariant;
  const [version] = intended;
  if (version === undefined || siblings.some((sibling) => meets(sibling.version))) return undefined;
  // A pin that names no variant goes on admitting them all.
  return range.includes('+') ? version : formatVersion({ ...parseVersion(version), local: [] });
}

/**
 * The versions that a wheel may have had before its label and stamp. A label and a `local` stamp only add to the front
 * of the local part. A `dev` stamp maps several versions to one, so the versions that `range` names are tried too.
 */
function earlierVersions(version: string, range: string, mode: StampMode | undefined): string[] {
  const final = parseVersion(version);
  const { release, pre, local } = final;
  const previous = pre
    ? { ...final, dev: undefined, pre: { ...pre, number: pre.number - 1n } }
    : { ...final, dev: undefined, release: release.with(-1, (release.at(-1) ?? 0n) - 1n) };
  const named = range.split(',').map((clause) => clause.replace(/^[<>=!~]+/, ''));
  const beforeDevStamp = [formatVersion(previous), ...named]
    .flatMap((text) => tryParseVersion(text) ?? [])
    .filter((own) => {
      const stamped = { ...upcoming(own), post: undefined, dev: final.dev, local };
      return compareVersions(formatVersion(stamped), version) === 0;
    });
  return [final, ...(mode === 'dev' ? beforeDevStamp : [])].flatMap((own) =>
    Array.from({ length: local.length + 1 }, (_, added) => formatVersion({ ...own, local: local.slice(added) })),
  );
}

function siblingsNamed(name: string, siblings: readonly Sibling[]): Sibling[] {
  return siblings.filter(({ project }) => project === normalizeProject(name));
}

function bare(range: string): string {
  return range.replace(/[\s()]/g, '');
}

/** Latin-1 maps each byte to one character, so whatever is not changed is written back as it was. */
function split(metadata: Buffer): { headers: string; description: string } {
  const text = metadata.toString('latin1');
  const end = BLANK_LINE.exec(text)?.index ?? text.length;
  return { headers: text.slice(0, end), description: text.slice(end) };
}
