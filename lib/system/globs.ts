import { posix } from 'node:path';
import picomatch from 'picomatch';
import { InputError } from '../base/errors';

/** What a source's `paths` keep of it. A glob that matches a folder takes all in it; one that starts with `!` drops. */
export function selectPaths<T>(items: T[], globs: readonly string[] | undefined, pathOf: (item: T) => string): T[] {
  if (!globs) return items;
  const paths = items.map(pathOf);
  const keeps = globs.filter((glob) => !glob.startsWith('!')).map((glob) => matcherOfSome(glob, paths));
  const drops = globs.filter((glob) => glob.startsWith('!')).map((glob) => matcher(glob.slice(1)));
  return items.filter((item) => {
    const path = pathOf(item);
    return (keeps.length === 0 || keeps.some((keep) => keep(path))) && !drops.some((drop) => drop(path));
  });
}

function matcherOfSome(glob: string, paths: string[]): (path: string) => boolean {
  const matches = matcher(glob);
  if (paths.some(matches)) return matches;
  throw new InputError(`"${glob}" in paths matches nothing. Globs start at the top of the source, as in src/**/*.py.`);
}

function matcher(glob: string): (path: string) => boolean {
  const clean = posix.join('.', glob, '.');
  const matches = picomatch(clean === '.' ? '**' : [clean, `${clean}/**/*`], { dot: true });
  return (path) => matches(path);
}
