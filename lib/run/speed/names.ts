// Which figures of two runs are of the same benchmark.
import type { Figure } from '../../channel/records/figures';

type Named = Pick<Figure, 'name' | 'file'>;

/** The name of a benchmark that shares its own with one in another file. */
export const nameWithFile = (name: string, file: string): string => `${name} (${file})`;

/** The name that the benchmark's program gave it. */
export function ownName({ name, file = '' }: Named): string {
  const suffix = nameWithFile('', file);
  return name.endsWith(suffix) ? name.slice(0, -suffix.length) : name;
}

/** Finds a benchmark among `figures`. A name that is alone in both runs needs no file, since that may have a date in it. */
export function finderIn<One extends Named>(figures: readonly One[] = []): (wanted: Named) => One | undefined {
  const fullName = (figure: Named): string => nameWithFile(ownName(figure), figure.file ?? '');
  const newestLast = figures.toReversed();
  const byFullName = new Map(newestLast.map((figure) => [fullName(figure), figure]));
  const byName = new Map(newestLast.map((figure) => [figure.name, figure]));
  return (wanted) => byFullName.get(fullName(wanted)) ?? byName.get(wanted.name);
}
