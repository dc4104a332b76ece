// What a wheel needs installed beside it.
import { parseRequirement } from '../../wheels/requirements';
import { Specifiers } from '../../wheels/version';

export interface Need {
  readonly project: string;
  /** Such as `>=2.6,<2.7`. It is empty if any version will do. */
  readonly versions: string;
  readonly extras: readonly string[];
  /** The need applies only where all of these environment markers hold. */
  readonly markers: readonly string[];
  /** The requirement gives an address, so no index is asked for it. */
  readonly isDirect: boolean;
}

const NAMES_EXTRA = /\bextra ?== ?["']([^"']*)["']/g;
const EXTRA_CLAUSE = /(^| and )extra ?== ?["'][^"']*["']$|^extra ?== ?["'][^"']*["'] and /;

/** What these `Requires-Dist` lines ask of someone who installs the wheel with `extras`. */
export function needsOf(requires: readonly string[], extras: readonly string[] | 'all' = []): Need[] {
  return requires.flatMap((line) => {
    const requirement = parseRequirement(line);
    if (!requirement) return [];
    const [, head = '', marker = ''] = /^([^;]*);? ?(.*)$/.exec(line) ?? [];
    const isWanted =
      extras === 'all' || [...marker.matchAll(NAMES_EXTRA)].some(([, name = '']) => extras.includes(extraName(name)));
    if (requirement.isOptional && !isWanted) return [];
    // An extra means nothing on a command line. A marker from which it cannot be taken out is dropped whole.
    const rest = marker.replace(EXTRA_CLAUSE, '');
    return {
      project: requirement.project,
      versions: requirement.clauses.join(',').replaceAll(' ', ''),
      extras: /\[(.*)\]/.exec(head)?.[1]?.split(',').map(extraName) ?? [],
      markers: rest === '' || /\bextra\b/.test(rest) ? [] : [rest],
      isDirect: head.includes('@'),
    };
  });
}

const extraName = (text: string): string =>
  text
    .trim()
    .toLowerCase()
    .replace(/[-_.]+/g, '-');

export const accepts = ({ versions }: Pick<Need, 'versions'>, version: string): boolean =>
  Specifiers.parse(versions)?.allow(version) ?? false;

/** The versions of torch that a build needs, such as `==2.16.*`, if its files agree on some for every system. */
export function torchNeeded(requires: readonly string[]): string | undefined {
  const [need, another] = needsOf(requires).filter(({ project }) => project === 'torch');
  return need && !another && need.markers.length === 0 ? need.versions || undefined : undefined;
}
