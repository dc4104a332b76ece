// The `Requires-Dist` lines of a wheel, in the grammar of PEP 508 as pip reads it.
import { sha256 } from '../base/hash';
import { normalizeProject } from './names';
import { Specifiers } from './version';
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
