// Globs are for paths. Wildcards are for names, such as `unit[tag=a/b]`, whose brackets and slashes are no syntax.
import { posix } from 'node:path';
import { InputError } from './errors';

type Matcher = (path: string) => boolean;

/** Matches what any of the globs does. A name that starts with a dot is like any other. */
export function globMatcher(globs: readonly string[]): Matcher {
  // Most commands need only wildcards.
  const picomatch: typeof import('picomatch') = require('picomatch');
  const matches = picomatch(globs.filter(Boolean), { dot: true });
  return (path) => matches(path);
}

/** Matches what a glob does and all that is under it, however the glob is spelled: `src`, `./src/`, or `.` for all. */
export function treeMatcher(written: string): Matcher {
  const glob = posix.join('.', written, '.');
  return globMatcher(glob === '.' ? ['**'] : [glob, `${glob}/**/*`]);
}

/**
 * What globs keep of some paths. One that matches a folder takes all in it, and one that starts with `!` drops.
 * `onIdle` gets each of the others that matches nothing.
 */
export function keptBy<T>(
  items: T[],
  globs: readonly string[],
  pathOf: (item: T) => string,
  onIdle: (glob: string) => void,
): T[] {
  const drops = globs.filter((glob) => glob.startsWith('!')).map((glob) => treeMatcher(glob.slice(1)));
  const keeps = globs.filter((glob) => !glob.startsWith('!')).map((glob) => ({ glob, matches: treeMatcher(glob) }));
  const paths = items.map(pathOf);
  for (const { glob, matches } of keeps) if (!paths.some(matches)) onIdle(glob);
  return items.filter((item) => {
    const path = pathOf(item);
    return keeps.some(({ matches }) => matches(path)) && !drops.some((matches) => matches(path));
  });
}

/** What a source's `paths` keep of it. If they only drop, the rest is kept. */
export function selectPaths<T>(items: T[], globs: readonly string[] | undefined, pathOf: (item: T) => string): T[] {
  if (!globs) return items;
  return keptBy(items, globs.every((glob) => glob.startsWith('!')) ? ['.', ...globs] : globs, pathOf, (glob) => {
    if (!globs.includes(glob)) return;
    throw new InputError(
      `"${glob}" in paths matches nothing. Globs start at the top of the source, as in src/**/*.py.`,
    );
  });
}

/** Only `*` and `?` are special. It never backtracks, as `wildcardRegex` would for a pattern of many stars. */
export function matchesWildcard(pattern: string, text: string): boolean {
  let ends = [0];
  for (const symbol of pattern.split('')) {
    const [first] = ends;
    if (first === undefined) return false;
    ends =
      symbol === '*'
        ? Array.from({ length: text.length - first + 1 }, (_, offset) => first + offset)
        : ends.filter((at) => at < text.length && (symbol === '?' || symbol === text[at])).map((at) => at + 1);
  }
  return ends.includes(text.length);
}

/** The same wildcards, for a service that takes only regular expressions and lets them match anywhere. */
export function wildcardRegex(pattern: string): string {
  return `^${pattern
    .replace(/[.+^${}()|[\]\\]/g, '\\$&')
    .replaceAll('?', '.')
    .replace(/\*+/g, '.*')}$`;
}
