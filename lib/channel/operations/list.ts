import { mapConcurrently } from '../../base/concurrency';
import { suggest } from '../../base/diagnostics';
import { InputError } from '../../base/errors';
import type { Store } from '../../store/store';
import { normalizeProject } from '../../wheels';
import { channelKeys, type ProjectRef, REQUESTS } from '../layout';
import { allReleases } from '../records/history';
import { allProjects, type Entry, isListed, readProject } from '../records/project';
import type { Release } from '../records/release';

export type ListedWheel = Entry & { readonly index?: string };

/** What is left out matches everything. */
export interface ListFilter {
  readonly project?: string;
  readonly index?: string;
}

export async function listWheels(store: Store, filter: ListFilter): Promise<ListedWheel[]> {
  const perProject = await mapConcurrently(await findProjects(store, filter), REQUESTS, async (ref) =>
    ((await readProject(store, ref))?.entries ?? []).filter(isListed).map((entry) => ({ ...entry, index: ref.index })),
  );
  return perProject.flat();
}

export async function listReleases(store: Store, filter: ListFilter): Promise<Release[]> {
  const wanted = new Set((await findProjects(store, filter)).map(channelKeys.project));
  const releases = await allReleases(store);
  if (filter.project === undefined && filter.index === undefined) return releases;
  return releases.filter(({ wheels }) => wheels.some((wheel) => wanted.has(channelKeys.project(wheel))));
}

/** The projects that match the filter. A name that matches nothing is probably a typo, so it is an error. */
async function findProjects(store: Store, { project, index }: ListFilter): Promise<ProjectRef[]> {
  const all = await allProjects(store);
  const inIndex = all.filter((ref) => index === undefined || ref.index === index);
  if (index !== undefined && inIndex.length === 0) {
    const indexes = new Set(all.flatMap((ref) => ref.index ?? []));
    throw new InputError(`${store.location} has no index "${index}". ${suggest(index, indexes)}`);
  }
  if (project === undefined) return inIndex;
  const found = inIndex.filter((ref) => ref.project === normalizeProject(project));
  if (found.length === 0) {
    const projects = new Set(inIndex.map((ref) => ref.project));
    throw new InputError(`${store.location} has no project "${project}". ${suggest(project, projects)}`);
  }
  return found;
}
