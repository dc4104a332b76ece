// A file name belongs to one SHA-256 for ever, which is what lets installers and CDNs cache wheels.
import { mapConcurrently } from '../base/concurrency';
import type { Store } from '../store/store';
import { compareVersions } from '../wheels';
import { channelKeys, HEADERS, type IndexedWheel, REQUESTS } from './layout';
import { byProject, findEntry, isInstallable, type Project, readProject } from './project';

export async function ownerOfName(store: Store, wheel: IndexedWheel): Promise<string | undefined> {
  return (await store.get(channelKeys.name(wheel)))?.body.toString().trim();
}

/** Claims in sorted order, so that of two releases that clash on several names one wins them all. Gives the refusal. */
export async function claimNames(store: Store, wheels: readonly IndexedWheel[]): Promise<string | undefined> {
  for (const wheel of wheels.toSorted((a, b) => (channelKeys.name(a) < channelKeys.name(b) ? -1 : 1))) {
    if (await store.create(channelKeys.name(wheel), `${wheel.sha256}\n`, HEADERS.text)) continue;
    const owner = await ownerOfName(store, wheel);
    if (owner !== wheel.sha256) return clash(wheel, owner ?? 'unknown');
  }
  return undefined;
}

/** What can be said of some wheels before anything is written. Only `claimNames` settles a race. */
export async function preview(
  store: Store,
  wheels: readonly IndexedWheel[],
): Promise<{ refusal?: string; warnings: string[] }> {
  const findings = await mapConcurrently(byProject(wheels), REQUESTS, async (group) => {
    const project = await readProject(store, group);
    return mapConcurrently(group.wheels, REQUESTS, async (wheel) => ({
      refusal: await refusalOf(store, project, wheel),
      warning: warningOf(project, wheel),
    }));
  });
  return {
    refusal: findings.flat().find(({ refusal }) => refusal)?.refusal,
    warnings: [...new Set(findings.flat().flatMap(({ warning }) => warning ?? []))],
  };
}

async function refusalOf(store: Store, project: Project | undefined, wheel: IndexedWheel): Promise<string | undefined> {
  const entry = findEntry(project, wheel);
  const owner = entry?.sha256 ?? (await ownerOfName(store, wheel));
  if (owner !== undefined && owner !== wheel.sha256) return clash(wheel, owner);
  return entry?.prunedAt === undefined ? undefined : prunedName(wheel);
}

function warningOf(project: Project | undefined, wheel: IndexedWheel): string | undefined {
  const newest = project?.entries.findLast(isInstallable)?.version;
  if (newest === undefined || findEntry(project, wheel) || compareVersions(wheel.version, newest) >= 0)
    return undefined;
  return `${wheel.project} ${wheel.version} sorts below ${newest}, the newest in ${placeOf(wheel)}, so installers will prefer that one.`;
}

export function prunedName(wheel: IndexedWheel): string {
  return `${wheel.filename} was pruned from ${placeOf(wheel)}, and a pruned name is never listed again. Publish a new version.`;
}

function clash(wheel: IndexedWheel, owner: string): string {
  return (
    `${wheel.filename} is already in ${placeOf(wheel)} with SHA-256 ${owner}, and this file has ${wheel.sha256}. ` +
    'A file name never gets new bytes, so publish a new version.'
  );
}

const placeOf = ({ index }: IndexedWheel) => (index === undefined ? 'the channel' : `the channel's index ${index}`);
