import { normalizeProject } from '../wheels';
import type { WheelInfo } from '../wheels/wheel-info';

export interface InstallableWheel extends Pick<WheelInfo, 'project' | 'version' | 'filename' | 'sha256'> {
  /** The text of its METADATA. */
  readonly metadataText: string;
}

/**
 * A shell line that installs these very wheels, and their dependencies from pip's usual index. `--extra-index-url`
 * would not do: pip would take PyPI's build of the same name and version in place of the one that was tested.
 */
export function pipLine(indexUrl: string, wheels: readonly InstallableWheel[]): string {
  const projects = [...new Set(wheels.map(({ project }) => project))];
  const pins = projects.map((project) => {
    const versions = new Set(wheels.filter((wheel) => wheel.project === project).map(({ version }) => version));
    return versions.size === 1 ? `${project}==${[...versions][0]}` : project;
  });
  if (wheels.flatMap(dependenciesOf).every((project) => projects.includes(project))) {
    return pipInstall('--index-url', indexUrl, ...pins);
  }
  if (wheels.length === projects.length) {
    const root = indexUrl.replace(/simple\/?$/, '');
    return pipInstall(
      ...wheels.map(({ sha256, filename }) => `${root}files/${sha256}/${encodeURIComponent(filename)}`),
    );
  }
  // A project has several wheels, so pip has to choose among ours before it may look elsewhere.
  return `${pipInstall('--no-deps', '--index-url', indexUrl, ...pins)} && ${pipInstall(...pins)}`;
}

function dependenciesOf({ metadataText }: InstallableWheel): string[] {
  const [headers = ''] = metadataText.split(/\r?\n\r?\n/, 1);
  return [...headers.matchAll(/^Requires-Dist:\s*([\w.-]+)(.*)$/gim)]
    .filter(([, , rest = '']) => !/;.*\bextra\s*==/.test(rest))
    .map(([, name = '']) => normalizeProject(name));
}

function pipInstall(...args: string[]): string {
  const quote = (word: string): string => (/^[\w%+=:,./@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);
  return ['pip', 'install', ...args.map(quote)].join(' ');
}
