import { groupBy } from '../base/collections';
import { mapConcurrently } from '../base/concurrency';
import type { Store } from '../store/store';
import { normalizeProject } from '../wheels';
import type { WheelInfo } from '../wheels/wheel-info';
import { commandLine } from './command-line';
import { channelKeys, type IndexedWheel, type IndexName, REQUESTS } from './layout';

interface InstallableWheel extends Pick<WheelInfo, 'project' | 'version' | 'filename' | 'sha256'> {
  /** The text of its METADATA. */
  readonly metadataText: string;
}

/** A `pipLine` for each index that holds some of these published wheels. */
export function pipLines(
  store: Store,
  wheels: readonly IndexedWheel[],
  urlOf: (index: IndexName) => string,
): Promise<string[]> {
  return mapConcurrently(
    groupBy(wheels, ({ index }) => index),
    1,
    async ([index, group]) => {
      const installable = await mapConcurrently(group, REQUESTS, async (wheel) => ({
        ...wheel,
        metadataText: (await store.get(channelKeys.sidecar(wheel)))?.body.toString() ?? '',
      }));
      const records = await mapConcurrently(otherDependencies(installable), REQUESTS, (project) =>
        store.head(channelKeys.project({ index, project })),
      );
      return pipLine(urlOf(index), installable, records.some(Boolean));
    },
  );
}

/**
 * A shell line that installs these very wheels, and their dependencies from pip's usual index, or from ours too if it
 * `holdsDependency`. `--extra-index-url` alone would not do: pip would take PyPI's build of the same name and version
 * in place of the one that was tested.
 */
function pipLine(indexUrl: string, wheels: readonly InstallableWheel[], holdsDependency = false): string {
  const pins = Array.from(
    groupBy(wheels, ({ project }) => project),
    ([project, group]) => {
      const [version, another] = new Set(group.map(({ version }) => version));
      return another === undefined ? `${project}==${version}` : project;
    },
  );
  if (otherDependencies(wheels).size === 0) return pipInstall('--index-url', indexUrl, ...pins);
  const extra = holdsDependency ? ['--extra-index-url', indexUrl] : [];
  if (wheels.length === pins.length) {
    const root = indexUrl.replace(/simple\/?$/, '');
    const urls = wheels.map(({ sha256, filename }) => `${root}files/${sha256}/${encodeURIComponent(filename)}`);
    return pipInstall(...extra, ...urls);
  }
  // A project has several wheels, so pip has to choose among ours before it may look elsewhere.
  return `${pipInstall('--no-deps', '--index-url', indexUrl, ...pins)} && ${pipInstall(...extra, ...pins)}`;
}

function otherDependencies(wheels: readonly InstallableWheel[]): Set<string> {
  const own = new Set(wheels.map(({ project }) => project));
  return new Set(wheels.flatMap(dependenciesOf).filter((project) => !own.has(project)));
}

function dependenciesOf({ metadataText }: InstallableWheel): string[] {
  const [headers = ''] = metadataText.split(/\r?\n\r?\n/, 1);
  return [...headers.matchAll(/^Requires-Dist:\s*([\w.-]+)(.*)$/gim)]
    .filter(([, , rest = '']) => !/;.*\bextra\s*==/.test(rest))
    .map(([, name = '']) => normalizeProject(name));
}

const pipInstall = (...args: string[]): string => commandLine('pip', 'install', ...args);
