// The overview page embeds the summaries that it was made from. So a writer can merge in its own with one read and one
// conditional write, however large the channel is. A page that is lost or damaged is made again from the records.

import { mapConcurrently, remembered } from '../../../base/collections';
import { tryJson } from '../../../base/json';
import type { Store } from '../../../store/store';
import { type IndexUrls, linesByIndex } from '../../install/lines';
import { channelKeys, HEADERS, REQUESTS } from '../../layout';
import { readRelease, settledReleaseIds, unlessDamaged } from '../../records/history';
import { allProjects, type KnownProject, readProject } from '../../records/project';
import { compareReleases, type Release } from '../../records/release';
import { changePage } from '../write';
import { shelfOf, shelvesOf } from './build-card';
import { embeddedData, isOverviewPage, renderOverview } from './page';
import { Overview, summariseProject, summariseRelease } from './summary';

const RECENT_RELEASES = 10;

/** Brings the page up to date with some projects' records as they were just written, and with the release that did so. */
export async function updateOverview(
  store: Store,
  projects: readonly KnownProject[],
  release?: Release,
): Promise<void> {
  if (projects.length === 0 && !release) return;
  const ours = await summarise(store, projects, release ? [release] : []);
  await changeOverview(store, async (page) => merged(await wholeOverview(store, page), ours));
}

/** Makes the page again from every record, even where it shows a revision that a record has been rolled back from. */
export async function rebuildOverview(store: Store): Promise<void> {
  await changeOverview(store, async (page) =>
    merged(await summariseAll(store), { projects: [], releases: readOverview(page)?.releases ?? [] }),
  );
}

/** What the page would show after the next write. Nothing is written, so it also serves a channel that has no page. */
async function currentOverview(store: Store): Promise<Overview> {
  const page = (await store.get(channelKeys.overview))?.body.toString() ?? '';
  return wholeOverview(store, page);
}

export const currentOverviewPage = async (store: Store): Promise<string> =>
  renderOverview(await currentOverview(store));

/** The pip lines that install the newest version of each of the channel's projects. */
export async function currentLines(store: Store, urlOf: IndexUrls): Promise<string[]> {
  const { projects } = await currentOverview(store);
  const newest = projects.flatMap(
    (summary) => shelfOf({ ...summary, builds: summary.builds.filter(({ isOlder }) => !isOlder) }).offers,
  );
  return linesByIndex(newest, shelvesOf(projects), urlOf);
}

/** Undefined for a page that is absent, damaged or written by someone else. */
export function readOverview(page: string): Overview | undefined {
  return Overview.safeParse(tryJson(embeddedData(page))).data;
}

/** Whether the root of the channel holds a page of the owner's own, which is then left alone. */
export const isForeignPage = (page: string): boolean => page !== '' && !isOverviewPage(page);

function changeOverview(store: Store, change: (page: string) => Promise<Overview>): Promise<void> {
  return changePage(store, [channelKeys.overview], HEADERS.page, async (body) => {
    const page = body.toString();
    const next = isForeignPage(page) ? page : renderOverview(await change(page));
    return next === page ? undefined : next;
  });
}

const wholeOverview = async (store: Store, page: string): Promise<Overview> =>
  readOverview(page) ?? merged(await summariseAll(store));

/** Keeps the later revision of each project and the newest releases, so the order of writers makes no difference. */
function merged(...overviews: Overview[]): Overview {
  const oldestFirst = overviews.flatMap(({ projects }) => projects).sort((a, b) => a.rev - b.rev);
  const projects = new Map(oldestFirst.map((summary) => [channelKeys.project(summary), summary]));
  const releases = new Map(overviews.flatMap((overview) => overview.releases).map((release) => [release.id, release]));
  return Overview.parse({
    projects: [...projects.keys()].sort().map((key) => projects.get(key)),
    releases: [...releases.values()].sort((a, b) => compareReleases(b, a)).slice(0, RECENT_RELEASES),
  });
}

async function summariseAll(store: Store): Promise<Overview> {
  const projects = await mapConcurrently(await allProjects(store), REQUESTS, async (ref) => {
    const record = await unlessDamaged(readProject(store, ref));
    return record ? [{ ref, record }] : [];
  });
  const ids = (await settledReleaseIds(store)).slice(-RECENT_RELEASES);
  const releases = await mapConcurrently(ids, REQUESTS, (id) => unlessDamaged(readRelease(store, id)));
  return summarise(
    store,
    projects.flat(),
    releases.flatMap((release) => release ?? []),
  );
}

async function summarise(store: Store, projects: readonly KnownProject[], releases: Release[]): Promise<Overview> {
  const known = new Map(releases.map((release) => [release.id, Promise.resolve<Release | undefined>(release)]));
  const releaseOf = (id: string) => remembered(known, id, () => unlessDamaged(readRelease(store, id)));
  return {
    projects: await mapConcurrently(projects, REQUESTS, (project) => summariseProject(store, project, releaseOf)),
    releases: releases.map(summariseRelease),
  };
}
