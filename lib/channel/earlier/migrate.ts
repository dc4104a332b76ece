// Brings a channel of format 1 to today's. Every step can be repeated, and raced by another migration or a publish.
import { mapConcurrently } from '../../base/collections';
import { codeOf } from '../../base/errors';
import { readVersioned, swapRecord, untilSwapped, updateRecord } from '../../store/records';
import type { Store } from '../../store/store';
import { channelKeys, REQUESTS } from '../layout';
import { updateOverview } from '../pages/overview/update';
import { addToRootPages, changeProject } from '../pages/write';
import { FixturesPointer, unlessDamaged } from '../records/history';
import { allIndexes, allProjects } from '../records/project';
import { ReleaseRef } from '../records/release';

/**
 * Every operation calls this before its first write. `latest.json` is rewritten last, so its format is the channel's,
 * and a channel of a later format is refused here. Releases and builds stay as they are, since there is no limit to
 * their number.
 */
export function migrate(store: Store): Promise<void> {
  return untilSwapped(`${store.location}/${channelKeys.latest}`, async () => {
    const { record, version, isUpgraded } = await readVersioned(store, channelKeys.latest, ReleaseRef);
    if (record && !isUpgraded) return { value: undefined };
    await migrateProjects(store);
    await unlessDamaged(updateRecord(store, channelKeys.latestFixtures, FixturesPointer, (same) => same));
    // If an earlier version has published meanwhile, this swap fails, and the next round takes in its projects.
    const stands = !record || (await swapRecord(store, channelKeys.latest, ReleaseRef, version, record));
    return stands ? { value: undefined } : undefined;
  });
}

/** Whether `migrate` has work left. A channel in which no release has finished has no format yet. */
export async function needsMigration(store: Store): Promise<boolean> {
  return (await readVersioned(store, channelKeys.latest, ReleaseRef)).isUpgraded ?? false;
}

/** A record gets its new format before its new pages, so no version that would leave those stale can change it again. */
async function migrateProjects(store: Store): Promise<void> {
  const refs = await allProjects(store);
  if (refs.length === 0) return;
  const projects = await mapConcurrently(refs, REQUESTS, async (ref) => {
    const record = await changeProject(store, ref, (same) => same).catch(leaveToVerify);
    return record ? [{ ref, record }] : [];
  });
  await mapConcurrently(await allIndexes(store), REQUESTS, (index) => {
    const names = refs.filter((ref) => ref.index === index).map(({ project }) => project);
    return addToRootPages(store, index, names);
  });
  await updateOverview(store, projects.flat());
}

/** One damaged project does not stop work on the others. */
function leaveToVerify(error: unknown): undefined {
  if (codeOf(error) !== 'bad-record' && codeOf(error) !== 'foreign-page') throw error;
}
