// The faults of a new wheel that need no decision, and so are mended before any test sees it.
import { count } from '../base/text';
import { isBuildPath } from './checks/linking';
import { torchClause } from './checks/torch';
import type { InspectedWheel } from './inspect';
import { parseWheelFilename } from './names';
import { withAlias } from './native/manylinux';
import { providerOf } from './native/providers';

export interface Mends {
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
