// A file name belongs to one SHA-256 for ever, which is what lets installers and CDNs cache wheels.
import { groupBy, mapConcurrently } from '../../base/collections';
import type { Store } from '../../store/store';
import { wheelsAmong } from '../../wheels/names';
import { mixedRequirements } from '../../wheels/requirements';
import { compareVersions } from '../../wheels/version';
import { channelKeys, HEADERS, type IndexedWheel, REQUESTS } from '../layout';
import { findEntry, isInstallable, type Project, prunedAmong, yankNote } from './project';

export async function ownerOfName(store: Store, wheel: IndexedWheel): Promise<string | undefined> {
  return (await store.get(channelKeys.name(wheel)))?.body.toString().trim();
}

/**
 * Reserves each wheel's file name for its SHA-256, and gives the reason if one is taken. The names go in sorted order,
 * so that if two releases clash on several names, one of them wins them all.
 */
export async function claimNames(store: Store, wheels: readonly IndexedWheel[]): Promise<string | undefined> {
  for (const wheel of wheels.toSorted((a, b) => (channelKeys.name(a) < channelKeys.name(b) ? -1 : 1))) {
    if (await store.create(channelKeys.name(wheel), `${wheel.sha256}\n`, HEADERS.text)) continue;
    const owner = await ownerOfName(store, wheel);
    if (owner !== wheel.sha256) return clash(wheel, owner ?? 'unknown');
  }
  return undefined;
}

/** Why some wheels could not be published, as far as can be told before writing. Only `claimNames` settles a race. */
export async function foreseeRefusal(store: Store, wheels: readonly IndexedWheel[]): Promise<string | undefined> {
  const owners = await mapConcurrently(wheels, REQUESTS, (wheel) => ownerOfName(store, wheel));
  for (const [nth, wheel] of wheels.entries()) {
    const owner = owners[nth];
    if (owner !== undefined && owner !== wheel.sha256) return clash(wheel, owner);
  }
  const [pruned] = await prunedAmong(
    store,
    wheels.filter((_, nth) => owners[nth] !== undefined),
  );
  return pruned && prunedName(pruned);
}

/** A warning for each version that a release added below the newest of the other releases. */
export function orderWarnings(project: Project, releaseId: string, wheels: readonly IndexedWheel[]): string[] {
  const newest = project.entries.findLast((entry) => isInstallable(entry) && entry.release !== releaseId)?.version;
  if (newest === undefined) return [];
  return wheelsAmong(wheels)
    .filter((wheel) => compareVersions(wheel.version, newest) < 0 && findEntry(project, wheel)?.release === releaseId)
    .map(
      (wheel) =>
        `${wheel.project} ${wheel.version} sorts below ${newest}, the newest in ${placeOf(wheel)}, so installers will prefer that one.`,
    );
}

/** A warning for each version of these wheels whose files differ in their requirements. */
export function requirementWarnings(project: Project, wheels: readonly IndexedWheel[]): string[] {
  const checked = wheels.filter(({ audit }) => !audit?.allowed?.includes('mixed-requirements'));
  return [...groupBy(checked, ({ version }) => version)].flatMap(([version, added]) => {
    const files = project.entries.filter((entry) => entry.version === version && isInstallable(entry));
    return added.flatMap((wheel) => mixedRequirements(wheel, files) ?? []).slice(0, 1);
  });
}

/** A warning for each wheel that a release holds although it is yanked. Publishing never undoes a yank. */
export function yankWarnings(project: Project, wheels: readonly IndexedWheel[]): string[] {
  return wheels.flatMap((wheel) => {
    const yanked = findEntry(project, wheel)?.yanked;
    if (yanked === undefined) return [];
    return `${yankNote({ ...wheel, yanked })} in ${placeOf(wheel)}, and stays so: only an exact pin installs it. Publish a new version, or unyank it.`;
  });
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
