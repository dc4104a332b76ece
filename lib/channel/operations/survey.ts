// The part of `verify` that reads the records, and knows how to put each fault right.
import { mapConcurrently } from '../../base/concurrency';
import { codeOf, messageOf } from '../../base/errors';
import { sha256 } from '../../base/hash';
import type { Store, StoredFile } from '../../store/store';
import {
  channelKeys,
  type IndexedWheel,
  locateFixtures,
  locateLocks,
  locateWheel,
  type ProjectRef,
  REQUESTS,
} from '../layout';
import { allReleaseIds, readRelease, settledReleaseIds } from '../records/history';
import { claimNames, ownerOfName } from '../records/names';
import { allProjects, isListed, readProject } from '../records/project';
import type { Release } from '../records/release';
import { commitFilesOf, locateCopy } from './dated-folder';
import { check, type Problem } from './problem';
import { remainsOf } from './prune';
import { complete } from './publish';
import { surveyPages } from './survey-pages';

export interface Survey {
  readonly releases: number;
  readonly projects: number;
  readonly problems: Problem[];
  /** Every file that should be there. */
  readonly files: StoredFile[];
}

export async function survey(store: Store): Promise<Survey> {
  const damaged: Problem[] = [];
  const settled = new Set(await settledReleaseIds(store));
  const releases = await readEach(await allReleaseIds(store), channelKeys.release, damaged, (id) =>
    readRelease(store, id),
  );
  const refs = await allProjects(store);
  const projects = await readEach(refs, channelKeys.project, damaged, async (ref) => {
    const record = await readProject(store, ref);
    return record && { ref, record };
  });
  const wheels = projects.flatMap(({ ref, record }) => record.entries.map((entry) => ({ ...entry, ...ref })));
  const recorded = new Set(wheels.map(channelKeys.wheel));
  const isDamaged = (ref: ProjectRef) => damaged.some(({ key }) => key === channelKeys.project(ref));
  const prunedReleases = releases.filter(({ prunedAt }) => prunedAt);

  const problems = [
    damaged,
    await surveyPages(store, refs, projects),
    await check(wheels, (wheel) => checkName(store, wheel)),
    // A release cannot be finished over a record that cannot be read.
    releases.flatMap((release) =>
      release.wheels.some(isDamaged) ? [] : checkRelease(store, release, settled, recorded),
    ),
    (await remainsOf(store, projects, prunedReleases)).map((key) => ({
      key,
      message: 'It was pruned, and is still stored.',
      repair: () => store.delete(key),
    })),
  ].flat();
  const files = [
    ...wheels.filter(isListed).flatMap((wheel) => Object.values(locateWheel(store, wheel))),
    ...releases.flatMap((release) => ownFilesOf(store, release)),
  ];
  return { releases: releases.length, projects: projects.length, problems, files };
}

/** One damaged record does not stop the others from being checked. */
async function readEach<Item, Found>(
  items: Item[],
  keyOf: (item: Item) => string,
  damaged: Problem[],
  read: (item: Item) => Promise<Found | undefined>,
): Promise<Found[]> {
  const found = await mapConcurrently(items, REQUESTS, (item) =>
    read(item).catch((error) => {
      if (codeOf(error) !== 'bad-record') throw error;
      damaged.push({ key: keyOf(item), message: messageOf(error) });
      return undefined;
    }),
  );
  return found.filter((item) => item !== undefined);
}

async function checkName(store: Store, wheel: IndexedWheel): Promise<Problem[]> {
  const key = channelKeys.name(wheel);
  const owner = await ownerOfName(store, wheel);
  if (owner === undefined)
    return [
      { key, message: 'The record that reserves this file name is missing.', repair: () => claimNames(store, [wheel]) },
    ];
  return owner === wheel.sha256
    ? []
    : [
        {
          key,
          message: `This file name is reserved for the SHA-256 ${owner}, but the project's record has ${wheel.sha256}.`,
        },
      ];
}

function checkRelease(store: Store, release: Release, settled: Set<string>, recorded: Set<string>): Problem[] {
  const key = channelKeys.release(release.id);
  if (release.state === 'refused') return [];
  if (release.state === 'pending' || !settled.has(release.id)) {
    return [{ key, message: 'The release is unfinished.', repair: () => complete(store, release, {}) }];
  }
  // This has no repair, since a project's record that was rebuilt from its releases would forget what was yanked or
  // pruned.
  const lost = release.wheels.find((wheel) => !recorded.has(channelKeys.wheel(wheel)));
  return lost ? [{ key, message: `${channelKeys.project(lost)} lacks ${lost.filename}. Restore that record.` }] : [];
}

/** A release's fixtures, locks and dated folder. */
function ownFilesOf(store: Store, release: Release): StoredFile[] {
  const { state, prunedAt, folder, wheels } = release;
  if (state !== 'done' || prunedAt) return [];
  const files = [...Object.values(locateFixtures(store, release) ?? {}), ...locateLocks(store, release).values()];
  if (folder === undefined) return files;
  return [
    ...files,
    ...wheels.map((wheel) => locateCopy(store, folder, wheel)),
    ...commitFilesOf(folder, release).map(({ key, text }) => ({ store, key, sha256: sha256(text), size: text.length })),
  ];
}
