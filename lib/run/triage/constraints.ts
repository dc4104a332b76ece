// Packages as the lines of a pip constraints file.
import { groupBy } from '../../base/collections';
import { tryParseVersion } from '../../wheels/version';
import { INSTALLERS, type Installer, type Lock, type Package } from './records';

/**
 * One line for each project. What pip would refuse as a constraint, or as a conflict with the requirement that brought
 * the package, becomes a comment: a URL, a version from before PEP 440, or several versions at once.
 */
export function constraintLines(packages: readonly Package[]): string[] {
  const byName = [...groupBy(packages, ({ name }) => name)].sort(([a], [b]) => (a < b ? -1 : 1));
  return byName.flatMap(([, same]) => {
    const lines = [...new Set(same.map(lineOf))];
    return lines.length === 1 ? lines : lines.map((line) => line.replace(/^(?!#)/, '# '));
  });
}

/** For `pip install -c`: what a job ended with. What pip cannot pin, such as the image, is in comments. */
export function constraintsFile({ packages, python, image, driver, commits }: Lock): string {
  const facts = [
    ['Python', python],
    ['Image', image],
    ['Driver', driver],
    ...Object.entries(commits).map(([name, commit]) => [`Source ${name}`, commit]),
  ];
  const final = packages.filter(({ own, replaced }) => !own && !replaced);
  const lines = [
    ...facts.flatMap(([name, value]) => (value ? `# ${name}: ${value}`.replace(/\s+/g, ' ') : [])),
    ...constraintLines(
      packagesFor(
        'command',
        final.map((one) => (one.isolated ? { ...one, by: 'command' } : one)),
      ),
    ),
  ];
  return `${lines.join('\n')}\n`;
}

function lineOf({ name, version, url }: Package): string {
  const isPinnable = !url && tryParseVersion(version) !== undefined && /^[a-z\d]([a-z\d-]*[a-z\d])?$/.test(name);
  return isPinnable ? `${name}==${version}` : `# ${name} ${version}${url ? ` from ${url}` : ''}`.replace(/\s+/g, ' ');
}

/**
 * The packages that one part of a job is held to, since a job may install one version in `setup` and another later.
 * Those are the versions that the job had when that part ended. A package that came later has its first version.
 */
export function packagesFor(installer: Installer, packages: readonly Package[]): Package[] {
  const at = INSTALLERS.indexOf(installer);
  const distance = ({ by }: Package): number => {
    const from = INSTALLERS.indexOf(by as Installer);
    return from <= at ? at - from : from;
  };
  // What another environment has says nothing of the job's own.
  const relevant = packages.filter(({ isolated, by }) => !isolated || by === installer);
  return [...groupBy(relevant, ({ name }) => name).values()].flatMap((same) => {
    const nearest = Math.min(...same.map(distance));
    return same.filter((one) => distance(one) === nearest);
  });
}
