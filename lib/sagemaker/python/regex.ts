import { messageOf } from '../../base/errors';

const LEADING_FLAGS = /^(?:\(\?[aimsux]+\))+/;
/** An escape, a character class, the opening of a special group, or a possessive quantifier. */
const SPECIAL = /\\.|\[\^?\]?(?:\\.|[^\]\\])*\]?|\(\?(?:#[^)]*\)?|P<\w+>|P=\w+\)|<(?![=!])|>|[-aimsux]+:)|[*+?}]\+/gs;
/** Python refuses a backslash before any other ASCII letter, where JavaScript drops the backslash. */
const UNKNOWN_ESCAPE = /^\\(?![abfnrtvxuUNABdDsSwWZ])[A-Za-z]$/;

/** Why Python's `re.compile` would refuse a pattern, if it would. The pattern is compiled here, and never run. */
export function regexProblem(pattern: string): string | undefined {
  const unknown = pattern.match(/\\./gs)?.find((pair) => UNKNOWN_ESCAPE.test(pair));
  if (unknown) return `${unknown} is not an escape`;
  const specials: string[] = pattern.match(SPECIAL) ?? [];
  if (specials.includes('(?<')) return '(?<name> does not name a group in Python';
  try {
    new RegExp(pattern.replace(LEADING_FLAGS, '').replace(SPECIAL, inJavaScript));
    return referenceProblem(pattern) ?? lookBehindProblem(pattern);
  } catch (error) {
    return messageOf(error).split(': ').at(-1)?.toLowerCase();
  }
}

/** JavaScript reads `\1` as an octal escape where no such group comes before it. */
function referenceProblem(pattern: string): string | undefined {
  const outsideClasses = pattern.replace(SPECIAL, (special) => (special.startsWith('[') ? '_' : special));
  let groups = 0;
  for (const [token, number = 0] of outsideClasses.matchAll(/\\(?:[0-7]{3}|([1-9]\d?)|.)|\((?:\?P<|(?!\?))/gs)) {
    if (token.startsWith('(')) groups++;
    if (Number(number) > groups) return `there is no group ${number}`;
  }
  return undefined;
}

/** Python wants a look-behind of fixed width. This finds a repeat in one, but not alternatives of different widths. */
function lookBehindProblem(pattern: string): string | undefined {
  const bare = pattern.replace(SPECIAL, (special) => (/^[\\[]/.test(special) ? '_' : special));
  return /\(\?<[=!][^()]*(?:[^()}][*+?]|\{\d+,\})/.test(bare) ? 'a look-behind must have a fixed width' : undefined;
}

/** Something that is valid in the same places, though it may not match the same text. */
function inJavaScript(special: string): string {
  if (special.startsWith('\\')) return special;
  if (special.startsWith('[')) return special.replace(/^(\[\^?)\]/, '$1\\]');
  if (special.startsWith('(?#')) return special.endsWith(')') ? '' : '(';
  if (special.startsWith('(?P=')) return '()';
  return special.startsWith('(') ? '(' : special.charAt(0);
}
